"""A compiled CPU engine for the SevenNet checkpoints. docs/engine.md explains how it works."""

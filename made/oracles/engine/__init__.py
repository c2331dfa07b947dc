"""A compiled CPU engine for SevenNet and Nequix. docs/engine.md explains how it works."""

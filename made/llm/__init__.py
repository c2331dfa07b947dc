"""Talking to a language model through DSPy, with every exchange kept. docs/language-models.md is the guide."""

"""Talking to a language model through DSPy, with every exchange kept. docs/language-models.md is the guide."""

from made.llm.asking import Question, ask, require_access
from made.llm.journal import FALLBACK_NOTE, Exchange, Journal, Spending
from made.llm.settings import DECIDING_KEYS, LlmSettings

"""The `llm` keys."""

import os
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from made._utils import Settings, without_secrets
from made.errors import MadeError, is_secret

DECIDING_KEYS = {"model", "temperature", "max_reply_tokens", "format", "options", "reply_retries"}
KEY_VARIABLES = {  # DSPy finds the keys of other providers itself, and a missing one shows at the first request
    provider: f"{provider.upper()}_API_KEY" for provider in ("openai", "anthropic", "openrouter", "groq", "deepseek")
}


class LlmSettings(Settings):
    # These decide what a policy does, so a run cannot be resumed with others.
    model: str = Field(default="openai/gpt-5.1", pattern=r"^\S+$")
    temperature: NonNegativeFloat | None = None
    max_reply_tokens: PositiveInt | None = None
    format: Literal["fields", "json"] = "fields"
    options: dict[str, Any] = Field(default_factory=dict)  # further arguments of dspy.LM
    reply_retries: int = Field(default=2, ge=0, le=20)

    api_base: str | None = None
    key_variable: str | None = None
    timeout_seconds: PositiveFloat = 300
    request_retries: NonNegativeInt = 6
    max_total_tokens: PositiveInt | None = None
    max_cost: PositiveFloat | None = None  # US dollars
    prices: tuple[NonNegativeFloat, NonNegativeFloat] | None = None  # US dollars for a million tokens in, and out
    replay: str | None = None

    @classmethod
    def of(cls, values: object) -> "LlmSettings":
        """Credentials are refused without being repeated: whatever is in a config ends up in the records."""
        if isinstance(values, cls):
            return values
        values = {"model": values} if isinstance(values, str) else values
        if not isinstance(values, Mapping):
            raise MadeError("`llm` takes a model's name, or keys such as llm.model=openai/gpt-5.1.")
        options = values.get("options") or {}
        address = urlsplit(str(values.get("api_base") or "http://none"))
        variable = str(values.get("key_variable") or "A")
        if (
            any(is_secret(str(key)) for key in values)
            or without_secrets(options) != options
            or "@" in address.netloc
            or address.query
            or not (variable.isidentifier() and variable.isupper())
        ):
            raise MadeError(
                "`llm` takes no credential, in api_base or anywhere else. "
                "Export it, and give the variable's NAME in llm.key_variable if it is not the provider's usual one."
            )
        if address.scheme not in {"http", "https"} or not address.hostname:
            raise MadeError(f"llm.api_base={values['api_base']} is not an address. Write it as http://HOST:PORT/v1.")
        return cls.parse(values, "llm.")

    @property
    def route(self) -> str:
        """The name for DSPy. At an address of its own, a model is OpenAI-compatible unless it says otherwise."""
        names_provider = self.model.partition("/")[0] in KEY_VARIABLES or not self.api_base
        return self.model if names_provider else f"openai/{self.model}"

    @property
    def variable(self) -> str | None:
        return self.key_variable or KEY_VARIABLES.get(self.route.partition("/")[0])

    def key(self) -> str | None:
        """A local server needs none, unless one is named."""
        key = os.environ.get(self.variable or "", "").strip()
        if not key and self.variable and (self.key_variable or not self.api_base):
            raise MadeError(
                f"llm.model={self.model} needs a key. Run `export {self.variable}=...`, "
                "or name a local server with llm.api_base."
            )
        return key or None

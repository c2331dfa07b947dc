"""The `llm` keys."""

from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from made._utils import Settings, without_secrets
from made.errors import MadeError, is_secret

DECIDING_KEYS = {"model", "temperature", "max_reply_tokens", "format", "options", "reply_retries"}
ADDRESS_OPTIONS = ("api_base", "base_url")  # DSPy's own names for llm.api_base
# With these, litellm picks another provider than the model's name says.
REROUTING_OPTIONS = {"custom_llm_provider", "fallbacks", "context_window_fallback_dict", "model_list"}


class LlmSettings(Settings):
    # These decide what a policy does, so a run cannot be resumed with others.
    model: str = Field(default="openai/gpt-5.1", pattern=r"^\S+$")
    temperature: NonNegativeFloat | None = None
    max_reply_tokens: PositiveInt | None = None
    format: Literal["fields", "json", "choices"] = "fields"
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
        given = {"api_base": values.get("api_base")}
        if isinstance(options, Mapping):
            given |= {f"options.{name}": options.get(name) for name in ADDRESS_OPTIONS}
        addresses = {key: urlsplit(str(value)) for key, value in given.items() if value}
        variable = str(values.get("key_variable") or "A")
        if (
            any(is_secret(str(key)) for key in values)
            or without_secrets(options) != options
            or any("@" in address.netloc or address.query for address in addresses.values())
            or not (variable.isidentifier() and variable.isupper())
        ):
            raise MadeError(
                "`llm` takes no credential, in api_base or anywhere else. "
                "Export it, and give the variable's NAME in llm.key_variable if it is not the provider's usual one."
            )
        for key, address in addresses.items():
            if address.scheme not in {"http", "https"} or not address.hostname:
                raise MadeError(f"llm.{key}={given[key]} is not an address. Write it as http://HOST:PORT/v1.")
        if len(set(addresses.values())) > 1:
            raise MadeError(f"llm.{' and llm.'.join(addresses)} give different addresses. Keep only llm.api_base.")
        return cls.parse(values, "llm.")

    @property
    def address(self) -> str | None:
        """The server that the user named, by whichever key."""
        return next(filter(None, [self.api_base, *map(self.options.get, ADDRESS_OPTIONS)]), None)

    @property
    def variable(self) -> str | None:
        """The exported variable whose key will be sent, which workers on other machines need too."""
        from made.llm.route import find_key

        try:
            return find_key(self).variable
        except ValueError:  # it is reported when a request is due, and a replay makes none
            return None

    @property
    def rerouting_option(self) -> str | None:
        """An option that can send a request to a server other than `address` or the provider's."""
        for name in self.options:
            is_address = name.endswith(("_base", "_url", "_endpoint")) and name not in ADDRESS_OPTIONS
            if is_address or name in REROUTING_OPTIONS:
                return name
        return None

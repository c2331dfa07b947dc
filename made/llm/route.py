"""Where a model's requests go, and which key may go with them. Importing this imports DSPy."""

from __future__ import annotations

import dataclasses
import os
import re
from typing import TYPE_CHECKING, Any, NoReturn
from urllib.parse import urlsplit

import dspy
from dspy import lm15
from dspy._vendor.lm15.registry import lookup
from dspy.clients.backend_selection import select_backend

from made.errors import RunStopped

if TYPE_CHECKING:
    from made.llm.settings import LlmSettings

NO_KEY = "not-needed"  # given in place of a key, so that DSPy does not look for one
COMPATIBLE = "openai-compatible"
OWN_HOSTS = {  # those that DSPy's table of providers leaves out; a leading dot stands for any subdomain
    "openai": ("api.openai.com", ".api.openai.com"),
    "anthropic": ("api.anthropic.com",),
    "gemini": ("generativelanguage.googleapis.com",),
    "azure": (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"),
}

os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "true")  # DSPy's own price list, instead of one fetched unasked

# OpenAI's protocol and price list, but with the cap in `max_tokens`: Ollama and llama-cpp-python read no other field.
lm15.register_provider(
    lm15.ProviderDefinition.chat(
        lm15.AccessPolicy(
            provider=COMPATIBLE,
            supports=lm15.EndpointSupport(complete=True),
            auth_modes=("bearer",),
            base_url="http://127.0.0.1/v1",  # never used, as this route always has an address
        ),
        compat=dataclasses.replace(lm15.OpenAIChatCompat.preset("openai"), max_tokens_field="max_tokens"),
        placeholder_key=NO_KEY,
    ),
    metadata_namespaces=("openai",),
    replace=True,
)


def model_name(settings: LlmSettings) -> str:
    """The name for DSPy. At another address, a model is OpenAI-compatible unless its prefix is one that DSPy routes."""
    if not _is_elsewhere(settings):
        return settings.model
    found = resolve(settings.model)
    is_named = found is not None and found.source == "prefix"
    if is_named and not settings.model.startswith("openai/"):
        return settings.model
    name = settings.model.removeprefix("openai/")
    # OpenAI's reasoning models refuse `max_tokens`, behind a gateway too.
    needs_newer_field = "max_completion_tokens" in dspy.LM(f"openai/{name}").kwargs
    is_chat = settings.options.get("model_type", "chat") == "chat"
    return f"{COMPATIBLE}/{name}" if is_chat and not needs_newer_field else f"openai/{name}"


@dataclasses.dataclass(frozen=True)
class Key:
    value: str | None = dataclasses.field(default=None, repr=False)  # None lets DSPy find the provider's own
    variable: str | None = None
    is_withheld: bool = False


def find_key(settings: LlmSettings) -> Key:
    """A key goes only to its provider's own server, unless `key_variable` names it."""
    provider = _provider(model_name(settings))
    if settings.address and provider and provider.access.credential_policy == "oauth":
        raise RunStopped(f"llm.model={settings.model} would send a stored login to llm.api_base. Drop one of the two.")
    if settings.key_variable:
        return _exported(settings.key_variable) or _lacking(settings, settings.key_variable)
    if option := settings.rerouting_option:
        raise RunStopped(
            f"llm.options.{option} may lead a key to another server. Drop it, or name the key in llm.key_variable."
        )
    if _is_elsewhere(settings):
        return Key(NO_KEY, is_withheld=True)
    if provider and provider.placeholder_key:  # a local server
        return Key(NO_KEY, is_withheld=True)
    variables = provider.access.env_keys if provider else ()
    key = next(filter(None, map(_exported, variables)), None)
    if not key and variables and provider.access.credential_policy == "key":
        _lacking(settings, variables[0])
    if not settings.address:
        _check_environment_address(settings.model, provider)
    return key or Key()


def _exported(variable: str) -> Key | None:
    value = os.environ.get(variable, "").strip()
    return Key(value, variable) if value else None


def _lacking(settings: LlmSettings, variable: str) -> NoReturn:
    raise RunStopped(
        f"llm.model={settings.model} needs a key. Run `export {variable}=...`, "
        "or name a local server with llm.api_base."
    )


def _check_environment_address(model: str, provider: Any) -> None:
    """DSPy and litellm follow these variables, and would take the key along."""
    prefixes = [re.split("[/:]", model)[0], *([provider.id.removesuffix("-chat")] if provider else [])]
    variables = [f"{prefix.upper()}_{ending}" for prefix in prefixes for ending in ("API_BASE", "BASE_URL")]
    for variable in variables + list(provider.access.host.endpoint_env if provider and provider.hosted else ()):
        if os.environ.get(variable) and not _is_own(provider, os.environ[variable]):
            raise RunStopped(
                f"{variable} would lead the key of {model} to a server that may not be its provider's. "
                "Unset it, or name the key that may go there in llm.key_variable."
            )


def _is_elsewhere(settings: LlmSettings) -> bool:
    return bool(settings.address) and not _is_own(_provider(settings.model), str(settings.address))


def _is_own(provider: Any, address: str) -> bool:
    url = urlsplit(address)
    if not provider or url.scheme != "https" or not url.hostname:
        return False
    hosts = OWN_HOSTS.get(provider.id.partition("-")[0], ())
    return url.hostname == urlsplit(provider.access.base_url or "").hostname or any(
        url.hostname.endswith(host) if host.startswith(".") else url.hostname == host for host in hosts
    )


def _provider(model: str) -> Any:
    found = resolve(model)
    return found and lookup(found.provider)


def resolve(model: str) -> Any:
    """None for a name that only litellm could route."""
    return select_backend(dspy.LM(model)).resolution

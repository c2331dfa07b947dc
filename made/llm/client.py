"""The DSPy model that sends the requests, once its settings are known to work. Importing this imports DSPy."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator
from typing import Any

import dspy
from dspy import lm15
from dspy.clients.backend_selection import select_backend
from dspy.clients.requests import build_request

from made._utils import notice, optional
from made.errors import RunStopped, describe
from made.llm.route import COMPATIBLE, NO_KEY, Key, find_key, model_name, resolve
from made.llm.settings import ADDRESS_OPTIONS, LlmSettings

# Given a key for one of these, litellm looks for no other. For the rest it may add tokens from the environment.
PLAIN_PROVIDERS = {COMPATIBLE, "openai", "openai-chat", "vllm"}


class Client:
    """Building one sends nothing, and raises RunStopped if the settings cannot work."""

    def __init__(self, settings: LlmSettings, key: Key) -> None:
        self.key = key
        self._settings = settings
        access = {"api_base": settings.address, "api_key": key.value, "timeout": settings.timeout_seconds}
        given = {name: value for name, value in access.items() if value}
        self.model = dspy.LM(model_name(settings), **given | arguments(settings))
        sample = build_request(self.model, "Hello.")
        backend = select_backend(self.model, request=sample)
        self._moves_cap = False
        self._thinking_tokens = 0
        if backend.native and self._dspy_can_send(sample, backend.resolution):
            self._thinking_tokens = self._added_to_cap(sample, backend.resolution)
        else:
            self._check_litellm(resolve(self.model.model))
            self._moves_cap = backend.model_type == "chat" and "max_completion_tokens" not in self.model.kwargs

    def send(self, request: Any) -> Any:
        config = request.config
        if config.max_tokens and self._moves_cap:  # DSPy would hand it to litellm as `max_completion_tokens`
            extensions = {**(config.extensions or {}), "max_tokens": config.max_tokens}
            config = dataclasses.replace(config, max_tokens=None, extensions=extensions)
        elif config.max_tokens:
            config = dataclasses.replace(config, max_tokens=config.max_tokens - self._thinking_tokens)
        return self.model(dataclasses.replace(request, config=config))

    def _dspy_can_send(self, sample: Any, route: Any) -> bool:
        declared = tuple(each.definition for each in lm15.registered_providers())
        with lm15.LMRouter(lm15.RouterConfig(env={}, providers=declared)) as router:
            try:
                changes = router.plan(dataclasses.replace(sample, model=f"{route.provider}:{route.model}"))
            except lm15.UnsupportedFeatureError:
                if route.declared or self.model.engine == "lm15":
                    raise
                return False
        for change in changes:
            if change.action in {"dropped", "clamped"}:
                setting = change.field.removeprefix("config.")
                notice(f"DSPy has {change.action} `{setting}` for {self._settings.model}: {change.reason}.")
        return True

    def _added_to_cap(self, sample: Any, route: Any) -> int:
        """For some of Anthropic's models, DSPy asks for the cap and a budget for thinking on top of it."""
        cap = sample.config.max_tokens
        if not cap or route.adapter != "AnthropicLM":
            return 0
        writer = lm15.AnthropicLM(api_key=NO_KEY, compat=route.compat)
        body = writer.build_request(dataclasses.replace(sample, model=route.model), stream=False).body
        added = json.loads(body)["max_tokens"] - cap
        if added >= cap:
            raise RunStopped(
                f"llm.max_reply_tokens={cap} leaves no room for a reply, as {self._settings.model} may think for "
                f"{added:,} tokens. Raise it above that, or lower llm.options.reasoning_effort."
            )
        return added

    def _check_litellm(self, route: Any) -> None:
        model = f"llm.model={self._settings.model}"
        options = ", ".join(f"llm.options.{name}" for name in self._settings.options if name not in ADDRESS_OPTIONS)
        cause = f"{model} with {options}" if route and options else f"{model}, which DSPy cannot route itself,"
        if self._settings.address and self.key.is_withheld and not (route and route.provider in PLAIN_PROVIDERS):
            raise RunStopped(
                f"{cause} goes through litellm, which may send credentials from the environment to llm.api_base. "
                "Drop the options, or name the key for that server in llm.key_variable."
            )
        if lacking := optional.missing("litellm", cause):
            raise RunStopped(lacking[0])


def connect(settings: LlmSettings) -> Client:
    with explaining_refusals(settings):
        return _kept(settings.model_dump_json(), find_key(settings))


@functools.lru_cache(maxsize=8)
def _kept(settings_json: str, key: Key) -> Client:
    """Kept, so that its connections are."""
    return Client(LlmSettings.model_validate_json(settings_json), key)


def arguments(settings: LlmSettings) -> dict[str, Any]:
    """DSPy's cache would give every episode the same first reply, and its retries would be silent."""
    kind = "chat" if settings.address else "auto"  # few servers but OpenAI's own have its newer API
    defaults = {"temperature": settings.temperature, "max_tokens": settings.max_reply_tokens, "model_type": kind}
    options = {name: value for name, value in settings.options.items() if name not in ADDRESS_OPTIONS}
    return defaults | options | {"cache": False, "num_retries": 0}


@contextlib.contextmanager
def explaining_refusals(settings: LlmSettings) -> Iterator[None]:
    try:
        yield
    except RunStopped:
        raise
    except (dspy.LMError, lm15.LM15Error, TypeError, ValueError) as error:
        given = settings.model_dump(include={"model", "temperature", "max_reply_tokens"}, exclude_none=True)
        keys = [f"llm.{key}={value}" for key, value in given.items()]
        keys += [f"llm.options.{name}" for name in settings.options]
        raise RunStopped(f"DSPy refuses {', '.join(keys)} ({describe(error)}). Change or drop a key.") from None

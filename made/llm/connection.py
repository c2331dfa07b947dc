"""A DSPy language model whose every request goes through the journal. Importing this imports DSPy."""

import dataclasses
import functools
import logging
import time
from typing import Any

import dspy
from dspy import lm15
from dspy.utils import exceptions

from made._utils import digest, notice
from made.errors import RunStopped, describe, redacted
from made.llm.client import Client, arguments, connect
from made.llm.journal import Exchange, Journal
from made.llm.route import Key, model_name
from made.llm.settings import LlmSettings

FIRST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 120.0
MAX_REPLY_CHARACTERS = 100_000
CHARACTERS_PER_TOKEN = 4  # for a server that does not count
CUT = "the reply was cut short"  # starts the error of such an exchange, so records hold these words
CUT_BY = {"length": "the length limit", "content_filter": "the server's content filter"}
RESUME = "Nothing is lost: the same command goes on from here."

logging.getLogger("dspy").setLevel(logging.ERROR)  # its warnings are about replies that we count and report ourselves


class NoReply(Exception):
    """The model could not answer this request, though it may answer others."""


class CutReply(NoReply):
    """What there is of the reply may well parse, and mean something else: `Li2Mn` for `Li2MnO3`."""


class JournalledLM(dspy.LM):
    def __init__(self, settings: LlmSettings, journal: Journal, step: int, component: str) -> None:
        super().__init__(model_name(settings), **arguments(settings))
        self._settings = settings
        self._journal = journal
        self._step = step
        self._component = component

    def __call__(self, request: Any, **options: Any) -> Any:
        messages = [{"role": "system", "content": request.system}] if request.system else []
        messages += [{"role": message.role, "content": message.text} for message in request.messages]
        question = Exchange(self._step, self._component, digest([self._settings.model, messages]), messages=messages)
        ask = functools.partial(_ask, self._settings, self._journal, request, question)
        exchange = self._journal.answer(question, ask, self._settings.replay)
        if exchange.error.startswith(CUT):
            raise CutReply(exchange.error)
        if exchange.error or not exchange.reply:
            raise NoReply(exchange.error or "the reply is empty")
        return lm15.Response(None, self.model, lm15.Message.assistant(exchange.reply), "stop", lm15.Usage())

    @property
    def supported_params(self) -> set[str]:
        """DSPy cannot look up a local model, and `format: json` is the user's word that its server takes a schema."""
        return {"response_format"} if self._takes_any_format else super().supported_params

    @property
    def supports_response_schema(self) -> bool:
        return self._takes_any_format or super().supports_response_schema

    @property
    def _takes_any_format(self) -> bool:
        """A replay sends nothing, so it must not need litellm to look a model up."""
        return bool(self._settings.address or self._settings.replay)


def _ask(settings: LlmSettings, journal: Journal, request: Any, question: Exchange) -> Exchange:
    _check_caps(settings, journal)
    client = connect(settings)
    started = time.monotonic()
    try:
        response = _with_back_off(settings, client, request)
    except NoReply as error:
        return dataclasses.replace(question, error=str(error), seconds=time.monotonic() - started)
    text = _redacted(response.text or "", client)
    reply = text[:MAX_REPLY_CHARACTERS].encode(errors="replace").decode()
    cut_by = CUT_BY.get("length" if len(text) > MAX_REPLY_CHARACTERS else response.finish_reason)
    asked = sum(len(message["content"]) for message in question.messages)
    tokens_in = response.usage.input_tokens or asked // CHARACTERS_PER_TOKEN
    tokens_out = response.usage.output_tokens or len(reply) // CHARACTERS_PER_TOKEN
    cap = request.config.max_tokens
    if cap and (response.usage.output_tokens or 0) > cap:
        notice(f"{settings.model} wrote {tokens_out:,} tokens: its server does not keep to llm.max_reply_tokens={cap}.")
    cost = client.model.history.pop()["cost"] if client.model.history else None
    if settings.prices:
        cost = (tokens_in * settings.prices[0] + tokens_out * settings.prices[1]) / 1e6
    return dataclasses.replace(
        question,
        reply="" if cut_by else reply,
        error=f"{CUT} by {cut_by}, after: {reply}" if cut_by else "",
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        cost=cost,
        seconds=time.monotonic() - started,
    )


def _check_caps(settings: LlmSettings, journal: Journal) -> None:
    if not settings.max_total_tokens and not settings.max_cost:
        return
    spent = journal.spent
    if settings.max_total_tokens and spent.tokens >= settings.max_total_tokens:
        raise RunStopped(f"{spent.tokens:,} tokens are spent. Raise llm.max_total_tokens to go on. {RESUME}")
    if settings.max_cost and spent.cost >= settings.max_cost:
        raise RunStopped(f"${spent.cost:.4g} is spent. Raise llm.max_cost to go on. {RESUME}")
    if settings.max_cost and spent.tokens and not spent.cost and not settings.prices:
        raise RunStopped(f"{settings.model} has no known price, so llm.max_cost cannot hold. Give llm.prices=[IN,OUT].")


def _with_back_off(settings: LlmSettings, client: Client, request: Any) -> Any:
    for attempt in range(settings.request_retries + 1):
        try:
            return client.send(request)
        except (exceptions.LMError, ImportError) as error:
            reason = _redacted(describe(error), client)
            if isinstance(error, exceptions.ContextWindowExceededError) or _is_about_length(error):
                raise NoReply(reason) from None
            if attempt == settings.request_retries or not exceptions.is_retryable_lm_error(error):
                raise RunStopped(f"{_diagnosis(settings, client.key, error)} ({reason}) {RESUME}") from None
            wait = min(getattr(error, "retry_after", None) or FIRST_WAIT_SECONDS * 2**attempt, LONGEST_WAIT_SECONDS)
            notice(f"{settings.model} failed ({reason}). Trying again in {wait:g} s.")
            time.sleep(wait)
    raise AssertionError("unreachable")


def _redacted(text: str, client: Client) -> str:
    return redacted(text, None if client.key.is_withheld else client.key.value)


def _is_about_length(error: Exception) -> bool:
    """Local servers word this in their own ways."""
    phrases = ("context size", "context length", "context window")
    return isinstance(error, exceptions.LMInvalidRequestError) and any(each in str(error).lower() for each in phrases)


def _diagnosis(settings: LlmSettings, key: Key, error: Exception) -> str:
    server = settings.address or f"The server of {settings.model}"
    rejected = f"{server} rejected the key. Check {key.variable or 'it'}."
    other = f"{settings.model} cannot be used as it is set up. Check the llm keys and the provider's key."
    if key.is_withheld:  # not every server says 401 for a missing key
        remedy = "If it needs one, export it and give the variable's name in llm.key_variable."
        rejected = f"{server} rejected the request, which had no key. {remedy}"
        other = f"{settings.model} cannot be used as it is set up. Check the llm keys. No key was sent. {remedy}"
    advice = {
        exceptions.LMAuthError: rejected,
        exceptions.LMBillingError: f"{server} says that the account is out of credit.",
        exceptions.LMRateLimitError: f"{server} keeps limiting the rate. Wait, or use fewer workers.",
        exceptions.LMTimeoutError: f"{server} did not answer in time. Check it, or raise llm.timeout_seconds.",
        exceptions.LMTransportError: f"{server} cannot be reached. Check that it is up, and llm.api_base.",
        exceptions.LMServerError: f"{server} keeps failing. Try again later.",
    }
    return next((text for kind, text in advice.items() if isinstance(error, kind)), other)

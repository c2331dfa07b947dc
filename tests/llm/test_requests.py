"""What reaches a server, for each kind of model name: the key, the name and the cap. And replies that are cut short."""

import json
import os
from collections import Counter

import pytest
from scripted_llm import Cut, fields

from made.errors import MadeError, RunStopped
from made.llm import Journal, LlmSettings, Question, ask, connection, require_access
from made.llm.route import find_key

QUESTION = Question("planner", "Name a formula.", {"rules": "None."}, {"formula": (str, "A formula.")})
PROVIDERS = "OPENAI ANTHROPIC GEMINI GOOGLE AZURE AZURE_OPENAI GROQ XAI DEEPSEEK OPENROUTER MISTRAL OLLAMA HOSTED_VLLM"
VARIABLES = [f"{name}_API_KEY" for name in PROVIDERS.split()]
VARIABLES += ["ANTHROPIC_AUTH_TOKEN", "AZURE_AD_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "MY_PASS"]
MODELS = {  # the name given: the name that is sent, and the end of the path
    "openai/tiny": ("tiny", "/chat/completions"),
    "openai/gpt-5.1": ("gpt-5.1", "/chat/completions"),
    "tiny": ("tiny", "/chat/completions"),
    "gemma-3:1b": ("gemma-3:1b", "/chat/completions"),
    "someone/tiny": ("someone/tiny", "/chat/completions"),
    "mistral/tiny": ("mistral/tiny", "/chat/completions"),
    "anthropic/tiny": ("tiny", "/messages"),
    "azure/tiny": ("tiny", "/chat/completions"),
    "gemini/tiny": (None, "/tiny:generateContent"),
    "ollama/tiny": ("tiny", "/chat/completions"),
    "ollama:tiny": ("tiny", "/chat/completions"),
    "hosted_vllm/someone/tiny": ("someone/tiny", "/chat/completions"),
    "groq/tiny": ("tiny", "/chat/completions"),
    "xai/tiny": ("tiny", "/chat/completions"),
}


@pytest.fixture(autouse=True)
def keys(monkeypatch, llm):
    llm.default = fields(formula="Li2MnO3")
    for variable in VARIABLES:
        monkeypatch.setenv(variable, f"made-up-{variable}")


def formula(llm, notes=None, journal=None, **settings):
    settings = LlmSettings.of(llm.settings | settings)
    notes = Counter() if notes is None else notes
    return ask(settings, journal or Journal(), 1, notes, QUESTION, lambda formula: formula)


def sent(llm):
    return json.dumps([llm.envelopes, llm.requests])


@pytest.mark.parametrize("model", MODELS)
def test_no_key_goes_to_another_server_unless_it_is_named(model, llm):
    assert formula(llm, model=model) == "Li2MnO3" and "made-up" not in sent(llm)
    name, path = MODELS[model]
    assert llm.requests[0].get("model") == name and llm.envelopes[0].partition("\n")[0].endswith(path)
    formula(llm, model=model, key_variable="MY_PASS")
    assert sent(llm).count("made-up") == sent(llm).count("made-up-MY_PASS") == 1


@pytest.mark.parametrize("option", ["api_base", "base_url"])
@pytest.mark.parametrize("model", ["openai/tiny", "anthropic/tiny", "gemini/tiny", "tiny"])
def test_an_address_among_the_options_gets_no_key_either(model, option, llm):
    assert formula(llm, model=model, api_base=None, options={option: llm.url}) == "Li2MnO3"
    assert "made-up" not in sent(llm)


@pytest.mark.parametrize("variable", ["OPENAI_API_BASE", "OPENAI_BASE_URL"])
def test_an_address_in_the_environment_gets_a_key_only_if_it_is_named(variable, llm, monkeypatch):
    monkeypatch.delenv("OPENAI_API_BASE")
    monkeypatch.setenv(variable, llm.url)
    settings = {"api_base": None, "options": {"model_type": "chat"}}
    with pytest.raises(RunStopped, match=rf"{variable} would lead the key .* llm\.key_variable"):
        formula(llm, **settings)
    assert not llm.requests
    formula(llm, **settings, key_variable="OPENAI_API_KEY")
    assert llm.keys == ["Bearer made-up-OPENAI_API_KEY"]


@pytest.mark.parametrize(
    ("model", "address", "variable"),
    [
        ("openai/gpt-5.1", None, "OPENAI_API_KEY"),
        ("gpt-5.1", "https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("anthropic/claude", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
        ("gemini/flash", None, "GEMINI_API_KEY"),
        ("groq/llama", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
        ("azure/mine", "https://mine.openai.azure.com", "AZURE_OPENAI_API_KEY"),
        ("ollama/tiny", None, None),
        ("openai/gpt-5.1", "http://api.openai.com/v1", None),
        ("openai/gpt-5.1", "https://api.openai.com.example/v1", None),
        ("openai/llama", "https://api.groq.com/openai/v1", None),
    ],
)
def test_a_providers_own_server_keeps_its_key(model, address, variable, monkeypatch):
    """This only chooses the key: nothing is sent."""
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.delenv(f"{provider}_API_BASE")
    settings = LlmSettings(model=model, api_base=address)
    assert (settings.variable, find_key(settings).value) == (variable, os.environ.get(variable or "", "not-needed"))


def test_a_key_that_is_not_exported_is_not_handed_to_workers():
    assert LlmSettings(key_variable="ABSENT_PASS").variable is None
    assert LlmSettings(key_variable="MY_PASS").variable == "MY_PASS"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"options": {"custom_llm_provider": "mistral"}}, "custom_llm_provider may lead a key"),
        ({"options": {"azure_endpoint": "http://127.0.0.1"}}, "azure_endpoint may lead a key"),
        ({"model": "azure/tiny", "options": {"api_version": "1"}}, "litellm, which may send credentials"),
        ({"model": "claude-code:tiny"}, "would send a stored login"),
        ({"options": {"base_url": "http://127.0.0.1/other"}}, "give different addresses"),
        ({"api_base": None, "options": {"base_url": "nowhere"}}, "options.base_url=nowhere is not an address"),
    ],
)
def test_other_ways_for_a_key_to_go_astray_are_refused(settings, said, llm):
    with pytest.raises(MadeError, match=said):
        require_access(LlmSettings.of(llm.settings | settings))


@pytest.mark.parametrize("status", [400, 401, 403])
def test_a_server_that_wants_a_key_is_explained(status, llm):
    llm.default = (status, "No entry.")
    with pytest.raises(RunStopped, match=r"llm\.key_variable"):
        formula(llm)


@pytest.mark.parametrize("model", ["openai/tiny", "tiny", "ollama/tiny", "hosted_vllm/tiny", "anthropic/tiny"])
def test_the_cap_goes_in_the_field_that_every_local_server_reads(model, llm):
    formula(llm, model=model, max_reply_tokens=128)
    assert llm.requests[0]["max_tokens"] == 128 and "max_completion_tokens" not in llm.requests[0]


def test_openais_reasoning_models_get_the_only_field_that_they_take(llm):
    formula(llm, model="openai/gpt-5.1", max_reply_tokens=16000)
    assert llm.requests[0]["max_completion_tokens"] == 16000 and "max_tokens" not in llm.requests[0]


def test_thinking_counts_towards_the_cap(llm):
    formula(llm, model="anthropic/claude-sonnet-4-5", max_reply_tokens=20000, options={"reasoning_effort": "high"})
    assert (llm.requests[0]["max_tokens"], llm.requests[0]["thinking"]["budget_tokens"]) == (20000, 16384)


def test_an_ignored_cap_and_a_setting_that_dspy_alters_are_reported(llm, capsys):
    formula(llm, model="anthropic/tiny", max_reply_tokens=5, temperature=1.5)
    said = " ".join(capsys.readouterr().err.split())
    assert "does not keep to llm.max_reply_tokens=5" in said and "clamped `temperature`" in said


@pytest.mark.parametrize("model", ["openai/tiny", "anthropic/tiny", "gemini/tiny"])
@pytest.mark.parametrize(
    ("form", "start"),
    [
        ("fields", "[[ ## reasoning ## ]]\nSo.\n\n[[ ## formula ## ]]\nLi2Mn"),
        ("json", '{"reasoning": "So.", "formula": "Li2Mn'),
        ("fields", ""),
    ],
    ids=["fields", "json", "all spent on thinking"],
)
def test_a_cut_reply_is_never_the_answer(model, form, start, llm):
    llm.default = Cut(start)
    notes = Counter()
    kept = []
    assert formula(llm, notes, Journal(keep=kept.append), model=model, format=form, reply_retries=1) is None
    assert notes == {"reply cut short: planner": 2, "unusable reply: planner": 2}
    assert [(each.reply, each.error.endswith(start), each.output_tokens) for each in kept] == [("", True, 10)] * 2


def test_a_reply_too_long_to_record_is_cut_too(llm, monkeypatch):
    monkeypatch.setattr(connection, "MAX_REPLY_CHARACTERS", llm.default.index("O3"))
    assert formula(llm) is None

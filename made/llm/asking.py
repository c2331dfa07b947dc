"""One question to the model: typed fields in, checked fields out, a bounded number of tries."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from made.errors import MadeError, RunStopped
from made.llm.journal import Journal
from made.llm.settings import LlmSettings

MAX_COMPLAINT_CHARACTERS = 400
REASONING = {"reasoning": (str, "Your thinking, in a few sentences.")}

T = TypeVar("T")


@dataclass(frozen=True)
class Question:
    component: str
    instructions: str
    inputs: Mapping[str, str]
    outputs: Mapping[str, tuple[Any, str]]  # each field's type and description


def ask(
    settings: LlmSettings, journal: Journal, step: int, notes: Counter[str], question: Question, check: Callable[..., T]
) -> T | None:
    """What `check` makes of the output fields. It raises MadeError to ask again; None means that the tries ran out."""
    import dspy

    from made.llm.client import explaining_refusals
    from made.llm.connection import CutReply, JournalledLM, NoReply

    inputs = dict(question.inputs)
    # A small model's reasoning runs on until the reply is cut.
    outputs = {**({} if settings.format == "choices" else REASONING), **question.outputs}
    adapter = dspy.ChatAdapter(use_json_adapter_fallback=False) if settings.format == "fields" else dspy.JSONAdapter()
    with explaining_refusals(settings):
        model = JournalledLM(settings, journal, step, question.component)
    for _ in range(settings.reply_retries + 1):
        try:
            with dspy.context(lm=model, adapter=adapter, trace=None, disable_history=False):
                reply = dspy.Predict(_signature(question, outputs))(**inputs)
            return check(**{name: reply[name] for name in question.outputs})
        except RunStopped:
            raise
        except MadeError as error:
            complaint = str(error)[:MAX_COMPLAINT_CHARACTERS]
        except CutReply:
            notes[f"reply cut short: {question.component}"] += 1
            complaint = "It was cut short. Keep the reasoning to one sentence."
        except (dspy.AdapterParseError, NoReply, RecursionError):
            complaint = f"It must hold the fields {', '.join(outputs)}, in the format asked for."
        notes[f"unusable reply: {question.component}"] += 1
        last = list(inputs)[-1]  # at the very end, so that a server can reuse its work on the rest
        inputs[last] = f"{question.inputs[last]}\n\nYour last reply could not be used. {complaint}"
    return None


def require_access(settings: LlmSettings) -> None:
    """Raise RunStopped if no request could be sent with these settings. None is sent."""
    from made.llm.client import connect

    connect(settings)


def _signature(question: Question, outputs: Mapping[str, tuple[Any, str]]) -> Any:
    import dspy

    fields = {name: (str, dspy.InputField()) for name in question.inputs}
    fields |= {name: (kind, dspy.OutputField(desc=meaning)) for name, (kind, meaning) in outputs.items()}
    return dspy.Signature(fields, question.instructions)

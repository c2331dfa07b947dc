"""`made transcript`: what a run's language models were asked and said, and the tools that outside agents called."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from made._utils import existing_path
from made.errors import MadeError, plain_file_errors
from made.llm import FALLBACK_NOTE, Exchange
from made.records import episodes

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a reply must not drive the terminal


@plain_file_errors()
def transcript(
    folder: Path | str,
    *,
    policy: str | None = None,
    system: str | None = None,
    episode: int | None = None,
    query: int | None = None,
    prompts: bool = False,
) -> str:
    """Read what a run's language models said, or an outside agent's calls of tools, as `made transcript` does.

    Args:
        folder: The `out` folder of a run, or one record in it.
        policy: Only this policy.
        system: Only this system.
        episode: Only this episode.
        query: Only this query.
        prompts: Whether to show what they were asked, too.

    Raises:
        MadeError: If there is no such exchange.

    Examples:
        >>> try:
        ...     print(made.transcript("results/example", query=1))
        ... except made.MadeError:
        ...     print("No language model played.")
        No language model played.
    """
    wanted: dict[str, object] = {"policy": policy, "system": system, "episode": episode}
    return "".join(transcript_parts(folder, wanted, query, prompts))


def transcript_parts(folder: Path | str, wanted: dict[str, object], query: int | None, prompts: bool) -> Iterator[str]:
    """One at a time, as a whole run's prompts can be large."""
    place = existing_path(folder, "results folder")
    is_empty = True
    paths = [path for each in episodes.run_folders(place) for path in episodes.record_paths(each)]
    for path in paths if place.is_dir() else [place]:
        header = episodes.peek(path)[0]
        if all(value in (None, getattr(header, key)) for key, value in wanted.items()):
            variant = f" ({path.parents[3].name})" if place.is_dir() and path.parents[3] != place else ""
            for text in _texts(episodes.read(path, with_texts=True), query, prompts, variant):
                yield _CONTROL_CHARACTERS.sub("�", text) + "\n\n"
                is_empty = False
    if is_empty:
        raise MadeError(f"{place} has no such exchange with a model or an agent. Check the folder and the options.")


def tool_calls(record: episodes.Record) -> dict[int, str]:
    """An outside agent's requests before each query, with the replies. The record must be read with its texts."""
    calls: dict[int, list[str]] = {}
    for request in (each for each in record.requests if "tool" in each):
        given = {key: value for key, value in request["arguments"].items() if value is not None and value is not False}
        lines = [f"> {request['tool']} {json.dumps(given)}", request.get("reply", "(The reply is not on record.)")]
        calls.setdefault(request["step"], []).extend(lines)
    return {step: "\n".join(lines) for step, lines in calls.items()}


def _texts(record: episodes.Record, only_step: int | None, with_prompts: bool, variant: str) -> Iterator[str]:
    header = record.header
    calls = tool_calls(record)
    for step in sorted({*calls, *(exchange.step for exchange in record.exchanges)}):
        if only_step not in (None, step):
            continue
        yield f"=== {header.policy} on {header.system}, episode {header.episode}, query {step}{variant}"
        yield from (_exchange_text(each, with_prompts) for each in record.exchanges if each.step == step)
        if step in calls:
            yield calls[step]
        if step > len(record.queries):
            yield "Not finished."
            continue
        query = record.queries[step - 1]
        notes = record.costs[step - 1].notes
        fallbacks = "".join(f" ({note})" for note in notes if note.startswith(FALLBACK_NOTE))
        yield f"Submitted {query.formula}{fallbacks}: {query.status}{', a discovery' if query.discovery else ''}."


def _exchange_text(exchange: Exchange, with_prompts: bool) -> str:
    cost = "" if exchange.cost is None else f", ${exchange.cost:.4f}"
    heading = f"--- {exchange.component}: {exchange.input_tokens:,} tokens in, {exchange.output_tokens:,} out{cost}"
    prompts = [f"[{each['role']}]\n{each['content']}\n" for each in exchange.messages] + ["[reply]"]
    return "\n".join([heading, *(prompts if with_prompts else []), exchange.reply or f"No reply: {exchange.error}"])

"""`made transcript`"""

import re
from argparse import Namespace
from collections.abc import Iterator

from made import records
from made._utils import existing_path
from made.errors import MadeError
from made.llm import FALLBACK_NOTE, Exchange

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a reply must not drive the terminal


def main(arguments: Namespace) -> int:
    place = existing_path(arguments.folder, "results folder")
    wanted = {key: value for key in ("policy", "system", "episode") if (value := getattr(arguments, key)) is not None}
    is_empty = True
    paths = [path for folder in records.run_folders(place) for path in records.record_paths(folder)]
    for path in paths if place.is_dir() else [place]:
        header = records.peek(path)[0]
        if all(getattr(header, key) == value for key, value in wanted.items()):
            variant = f" ({path.parents[3].name})" if place.is_dir() and path.parents[3] != place else ""
            for text in _texts(records.read(path, with_texts=True), arguments.query, arguments.prompts, variant):
                print(_CONTROL_CHARACTERS.sub("�", text), end="\n\n")
                is_empty = False
    if is_empty:
        raise MadeError(f"{place} has no such exchange with a language model. Check the folder and the options.")
    return 0


def _texts(record: records.Record, only_step: int | None, with_prompts: bool, variant: str) -> Iterator[str]:
    header = record.header
    for step in sorted({exchange.step for exchange in record.exchanges if only_step in {None, exchange.step}}):
        yield f"=== {header.policy} on {header.system}, episode {header.episode}, query {step}{variant}"
        yield from (_exchange_text(each, with_prompts) for each in record.exchanges if each.step == step)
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

"""The tokens that each language-model policy reads for one query, once its prompts have reached their full size.

    python benchmarks/prompts.py TOKENIZER.json

It needs `tokenizers<1`. A scripted model plays Sm-Y-Zr on the quick-start pool; as the orchestrator it
generates, scores and selects, which is three requests a query.
"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import made
from made import records
from made.cli import main as made_command

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scripted_llm import ScriptedLlm, act, fields

POLICIES = "policies=[{name:planner,planner:llm},{name:selector,planner:all,selector:llm},orchestrator]"
BUDGET = 30
FULL_SIZE_FROM = 21


def main(tokenizer_file):
    formulas = iter([crystal.formula for crystal in made.load_pool("quickstart").candidates("Sm-Y-Zr")] * 2)

    def reply(prompt):
        if "this_turn" not in prompt:
            return fields(formulas=[next(formulas)], choice=1)
        if scored := re.search(r"The best:\nCandidate (\d+)", prompt):
            return act("select", candidate=int(scored[1]))
        return act("score") if "> generate" in prompt else act("generate", formulas=[next(formulas) for _ in range(4)])

    with ScriptedLlm() as llm, tempfile.TemporaryDirectory() as out:
        llm.default = reply
        tokenizer = Tokenizer.from_file(tokenizer_file)
        sweep = ["pool=quickstart", "systems=[Sm-Y-Zr]", f"budget={BUDGET}", "episodes=1", "workers=1", POLICIES]
        made_command(["run", *sweep, *llm.words, f"out={out}"])
        for record in (records.read(path, with_texts=True) for path in records.record_paths(Path(out))):
            late = [exchange for exchange in record.exchanges if exchange.step >= FULL_SIZE_FROM]
            sizes = [sum(len(tokenizer.encode(each["content"])) for each in exchange.messages) for exchange in late]
            a_query = sum(sizes) / (BUDGET - FULL_SIZE_FROM + 1)
            print(f"{record.header.policy}: {np.mean(sizes):,.0f} tokens a request, {a_query:,.0f} a query")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Play the published set, or whatever its records still lack, and write the tables of results.md from them.

python benchmarks/published.py OUT KNOWN...    (KNOWN: files of Materials Project structures, or mp-snapshot)
"""

import sys
from pathlib import Path

import published_tables as tables
from common import print_hardware

import made
from made.cli import main
from made.report.tables import as_markdown

HERE = Path(__file__).parent
ROUNDS = ["tolerance=0.01", "policies=[template-surrogate,adaptive]", "episodes=1", "grid.batch=[1,5,10]"]
RUNS = {"wide": [], "tight": ["tolerance=0.01", "policies=[adaptive]"], "rounds": ROUNDS}


def play(out: Path, known: list[str]) -> None:
    for name, keys in RUNS.items():
        if main(["run", "published", f"known=[{','.join(map(repr, known))}]", f"out={out / name}", *keys]):
            sys.exit(f"The run {name} is not whole. The same command goes on with it.")


def write(out: Path) -> None:
    wide = made.load_results(out / "wide")
    scores = tables.episode_scores(
        wide, made.load_results(out / "wide", tolerance=0.01), made.load_results(out / "tight")
    )
    scores.round(4).to_csv(HERE / "results.csv", index=False)
    wide.figure("curves").savefig(HERE / "curves.png")
    rounds = {size: made.load_results(out / "rounds" / f"batch={size}") for size in (1, 5, 10)}
    page = (HERE / "results.md").read_text()
    for name, table in tables.all_tables(wide, scores, rounds).items():
        text = as_markdown(table, []).replace("\\[", "[").replace("\\]", "]")
        before, start, rest = page.partition(f"<!-- {name} -->\n")
        page = before + start + text + rest[rest.index("<!-- end -->") :]
    (HERE / "results.md").write_text(page)


if __name__ == "__main__":
    print_hardware()
    play(Path(sys.argv[1]), sys.argv[2:])
    write(Path(sys.argv[1]))

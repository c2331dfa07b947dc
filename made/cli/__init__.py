"""The `made` command. Only the arguments are defined here, so that `--help` imports nothing heavy."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

import made
from made.errors import MadeError, WaitingForResults, plain_file_errors, unknown_name

EXIT_BAD_INPUT = 2
EXIT_WAITING = 3
EXIT_INTERRUPTED = 130
MODULES = {  # each has a function NAME_command for each of its commands
    "runs": ("run", "pool", "track", "train"),
    "serve": ("play", "mcp"),
    "results": ("status", "report", "verify", "leaderboard", "import", "transcript"),
    "structures": ("relax", "shortlist", "csp"),
    "choices": ("list", "systems"),
    "search": ("search",),
}
RUN_EXAMPLES = """\
examples:
  made run demo
  made run frontier-v2 'policies=[./mine.py:MyPolicy]'
  made run sweep.yaml episodes=10
  made run -m sweep.yaml seed=0,1
  made run 'systems=[Al-Cu-Ni]' 'policies=[random,./mine.py:MyPolicy]' budget=20 out=results/try

keys: systems, task, policies, oracle, known, protocol, tolerance, budget, max_atoms, batch, objectives,
      constraints, track, reference, withhold, surrogate, surrogate_budget, episodes, seed, workers, launcher,
      pool, grid, funnel, callbacks, out; and nested ones, such as oracle.fmax, llm.model or policies.NAME.KEY"""
PLAY_EXAMPLES = """\
examples:
  made play 'systems=[Al-Ni]' budget=5 episodes=1 out=results/agent
  made mcp frontier-v2-dev name=my-agent out=results/agent

keys: those of `made run`, with name, generators, filters, hide_elements and replies in place of policies.
docs/agents.md has the tools"""
TRAIN_EXAMPLES = """\
examples:
  made train maskgxt data=my-structures/ minutes=30 out=results/mine
  made train maskgxt published data=mp-20 device=cuda
  made train rl env=selection pool=quickstart steps=100000 out=results/agent

docs/maskgxt.md and docs/reinforcement-learning.md have the keys"""
POOL_EXAMPLES = """\
examples:
  made pool 'systems=[Al-Cu-Ni,Fe-Pt-Ti]' generator=maskgxt size=512 out=mine.pool

keys: systems, generator, size, max_atoms, oracle, surrogate, known, seed, workers, out"""
TRACK_EXAMPLES = """\
examples:
  made track build 'systems=[Al-Ni-Y,Cu-Ga-Y]' known=mp-snapshot out=my-track
  made track build 'systems=[Al-Ni-Y,Cu-Ga-Y]' known=mp-snapshot out=my-track episodes=3   search for longer
  made run my-track/track.yaml 'policies=[./mine.py:MyPolicy]'

keys: those of `made run`, for the search; force_calls, runs; and the track's own, such as frozen.budget"""
SHORTLIST_EXAMPLES = """\
examples:
  made shortlist results/a results/b top=10 out=shortlist
  made shortlist my-structures/ known=mp-snapshot

keys: top, tolerance, oracle, second, known, supercell, max_atoms, espresso, workers, out"""
CSP_EXAMPLES = """\
examples:
  made csp predict SrTiO3                                ranked CIFs
  made csp eval targets=mp-20@test library=mp-20@train   MaskGXT beside the template baseline
  made csp eval targets=cspbench/ protocol=cspbench predictions=my-model/
  made csp ablate 1:1:2 data=mp-20 minutes=10            what is lost when a family is withheld

docs/structure-prediction.md has the keys"""
SEARCH_EXAMPLES = """\
examples:
  made search campaign.yaml                    run it, or go on with it; key=value words may follow
  made search add campaign.yaml mine.py --parent 3 --hypothesis 'Larger cells reach lower'
  made search steer campaign.yaml notes.md --mechanism 'Balance the charges before relaxing'
  made search show campaign.yaml               print the tree, and write its page
  made search finish campaign.yaml             score the best node on the test split, once
  made search export campaign.yaml best/       the best node, as an ordinary policy or generator

docs/search.md has the keys"""


def main(argv: Sequence[str] | None = None) -> int:
    is_own_process = argv is None
    argv = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every console can show Å
    parser, commands = _parser()
    try:
        if argv and not argv[0].startswith("-") and argv[0] not in commands:
            raise unknown_name("command", argv[0], commands)
        arguments, rest = parser.parse_known_args(argv)  # words may follow an option, which argparse cannot take
        if rest and (not hasattr(arguments, "words") or any(word.startswith("-") for word in rest)):
            parser.error(f"unrecognized arguments: {' '.join(rest)}")
        if rest:
            arguments.words += rest
        if arguments.command is None:
            parser.print_help()
            return 0
        from made._utils import garbage

        if is_own_process:
            garbage.collect_less_often()
        with garbage.importing():
            name = next(name for name, own in MODULES.items() if arguments.command in own)
            module = importlib.import_module(f"made.cli.{name}")
        with plain_file_errors():
            return getattr(module, f"{arguments.command}_command")(arguments)
    except BrokenPipeError:  # a pager was closed
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except MadeError as error:
        print(f"made: {error}", file=sys.stderr)
        return EXIT_WAITING if isinstance(error, WaitingForResults) else EXIT_BAD_INPUT
    except KeyboardInterrupt:
        print("\nmade: Stopped. The same command goes on from here.", file=sys.stderr)
        return EXIT_INTERRUPTED


def _parser() -> tuple[argparse.ArgumentParser, list[str]]:
    parser = argparse.ArgumentParser(prog="made", description="Measure how well policies discover stable crystals.")
    parser.add_argument("--version", action="version", version=f"made {made.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str, epilog: str | None = None) -> argparse.ArgumentParser:
        layout = argparse.RawDescriptionHelpFormatter
        return commands.add_parser(name, help=summary, description=summary, epilog=epilog, formatter_class=layout)

    run = command("run", "Run a sweep. The same command again resumes or extends it.", RUN_EXAMPLES)
    run.add_argument("words", nargs="*", metavar="[NAME | FILE.yaml] key=value", help="a sweep, then changes to it")
    run.add_argument("--dry-run", action="store_true", help="check the sweep and list its episodes, but run nothing")
    run.add_argument("-m", "--multirun", action="store_true", help="run each value of key=a,b or key=range(0,5)")
    run.add_argument("-c", "--cfg", choices=["job"], help="print the settings as YAML, and run nothing")
    run.add_argument("--resolve", action="store_true", help="as Hydra has it; --cfg always fills in ${...}")
    run.add_argument("-cd", "--config-dir", "-cp", "--config-path", metavar="DIR", help="your own config folder")
    run.add_argument("-cn", "--config-name", metavar="NAME", help="the sweep file in it (default: config)")

    play = command("play", "Let an agent in any language play, in JSON lines on stdin and stdout.", PLAY_EXAMPLES)
    serve = command("mcp", "Serve the same episodes as MCP tools, over stdio.", PLAY_EXAMPLES)
    for each in (play, serve):
        each.add_argument("words", nargs="*", metavar="[NAME | FILE.yaml] key=value", help="as for `made run`")

    status = command("status", "Show how far a run has come, and what has failed.")
    status.add_argument("folder", metavar="DIR", help="the `out` folder of a run")
    status.add_argument(
        "--check", action="store_true", help="exit with 3 if an episode is unfinished (and 1 if one failed)"
    )

    report = command("report", "Write a page that compares the policies of one or more runs, and its tables.")
    report.add_argument("folders", nargs="+", metavar="DIR", help="the `out` folder of a run")
    report.add_argument("--baseline", metavar="POLICY", help="what AF and EF compare with (default: random)")
    report.add_argument("--convention", choices=["pooled", "paper"], default="pooled", help="how AF and EF are defined")
    report.add_argument("--out", metavar="DIR", help="where to write (default: report/ in the first DIR)")
    report.add_argument("--tolerance", type=float, metavar="EV", help="score again at this tolerance, in eV/atom")
    report.add_argument("--budget", type=int, metavar="QUERIES", help="score only the first queries of each episode")
    report.add_argument("--identity", choices=["relaxed", "submitted"], help="judge novelty again on this geometry")
    report.add_argument("--library", metavar="PATH", help="the templates that a new structure type is absent from")
    formats = "also write any of parquet, md, tex, svg, pdf, cif, extxyz, with commas between; or all"
    report.add_argument("--export", metavar="FORMATS", default="", help=formats)

    verify = command("verify", "Check that a run's records are what they claim. It exits with 0 only if so.")
    verify.add_argument("words", nargs="+", metavar="DIR", help="runs' `out` folders; then oracle=, weights=, code=")
    verify.add_argument("--reproduce", action="store_true", help="also run each policy again, in a sandbox")

    board = command("leaderboard", "Write the tracks' leaderboard, with any of your runs that pass `made verify`.")
    board.add_argument("words", nargs="*", metavar="DIR", help="the `out` folders of runs; then out=, weights=, code=")
    board.add_argument("--reproduce", action="store_true", help="run each policy again, to mark its row as reproduced")

    bring = command("import", "Turn result folders of the MADE authors' code into records.")
    bring.add_argument("folder", metavar="DIR", help="one of their runs, on one system or several")
    bring.add_argument("--out", metavar="DIR", required=True, help="a new folder, or one that holds earlier imports")
    bring.add_argument("--policy", metavar="NAME", help="the label to give it (default: their agent's name)")
    bring.add_argument("--budget", type=int, help="queries in a whole episode, if their files do not say")

    transcript = command("transcript", "Read what a run's language models were asked, and what they said.")
    transcript.add_argument("folder", metavar="DIR", help="the `out` folder of a run, or one record in it")
    for option, kind in {"policy": str, "system": str, "episode": int, "query": int}.items():
        transcript.add_argument(f"--{option}", type=kind, help=f"only this {option}")
    transcript.add_argument("--prompts", action="store_true", help="show the prompts as well as the replies")

    command("list", "Show the sweeps, tasks, oracles, known sets, policies and components that are available.")

    relax = command("relax", "Relax your own structures, and give their distance from the hull.")
    relax.add_argument(
        "words",
        nargs="+",
        metavar="FILE",
        help="structure files or folders; then any of oracle=, known=, tolerance=, out=",
    )

    shortlist = command("shortlist", "Check the best finds, and write inputs for DFT. It resumes.", SHORTLIST_EXAMPLES)
    shortlist.add_argument("words", nargs="+", metavar="RUN", help="runs' folders or structure files; then key=value")

    systems = command("systems", "Sample chemical systems as the paper does, one a line.")
    systems.add_argument("--size", type=int, default=3, help="elements in each system (default: 3)")
    systems.add_argument("--count", type=int, default=10, help="how many systems (default: 10)")
    systems.add_argument("--seed", type=int, default=0)
    systems.add_argument("--elements", metavar="'A B C'", help="what to draw from (default: the paper's 58 metals)")
    systems.add_argument("--exclude", metavar="TASK|FILE", help="systems to leave out, such as `intermetallics`")
    systems.add_argument("--known", metavar="SOURCE", help="keep only systems for which this known set is usable")

    train = command("train", "Train a generator or an agent. The same command again resumes it.", TRAIN_EXAMPLES)
    train.add_argument("model", choices=["maskgxt", "rl"])
    train.add_argument(
        "words", nargs="*", metavar="[SIZE | FILE.yaml] key=value", help="SIZE, for maskgxt, is cpu or published"
    )

    pool = command("pool", "Relax candidates once, for episodes that need no potential. It resumes.", POOL_EXAMPLES)
    pool.add_argument("words", nargs="*", metavar="[FILE.yaml] key=value")

    track = command("track", "Make a track of your own systems, by a long search. It resumes.", TRACK_EXAMPLES)
    track.add_argument("action", choices=["build"])
    track.add_argument("words", nargs="*", metavar="[FILE.yaml] key=value")

    csp = command("csp", "Predict crystal structures, and judge generators at it.", CSP_EXAMPLES)
    csp.add_argument("action", choices=["predict", "eval", "ablate"])
    csp.add_argument("words", nargs="*", metavar="[FORMULA | FILE.yaml | FAMILY] key=value")

    search = command("search", "Search for a better method, in a tree of programs. It resumes.", SEARCH_EXAMPLES)
    search.add_argument("words", nargs="+", metavar="[ACTION] CAMPAIGN", help="a YAML file, or its `out` folder")
    search.add_argument("--hypothesis", metavar="TEXT", help="add: what you expect of the program, and why")
    search.add_argument("--parent", type=int, metavar="NODE", help="add: the node that it changes; none for a draft")
    search.add_argument("--author", metavar="NAME", help="add: who or what wrote it")
    search.add_argument("--mechanism", metavar="TEXT", help="steer: knowledge to apply")
    search.add_argument("--objective", metavar="TEXT", help="steer: a goal, with the means left open")
    search.add_argument("--node", type=int, metavar="NODE", help="export: another node than the best")
    return parser, list(commands.choices)

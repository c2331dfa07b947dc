"""The commands that run episodes or train: `run`, `pool`, `track` and `train`."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from ruamel.yaml import YAML

import made
from made import records
from made._utils import as_text, text_table, warn
from made.config.overrides import is_override
from made.errors import MadeError
from made.runner import plan
from made.runner.settings import Sweep
from made.runner.sweep import check
from made.running import failure_text, planned, play, settings_of, summarise


def run_command(arguments: Namespace) -> int:
    with planned(_words(arguments), {}, arguments.multirun) as prepared:
        sweeps = [sweep for variants in prepared.sweeps.values() for sweep in variants]
        if arguments.cfg:
            YAML().dump_all(list(map(settings_of, sweeps)), sys.stdout)
            return 0
        if arguments.dry_run:
            for sweep in sweeps:
                check(sweep, will_play=False)
            print(_listing(sweeps), end="")
            return 0
        failures = play(prepared)
    try:
        if folders := [out for out in prepared.sweeps if records.run_folders(out) or not failures]:
            _summarise(folders)
    finally:  # a fault in the summary must not hide these
        if failures:
            warn(failure_text(failures))
    return int(bool(failures))


def _words(arguments: Namespace) -> list[object]:
    """Hydra's way to name the sweep file comes to the same as giving its path first."""
    if not (arguments.config_name or arguments.config_dir):
        return list(arguments.words)
    name = arguments.config_name or "config"
    path = Path(arguments.config_dir or ".", name if name.endswith((".yaml", ".yml")) else f"{name}.yaml")
    if names := [word for word in arguments.words if not is_override(word)]:
        raise MadeError(f"Both {path} and {names[0]} name the sweep. Give one of them.")
    return [path, *arguments.words]


def _summarise(folders: Sequence[Path]) -> None:
    from made.report.text import summary_text

    text = summary_text(summarise(folders))
    print(f"\n{text}\nThe table and the curves are in {folders[0] / 'report'}; `made report` adds the page.")


def _listing(sweeps: Sequence[Sweep]) -> str:
    table = text_table(["Folder", "Policy", "System", "Episode", "On record"], text_columns=3)
    left = 0
    for sweep in sweeps:
        planned = plan.episodes_of(sweep)
        for each in plan.episode_progress(sweep.out, planned, sweep.budget)[: len(planned)]:
            table.add_row(str(sweep.out), each.policy, each.system, str(each.episode), f"{each.queries}/{each.budget}")
            left += each.budget - each.queries
    return as_text(table, f"{table.row_count:,} episode(s), with {left:,} queries to go. Nothing was run.")


def pool_command(arguments: Namespace) -> int:
    out = made.build_pool(*arguments.words)
    print(f"The pool is in {out}. Use it as pool={out} in `made run` or `made train rl`.")
    return 0


def track_command(arguments: Namespace) -> int:
    print(f"The track is ready. Play it with `made run {made.build_track(*arguments.words)}`.")
    return 0


def train_command(arguments: Namespace) -> int:
    curve = made.train(arguments.model, *arguments.words)
    settings = curve.attrs["settings"]
    if arguments.model == "maskgxt":
        from made.models.maskgxt.settings import MODEL_FILE

        best = curve[curve["is_best"]].iloc[-1]
        print(f"The best weights, from epoch {best['epochs']:.1f}, are in {settings['out'] / MODEL_FILE}.")
        print(
            f"Validation: match rate {best['match_rate']:.1%}, METRe {best['metre']:.1%}. The curves are beside them."
        )
        return 0
    from made.policies.agents import USES

    first, last = curve[settings["reward"]].iloc[[0, -1]]
    if settings["reward"] == "hull_gain":
        print(f"Hull gain an episode: {first:.4f} eV/atom at first, {last:.4f} at the end.")
    elif settings["reward"] == "gap_closed":
        print(f"Gap closed an episode: {first:.2f} at first, {last:.2f} at the end.")
    else:
        print(f"Discoveries an episode: {first:.1f} at first, {last:.1f} at the end.")
    print(f"The agent and its curve are in {settings['out']}. Use it as {USES[settings['env']]}.")
    return 0

"""`made status`"""

from argparse import Namespace
from collections import Counter, defaultdict

from made._utils import as_text, existing_path, is_locked, text_table
from made.errors import MadeError
from made.runner import plan

STATES = ("finished", "begun", "waiting", "failed")
FAILURES_SHOWN = 50
EXIT_UNFINISHED = 3


def main(arguments: Namespace) -> int:
    out = existing_path(arguments.folder, "results folder")
    by_policy: defaultdict[str, list[plan.EpisodeProgress]] = defaultdict(list)
    for folder in (out, *sorted(out.glob("*/"))):
        for each in plan.stored_progress(folder):
            by_policy[each.policy if folder == out else f"{each.policy} ({folder.name})"].append(each)
    if not by_policy:
        raise MadeError(f"{out} holds no run. Give the `out` folder of a `made run`.")
    table = text_table(["Policy", *map(str.capitalize, STATES), "Queries"])
    failures = []
    for policy, episodes in by_policy.items():
        states = Counter(each.state for each in episodes)
        queries = f"{sum(each.queries for each in episodes):,} of {sum(each.budget for each in episodes):,}"
        table.add_row(policy, *(str(states[state]) for state in STATES), queries)
        failed = (each for each in episodes if each.state == "failed")
        failures += [
            f"{policy} on {e.system}, episode {e.episode}, after {e.queries} queries: {e.failure}" for e in failed
        ]
    more = [f"... and {len(failures) - FAILURES_SHOWN} more."] if len(failures) > FAILURES_SHOWN else []
    activity = "A run is writing here now." if is_locked(out) else "No run is writing here."
    print(as_text(table, *failures[:FAILURES_SHOWN], *more, activity), end="")
    is_unfinished = any(each.state != "finished" for episodes in by_policy.values() for each in episodes)
    return EXIT_UNFINISHED if arguments.check and is_unfinished and not failures else int(bool(failures))

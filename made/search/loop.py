"""The search: fill the slots with new nodes, run them, judge them, and go on to the next stage.

Nodes are made and judged in the order of their ids, so the tree does not depend on which run ends first. Every step
is on disk before the next begins, which is all that resuming needs.
"""

from collections.abc import Sequence
from dataclasses import replace

from made._utils import notice
from made.errors import MadeError
from made.llm import require_access
from made.search import standings
from made.search.campaign import Campaign
from made.search.operators import Operators
from made.search.programs import read_program
from made.search.slots import RunTrials, opened_slots
from made.search.tasks.base import SMOKE, VALIDATION, Outcome
from made.search.tree import BUGGY, SCORED, WAITING, Node


def plant(campaign: Campaign) -> None:
    """Commit the starting node, unless it is there."""
    if not campaign.tree.nodes():
        if not (start := campaign.settings.start or campaign.task(1).start):
            raise MadeError("This task has no starting program. Name one with `start`.")
        campaign.tree.append(Node("start", "The starting program.", "start"), read_program(start), unless=bool)


def search(campaign: Campaign, may_write: bool) -> None:
    """Until the last stage is full. Without `may_write`, or a model, until no node is waiting."""
    settings = campaign.settings
    operators = Operators(campaign, settings.llm) if settings.llm else None
    if settings.llm and not settings.llm.replay:
        require_access(settings.llm)
    with opened_slots(settings.launcher, settings.slots, campaign.out) as run_trials:
        while True:
            nodes = campaign.tree.nodes()
            stage = nodes[-1].stage
            waiting = [node for node in nodes if node.status == WAITING]
            is_full = sum(node.stage == stage for node in nodes) > settings.stages[stage - 1].nodes
            if operators and may_write and not is_full and _has_free_slot(campaign, waiting):
                node = campaign.tree.append(*operators.next_node(nodes))
                notice(f"Node {node.id}, {node.operator}: {node.error or node.hypothesis}")
            elif waiting:
                _run_and_judge(campaign, waiting, run_trials, operators)
            elif is_full and stage < len(settings.stages):
                _begin_stage(campaign, nodes, stage + 1)
            else:
                return


def _has_free_slot(campaign: Campaign, waiting: Sequence[Node]) -> bool:
    """A stage's first node runs alone, as the others build on it. Nodes that began together end together."""
    has_begun = any(node.operator == "start" or campaign.run_folder(node.id).exists() for node in waiting)
    return len(waiting) < campaign.settings.slots and not has_begun


def _begin_stage(campaign: Campaign, nodes: Sequence[Node], stage: int) -> None:
    if not (leader := standings.leader(nodes, stage - 1)):
        raise MadeError(f"No node of stage {stage - 1} has a score to go on from. Raise its `nodes`, or add one.")
    node = Node("start", f"Node {leader.id}, with the budget of stage {stage}.", "start", leader.id, stage)
    campaign.tree.append(node, campaign.tree.files(leader.id), unless=lambda now: len(now) > len(nodes))


def _run_and_judge(
    campaign: Campaign, waiting: Sequence[Node], run_trials: RunTrials, operators: Operators | None
) -> None:
    for node in waiting:
        campaign.run_folder(node.id).mkdir(parents=True, exist_ok=True)
    notice(f"Running node {', '.join(str(node.id) for node in waiting)}.")
    smoke = run_trials([campaign.trial(node, SMOKE) for node in waiting])
    outcomes = {node.id: outcome for node, outcome in zip(waiting, smoke, strict=True)}
    sound = [node for node in waiting if not outcomes[node.id].error]
    first = run_trials([campaign.trial(node, VALIDATION) for node in sound])
    outcomes |= {node.id: outcome for node, outcome in zip(sound, first, strict=True)}
    for node in waiting:
        node = _judged(campaign, node, outcomes[node.id], run_trials)
        if operators and node.operator != "start":
            node = replace(node, finding=f"{node.finding} {operators.analyse(node)}".strip())
        campaign.tree.finish(node)
        notice(f"Node {node.id}: {node.finding}")


def _judged(campaign: Campaign, node: Node, first: Outcome, run_trials: RunTrials) -> Node:
    nodes = campaign.tree.nodes()
    leader = standings.leader(nodes, node.stage)
    outcomes = [first]
    if first.score is not None and standings.challenges([first.score], leader):
        notice(f"Node {node.id} scored {first.score:.4g}. Running it again with other seeds.")
        repeats = range(1, campaign.settings.repeats)
        outcomes += run_trials([campaign.trial(node, VALIDATION, repeat) for repeat in repeats])
    scores = [each.score for each in outcomes if each.score is not None]
    node = replace(node, scores=scores, details=first.details, sandboxed=all(each.sandboxed for each in outcomes))
    if error := next((each.error for each in outcomes if each.error), ""):
        return replace(node, status=BUGGY, error=error, finding=f"Buggy: {error}")
    node = replace(node, status=SCORED, crowned=standings.wins(scores, leader))
    parent = nodes[node.parent - 1] if node.parent else None
    verdict, finding = standings.judged(node, parent, standings.noise([*nodes, node], node.stage))
    if leader and node.crowned:
        finding += f" It also beat node {leader.id} on new seeds, and leads."
    elif leader and len(scores) > 1:
        finding += f" It beat node {leader.id} once, but not on new seeds."
    return replace(node, verdict=verdict, finding=finding)

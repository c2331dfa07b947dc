"""How many workers a Ray cluster has room for."""

from collections.abc import Mapping, Sequence

from made._utils import notice
from made.errors import MadeError
from made.runner.launchers.settings import Launcher

GPU_PARTS = 10_000  # Ray counts in these

Node = Mapping[str, float]
"""Its resources, under Ray's names."""


def check_gpus(gpus: float) -> None:
    if 0 < gpus * GPU_PARTS < 1 or (gpus > 1 and gpus != int(gpus)):
        raise MadeError(f"Ray cannot give launcher.gpus={gpus:g}. Ask for a whole number, or for 0.0001 to 1.")


def room_on(node: Node, launcher: Launcher) -> int:
    by_cpus = int(node.get("CPU", 0) // launcher.cpus)
    gpus = int(node.get("GPU", 0))
    if not launcher.gpus:
        return by_cpus
    if launcher.gpus >= 1:
        return min(by_cpus, gpus // int(launcher.gpus))
    return min(by_cpus, gpus * (GPU_PARTS // int(launcher.gpus * GPU_PARTS)))  # a fraction never spans two GPUs


def worker_count(nodes: Sequence[Node], launcher: Launcher, wanted: int | None, can_grow: bool) -> int:
    """All that there is room for, unless a number is `wanted`. A worker has to fit on one node."""
    room = sum(room_on(node, launcher) for node in nodes)
    size = f"launcher.cpus={launcher.cpus} and launcher.gpus={launcher.gpus:g}"
    if not room and not (wanted and can_grow):
        kinds = sorted({(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes}, reverse=True)
        have = "; ".join(f"{cpus:g} CPU(s) and {gpus:g} GPU(s)" for cpus, gpus in kinds)
        remedy = ", or give `workers` to wait for it to grow" if can_grow else ""
        raise MadeError(
            f"The Ray cluster has no room for a worker with {size}: its nodes have {have}. Ask for less{remedy}."
        )
    if not wanted or wanted <= room:
        return wanted or room
    if not can_grow:
        notice(f"This computer has room for {room} of the {wanted} workers, with {size}.")
        return room
    notice(
        f"The Ray cluster has room for {room} of the {wanted} workers. "
        f"Waiting for it to grow: each of the others needs {size} on one node."
    )
    return wanted

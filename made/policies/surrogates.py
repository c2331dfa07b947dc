"""The surrogate that a component's `oracle` names: a pretrained one, or one that is learned in the episode."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.units import GPa

from made import oracles
from made._utils import notice_once
from made.crystals import Crystal, System
from made.episodes import State
from made.oracles import learned, meter
from made.oracles.frames import Frames

if TYPE_CHECKING:
    from made.oracles import LearnedPotential

LEARNED = "learned"


@dataclass
class _Learning:
    potential: Any  # a LearnedPotential, whose module takes time to import
    answers: int = 0  # that it has been fitted to


def is_learned(spec: object) -> bool:
    """One with `weights` was fitted beforehand, and stays as it is."""
    settings = spec if isinstance(spec, dict) else {"type": spec}
    return LEARNED in (settings.get("type"), settings.get("model")) and not settings.get("weights")


def pretrained_part(spec: Any) -> Any:
    """What must be installed and metered for this surrogate: itself, or the `base` of a learned one, or None."""
    if not is_learned(spec):
        return spec
    return spec.get("base") if isinstance(spec, dict) else None


def check_settings(spec: object) -> None:
    for each in (_relaxation(spec) | {"type": LEARNED} if is_learned(spec) else None, pretrained_part(spec)):
        if isinstance(each, str | dict):
            oracles.parse_settings(each)


def missing_requirements(spec: object) -> list[str]:
    pretrained = pretrained_part(spec)
    return oracles.missing_requirements(pretrained) if isinstance(pretrained, str | dict) else []


def require(spec: object, system: System) -> None:
    if is_learned(spec):
        learned.require_size(system)
    if (pretrained := pretrained_part(spec)) is not None:
        oracles.load(pretrained).require(system)


def identity(spec: object) -> dict[str, Any] | None:
    if not is_learned(spec):
        return oracles.surrogate_identity(spec)
    base = pretrained_part(spec)
    return {"model": LEARNED, **_relaxation(spec), "base": base and oracles.surrogate_identity(base)}


def surrogate(spec: object, state: State, **settings: Any) -> oracles.Oracle:
    """A learned one is shared by the policy's parts, and is a new object after each refit."""
    if not is_learned(spec):
        return oracles.load_surrogate(spec, state.corrections, state.pressure, **settings)
    key = __name__, repr(spec)
    base = pretrained_part(spec) and surrogate(pretrained_part(spec), state)
    if key not in state.memory:
        if base and calls_left(base) == 0:
            return base
        frames = [frame for e in state.known for frame in _frames(e.frames, e.crystal, e.energy_per_atom, state)]
        frames = frames[: calls_left(base) if base else None]  # each costs a call of the base
        state.memory[key] = _Learning(oracles.fit(frames, base, pressure=state.pressure, **_relaxation(spec)))
    learning = state.memory[key]
    new = [query.evaluation for query in state.queries[learning.answers :]]
    if len(new) >= max(1, len(state.elements) - 2):  # a refit takes far longer with more elements
        results = [(each.frames, each.crystal, each.energy_per_atom) for each in new if each.crystal]
        frames = [frame for each in results for frame in _frames(*each, state)]
        learning.potential = learning.potential.refit(frames[: calls_left(base) if base else None])
        learning.answers = len(state.queries)
    return learning.potential.with_settings(**settings) if settings else learning.potential


def learned_potential(state: State) -> "LearnedPotential":
    """Get the potential that is fitted to the frames of the known set and of the answers so far.

    Args:
        state: The present one. With four or five elements, the fit is renewed after every two or three answers.

    Returns:
        An oracle whose calls are outside the `surrogate_budget`. All of a policy's parts share it.

    Examples:
        >>> learned_potential(env.unwrapped.state).elements
        ('Al', 'Ni')
    """
    return cast("LearnedPotential", surrogate(LEARNED, state))


def calls_left(surrogate: oracles.Oracle) -> int | None:
    """None if there is no limit, as for a learned potential."""
    return meter.running(surrogate.name).left


def version(surrogate: oracles.Oracle) -> object:
    """What changes with each refit, and otherwise never."""
    return surrogate if surrogate.settings.model == LEARNED and not surrogate.settings.weights else None


def _relaxation(spec: object) -> dict[str, Any]:
    return {key: spec[key] for key in spec if key not in {"type", "model", "base"}} if isinstance(spec, dict) else {}


def _frames(frames: Frames, relaxed: Crystal, energy_per_atom: Any, state: State) -> list[Atoms]:
    if len(relaxed) > learned.MAX_FRAME_ATOMS:
        return []
    if frames:
        return frames.atoms(relaxed)
    notice_once("A learned potential has only energies to learn from here, and will be poor. Set path_frames=10.")
    atoms = relaxed.atoms
    energy = energy_per_atom * len(atoms) - state.pressure * GPa * atoms.get_volume()
    atoms.calc = SinglePointCalculator(atoms, energy=energy)
    return [atoms]

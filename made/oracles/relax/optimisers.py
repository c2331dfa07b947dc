"""From the energy and the force on each row of `frechet.Coordinates`, to the next step."""

import numpy as np

START_TIME_STEP = 0.1
MAX_TIME_STEP = 1.0
SPEED_UP = 1.1
SLOW_DOWN = 0.5
START_MIXING = 0.1
MIXING_DECAY = 0.99
STEPS_BEFORE_SPEED_UP = 5
MAX_MOVE = 0.2  # Å: of FIRE's whole step, and of each atom in one of BFGS

MAX_STRAIN = 0.05
ATOM_STIFFNESS = 5.0  # eV/Å², a first guess
CELL_STIFFNESS = 10.0  # eV per atom, a first guess
UPHILL = 1e-3  # eV per atom: a step that gains more is taken back by half


class Fire:
    """ASE's algorithm and constants."""

    def __init__(self, atoms: int) -> None:
        self._velocity = np.zeros((atoms + 3, 3))
        self._time_step = START_TIME_STEP
        self._mixing = START_MIXING
        self._steps_downhill = 0
        self._is_first = True

    def step(self, energy: float, force: np.ndarray) -> np.ndarray:
        velocity = self._velocity
        if np.vdot(force, velocity) > 0:
            velocity[:] = (1 - self._mixing) * velocity + self._mixing * _norm(velocity) / _norm(force) * force
            if self._steps_downhill > STEPS_BEFORE_SPEED_UP:
                self._time_step = min(self._time_step * SPEED_UP, MAX_TIME_STEP)
                self._mixing *= MIXING_DECAY
            self._steps_downhill += 1
        elif not self._is_first:
            velocity[:] = 0
            self._time_step = self._time_step * SLOW_DOWN
            self._mixing = START_MIXING
            self._steps_downhill = 0
        velocity += self._time_step * force
        self._is_first = False
        step = self._time_step * velocity
        return step * (MAX_MOVE / max(_norm(step), MAX_MOVE))


class Bfgs:
    """Quasi-Newton steps of bounded length. It needs far fewer than FIRE, and now and then finds another minimum."""

    def __init__(self, atoms: int) -> None:
        self._atoms = atoms
        self._limits = np.repeat([MAX_MOVE, MAX_STRAIN * atoms], [atoms, 3])
        self._compliance = np.diag(np.repeat([1 / ATOM_STIFFNESS, atoms / CELL_STIFFNESS], [3 * atoms, 9]))
        self._base: tuple[float, np.ndarray] | None = None  # the energy and force before the present step
        self._step = np.zeros((atoms + 3, 3))
        self.expected_fall = 0.0  # eV, to the minimum of the surface that it has learned so far

    def step(self, energy: float, force: np.ndarray) -> np.ndarray:
        if self._base and energy > self._base[0] + UPHILL * self._atoms:
            self._step = self._step / 2
            return -self._step
        if self._base:
            self._learn(self._step.ravel(), (self._base[1] - force).ravel())
        step = (self._compliance @ force.ravel()).reshape(force.shape)
        self._base = energy, force.copy()
        self.expected_fall = float(np.vdot(step, force)) / 2
        self._step = step / max(1, (np.sqrt((step * step).sum(axis=1)) / self._limits).max())
        return self._step

    def _learn(self, step: np.ndarray, change: np.ndarray) -> None:
        """The update of the inverse Hessian. A step along which the energy bends down would spoil it."""
        if (curvature := step @ change) > 0:
            response = self._compliance @ change
            half = np.outer(step, (curvature + change @ response) / (2 * curvature) * step - response) / curvature
            self._compliance += half + half.T


OPTIMISERS: dict[str, type[Fire | Bfgs]] = {"fire": Fire, "bfgs": Bfgs}


def _norm(array: np.ndarray) -> float:
    return float(np.vdot(array, array)) ** 0.5

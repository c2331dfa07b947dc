"""Materials Project's corrections for anions and for mixing GGA with GGA+U, through pymatgen.

Wang et al., Sci. Rep. 11, 15496 (2021).
"""

import functools
import warnings
from typing import Any

from pymatgen.core import Composition

from made._utils import digest
from made.crystals import Crystal
from made.oracles.settings import OracleSettings

MAX_GUESSED_ATOMS = 20  # in a formula unit; pymatgen's own limit for guessing oxidation states in these corrections


def correction_per_atom(crystal: Crystal, settings: OracleSettings) -> float:
    """What these settings add to the potential's energy, in eV/atom."""
    if not settings.corrections or len(crystal.amounts) == 1:
        return 0.0
    from pymatgen.entries.computed_entries import ComputedStructureEntry

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about each alloy, which has no oxidation states
        structure = crystal.structure
        # A potential that learned Materials Project's energies has a U wherever Materials Project uses one.
        anion = sorted(structure.composition.elements, key=lambda element: element.X)[-1].symbol
        hubbards = {
            symbol: u for symbol, u in _scheme().u_settings.get(anion, {}).items() if u and symbol in crystal.amounts
        }
        entry = ComputedStructureEntry(
            structure,
            0.0,
            parameters={"run_type": "GGA+U" if hubbards else "GGA", "hubbards": hubbards},
            data={"oxidation_states": _oxidation_states(crystal.reduced_formula)},
        )
        return float(sum(adjustment.value for adjustment in _scheme().get_adjustments(entry))) / len(crystal)


def table_hash() -> str:
    """Changes if a release of pymatgen changes the values."""
    scheme = _scheme()
    return digest([dict(scheme.comp_correction), {anion: dict(each) for anion, each in scheme.u_corrections.items()}])


@functools.cache
def _scheme() -> Any:
    from pymatgen.entries.compatibility import MaterialsProject2020Compatibility  # slow

    return MaterialsProject2020Compatibility(check_potcar=False)


@functools.lru_cache(maxsize=4096)
def _oxidation_states(formula: str) -> dict[str, float]:
    """The guess that pymatgen would make for each structure. It is slow, and depends on the formula alone."""
    composition = Composition(formula)
    guesses = composition.oxi_state_guesses(max_sites=-1) if composition.num_atoms <= MAX_GUESSED_ATOMS else ()
    return guesses[0] if guesses else {}

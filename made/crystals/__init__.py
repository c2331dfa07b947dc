"""Crystals: the value type, reading from files, geometry, chemical validity and identity."""

from made.crystals.crystal import (
    MAX_ATOMS_PER_CELL,
    Crystal,
    InvalidStructure,
    PartlyOccupied,
    cell_from_parameters,
    check_cell,
    check_occupancy,
    check_size,
    formula_text,
    read_only,
    reduced_formula_text,
    with_metadata,
)
from made.crystals.formulas import (
    Formula,
    FormulaSpace,
    atomic_numbers_of,
    every_formula,
    formula_count,
    formula_space,
    formulas_up_to,
    parse_formula,
)
from made.crystals.prototypes import Prototype, aflow_prototypes, reference_element, rescaled
from made.crystals.solids import why_not_solid
from made.crystals.systems import MAX_ELEMENTS, SEPARATORS, System, parse_element, parse_system, system_name
from made.crystals.validity import MIN_DISTANCE, is_distance_valid, is_smact_valid, smact_valid
from made.crystals.volumes import dense_volume, has_dense_volume

"""The warning about an element that the oracle does not bind."""

import pytest
from helpers import started

from made._utils import notice_once
from made.known import binding


@pytest.fixture(autouse=True)
def no_earlier_notices():
    notice_once.cache_clear()


def test_each_unbound_element_is_named_once(capsys):
    started("Al-Cs-Rb")
    started("Cs-Rb")
    printed = capsys.readouterr().err
    assert [printed.count(f"sevennet-0 hardly binds {symbol}") for symbol in ("Al", "Cs", "Rb")] == [0, 1, 1]


@pytest.mark.parametrize(("system", "oracle"), [("Al-Ni", "sevennet-0"), ("Al-Ar", "sevennet-0"), ("Al-Ni", "emt")])
def test_bound_metals_and_noble_gases_get_no_warning(system, oracle, capsys):
    started(system, oracle)
    assert "hardly binds" not in capsys.readouterr().err


def test_a_users_calculator_gets_no_lone_atom_as_it_may_be_dft(monkeypatch):
    monkeypatch.setattr(binding, "_lone_atom_energy", lambda *_: pytest.fail("a lone atom was evaluated"))
    started("Al-Ni", {"calculator": "ase.calculators.emt:EMT"})

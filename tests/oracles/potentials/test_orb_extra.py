"""Which orb-models each Python gets. The adapter itself is tested in tests/extras."""

import sys
import tomllib

import pytest
from helpers import ROOT
from packaging.requirements import Requirement

from made._utils import optional

RELEASES = ["0.5.5", "0.6.0", "0.6.1", "0.7.0"]


@pytest.mark.parametrize(("python", "allowed"), [("3.11", ["0.5.5"]), ("3.12", ["0.5.5", "0.7.0"]), ("3.13", [])])
def test_the_extra_asks_only_for_what_can_be_installed(python, allowed):
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["orb"]
    wanted = [each for each in map(Requirement, extra) if each.marker.evaluate({"python_version": python})]
    assert [version for each in wanted for version in each.specifier.filter(RELEASES)] == allowed


def test_where_it_installs_nothing_the_message_names_a_python_that_works(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "orb_models", None)
        patch.setattr(sys, "version_info", (3, 13, 0))
        (message,) = optional.missing("orb", "ORB")
    assert "needs Python 3.11 or 3.12" in message

"""`known=mp`: the real mp-api client against a loopback server that answers as Materials Project does."""

import json

import pytest
from ase.build import bulk
from helpers import QUICK, b1, b2, l12
from pymatgen.entries.computed_entries import ComputedStructureEntry

from made import MadeError, records
from made.cli import main
from made.crystals.crystal import Crystal
from made.known import sources

pytest.importorskip("mp_api", reason="needs the extras; run `make test-extras`")

KEY, THERMO = "k" * 32, "/materials/thermo/"
PHASES = [(bulk("Al"), -3.7), (bulk("Ni"), -5.8), (b2(), -5.4), (l12(), -5.7), (b1(), -4.0)]


def document(index, atoms, energy, thermo_type):
    structure = Crystal.of(atoms).structure
    data = {"material_id": f"mp-{index}", "run_type": "GGA"}
    entry = ComputedStructureEntry(structure, energy * len(atoms), entry_id=f"mp-{index}-GGA", data=data)
    return structure.chemical_system, {"thermo_type": thermo_type, "entries": {"GGA": json.loads(entry.to_json())}}


def thermo(query, headers):
    if headers["x-api-key"] != KEY:
        return 401, json.dumps({"message": f"Invalid authentication credentials: {headers['x-api-key']}"}).encode()
    documents = [document(index, *phase, "GGA_GGA+U") for index, phase in enumerate(PHASES, start=1)]
    documents.append(document(9, b2(a=2.8), -11.0, "R2SCAN"))
    wanted = query["chemsys"].split(","), query.get("thermo_types", "GGA_GGA+U,R2SCAN").split(",")
    found = [doc for system, doc in documents if system in wanted[0] and doc["thermo_type"] in wanted[1]]
    return 200, json.dumps({"data": found, "meta": {"total_doc": len(found), "max_limit": 1000}}).encode()


@pytest.fixture
def project(server, empty_cache, monkeypatch):
    heartbeat = {"status": "OK", "version": "0.87.3", "db_version": "2025.09.25", "access_controlled_batch_ids": []}
    server.routes |= {"/heartbeat": json.dumps(heartbeat).encode(), THERMO: thermo}
    monkeypatch.setenv("MP_API_KEY", KEY)
    return server


def asked(server):
    return [query for path, query in server.requests if path == THERMO]


def test_the_thermo_type_is_pinned_and_the_answer_is_cached(project):
    found = sources.find("mp", ("Al", "Ni"))
    assert [listing.label for listing in found.listings] == [f"mp-{index}-GGA" for index in range(1, 6)]
    assert [listing.source_energy_per_atom for listing in found.listings] == pytest.approx(
        [energy for _, energy in PHASES]
    )
    assert sources.find("mp", ("Al", "Ni")) == found
    assert [query["thermo_types"] for query in asked(project)] == ["GGA_GGA+U"]


def test_a_sweep_records_the_database_version_and_never_the_key(project, tmp_path):
    assert (
        main(["run", *QUICK, "oracle=emt", "known=mp", "protocol=paper", "policies=[template]", f"out={tmp_path}/out"])
        == 0
    )
    record = records.read(records.record_paths(tmp_path / "out")[0])
    assert record.header.provenance["known"][0]["database_version"] == "2025.09.25"
    assert len(record.known.entries) == 4  # the rock salt is far above Materials Project's hull
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize("fault", [500, 503, "cut", "empty", "page"])
def test_a_passing_fault_is_retried_and_a_lasting_one_is_reported(project, fault):
    project.faults[THERMO] = [fault] * 6
    with pytest.raises(MadeError, match="for Al-Ni failed 4 times"):
        sources.find("mp", ("Al", "Ni"))
    assert len(sources.find("mp", ("Al", "Ni")).listings) == 5


def test_a_failing_heartbeat_and_a_rate_limit_are_retried(project):
    project.faults |= {"/heartbeat": [503], THERMO: [429] * 5}
    assert len(sources.find("mp", ("Al", "Ni")).listings) == 5


def test_a_reply_with_no_entries_is_an_error_and_is_not_cached(project):
    project.routes[THERMO] = b'{"data": [], "meta": {"total_doc": 0}}'
    with pytest.raises(MadeError, match="no entries"):
        sources.find("mp", ("Al", "Ni"))
    project.routes[THERMO] = thermo
    assert sources.find("mp", ("Al", "Ni")).listings


def test_an_element_that_the_database_lacks_is_named(project):
    with pytest.raises(MadeError, match="no pure Yb"):
        sources.find("mp", ("Al", "Yb"))


@pytest.mark.parametrize(
    ("key", "message"),
    [("w" * 32, "rejected the key"), ("short", "has 5 characters"), ("", "needs a Materials Project key")],
)
def test_a_bad_key_stops_at_once_and_is_not_repeated_back(project, monkeypatch, capsys, key, message):
    monkeypatch.setenv("MP_API_KEY", key)
    with pytest.raises(MadeError, match=message) as caught:
        sources.find("mp", ("Al", "Ni"))
    assert len(asked(project)) <= 1 and "w" * 32 not in str(caught.value) + capsys.readouterr().err

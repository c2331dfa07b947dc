"""Structure files that other people published. They are not in the repository."""

import runpy

import pytest
from helpers import ROOT

from made.io.reading import files_under

FOLDER = ROOT.parent / "shared/data/public-files"
NOT_AN_ORDERED_CRYSTAL = ("partly occupied", "implies hydrogen", "is not one element", "modulated")
FAULTY = {
    "carbonates__MgCO3-Magnesite.cif": "stated formula",
    "elements__Eu-Europium.cif": "breaks the CIF syntax",
    "elements__In-Indium.cif": "do not fit the space group",
    "halides__AlCl3.cif": "lists no atoms",
    "nitrides__BN.cif": "stated formula",
    "oxides__WO2.cif": "do not fit the space group",
    "sulfides__Bi2S3-Bismuthinite.cif": "breaks the CIF syntax",
    "cif__P24Ru4H252C296S24N16.cif": "Z = 8",
    "entries__Li-Fe-P-O_entries.json": "holds no structure",
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(
    not FOLDER.exists(), reason=f"needs public structure files, which are not in the repository, at {FOLDER}"
)
def test_every_ordered_crystal_opens_and_pymatgen_or_ase_agrees():
    verdict = runpy.run_path(str(ROOT / "benchmarks/public_files.py"))["verdict"]
    refused = 0
    for path in files_under(FOLDER):
        outcome, reason = verdict(path)
        assert outcome != "disputed", (path.name, reason)
        if outcome == "refused":
            expected = [FAULTY[path.name]] if path.name in FAULTY else NOT_AN_ORDERED_CRYSTAL
            assert any(words in reason for words in expected), (path.name, reason)
            refused += 1
    assert refused == 45

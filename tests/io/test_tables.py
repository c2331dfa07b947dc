"""Lists of systems and the splits of a data set: no row is dropped or cut without a word."""

from pathlib import Path

import ase.db
import ase.io
import pytest
from helpers import b1, b2, l12

from made import MadeError
from made.io import open_dataset, parse_systems

CASES = Path(__file__).parent / "cases/systems"


def test_the_cases():
    assert parse_systems(CASES / "element-columns.csv") == [("Al", "Cu", "Ni"), ("Mg", "Sn", "Sr")]
    for name, message in (
        ("short-row.csv", "line 3 has nothing under `system`"),
        ("extra-cell.csv", "line 2 has more"),
    ):
        with pytest.raises(MadeError, match=f"{name}.*{message}"):
            parse_systems(CASES / name)


@pytest.mark.parametrize(
    "text",
    [
        "Al-Ni\nMg-Sn-Sr # the second\n",
        "Al,Ni\nMg,Sn,Sr\n",
        "Element 1;Element 2;Element 3\nAl;Ni;\nMg;Sn;Sr\n",
        "el_a\tel_b\tel_c\nAl\tNi\nMg\tSn\tSr\n",
        "id,metal1,metal2,metal3,note\n1,Al,Ni,,Cu\n2,Mg,Sn,Sr,\n",
        'My systems\n\nid,Chemsys\n1,"Al,Ni"\n,\n2,Mg-Sn-Sr,\n',
        "```csv\nsystem,note\nAl-Ni\nMg-Sn-Sr,second\n```\n",
    ],
)
def test_ways_of_saving_a_list(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    assert parse_systems(tmp_path / "list.csv") == [("Al", "Ni"), ("Mg", "Sn", "Sr")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("list.csv", "id;system\n1;Al-Ni\n\n2;\n", "line 4 has nothing under `system`"),
        ("list.csv", "id,system,\n1,Al-Cu,Ni\n", "line 2 has more cells"),
        ("list.csv", "element1,element2\nAl,Ni\nAl,Cu,Ni\n", "line 3 has more cells"),
        ("list.csv", "element1,element2,element3\nAl,,Ni\n", "line 2 has nothing under `element2`"),
        ("list.csv", "id,element1,element2,element3\nAl,Cu,Ni\n", "line 2 has fewer cells"),
        ("list.csv", "system,note\nAl-Cu,Ni,first\n", "line 2 has more cells"),
        ("list.txt", "Al-Ni\nAl-Qq\n", "line 2: Unknown element 'Qq'"),
        ("list.json", '// mine\n["Al-Ni"]', "text that starts '// mine"),
        ("list.yaml", "system: [Al-Ni]\n", "no key `systems`; its first key is 'system'"),
    ],
)
def test_a_bad_row_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(MadeError, match=f"{name}.*{message}"):
        parse_systems(tmp_path / name)


def marked(path, splits):
    frames = [b2(), b1("MgO"), l12()]
    for atoms, split in zip(frames, splits, strict=True):
        atoms.info["split"] = split
        if path.suffix in {".db", ".json"}:
            ase.db.connect(path).write(atoms, split=split)
    if not path.exists():
        ase.io.write(path, frames)
    return str(path)


@pytest.mark.parametrize("name", ["data.extxyz", "data.traj", "data.db", "data.json"])
def test_other_words_for_a_split(tmp_path, name):
    source = marked(tmp_path / name, ["Training", "testing", "validation"])
    found = [
        [crystal.formula for crystal in open_dataset(source, split).crystals] for split in ("train", "test", "val")
    ]
    assert found == [["AlNi"], ["MgO"], ["AlNi3"]]


@pytest.mark.parametrize("field", ["Split=test", "split = test", "split='test'", 'split="test"'])
def test_ways_of_writing_a_split_in_extxyz(tmp_path, field):
    path = Path(marked(tmp_path / "data.extxyz", ["train", "val", "test"]))
    path.write_text(path.read_text().replace("split=val", field))
    assert len(open_dataset(f"{path}@test")) == 2


def test_an_unknown_split_is_named_but_only_when_splits_matter(tmp_path):
    source = marked(tmp_path / "data.extxyz", ["train", "tset", "test"])
    assert len(open_dataset(source)) == 3
    with pytest.raises(MadeError, match=r"data.extxyz#2 is marked split=tset"):
        open_dataset(f"{source}@test")

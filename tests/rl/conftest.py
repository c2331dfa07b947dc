import pytest

from made.cli import main

POOL_WORDS = ["systems=[Al-Ni,Cu-Ni]", "oracle=emt", "surrogate=emt", "surrogate.max_steps=0", "known=elements"]
POOL_WORDS += ["size=24", "max_atoms=4", "workers=1"]


@pytest.fixture(scope="session")
def pool(tmp_path_factory):
    path = tmp_path_factory.mktemp("pool") / "small.pool"
    assert main(["pool", *POOL_WORDS, f"out={path}"]) == 0
    return str(path)


@pytest.fixture
def pool_words():
    return POOL_WORDS

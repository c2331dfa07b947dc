import itertools

import pytest
from search_cases import require_sandbox

import made


@pytest.fixture
def sandbox():
    require_sandbox()


@pytest.fixture
def add(tmp_path, sandbox):
    """Enters a program's text as a node, and returns the node."""
    numbers = itertools.count()

    def added(campaign, text, **keys):
        (path := tmp_path / f"added-{next(numbers)}.py").write_text(text)
        return made.search.add(campaign, path, **{"hypothesis": "It does better."} | keys)

    return added

import pytest

from made.io.reading import read_all


@pytest.fixture
def read(tmp_path):
    def read(content, name="file"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_all(tmp_path / name)

    return read

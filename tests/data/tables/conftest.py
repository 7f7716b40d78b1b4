import pytest

from fastak.data.tables import read_table


@pytest.fixture
def read(tmp_path):
    """Read a file with the given text or bytes."""

    def read(content, **arguments):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, "x", **arguments)

    return read

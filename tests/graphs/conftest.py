from pathlib import Path

import pytest

from manywatt.graphs import ReadOptions, read_graph


@pytest.fixture(scope="session")
def sample_directory():
    """One four-task diamond in every format."""
    return Path(__file__).parent / "samples"


@pytest.fixture
def read_content(tmp_path):
    """Read text as a file with this suffix: `read_content(".stg", text, edge_bytes=8)`."""

    def read_text(suffix, text, **options):
        path = tmp_path / f"app{suffix}"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_graph(path, options=ReadOptions(**options))

    return read_text

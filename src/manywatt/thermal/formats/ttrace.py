"""Temperature traces, written batch by batch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

lazy import polars as pl

from manywatt.arrays import Floats
from manywatt.files.atomic import replace_atomically
lazy from manywatt.files.tables import to_csv


@contextmanager
def open_output(path: str | Path) -> Iterator[TextIO]:
    """Yield a text file that replaces `path` if the block succeeds."""
    with (
        replace_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="\n") as file,
    ):
        yield file


@contextmanager
def open_trace_writer(
    path: str | Path, names: list[str], *, as_hotspot: bool
) -> Iterator[Callable[[Floats], object]]:
    """Yield a function that appends [row, block] to a CSV file, or to HotSpot's `.ttrace`."""
    if as_hotspot:
        header, row_template = "\t".join(names) + "\n", "\t".join(["%.2f"] * len(names)) + "\n"
    else:
        header, row_template = (
            to_csv(pl.DataFrame(schema=names)),
            ",".join(["%.4f"] * len(names)) + "\n",
        )
    with open_output(path) as file:
        file.write(header)
        yield lambda rows_k: file.write(row_template * len(rows_k) % tuple(rows_k.ravel().tolist()))

"""Write a design to the `--out` path."""

from pathlib import Path
from typing import TYPE_CHECKING

lazy from manywatt.mapping import export_design, write_design

if TYPE_CHECKING:
    from manywatt.mapping import Design

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq")


def is_table_path(path: Path) -> bool:
    return path.suffix.lower() in _TABLE_SUFFIXES


def save_design(design: Design, path: Path) -> None:
    """Write `design` to `path`: a placement table for a table suffix, otherwise JSON."""
    if is_table_path(path):
        export_design(design, "csv", path)
    else:
        write_design(design, path)

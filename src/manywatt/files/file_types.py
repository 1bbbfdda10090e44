"""Identify the kind of an existing file, to compare it with the output that would replace it."""

import itertools
import json
import re
import zipfile
from pathlib import Path
from typing import Literal, NamedTuple

lazy import polars as pl

type FileFormat = Literal["model", "report", "json", "table", "array", "figure", "text", "binary"]

_HEAD_BYTES = 2**20
_REPORT_SIGNATURE = b"default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class FileKind(NamedTuple):
    """A file's format and its schema: column names, JSON keys, a model's kind or a line layout."""

    format: FileFormat
    schema: frozenset[str] = frozenset()


def identify_file(path: Path) -> FileKind:
    """Return the kind of the regular file at `path`. A damaged file has the format "binary"."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    try:
        if head.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(path) as archive, archive.open("model.json") as header:
                return FileKind("model", frozenset([str(json.load(header)["kind"])]))
        if head.startswith(b"PAR1"):
            return FileKind("table", frozenset(_read_parquet_columns(path)))
        if head.lstrip().startswith(b"{"):
            return FileKind("json", frozenset(json.loads(path.read_bytes())))
    except zipfile.BadZipFile, KeyError, TypeError, ValueError, RuntimeError:
        return FileKind("binary")
    if head.startswith(b"\x93NUMPY"):
        return FileKind("array")
    if head.startswith(b"<!doctype html>") and _REPORT_SIGNATURE in head[:1000]:
        return FileKind("report")
    if head.startswith(b"\x89PNG") or b"<svg" in head[:1000]:
        return FileKind("figure")
    if b"\0" in head:
        return FileKind("binary")
    return _identify_text(head.decode(errors="replace").splitlines(), path.suffix.lower())


def _read_parquet_columns(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            return list(pl.read_parquet_schema(file))
    except pl.exceptions.PolarsError as error:
        raise ValueError(error) from error


def _identify_text(lines: list[str], suffix: str) -> FileKind:
    data_lines = (line for line in lines if line.strip() and not line.startswith(("#", "//")))
    first_lines = list(itertools.islice(data_lines, 2)) or [""]
    if suffix in (".csv", ".tsv") or re.search(r",\S", first_lines[0]):
        return FileKind("table", frozenset(re.split("[,\t]", first_lines[0])))
    # `core 322.1` in a steady-state file is "an"; `core 0.1 0.1 0 0` in a floorplan is "ann".
    layouts = ("".join("an"[word[0].isdigit()] for word in line.split()) for line in first_lines)
    return FileKind("text", frozenset([re.sub(r"(.)\1+", r"\1\1", " ".join(layouts))]))

"""A graph file, decoded and parsed once for both format detection and reading."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from manywatt.errors import InputError
from manywatt.files.text import read_text
lazy from manywatt.graphs.formats.json_schema import JsonValue

CHUNK_CHARACTERS = 2**16


def enumerate_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line with its number from 1. Splitting by chunks keeps the lines in the CPU cache."""

    def split_chunks(start: int = 0) -> Iterator[list[str]]:
        while (end := text.find("\n", start + CHUNK_CHARACTERS)) >= 0:
            yield text[start:end].split("\n")
            start = end + 1
        yield text[start:].split("\n")

    return enumerate(chain.from_iterable(split_chunks()), 1)


@dataclass(frozen=True)
class GraphFile:
    path: Path

    @cached_property
    def text(self) -> str:
        text = read_text(self.path)
        if not text or text.isspace():
            raise InputError("the file is empty.")
        return text

    @cached_property
    def json(self) -> JsonValue:
        return JsonValue.from_text(self.text, str(self.path))

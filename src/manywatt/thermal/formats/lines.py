"""The lines and fields that all of HotSpot's text files share."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from manywatt.errors import InputError
from manywatt.files.text import MEGABYTE, read_text

LIMIT_BYTES = 32 * MEGABYTE

_NON_BLANK_LINE = re.compile(r"\S.*")
_COMMENT = re.compile(r"(?<!\S)#.*")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Line:
    location: str
    text: str
    """Without its comment and the surrounding space."""

    @property
    def fields(self) -> list[str]:
        return self.text.split()

    def raise_error(self, cause: str) -> NoReturn:
        raise InputError(f"{self.location}: {cause}")

    def raise_syntax_error(self, expected: str) -> NoReturn:
        """Raise `InputError` with `expected` and a hint about the separator or a title."""
        if len(self.fields) == 1 and re.search("[,;|]", self.text):
            hint = "Separate fields with spaces or tabs."
        else:
            hint = "If this is a title or a header, start it with #."
        self.raise_error(f"expected {expected}, not {self.text!r:.60}. {hint}")

    def parse_number(self, field: str, name: str, *, positive: bool = False) -> float:
        """Return the finite number in `field`. `name` describes it in an error."""
        value = float(field) if is_number(field) else math.nan
        if not math.isfinite(value):
            hint = " Write decimals with a point." if _DECIMAL_COMMA.fullmatch(field) else ""
            self.raise_error(f"{name} is {field!r:.40}, which is not a number.{hint}")
        if positive and value <= 0:
            self.raise_error(f"{name} is {value:g}, but it must be more than 0.")
        return value


def is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def strip_comment(text: str) -> str:
    """Return `text` without its `#` comment and surrounding whitespace."""
    return (_COMMENT.sub("", text) if "#" in text else text).strip()


def read_lines(path: Path) -> Iterator[Line]:
    """Yield the lines that are neither blank nor comments."""
    content = read_text(path, limit_bytes=LIMIT_BYTES).rstrip().removesuffix("\x1a")
    number, offset, is_empty = 1, 0, True
    for match in _NON_BLANK_LINE.finditer(content):
        number += content.count("\n", offset, match.start())
        offset = match.end()
        if text := strip_comment(match[0]):
            is_empty = False
            yield Line(f"{path}, line {number}", text)
    if is_empty:
        raise InputError(f"{path}: the file is empty.")


def resolve_reference(referrer: Path, name: str) -> Path:
    """Return the file `name` in the directory of `referrer` or, failing that, the current one."""
    path = referrer.parent / name
    # Unlike Path.exists, this does not raise on a name that the system rejects.
    return Path(name) if os.path.exists(name) and not os.path.exists(path) else path  # noqa: PTH110


@contextmanager
def locate_errors(location: object) -> Iterator[None]:
    """Prefix `location` to the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from error

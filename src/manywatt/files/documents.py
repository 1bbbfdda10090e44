"""JSON documents."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from manywatt.errors import InputError
from manywatt.files.atomic import write_text
from manywatt.files.text import DEFAULT_LIMIT_BYTES, read_text


def read_json(path: str | Path, *, limit_bytes: int = DEFAULT_LIMIT_BYTES) -> Any:
    """Return the value in a JSON file."""
    return parse_json(read_text(path, limit_bytes=limit_bytes), source=str(path))


def parse_json(text: str, *, source: str) -> Any:
    """Return the value in `text`. A duplicate key in an object is refused."""
    if not text.strip():
        raise InputError(f"{source}: the file is empty.")
    try:
        return json.loads(text, object_pairs_hook=build_unique_dict)
    except json.JSONDecodeError as error:
        location = f"{source}, line {error.lineno}, column {error.colno}"
        excerpt = text[max(error.pos - 20, 0) : error.pos + 20]
        raise InputError(f"{location}: not valid JSON: {error.msg}, near {excerpt!a}.") from error
    except RecursionError as error:
        raise InputError(f"{source}: the JSON is nested too deeply.") from error
    except ValueError as error:
        raise InputError(f"{source}: not valid JSON: {error}.") from error


def write_json(document: Any, path: str | Path, *, indent: int | None = None) -> None:
    """Replace `path` with the document."""
    write_text(path, to_json(document, indent=indent) + "\n")


def to_json(document: Any, *, indent: int | None = None) -> str:
    """Return standard JSON. NumPy values become built-in ones, and NaN and infinity null."""
    try:
        return json.dumps(document, indent=indent, allow_nan=False, default=_convert_to_builtin)
    except ValueError:
        text = json.dumps(document, default=_convert_to_builtin)
        return json.dumps(json.loads(text, parse_constant=lambda _: None), indent=indent)


def _convert_to_builtin(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


def build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the members of a JSON object. Raise `ValueError` if a key repeats."""
    members = dict(pairs)
    if len(members) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key!r} occurs twice in one object")
            seen.add(key)
    return members

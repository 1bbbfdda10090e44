"""Settings: TOML, checked against a pydantic model."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from manywatt.errors import InputError
from manywatt.files.text import MEGABYTE, read_text

LIMIT_BYTES = 16 * MEGABYTE

# The parser's memory grows with the square of the number of dots in a key.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+[\w"'-]++[ \t]*+){300}""")


class Settings(BaseModel):
    """A base for settings: frozen, with no unknown keys and no NaN or infinity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def read_settings[Model: BaseModel](path: str | Path, model: type[Model]) -> Model:
    """Read the TOML file at `path` as an instance of `model`."""
    text = read_text(path, limit_bytes=LIMIT_BYTES)
    if _DEEP_KEY.search(text):
        raise InputError(f"{path}: the TOML is nested too deeply.")
    try:
        values = tomllib.loads(text)
    except RecursionError as error:
        raise InputError(f"{path}: the TOML is nested too deeply.") from error
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}.{_quote_line(text, error)}") from error
    return validate_settings(values, model, source=str(path))


def validate_settings[Model: BaseModel](
    values: Any, model: type[Model], *, source: str, location: str = ""
) -> Model:
    """Build `model` from parsed TOML or JSON at `location`, or name the first key that is wrong."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        cause = _format_validation_error(details, model, location)
        raise InputError(f"{source}: {cause}") from error


def _quote_line(text: str, error: ValueError) -> str:
    """Quote the invalid line in ASCII, so that curly quotes and no-break spaces are visible."""
    location = re.search(r"\(at line (\d+), column \d+\)$", str(error))
    if not location:
        return ""
    line = text.split("\n")[int(location[1]) - 1]
    hint = " Put a path with backslashes in single quotes." if "\\" in line else ""
    return f" The line is {line!a:.100}.{hint}"


def _format_validation_error(details: ErrorDetails, model: type[BaseModel], location: str) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in details["loc"])
    key = (location + "".join(parts)).removeprefix(".")
    cause = details["msg"].removeprefix("Value error, ").rstrip(".")
    match details["type"]:
        case "extra_forbidden":
            return f"{key} is not a known key.{_suggest_key(str(details['loc'][-1]), model)}"
        case "missing":
            return f"{key} is missing."
        case "value_error":
            return f"{key}: {cause}." if key else f"{cause}."
        case _:
            value = f"{details['input']!r:.60}"
            return f"{key or 'the content'} is {value}, but {cause[0].lower()}{cause[1:]}."


def _suggest_key(key: str, model: type[BaseModel]) -> str:
    schema = model.model_json_schema()
    tables = [schema, *schema.get("$defs", {}).values()]
    known = {name for table in tables for name in table.get("properties", ())}
    if key in known:
        return " It belongs in another section."
    similar = difflib.get_close_matches(key.lower(), sorted(known), n=1)
    return f" Did you mean {similar[0]}?" if similar else ""

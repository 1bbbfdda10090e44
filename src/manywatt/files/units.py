"""Parsing of units in column names, unit rows and titles."""

import re
import unicodedata
from fractions import Fraction
from typing import NamedTuple

lazy import polars as pl


class Unit(NamedTuple):
    """A multiple of a base unit: "s", "cycles", "bytes", "Hz", "V", "W" or "J"."""

    dimension: str
    factor: float


_SMALL_PREFIXES = {"p": 1e-12, "pico": 1e-12, "n": 1e-9, "nano": 1e-9, "u": 1e-6, "μ": 1e-6}
_SMALL_PREFIXES |= {"micro": 1e-6, "m": 1e-3, "milli": 1e-3}
_LARGE_PREFIXES = {"k": 1e3, "kilo": 1e3, "m": 1e6, "mega": 1e6, "g": 1e9, "giga": 1e9}
_BINARY_PREFIXES = {"ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30}
# Spellings are in lower case, so the prefix `m` takes the one meaning that suits a chip.
_UNITS = {
    prefix + spelling: Unit(dimension, factor)
    for dimension, spellings, prefixes in (
        ("s", "s sec secs second seconds", _SMALL_PREFIXES),
        ("V", "v volt volts", _SMALL_PREFIXES),
        ("W", "w watt watts", _SMALL_PREFIXES | {"k": 1e3}),
        ("J", "j joule joules", _SMALL_PREFIXES | {"k": 1e3}),
        ("Hz", "hz hertz", _LARGE_PREFIXES),
        ("cycles", "cyc clk cycle cycles clockcycles", _LARGE_PREFIXES),
        ("bytes", "b byte bytes", _LARGE_PREFIXES | _BINARY_PREFIXES),
    )
    for spelling in spellings.split()
    for prefix, factor in (prefixes | {"": 1.0}).items()
}
_UNITS |= dict.fromkeys(("min", "minute", "minutes"), Unit("s", 60.0))
_UNITS |= dict.fromkeys(("h", "hour", "hours"), Unit("s", 3600.0))
_UNITS |= {
    prefix + spelling: Unit("bytes", factor / 8)
    for spelling in ("bit", "bits")
    for prefix, factor in (_LARGE_PREFIXES | {"": 1.0}).items()
}
AMBIGUOUS_SPELLINGS = ("MW", "MJ", "b", "Kb", "Mb", "Gb")  # mega or milli; bits or bytes
_FULLWIDTH_BRACKETS = str.maketrans("\uff08\uff09", "()")
_AMBIGUOUS_SUFFIXES = ("min", "h", "b")  # `time_min` is a minimum
_NAME_WITH_UNIT = re.compile(r"(.*?\S)\s*[(\[]\s*(?:in )?([^()\[\]]+?)\s*[)\]]", re.IGNORECASE)
_NAME_WITH_SUFFIX = re.compile(r"(.*?[^\W_])(?:[\s_]+in)?[\s_/,]+([^\W\d_]+)", re.IGNORECASE)
_TITLE_UNIT = re.compile(
    r"(?:\bin\s+|\bunits?\W+(?:(?:are|is|in|of)\s+)*|[(\[])([^\W\d]+)\b(?![/^])", re.IGNORECASE
)


def parse_unit(text: str) -> Unit | None:
    """Return the unit that `text` spells, as in `ms` or `[KiB]`. None if unknown or ambiguous."""
    spelling = _normalize_spelling(text)
    return None if spelling in AMBIGUOUS_SPELLINGS else _UNITS.get(spelling.lower())


def is_same_unit(text: str, other: str) -> bool:
    """Whether two spellings are one unit. Unknown units, such as `mm²`, are compared as text."""
    spelling, other_spelling = map(_normalize_spelling, (text, other))
    return (parse_unit(text) or spelling) == (parse_unit(other) or other_spelling)


def _normalize_spelling(text: str) -> str:
    return re.sub(r"[\s()\[\]^]", "", unicodedata.normalize("NFKC", text))


def split_unit(name: str) -> tuple[str, str | None]:
    """Split `time (ms)`, `time in ms` or `time_ms` into `time` and `ms`.

    Any text in brackets counts as a unit, but only a known suffix does.
    """
    name = name.translate(_FULLWIDTH_BRACKETS)
    if match := _NAME_WITH_UNIT.fullmatch(name):
        return match[1], match[2]
    if match := _NAME_WITH_SUFFIX.fullmatch(name):
        # In an identifier, letter case does not distinguish milli from mega.
        suffix = match[2].lower() if name.isidentifier() else match[2]
        if suffix.lower() in _UNITS and suffix.lower() not in _AMBIGUOUS_SUFFIXES:
            return match[1], suffix
    return name, None


def parse_unit_suffix(name: str) -> str | None:
    """Return the unit in a column's name: `v` for `threshold_v`, and `cycles` for `cycles`."""
    unit = name if name.lower() in ("cycles", "bytes") else split_unit(name)[1]
    return unit if unit and parse_unit(unit) else None


def find_title_units(title: str) -> list[str]:
    """Return the known units that `title` states, as in `Times in ms` or `Unit: mW`."""
    return [unit for unit in _TITLE_UNIT.findall(title) if parse_unit(unit)]


def convert_unit(values: pl.Series, source: Unit, target: Unit) -> pl.Series:
    """Convert `values` between two units of one dimension."""
    ratio = Fraction(repr(source.factor)) / Fraction(repr(target.factor))
    if ratio == 1:
        return values
    # NumPy divides exactly, where Polars multiplies by the reciprocal.
    converted = values.cast(pl.Float64).to_numpy() * float(ratio.numerator) / ratio.denominator
    return pl.Series(values.name, converted, nan_to_null=True)

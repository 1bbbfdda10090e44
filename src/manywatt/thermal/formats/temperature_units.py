"""Temperature units, as titles, headers and cells state them."""

import re

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.thermal.model.package import ZERO_CELSIUS_K

UNIT_NAMES = {"K": "kelvin", "C": "Celsius", "F": "Fahrenheit", "counts": "raw counts"}
PLAUSIBLE_RANGES = {"K": (230.0, 1000.0), "C": (-43.0, 230.0)}
"""Of a die's median temperature. The ranges are disjoint, which exposes a wrong unit."""

_DEGREE = r"(?:[°º˚]\s?|deg(?:rees?)?[\s._]?)"
_LONG_NAME = r"celsius|celcius|centigrade|kelvins?|fahrenheit|counts"
# A bare letter is a unit only in brackets or after a word that announces one.
_STATED_UNIT = re.compile(
    rf"""(?<![^\W_]) (?:
        (?: units? | temp(?:eratures?)?\.? | in ) [\s:=,;_"'(\[]+
            (?P<announced> [ckf] ) (?= [\s)\]"',;.]* $ | [)\]] )
      | {_DEGREE} (?P<degree> [ckf] ) (?![^\W_])
      | (?P<name> {_LONG_NAME} ) (?![^\W_])
    ) | [(\[] (?P<bracketed> [ckf] ) [)\]] | (?P<symbol> [℃℉] )""",
    re.IGNORECASE | re.VERBOSE,
)
_BEFORE_UNIT = re.compile(r"\d[\s,;\"]*$")
_AFTER_UNIT = re.compile(r"[\s)\]:=,;\"]*[-+]?\d")
_OTHER_QUANTITY = re.compile(r"refl|atm|amb|optic|window|[\\/]\w|\.[a-z]{3}\b", re.IGNORECASE)
_UNITS_ROW = re.compile(rf"(?:[\s,;\"(\[]*{_DEGREE}?([ckf])[)\]\"]*(?![^\s,;]))+[\s,;]*", re.I)


def find_stated_unit(titles: list[str], source: object) -> str | None:
    """Return K, C, F or counts if `titles` state the unit of the values below them.

    A unit that belongs to one number, such as the reflected temperature, is not that unit.
    """
    units = set()
    for title in titles:
        if row := _UNITS_ROW.fullmatch(title):
            units.add(row[1].upper())
        is_declaration = re.search(r"\bunits?\b", title, re.IGNORECASE)
        if _OTHER_QUANTITY.search(title) and not is_declaration:
            continue
        for match in _STATED_UNIT.finditer(title):
            has_number = _BEFORE_UNIT.search(title[: match.start()]) and match["degree"]
            if not (has_number or _AFTER_UNIT.match(title, match.end())):
                unit_text = match[match.lastgroup or 0].replace("℃", "C").replace("℉", "F")
                units.add("counts" if unit_text.lower() == "counts" else unit_text[0].upper())
    if len(units) > 1:
        names = " and ".join(sorted(UNIT_NAMES[unit] for unit in units))
        raise InputError(f"{source}: its titles state both {names}. Keep only the values' unit.")
    return units.pop() if units else None


def convert_to_kelvin(values: Floats, unit: str) -> Floats:
    """Convert `values` from `unit` (K, C or F). Raise if their median is implausible."""
    if unit == "F":
        values, unit = (values - 32) / 1.8, "C"
    finite = values[np.isfinite(values)]
    if not finite.size:
        raise InputError("a frame holds no temperatures.")
    median = float(np.median(finite))
    units = [name for name, (low, high) in PLAUSIBLE_RANGES.items() if low <= median < high]
    if unit not in units:
        hint = "If they are raw counts, give --scale."
        if units:
            hint = f"If they are {UNIT_NAMES[units[0]]}, give --unit {units[0]}."
        raise InputError(
            f"its values are around {median:.4g}, which no die is in {UNIT_NAMES[unit]}. {hint}"
        )
    return values + ZERO_CELSIUS_K if unit == "C" else values

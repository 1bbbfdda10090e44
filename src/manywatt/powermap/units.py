"""The unit of measured power maps."""

import math
import unicodedata
from dataclasses import replace

import numpy as np

from manywatt.arrays import AnyFloats
from manywatt.errors import InputError
from manywatt.powermap.maps import MapStack

_DENSITY_SCALES = {"mW/mm2": 1.0, "W/mm2": 1e3, "W/cm2": 10.0, "mW/cm2": 1e-2, "W/m2": 1e-3}
_CELL_POWER_SCALES = {"W": 1e3, "mW": 1.0}
_TEMPERATURE_UNITS = ("k", "c", "f", "°c", "°f", "kelvin", "celsius", "fahrenheit")

_TEMPERATURE_RANGE = 15.0, 450.0  # covers a working die in Celsius, Fahrenheit and kelvin
_SAMPLE_SIZE = 16
_MAX_CONTRAST, _MAX_CONTRAST_IF_SMOOTH = 1.6, 3.0
_MAX_ROUGHNESS = 0.1


class UnknownUnitError(InputError):
    """Maps with no stated unit look like temperatures."""


def parse_unit(text: str) -> str:
    """Return the standard spelling of a power unit such as `w/cm^2` or `mW/mm²`."""
    key = unicodedata.normalize("NFKC", text).casefold().replace("^", "").replace(" ", "")
    units = [*_DENSITY_SCALES, *_CELL_POWER_SCALES]
    for unit in units:
        if key == unit.casefold():
            return unit
    if key in _TEMPERATURE_UNITS:
        raise InputError(
            f"The unit {text} is a temperature, but maps must hold power. "
            "Give temperatures as thermal images, with their package."
        )
    raise InputError(f"The maps' unit is {text!r}, but it must be one of {', '.join(units)}.")


def apply_unit(maps: MapStack, unit: str | None, die_mm: tuple[float, float] | None) -> MapStack:
    """Return `maps` scaled to mW/mm2. Without a `unit`, refuse values like temperatures."""
    if unit is None:
        _reject_temperatures(maps)
        return maps
    unit = parse_unit(unit)
    if unit in _DENSITY_SCALES:
        return replace(maps, scale=_DENSITY_SCALES[unit])
    if die_mm is None:
        raise InputError(f"{maps.source}: maps in {unit} per cell need the die's size.")
    cell_area_mm2 = math.prod(die_mm) / math.prod(maps.shape)
    return replace(maps, scale=_CELL_POWER_SCALES[unit] / cell_area_mm2)


def _reject_temperatures(maps: MapStack) -> None:
    rows = np.linspace(0, len(maps) - 1, min(_SAMPLE_SIZE, len(maps))).astype(int)
    sample = maps.read_maps(rows)
    if sum(map(_is_temperature_map, sample)) > len(sample) / 2:
        minimum, maximum = np.quantile(sample, [0.02, 0.999])
        raise UnknownUnitError(
            f"{maps.source}: its values, {minimum:.4g} to {maximum:.4g} with little contrast, look "
            "like temperatures and not like power."
        )


def _is_temperature_map(values: AnyFloats) -> bool:
    """Return whether `values` are in `_TEMPERATURE_RANGE` and have low contrast."""
    minimum, maximum = np.quantile(values, [0.02, 0.999]).tolist()  # excludes dead pixels
    if values.size == 1 or not _TEMPERATURE_RANGE[0] <= minimum <= maximum <= _TEMPERATURE_RANGE[1]:
        return False
    values = values.clip(minimum, maximum)
    step_squares = sum(np.square(np.diff(values, axis=axis)).sum() for axis in (0, 1))
    is_smooth = step_squares < _MAX_ROUGHNESS * 4 * values.size * values.var()
    return bool(maximum < minimum * (_MAX_CONTRAST_IF_SMOOTH if is_smooth else _MAX_CONTRAST))

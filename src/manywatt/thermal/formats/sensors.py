"""A table of temperature sensors."""

from pathlib import Path

import numpy as np

from manywatt.errors import InputError
from manywatt.files.units import is_same_unit
from manywatt.thermal.formats.lines import locate_errors
from manywatt.thermal.formats.temperature_units import (
    UNIT_NAMES,
    convert_to_kelvin,
    find_stated_unit,
)
from manywatt.thermal.model.sensor import SensorReading
lazy from manywatt.files.tables import read_annotated_table

_POSITION_COLUMNS = ["x_mm", "y_mm"]


def read_sensors(path: str | Path, *, unit: str | None = None) -> list[SensorReading]:
    """Return the rows of a table with `sensor`, a temperature, and perhaps `x_mm` and `y_mm`.

    Args:
        path: The table. Its temperature column's name starts with `temp`.
        unit: K or C, unless that name, a row of units or a title states it.
    """
    table = read_annotated_table(
        path,
        required=["sensor"],
        text_columns=["sensor"],
        numeric_columns=_POSITION_COLUMNS,
        rest_numeric=True,
        get_unit=lambda _: None,
    )
    frame = table.frame
    value_columns = [name for name in frame.columns if name not in ("sensor", *_POSITION_COLUMNS)]
    if len(value_columns) != 1 or not value_columns[0].lower().startswith("temp"):
        raise InputError(
            f"{path}: needs the columns sensor and temperature_c or temperature_k, and perhaps "
            f"x_mm and y_mm, but it has {', '.join(frame.columns):.200}."
        )
    for name in _POSITION_COLUMNS:
        if not is_same_unit(text := table.units.get(name, "mm"), "mm"):
            raise InputError(f"{path}: column {name} is in {text}, but positions must be in mm.")
    declared_unit = find_stated_unit(
        [*table.titles, value_columns[0], table.units.get(value_columns[0], "")], path
    )
    if (declared_unit or unit) not in ("K", "C", "F") or (
        unit and declared_unit and unit != declared_unit
    ):
        cause = (
            f"is in {UNIT_NAMES[declared_unit]}, not {unit}"
            if declared_unit
            else "does not state its unit"
        )
        raise InputError(f"{path}: {cause}. Name the column temperature_c or temperature_k.")
    with locate_errors(path):
        values_k = convert_to_kelvin(
            frame[value_columns[0]].to_numpy().astype(float), declared_unit or unit or ""
        )
    readings = []
    for row, value_k, line in zip(frame.iter_rows(named=True), values_k, table.lines, strict=True):
        x_mm, y_mm = map(row.get, _POSITION_COLUMNS)
        if row["sensor"] is None or not np.isfinite(value_k) or (x_mm is None) != (y_mm is None):
            raise InputError(
                f"{path}, line {line}: needs a name, a temperature, and both coordinates or none."
            )
        position_m = None if x_mm is None or y_mm is None else (x_mm * 1e-3, y_mm * 1e-3)
        readings.append(SensorReading(row["sensor"], float(value_k), position_m))
    return readings

"""`die.csv`: the threshold voltage of each core of a mesh."""

from pathlib import Path

import numpy as np
lazy import polars as pl

from manywatt.chip.clusters import MAX_VOLTAGE
from manywatt.chip.die import Die
from manywatt.chip.settings import Chip
from manywatt.errors import InputError
lazy from manywatt.files.tables import read_annotated_table, write_table

_COLUMNS = ("x", "y", "z", "threshold_v")


def read_die(path: str | Path, chip: Chip | None = None) -> Die:
    """The die of `chip` in the table at `path`, with the columns x, y, z and threshold_v."""

    chip = chip or Chip()
    if not chip.is_mesh or chip.core.operating_points:
        raise InputError(f"{path}: a die needs a mesh whose speed follows the alpha-power law.")
    mesh = chip.mesh
    table = read_annotated_table(path, required=_COLUMNS, numeric_columns=_COLUMNS)
    values = table.frame.select(_COLUMNS).to_numpy().astype(np.float64)
    position, threshold_v = values[:, :3], values[:, 3]
    size = f"{mesh.columns} x {mesh.rows} x {mesh.layers}"

    def refuse_rows(invalid: np.ndarray | np.bool_, cause: str) -> None:
        if invalid.any():
            row = int(invalid.argmax())
            row_text = ", ".join(f"{value:g}" for value in values[row])
            raise InputError(f"{path}, line {table.lines[row]} ({row_text}): {cause}.")

    refuse_rows(~np.isfinite(values).all(axis=1), "a cell is empty or not finite")
    refuse_rows((position != np.floor(position)).any(axis=1), "x, y and z must be whole numbers")
    x, y, z = np.clip(position, -1, mesh.core_count).astype(np.int64).T
    refuse_rows(
        ~mesh.contains_position(x, y, z),
        f"the core is outside the {size} mesh, which counts from 0",
    )
    refuse_rows(
        (threshold_v <= 0) | (threshold_v > MAX_VOLTAGE),
        f"threshold_v is in volts, and must be above 0 and at most {MAX_VOLTAGE}",
    )
    sites = mesh.get_site(x, y, z)
    refuse_rows(np.bincount(sites)[sites] > 1, "this core is listed twice")
    if len(sites) < mesh.core_count:
        raise InputError(
            f"{path}: it lists {len(sites):,} cores, but the {size} mesh has "
            f"{mesh.core_count:,}. Give the chip that the die belongs to."
        )
    if threshold_v.min() >= chip.core.nominal_voltage:
        raise InputError(
            f"{path}: no core runs. threshold_v is in volts, and none is below the nominal "
            f"{chip.core.nominal_voltage:g}."
        )
    return Die(chip, threshold_v[np.argsort(sites)])


def write_die(die: Die, path: str | Path) -> None:
    """Save `die` at `path`, in the form that `read_die` takes."""

    columns = (*die.chip.mesh.get_position(np.arange(len(die.threshold_v))), die.threshold_v)
    write_table(pl.DataFrame(dict(zip(_COLUMNS, columns, strict=True))), path)

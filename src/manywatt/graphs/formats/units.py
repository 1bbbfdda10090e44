"""The conversion of a file's units to cycles and bytes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manywatt.arrays import Floats
from manywatt.files.units import Unit
from manywatt.graphs.options import ReadOptions

SECOND = Unit("s", 1.0)
BYTES_PER_BIT = 1 / 8
LINK_BYTES_PER_CYCLE = 4
"""The default link's width, at which a communication time keeps its ratio to the task times."""
_UNIT_NAMES = {
    SECOND: "second",
    Unit("s", 1e-3): "millisecond",
    Unit("s", 1e-6): "microsecond",
    Unit("s", 1e-9): "nanosecond",
    Unit("cycles", 1): "cycle",
}


class Scale(NamedTuple):
    """One of a file's units, as `factor` cycles or bytes. Without `name` it is those already."""

    factor: float = 1.0
    name: str = ""

    def convert_values(self, values: ArrayLike) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            converted = np.asarray(values, dtype=np.float64) * self.factor
            rounded = np.rint(converted)
            # 0.28 * 100 exceeds 28 in binary floating point, which would cost another flit.
            return np.where(np.abs(converted - rounded) <= 1e-15 * rounded, rounded, converted)

    def describe_conversion(self, subject: str, unit_name: str) -> str:
        if self.name.endswith(f" {unit_name}s"):  # a multiple of the target unit, such as kB
            return f"{subject} are in units of {format_quantity(self.factor, unit_name)}."
        if self.name:
            return f"One {self.name} is {format_quantity(self.factor, unit_name)}."
        return f"{subject} are in {unit_name}s."


IDENTITY_SCALE = Scale()


def get_work_scale(options: ReadOptions, unit: Unit | None = None, default: float = 1) -> Scale:
    """Cycles per `unit`. Without a unit, `cycles_per_unit` or else `default`."""
    if unit is None:
        return Scale(options.cycles_per_unit or default, "time unit")
    if unit.dimension == "cycles":
        return Scale() if unit.factor == 1 else Scale(unit.factor, _format_unit(unit))
    return Scale(unit.factor * options.cycles_per_second, _format_unit(unit))


def get_size_scale(options: ReadOptions, unit: Unit | None = None, default: float = 1) -> Scale:
    """Bytes per `unit`. Without a unit, `bytes_per_unit` or else `default`."""
    if unit is None:
        return Scale(options.bytes_per_unit or default, "unit of edge size")
    if unit.dimension == "bytes":
        return Scale() if unit.factor == 1 else Scale(unit.factor, _format_unit(unit))
    cycles = get_work_scale(options, unit).factor
    return Scale(cycles * LINK_BYTES_PER_CYCLE, f"{_format_unit(unit)} of communication")


def _format_unit(unit: Unit) -> str:
    return _UNIT_NAMES.get(unit) or f"unit of {unit.factor:,.12g} {unit.dimension}"


def format_quantity(amount: float, unit_name: str) -> str:
    return f"{amount:,.12g} {unit_name}{'' if amount == 1 else 's'}"

"""Clusters of equal cores, their measured operating points, and the interconnect between them."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field, model_validator

from manywatt.files.settings import Settings

MAX_VOLTAGE = 100
MAX_OPERATING_POINTS = 1024
SLEEP_TOLERANCE = 1e-9
"""A gap may be shorter than `transition_s` by this fraction, which is rounding."""

Watts = Annotated[float, Field(ge=0, le=1e6)]
Joules = Annotated[float, Field(ge=0, le=1e6)]
Seconds = Annotated[float, Field(ge=0, le=1e6)]
_Name = Annotated[str, Field(min_length=1, max_length=200)]
_Scale = Annotated[float, Field(ge=1e-6, le=1e6)]


def _is_unity(scale: float) -> bool:
    return scale == 1


class OperatingPoint(Settings):
    """Power is per core. `frequency_hz` and `busy_w` may be None where a profile supplies costs."""

    name: _Name | None = None
    frequency_hz: float | None = Field(default=None, ge=1, le=1e15)
    voltage_v: float | None = Field(default=None, gt=0, le=MAX_VOLTAGE)
    busy_w: Watts | None = None
    idle_w: Watts = 0.0

    @model_validator(mode="after")
    def _validate_idle_power(self) -> Self:
        if self.busy_w is not None and self.idle_w > self.busy_w:
            raise ValueError(f"idle_w ({self.idle_w:g}) is above busy_w ({self.busy_w:g})")
        return self


class Sleep(Settings):
    """A sleep state for idle gaps of at least `transition_s`.

    The transition costs `transition_j`, and the remainder of the gap draws `power_w`.
    """

    power_w: Watts = 0.0
    transition_s: Seconds = 0.0
    transition_j: Joules = 0.0


class Cluster(Settings):
    """Equal cores that share a voltage and a clock."""

    name: _Name
    core_type: _Name | None = None
    """The name that profiles use. The default is `name`."""
    core_count: int = Field(default=1, ge=1, le=2**16)
    performance: float = Field(default=1.0, ge=1e-6, le=1e6)
    """Work cycles per clock cycle, for tasks without a profile."""
    time_scale: _Scale = Field(default=1.0, exclude_if=_is_unity)
    """Multiplies the time of every task, with or without a profile."""
    power_scale: _Scale = Field(default=1.0, exclude_if=_is_unity)
    """Multiplies the power of every task. Idle power is not scaled."""
    off_w: Watts = 0.0
    switch_s: Seconds = 0.0
    switch_j: Joules = 0.0
    sleep: Sleep | None = None
    operating_points: tuple[OperatingPoint, ...] = Field(
        min_length=1, max_length=MAX_OPERATING_POINTS
    )

    @model_validator(mode="after")
    def _validate_points(self) -> Self:
        refuse_duplicate_names((point.name for point in self.operating_points), "operating points")
        first_index: dict[object, int] = {}
        for index, point in enumerate(self.operating_points):
            key = point.name, point.frequency_hz, point.voltage_v
            if point.frequency_hz and first_index.setdefault(key, index) != index:
                raise ValueError(
                    f"operating_points[{index}] repeats the frequency_hz and voltage_v of "
                    f"operating_points[{first_index[key]}]; remove one, or give each a name"
                )
        return self

    @property
    def type_name(self) -> str:
        return self.core_type or self.name

    def find_point(self, label: str) -> int | None:
        """The index of the operating point whose name, or else whose index, is `label`."""
        names = [(point.name or "").casefold() for point in self.operating_points]
        if (key := label.strip().casefold()) and key in names:
            return names.index(key)
        return int(key) if key.isdecimal() and len(key) < 9 and int(key) < len(names) else None


class Interconnect(Settings):
    """The link between clusters. The defaults give zero latency and energy."""

    latency_s: Seconds = 0.0
    bytes_per_s: float | None = Field(default=None, ge=1e-3)
    """None is unlimited."""
    message_j: Joules = 0.0
    byte_j: Joules = 0.0


def refuse_duplicate_names(names: Iterable[str | None], plural_noun: str) -> None:
    """Raise `ValueError` if two of `names` are equal, ignoring letter case."""
    for name, count in Counter(name.casefold() for name in names if name).items():
        if count > 1:
            raise ValueError(f"{count} {plural_noun} are named {name!r}")

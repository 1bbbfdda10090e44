"""The options of the graph readers."""

import math
from dataclasses import dataclass
from pathlib import Path

from manywatt.errors import InputError

STG_CYCLES_PER_UNIT = 1000.0


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a graph file. `None` takes the format's own default."""

    format: str | None = None
    """The format's name; by default the file's suffix and content decide."""
    edge_bytes: float | None = None
    """The size of every edge, in place of what the file says."""
    cycles_per_unit: float | None = None
    """For files whose times have no unit."""
    bytes_per_unit: float | None = None
    """For files whose edge sizes have no unit."""
    cycles_per_second: float = 1e9
    """For files whose times are in seconds."""
    processor: str | None = None
    """The TGFF table, SDF3 processor type or core type of `profile` that gives all task times."""
    profile: str | Path | None = None
    """A table of costs by core type, as for `read_profile`."""
    work_attribute: str | None = None
    """The attribute or column that gives each task's work."""
    traffic_attribute: str | None = None
    """The attribute or column that gives each edge's size."""
    seconds_per_unit: float | None = None
    """For periods, releases and deadlines without a unit; by default that of the task times."""
    ignore_timing: bool = False
    """Whether to drop the file's periods, releases and deadlines."""
    ignore_resources: bool = False
    """Whether to drop SDF3's buffer sizes and connection requirements, and TGFF's hosts."""

    def __post_init__(self) -> None:
        for name in ("cycles_per_unit", "bytes_per_unit", "cycles_per_second", "seconds_per_unit"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be a finite number above 0, not {value:g}.")
        if self.edge_bytes is not None and not 0 <= self.edge_bytes < math.inf:
            raise InputError(f"edge_bytes must be finite and not below 0, not {self.edge_bytes:g}.")

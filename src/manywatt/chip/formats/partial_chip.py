"""The intermediate result of an importer, before options are applied and it is validated."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class PartialCluster:
    """An imported cluster. A field is None if the file does not define it.

    `points` hold the keys of `OperatingPoint`, and `nominal_hz` if `frequency_hz` was corrected.
    """

    name: str
    points: list[dict[str, Any]]
    core_type: str | None = None
    core_count: int | None = None
    cpu_numbers: tuple[int, ...] = ()
    """Linux's numbers for its cores, as far as they are known."""
    speed_per_hz: float | None = None
    """In any unit that all clusters share."""
    power_coefficient: float | None = None
    """In microwatts per MHz and volt squared."""
    is_power_modelled: bool = False
    has_task_powers: bool = False
    """Whether the graph's profile supplies the power, in place of `busy_w`."""
    is_cluster_power: bool = False
    """Whether powers are those of the whole cluster, with one core busy or none."""
    switch_s: float | None = None
    sleep_residency_s: float | None = None


@dataclass
class PartialChip:
    """An imported chip. `limits` lists the assumptions made while reading the file."""

    clusters: list[PartialCluster]
    source: str
    summary: str = ""
    limits: list[str] = field(default_factory=list)


def join_names(names: list[str], limit: int = 6) -> str:
    """The first `limit` of `names`, for a message."""
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" * (len(names) > limit))

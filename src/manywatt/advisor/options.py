"""The settings of the published method."""

from dataclasses import astuple, dataclass

from manywatt.errors import InputError

PAPER_FEATURES = (
    "critical_path_cycles",
    "parallelism",
    "traffic_edges",
    "total_slack_cycles",
    "total_work_cycles",
    "width",
    "core_task_density",
    "vfd_density",
    "power_task_density_w",
    "max_times_parent",
)
"""Features A to J of the paper's Table 2, as a mapping data set names them."""


@dataclass(frozen=True)
class Terms:
    """The four terms of equation 5: their weights, or their weighted values."""

    power: float = 1.0
    time: float = 1.0
    uniformity: float = 1.0
    skewness: float = 1.0

    @property
    def total(self) -> float:
        return float(sum(astuple(self)))


@dataclass(frozen=True)
class PublishedOptions:
    """The parameters that the paper leaves open."""

    # How many of the best-ranked features the network reads. By default `PAPER_FEATURES` if the
    # data has them all, and otherwise the ten best.
    inputs: int | None = None
    map_side: int | None = None  # by default, about 100 samples a cluster
    passes: int = 2
    weights: Terms | None = None  # by default, calibrated on validation rows

    def __post_init__(self) -> None:
        for name in ("inputs", "map_side", "passes"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name} must be at least 1, but is {value}.")

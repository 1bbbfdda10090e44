"""A mapping problem: the application, the die, the constraints and the objective."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Literal, get_args
from weakref import WeakKeyDictionary

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.chip import Chip, Die
from manywatt.errors import InputError
from manywatt.graphs import TaskGraph
from manywatt.mapping.model.cost_model import CostModel
from manywatt.mapping.model.cost_tables import build_cost_model
from manywatt.mapping.model.task_arrays import TaskArrays
lazy from manywatt.mapping.thermal_model import ThermalModel

if TYPE_CHECKING:  # A dataclass evaluates its annotations, which would resolve a lazy import.
    from manywatt.thermal import Package

Network = Literal["contention", "ideal"]
Dvfs = Literal["static", "task"]
Objective = Literal["energy", "edp", "makespan"]
Feature = Literal[
    "clusters",
    "period",
    "task_windows",
    "sleep",
    "islands",
    "base_power",
    "measured_points",
    "yield",
    "leakage_feedback",
]
"""What a problem may add to a deadline on one die of a mesh. Solvers and bounds declare theirs."""

DEADLINE_TOLERANCE = 1e-12
DEFAULT_DEADLINE_FACTOR = 1.2

# Copies of a problem that differ only in their constraints share one cost model.
_COST_MODELS: WeakKeyDictionary[Die, WeakKeyDictionary[TaskGraph, CostModel]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Constraints:
    """Limits other than time. None is no limit."""

    peak_power_w: float | None = None
    yield_target: float | None = None
    """The fraction of all dies on which the design must meet its timing constraints."""
    max_temperature_k: float | None = None

    @property
    def has_physical_limits(self) -> bool:
        return self.peak_power_w is not None or self.max_temperature_k is not None

    def __post_init__(self) -> None:
        if self.peak_power_w is not None and not 0 < self.peak_power_w < math.inf:
            raise InputError(f"the peak power is {self.peak_power_w:g} W, but must be positive.")
        if self.yield_target is not None and not 0 < self.yield_target < 1:
            raise InputError(
                f"the yield is {self.yield_target:g}, but must be between 0 and 1, as in 0.95."
            )


@dataclass(frozen=True, eq=False)
class Problem:
    """The input of every solver. `pose` validates one and fills in its defaults.

    `deadline_s` limits the finish of every task, and is inf if only the graph's own deadlines or
    `period_s` bind. `is_population` means that `die` is only a sample of the dies to design for.
    With a `package`, which comes from `fit_package`, every evaluation has a temperature.
    """

    graph: TaskGraph
    die: Die
    deadline_s: float
    noc: Network
    seed: int
    square: int = 2
    period_s: float | None = None
    dvfs: Dvfs = "static"
    objective: Objective = "energy"
    constraints: Constraints = field(default_factory=Constraints)
    is_population: bool = False
    package: Package | None = None
    has_default_deadline: bool = False

    def __post_init__(self) -> None:
        for name, choices in (("noc", Network), ("dvfs", Dvfs), ("objective", Objective)):
            if (value := getattr(self, name)) not in get_args(choices):
                raise InputError(
                    f"{name} is {value!r}, but must be {' or '.join(get_args(choices))}."
                )

    @property
    def chip(self) -> Chip:
        return self.die.chip

    @cached_property
    def costs(self) -> CostModel:
        models = _COST_MODELS.setdefault(self.die, WeakKeyDictionary())
        if self.graph not in models:
            models[self.graph] = build_cost_model(self.graph, self.die)
        return models[self.graph]

    @cached_property
    def thermal(self) -> ThermalModel | None:
        return _get_thermal_model(self.chip, self.package) if self.package else None

    @property
    def tasks(self) -> TaskArrays:
        return self.costs.tasks

    @property
    def deadline_ticks(self) -> float:
        return self.deadline_s * self.costs.ticks_per_s

    @property
    def period_ticks(self) -> float:
        """The period in ticks, or 0 without a period."""
        return (self.period_s or 0.0) * self.costs.ticks_per_s

    @cached_property
    def task_release(self) -> Floats:
        """Each task's earliest start in ticks."""
        if self.graph.release_s is None:
            return np.zeros(self.graph.task_count)
        return np.asarray(self.graph.release_s * self.costs.ticks_per_s)

    @cached_property
    def task_deadline(self) -> Floats:
        """Each task's latest finish in ticks, `deadline_s` included; inf where there is none."""
        deadline = np.full(self.graph.task_count, self.deadline_ticks)
        if self.graph.deadline_s is None:
            return deadline
        return np.asarray(np.minimum(deadline, self.graph.deadline_s * self.costs.ticks_per_s))

    @property
    def features(self) -> frozenset[Feature]:
        chip, graph = self.chip, self.graph
        present: dict[Feature, object] = {
            "clusters": chip.clusters,
            "period": self.period_s,
            "task_windows": graph.release_s is not None or graph.deadline_s is not None,
            "sleep": chip.core.sleep or any(cluster.sleep for cluster in chip.clusters),
            "islands": chip.islands != type(chip.islands)(),
            "base_power": chip.base_power_w,
            "measured_points": chip.core.operating_points,
            "leakage_feedback": chip.thermal,
            "yield": self.constraints.yield_target,
        }
        return frozenset(feature for feature, value in present.items() if value)

    @cached_property
    def task_shuffle(self) -> Ints:
        """The seeded order of tasks of equal priority."""
        return np.random.default_rng([self.seed, 1]).permutation(self.graph.task_count)

    @cached_property
    def route_ties(self) -> Ints:
        """For each message, which of its up to six routes is taken among equally loaded ones."""
        rng = np.random.default_rng([self.seed, 2])
        return rng.integers(6, size=self.graph.edge_count, dtype=np.uint8)[self.tasks.succ_edge]


@lru_cache(maxsize=2)
def _get_thermal_model(chip: Chip, package: Package) -> ThermalModel:
    return ThermalModel(chip, package)


def compute_lateness(finish: Floats, deadline: Floats | float) -> float:
    """The largest excess of a finish over its deadline; 0 if all are met within tolerance."""
    is_late = finish > deadline * (1 + DEADLINE_TOLERANCE)
    return float((finish - deadline).max(where=is_late, initial=0.0)) if is_late.any() else 0.0


def remove_heat(problem: Problem) -> Problem:
    """The problem without its package, its temperature limit and its leakage feedback."""
    if problem.package is None:
        return problem
    die = replace(problem.die, chip=problem.chip.model_copy(update={"thermal": None}))
    _COST_MODELS[die] = WeakKeyDictionary({problem.graph: problem.costs})
    constraints = replace(problem.constraints, max_temperature_k=None)
    return replace(problem, die=die, package=None, constraints=constraints)


def require_mesh(chip: Chip, subject: str) -> None:
    """Raise `InputError` unless `chip` is a mesh. `subject` names the operation in the message."""
    if not chip.is_mesh:
        raise InputError(f"{subject} needs a mesh, but the chip has clusters.")

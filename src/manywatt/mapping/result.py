"""A design with its baselines, replay and derived metrics."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.evaluation.energy import Energy
from manywatt.mapping.evaluation.monte_carlo import Replay
from manywatt.mapping.evaluation.ranking import Metrics, compute_violations
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.solvers.five_phase.sweep import Sweep


class Baseline(NamedTuple):
    """A simpler method on the same problem. With a yield target, `metrics` are means over dies."""

    method: str
    metrics: Metrics
    energy: Energy


@dataclass(frozen=True, eq=False, repr=False)
class MappingResult:
    """`baselines` has the key "full speed", and "best" where several baselines were run.

    `sweep` holds the published configurations on the problem's die, and is None on clusters.
    `replay` is the design on other dies than those that it was designed on.
    """

    problem: Problem
    design: Design
    baselines: Mapping[str, Baseline]
    sweep: Sweep | None
    replay: Replay | None

    @property
    def yield_target(self) -> float | None:
        return self.problem.constraints.yield_target

    @property
    def metrics(self) -> Metrics:
        """The design's metrics; means over the replayed dies if there is a yield target."""
        return measure_design(self.problem, self.design, self.replay)

    @property
    def saving(self) -> float:
        """The fraction of the energy at full speed that the design saves."""
        return 1 - self.metrics.energy_j / self.baselines["full speed"].metrics.energy_j

    @property
    def gap(self) -> float | None:
        """The design's energy is at most this fraction above the least possible."""
        design = self.design
        if not design.lower_bound_j or not design.meets_deadline:
            return None
        return max(design.energy_j / design.lower_bound_j - 1, 0.0)

    @property
    def misses(self) -> list[str]:
        """The names of the constraints that the design does not meet."""
        return list_misses(self.problem, self.metrics)


def measure_design(problem: Problem, design: Design, replay: Replay | None) -> Metrics:
    """The metrics of `design`. The yield is the upper confidence limit from `replay`."""
    metrics = Metrics(design.energy_j, design.makespan_s, design.lateness_s, design.peak_power_w)
    metrics = metrics._replace(peak_temperature_k=design.peak_temperature_k or 0.0)
    if replay is None or problem.constraints.yield_target is None:
        return metrics
    has_operational_die = replay.energy_spread_j.mean > 0
    return metrics._replace(
        energy_j=replay.energy_spread_j.mean if has_operational_die else design.energy_j,
        makespan_s=replay.makespan_spread_s.mean if has_operational_die else design.makespan_s,
        timing_yield=replay.yield_interval[1],
    )


def list_misses(problem: Problem, metrics: Metrics) -> list[str]:
    return [name for name, excess in compute_violations(problem, metrics).items() if excess]

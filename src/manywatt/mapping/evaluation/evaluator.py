"""The evaluator: the times, energy, constraint violations and rank of a solution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manywatt.errors import InputError
from manywatt.mapping.evaluation.energy import (
    ClockSweep,
    Energy,
    EnergyBreakdown,
    build_clock_sweep,
    compute_energy,
)
from manywatt.mapping.evaluation.leakage import (
    LinearizedThermalState,
    ThermalState,
    solve_thermal_state,
)
from manywatt.mapping.evaluation.peak_power import compute_peak_power
from manywatt.mapping.evaluation.periodic_timing import compute_periodic_timing
from manywatt.mapping.evaluation.power_map import compute_network_power_fractions
from manywatt.mapping.evaluation.ranking import Metrics, SolutionRank, compute_rank
from manywatt.mapping.evaluation.timing import (
    Timing,
    build_timing_input,
    compute_timing,
    select_powered_cores,
)
from manywatt.mapping.model.cost_model import CostModel
from manywatt.mapping.model.problem import Problem, compute_lateness
from manywatt.mapping.model.solution import Solution


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A timed solution. `costs` holds its powered cores; all else is computed on first use."""

    problem: Problem
    solution: Solution
    costs: CostModel
    timing: Timing

    @cached_property
    def clock_sweep(self) -> ClockSweep:
        period = self.problem.period_ticks + self.timing.overrun
        return build_clock_sweep(self.costs, self.solution, self.timing, period)

    @cached_property
    def thermal_state(self) -> ThermalState | None:
        """None for a problem without a package."""
        if self.problem.thermal is None:
            return None
        network_fractions = compute_network_power_fractions(
            self.costs, self.solution, self.timing.traffic
        )
        return solve_thermal_state(
            self.problem.thermal, self.costs, self.solution, self.clock_sweep, network_fractions
        )

    def linearize_heat(self) -> LinearizedThermalState | None:
        """For estimates on other dies of a mesh. None for a problem without a package."""
        if self.problem.thermal is None or self.thermal_state is None:
            return None
        return LinearizedThermalState(
            self.problem.thermal, self.thermal_state, self.solution.cores, self.horizon_s
        )

    @property
    def heated_costs(self) -> CostModel:
        """`costs` with each core's leakage at its temperature."""
        return (
            self.thermal_state.costs
            if self.problem.chip.thermal and self.thermal_state
            else self.costs
        )

    @cached_property
    def peak_temperature_k(self) -> float | None:
        """The hottest cell in the steady state: inf in runaway, and None without a package."""
        return self.thermal_state.peak_k if self.thermal_state else None

    @cached_property
    def breakdown(self) -> EnergyBreakdown:
        if self.problem.chip.thermal and self.thermal_state:
            return self.thermal_state.breakdown
        return compute_energy(self.costs, self.solution, self.clock_sweep)

    @property
    def energy(self) -> Energy:
        return self.breakdown.energy

    @property
    def energy_j(self) -> float:
        return self.energy.total_j

    @cached_property
    def makespan_s(self) -> float:
        """With a period, the latency of one iteration."""
        return float(self.timing.finish.max()) / self.costs.ticks_per_s

    @property
    def horizon_s(self) -> float:
        return self.clock_sweep.horizon / self.costs.ticks_per_s

    @cached_property
    def lateness_s(self) -> float:
        """0 if every hard deadline and the period are met."""
        lateness = compute_lateness(self.timing.finish, self.problem.task_deadline)
        return (lateness + self.timing.overrun) / self.costs.ticks_per_s

    @cached_property
    def peak_power_w(self) -> float:
        return compute_peak_power(self.heated_costs, self.solution, self.clock_sweep, self.energy)

    @cached_property
    def metrics(self) -> Metrics:
        peak_power_w = self.peak_power_w if self.problem.constraints.peak_power_w else 0.0
        metrics = Metrics(self.energy_j, self.makespan_s, self.lateness_s, peak_power_w)
        if self.problem.constraints.max_temperature_k and self.thermal_state:
            return metrics._replace(peak_temperature_k=self.thermal_state.estimated_peak_k)
        if self.problem.chip.thermal:
            return metrics._replace(peak_temperature_k=self.peak_temperature_k or 0.0)
        return metrics

    @cached_property
    def rank(self) -> SolutionRank:
        """The rank on `problem.die`, which excludes the timing yield."""
        return compute_rank(self.problem, self.metrics)


def evaluate_solution(
    problem: Problem, solution: Solution, *, link_times: bool = False
) -> Evaluation:
    """Run a solution on the problem's die and network, with every task as early as possible.

    Args:
        problem: The result of `pose`.
        solution: A legal solution. Its indices are not checked; `validate_solution` does that.
        link_times: Whether to keep the time of every message on every link.
    """
    costs = select_powered_cores(problem.costs, solution)
    inputs = build_timing_input(costs, solution, problem.task_release)
    if not np.isfinite(inputs.duration.max()):
        name = problem.graph.names[int(inputs.duration.argmax())]
        raise InputError(f"task {name} cannot run on its core at its operating point.")
    if problem.period_s:
        timing = compute_periodic_timing(problem, costs, solution, inputs)
    else:
        timing = compute_timing(problem, inputs, link_times=link_times)
    return Evaluation(problem, solution, costs, timing)

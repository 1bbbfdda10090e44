"""Fixed cores, levels, routes and task orders, simulated on another die."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.evaluation.evaluator import Evaluation
from manywatt.mapping.evaluation.ideal_timing import TimingInput, compute_ideal_starts
from manywatt.mapping.evaluation.noc import Traffic, compute_contended_starts, reorder_routes
from manywatt.mapping.evaluation.routing import create_link_state, find_links
from manywatt.mapping.evaluation.timing import Timing, build_timing_input
from manywatt.mapping.model.cost_model import PointTable
from manywatt.mapping.model.cost_tables import build_core_table
from manywatt.mapping.model.problem import remove_heat
lazy from manywatt.mapping.evaluation.periodic_replay import PeriodicRetimer


class DieResult(NamedTuple):
    """All inf if a core does not run. In thermal runaway, energy and temperature are inf."""

    makespan_s: float
    energy_j: float
    lateness_s: float
    peak_temperature_k: float = 0.0


class SolutionSimulator:
    """Times the solution of `evaluation` on many dies, without the thermal model.

    `routes` are the `hop_start` and `links` of a `Traffic`, or None on an ideal network.
    """

    def __init__(self, evaluation: Evaluation, routes: tuple[Ints, ...] | None) -> None:
        self._problem, self._routes = remove_heat(evaluation.problem), routes
        # Each die then needs speeds only at the voltages in use.
        used, task_point = np.unique(evaluation.solution.task_point, return_inverse=True)
        points = PointTable._make(column[used] for column in evaluation.costs.points)
        voltage_index = np.unique(points.voltage_index, return_inverse=True)[1].astype(np.int32)
        self._costs = evaluation.costs._replace(points=points._replace(voltage_index=voltage_index))
        self._solution = evaluation.solution._replace(task_point=task_point.astype(np.int32))

    def evaluate_die(self, threshold_v: Floats, work_cycles: Floats) -> Evaluation | None:
        """`threshold_v` is by powered core. None if a core cannot run."""
        problem, solution, costs = self._problem, self._solution, self._costs
        costs = costs._replace(
            tasks=costs.tasks._replace(work=work_cycles),
            cores=build_core_table(problem.chip, costs.points, costs.cores.cluster, threshold_v),
        )
        inputs = build_timing_input(costs, solution, problem.task_release)
        if not np.isfinite(inputs.duration.max()):
            return None
        return Evaluation(problem, solution, costs, self._compute_timing(inputs))

    def _compute_timing(self, inputs: TimingInput) -> Timing:
        if self._routes is None:
            return Timing(compute_ideal_starts(inputs), inputs.duration, None)
        hop_start, links = self._routes
        traffic = Traffic(hop_start, links, np.empty(0), np.empty(len(hop_start) - 1))
        start = compute_contended_starts(
            inputs, create_link_state(self._problem.chip.mesh), traffic
        )
        return Timing(start, inputs.duration, None)


class DesignSimulator(SolutionSimulator):
    """Simulates one design on many dies, with its period and its package."""

    def __init__(self, design: Design) -> None:
        evaluation, routes = design.evaluation, None
        if (messages := design.messages) and not design.period_s:
            links = find_links(design.chip.mesh, messages.from_site, messages.to_site)
            routes = reorder_routes(messages.hop_start, evaluation.costs.tasks.succ_edge, links)
        super().__init__(evaluation, routes)
        self._thermal = evaluation.linearize_heat()
        self._retimer = PeriodicRetimer(design) if design.period_s else None

    def simulate_die(self, threshold_v: Floats, work_cycles: Floats) -> DieResult:
        """Simulate the design with per-core `threshold_v` and per-task `work_cycles`."""
        if (evaluation := self.evaluate_die(threshold_v, work_cycles)) is None:
            return DieResult(math.inf, math.inf, math.inf, math.inf)
        result = DieResult(evaluation.makespan_s, evaluation.energy_j, evaluation.lateness_s)
        if self._thermal is None:
            return result
        breakdown, costs = evaluation.breakdown, evaluation.costs
        leakage_j = breakdown.core_leakage_j
        power_w = np.array([breakdown.core_j - leakage_j, leakage_j]) / evaluation.horizon_s
        scale, [peak_k] = self._thermal.estimate_dies(*power_w[..., None])
        if math.isinf(peak_k):
            return result._replace(energy_j=math.inf, peak_temperature_k=math.inf)
        cores = costs.cores._replace(leakage_factor=costs.cores.leakage_factor * scale[:, 0])
        heated_evaluation = replace(evaluation, costs=costs._replace(cores=cores))
        return result._replace(energy_j=heated_evaluation.energy_j, peak_temperature_k=peak_k)

    def _compute_timing(self, inputs: TimingInput) -> Timing:
        if self._retimer:
            return self._retimer.compute_timing(inputs.duration, inputs.release)
        return super()._compute_timing(inputs)

"""A solution's yield and mean energy over a fixed sample of dies, fast enough for a search.

All dies are timed at once, with each message waiting as long as on a typical die. The dies nearest
to the yield target are then simulated exactly, to correct that approximation.
"""

import math
from dataclasses import replace
from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from manywatt.arrays import Floats, Ints
from manywatt.chip import Chip, Die, create_uniform_die, draw_die
from manywatt.compiled import kernel
from manywatt.mapping.evaluation.design import build_design
from manywatt.mapping.evaluation.die_simulation import SolutionSimulator
from manywatt.mapping.evaluation.evaluator import Evaluation, evaluate_solution
from manywatt.mapping.evaluation.monte_carlo import DESIGN_STREAM, replay
from manywatt.mapping.evaluation.ranking import Metrics, SolutionRank, compute_rank
from manywatt.mapping.evaluation.time_windows import TimeWindows, build_time_windows
from manywatt.mapping.model.cost_model import (
    CoreCosts,
    PointTable,
    gather_core_costs,
    get_work_duration,
)
from manywatt.mapping.model.cost_tables import build_core_table
from manywatt.mapping.model.problem import DEADLINE_TOLERANCE, Problem, remove_heat
from manywatt.mapping.model.solution import NO_TIMES, Solution
from manywatt.mapping.model.task_arrays import TaskArrays, index_edge_messages
from manywatt.mapping.model.topology import Topology, get_transfer_latency

_SingleFloats = NDArray[Any]  # Single precision doubles the dies in a vector instruction.

_BATCH_SIZE = 32
_DEFAULT_DIES, _MAX_DIES, _MIN_FAILURES = 1024, 20_480, 50
_MAX_THRESHOLDS, _MAX_STEPS = 2**25, 5e8
_CALIBRATION_DIES = 12
_MARGIN_DEVIATIONS = 1.5
_THERMAL_FAILURE_FRACTION = 0.6
_SKIP_FACTOR = 1.004
_NOISE_SIZE = 2**18
_MAX_EXPONENT = 200.0


class PopulationEstimate(NamedTuple):
    """Energy and makespan are means over dies; the other metrics are those of the problem's die.

    `deadline_ratio` is the quantile of `TimeWindows.compute_deadline_ratio` that must not exceed 1.
    """

    metrics: Metrics
    rank: SolutionRank
    timing_yield: float
    deadline_ratio: float


class _DieBatches(NamedTuple):
    """`speed` is indexed `[batch, core, die]`. A task's work on a die is drawn through `noise`."""

    speed: Floats
    work_sd: Floats
    noise: _SingleFloats
    noise_offset: Ints


class Population:
    """The dies on which a problem with a yield target is solved. Reports use other dies."""

    def __init__(self, problem: Problem, *, task_variation: bool = False) -> None:
        self.problem, self._task_variation = problem, task_variation
        self._target = problem.constraints.yield_target or 0.5
        self._die_count = _choose_sample_size(problem, self._target)
        # The margin covers the sampling error, so that other dies confirm the target.
        deviation = math.sqrt(self._target * (1 - self._target) / self._die_count)
        self.required_yield = min(
            self._target + _MARGIN_DEVIATIONS * deviation, 1 - 0.5 / self._die_count
        )
        self.sigmas = NormalDist().inv_cdf(self.required_yield)
        self._threshold_v = _draw_thresholds(
            remove_heat(problem).chip, problem.seed, self._die_count
        )
        unheated = remove_heat(problem)
        self._typical = create_corner_problem(
            replace(unheated, die=create_uniform_die(unheated.chip)), 0.0
        )
        # Variation adds time, and so energy. Heat adds leakage, unless the coolant is colder.
        law, package = problem.chip.thermal, problem.package
        self._is_typical_optimistic = not (
            law and package and package.ambient_k < law.leakage_reference_k
        )
        self._windows = build_time_windows(problem)
        rng = np.random.default_rng([problem.seed, DESIGN_STREAM])
        self._work_sd = problem.graph.work_sd_cycles * task_variation
        self._noise = rng.standard_normal(
            _NOISE_SIZE * task_variation + self._die_count, np.float32
        )
        self._noise_offset = rng.integers(1 + _NOISE_SIZE * task_variation, size=len(self._work_sd))

    def estimate_solution(
        self, evaluation: Evaluation, incumbent: SolutionRank | None = None
    ) -> PopulationEstimate:
        """Rank `evaluation`, on the problem's die, by its yield and its means over the sample.

        The yield is not computed if the objective is worse than that of a feasible `incumbent`.
        """
        if self.problem.period_s:
            return self._estimate_by_replay(evaluation)
        typical = evaluate_solution(self._typical, evaluation.solution)
        if incumbent and incumbent.is_feasible and self._is_typical_optimistic:
            metrics = Metrics(typical.energy_j, typical.makespan_s, evaluation.lateness_s)
            estimate = self._build_estimate(metrics, 1.0, 1.0)
            if estimate.rank.value > _SKIP_FACTOR * incumbent.value:
                return estimate
        die_costs = self._gather_die_costs(evaluation.solution)
        makespan, ratio = self._compute_die_timing(typical, die_costs.speed)
        leakage_j, peak_k = self._estimate_leakage(evaluation, typical, die_costs, makespan)
        is_operational, energy = np.isfinite(makespan + leakage_j), typical.energy
        metrics = evaluation.metrics._replace(energy_j=math.inf, makespan_s=math.inf)
        if is_operational.any():
            makespan_s = float(makespan[is_operational].mean()) / typical.costs.ticks_per_s
            energy = energy._replace(
                leakage_j=float(leakage_j[is_operational].mean()),
                base_j=energy.base_j * makespan_s / typical.makespan_s,
            )
            metrics = metrics._replace(energy_j=energy.total_j, makespan_s=makespan_s)
        if not (
            incumbent and incumbent.is_feasible and compute_rank(self.problem, metrics) > incumbent
        ):
            ratio *= self._calibrate_ratios(evaluation, ratio)
        # Overheating may use a part of the dies that the target allows to fail.
        limit_k = self.problem.constraints.max_temperature_k or np.finfo(float).max
        hot_fraction = _THERMAL_FAILURE_FRACTION * (1 - self.required_yield)
        quantile_k = float(np.quantile(peak_k, 1 - hot_fraction, method="inverted_cdf"))
        metrics = metrics._replace(peak_temperature_k=max(metrics.peak_temperature_k, quantile_k))
        is_within_limit = peak_k <= limit_k
        level = self.required_yield + min((~is_within_limit & (ratio <= 1)).mean(), hot_fraction)
        quantile = float(np.quantile(ratio, level, method="inverted_cdf"))
        timing_yield = float(((ratio <= 1 + DEADLINE_TOLERANCE) & is_within_limit).mean())
        return self._build_estimate(metrics, timing_yield, quantile)

    def _estimate_leakage(
        self, evaluation: Evaluation, typical: Evaluation, die_costs: CoreCosts, makespan: Floats
    ) -> tuple[Floats, Floats]:
        """Each die's leakage energy and peak temperature. Cores sleep as on the typical die."""
        solution, breakdown = typical.solution, typical.breakdown
        cores, leakage_j = np.arange(len(solution.cores)), breakdown.core_leakage_j
        awake_j = gather_core_costs(typical.costs, cores, solution.core_point).leakage_w
        awake_j *= typical.horizon_s
        leakage_w = die_costs.leakage_w * (leakage_j / np.maximum(awake_j, 1e-300))[:, None]
        makespan_s = np.where(
            np.isfinite(makespan), makespan / typical.costs.ticks_per_s, typical.makespan_s
        )
        if (thermal := evaluation.linearize_heat()) is None:
            return leakage_w.sum(axis=0) * makespan_s, np.zeros(len(makespan))
        dynamic_w = (breakdown.core_j - leakage_j)[:, None] / makespan_s
        scale, peak_k = thermal.estimate_dies(dynamic_w, leakage_w)
        heated_w = (leakage_w * np.where(np.isfinite(peak_k), scale, 0.0)).sum(axis=0)
        return np.where(np.isfinite(peak_k), heated_w * makespan_s, np.inf), peak_k

    def _build_estimate(
        self, metrics: Metrics, timing_yield: float, deadline_ratio: float
    ) -> PopulationEstimate:
        """Among equal shortfalls, the lower deadline ratio ranks higher."""
        shortfall = max(self.required_yield - timing_yield, 0.0)
        shortfall *= 1 + 1e-4 * min(deadline_ratio, 10.0)
        metrics = metrics._replace(timing_yield=self._target - shortfall)
        rank = compute_rank(self.problem, metrics)
        return PopulationEstimate(metrics, rank, timing_yield, deadline_ratio)

    def _estimate_by_replay(self, evaluation: Evaluation) -> PopulationEstimate:
        replay_result = replay(
            build_design(self.problem, evaluation.solution, ""),
            self._die_count,
            seed=self.problem.seed,
            task_variation=self._task_variation,
            max_temperature_k=self.problem.constraints.max_temperature_k,
            stream=DESIGN_STREAM,
            workers=1,
        )
        metrics = evaluation.metrics._replace(
            energy_j=float(np.nan_to_num(replay_result.energy_spread_j.mean, nan=math.inf)),
            makespan_s=float(np.nan_to_num(replay_result.makespan_spread_s.mean, nan=math.inf)),
        )
        return self._build_estimate(metrics, replay_result.timing_yield, 1.0)

    def _gather_die_costs(self, solution: Solution) -> CoreCosts:
        """Arrays of `[core, die]`."""
        costs, core_point = self.problem.costs, solution.core_point
        columns = np.empty((len(CoreCosts._fields), len(core_point), self._die_count))
        for point in np.unique(core_point):
            points = PointTable._make([column[[point]] for column in costs.points])
            points = points._replace(voltage_index=np.zeros(1, np.int32))
            threshold_v = self._threshold_v[solution.cores[core_point == point]].astype(float)
            table = build_core_table(
                self.problem.chip, points, np.zeros(threshold_v.size, np.int32), threshold_v.ravel()
            )
            cores = np.arange(threshold_v.size, dtype=np.int32).reshape(threshold_v.shape)
            columns[:, core_point == point] = gather_core_costs(
                costs._replace(points=points, cores=table), cores, 0
            )
        return CoreCosts(*columns)

    def _compute_die_timing(self, typical: Evaluation, speed: Floats) -> tuple[Floats, Floats]:
        """The makespan and the deadline ratio on each die."""
        solution, tasks, traffic = typical.solution, typical.costs.tasks, typical.timing.traffic
        wait = traffic.wait[index_edge_messages(tasks)] if traffic else np.zeros(len(tasks.source))
        batched = speed.reshape(len(speed), -1, _BATCH_SIZE).swapaxes(0, 1)
        dies = _DieBatches(
            np.ascontiguousarray(batched, np.float32),
            self._work_sd,
            self._noise,
            self._noise_offset,
        )
        latency = _list_latencies(tasks, typical.costs.topology, solution.task_core) + wait
        results = np.zeros((2, len(batched), _BATCH_SIZE), np.float32)
        buffers = np.empty((len(tasks.work) + len(speed), _BATCH_SIZE), np.float32)
        release = self.problem.task_release
        _compute_batch_timing(
            tasks, solution, latency, release, self._windows, dies, buffers, results
        )
        makespan, ratio = results.reshape(2, -1).astype(float)
        is_operational = speed.all(axis=0)
        return np.where(is_operational, makespan, np.inf), np.where(is_operational, ratio, np.inf)

    def _calibrate_ratios(self, evaluation: Evaluation, ratio: Floats) -> float:
        """The exact deadline ratio over the approximate one, near the required quantile."""
        sample_count = 1 if self.problem.noc == "ideal" else _CALIBRATION_DIES
        first = max(
            min(round(self.required_yield * len(ratio)), len(ratio) - sample_count // 2)
            - sample_count // 2
            - 1,
            0,
        )
        dies = np.argsort(ratio, kind="stable")[first : first + sample_count]
        dies = dies[np.isfinite(ratio[dies]) & (ratio[dies] > 0)]
        solution, traffic = evaluation.solution, evaluation.timing.traffic
        undelayed = replace(evaluation, solution=solution._replace(earliest_start=NO_TIMES))
        simulator, factors = SolutionSimulator(undelayed, traffic[:2] if traffic else None), []
        for die in dies:
            work = self.problem.tasks.work + self._work_sd * self._noise[self._noise_offset + die]
            threshold_v = self._threshold_v[solution.cores, die].astype(float)
            if exact := simulator.evaluate_die(threshold_v, np.maximum(work, 0.0)):
                factors.append(
                    self._windows.compute_deadline_ratio(exact.timing.finish) / ratio[die]
                )
        return float(np.mean(factors)) if factors else 1.0


def create_corner_problem(problem: Problem, sigmas: float) -> Problem:
    """The problem on one slow die, without the yield target.

    Each threshold is `sigmas` deviations above the mean, or that of the problem's die if higher.
    Leakage is rescaled, so that a core at the corner leaks as much as the mean over all dies.
    """
    chip, core, variation = problem.chip, problem.chip.core, problem.chip.variation
    deviation_v = core.threshold_voltage * math.hypot(variation.systematic, variation.random)
    max_guard_v = 0.9 * (core.nominal_voltage - core.threshold_voltage)
    guard_v = min(max(sigmas, 0.0) * deviation_v, max_guard_v)
    exponent = guard_v / core.leakage_slope_v + (deviation_v / core.leakage_slope_v) ** 2 / 2
    leakage_w = core.leakage_w * math.exp(min(exponent, _MAX_EXPONENT))
    chip = chip.model_copy(update={"core": core.model_copy(update={"leakage_w": leakage_w})})
    return replace(
        problem,
        die=Die(chip, np.maximum(problem.die.threshold_v, core.threshold_voltage + guard_v)),
        constraints=replace(problem.constraints, yield_target=None),
        is_population=False,
    )


def _choose_sample_size(problem: Problem, target: float) -> int:
    graph = problem.graph
    steps = graph.edge_count + 4 * graph.task_count
    target_count = np.clip(_MIN_FAILURES / (1 - target), _DEFAULT_DIES, _MAX_DIES)
    if problem.period_s:  # Each die is simulated exactly.
        target_count, steps = target_count / 2, 50 * steps
    count = min(target_count, _MAX_THRESHOLDS / problem.chip.core_count, _MAX_STEPS / steps)
    return max(int(count) // _BATCH_SIZE, 1) * _BATCH_SIZE


@lru_cache(maxsize=1)
def _draw_thresholds(chip: Chip, seed: int, die_count: int) -> Floats:
    """An array of `[site, die]`. The second half mirrors the first about the mean threshold."""
    rng = np.random.default_rng([seed, DESIGN_STREAM])
    drawn = np.array([draw_die(chip, rng).threshold_v for _ in range(die_count // 2)], np.float32)
    return np.hstack([drawn.T, 2 * chip.core.threshold_voltage - drawn.T])


@kernel
def _list_latencies(tasks: TaskArrays, topology: Topology, task_core: Ints) -> Floats:
    latency = np.empty_like(tasks.transfer_time)
    for edge in range(len(latency)):
        source, target = task_core[tasks.source[edge]], task_core[tasks.target[edge]]
        latency[edge] = get_transfer_latency(topology, source, target, tasks.transfer_time[edge])
    return latency


@kernel
def _compute_batch_timing(
    tasks: TaskArrays,
    solution: Solution,
    latency: Floats,
    release: Floats,
    windows: TimeWindows,
    dies: _DieBatches,
    finish: _SingleFloats,
    results: _SingleFloats,
) -> None:
    """`finish` has a row for each task, then for each core. The loops over dies are vectorised."""
    task_count, width = len(tasks.work), finish.shape[1]
    for batch in range(len(dies.speed)):
        for row in range(task_count, len(finish)):
            for die in range(width):
                finish[row, die] = 0.0
        for task in solution.order:
            core = solution.task_core[task]
            time, speed = finish[task_count + core], dies.speed[batch, core]
            for edge in range(tasks.pred_start[task], tasks.pred_start[task + 1]):
                source, delay = tasks.source[edge], np.float32(latency[edge])
                for die in range(width):
                    time[die] = max(time[die], finish[source, die] + delay)
            mean, deviation = np.float32(tasks.work[task]), np.float32(dies.work_sd[task])
            earliest, noise = np.float32(release[task]), dies.noise_offset[task] + batch * width
            for die in range(width):
                work: Any = max(mean + deviation * dies.noise[noise + die], np.float32(0))
                time[die] = max(time[die], earliest) + get_work_duration(work, speed[die])
            opening = np.float32(windows.opening[task])
            scale = np.float32(1 / (windows.deadline[task] - windows.opening[task]))
            for die in range(width):
                finish[task, die] = time[die]
            for die in range(width):
                results[0, batch, die] = max(results[0, batch, die], time[die])
            for die in range(width):
                results[1, batch, die] = max(results[1, batch, die], (time[die] - opening) * scale)

"""One step of the outer search: perturb a parent's pool, anneal the tasks, and rank the result."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from manywatt.mapping.model.cost_model import gather_core_costs
from manywatt.mapping.solvers.annealing import core_pool
from manywatt.mapping.solvers.annealing.candidates import (
    NEAR_DEADLINE,
    Candidate,
    evaluate_candidate,
    select_best,
)
from manywatt.mapping.solvers.annealing.gap_merging import merge_gaps
from manywatt.mapping.solvers.annealing.perturbations import Perturbation, apply_perturbation
from manywatt.mapping.solvers.annealing.search_model import PartialSolution, SearchModel
from manywatt.mapping.solvers.annealing.task_annealing import CoolingSchedule, anneal_tasks
lazy from manywatt.mapping.solvers.annealing import thermal_costs

if TYPE_CHECKING:
    from manywatt.mapping.solvers.annealing.thermal_costs import HeatTarget

_PLACEMENT_STEPS_PER_VISIT, _MAX_PLACEMENT_STEPS = 25, 50_000_000
_MIN_THERMAL_MOVES = 20  # For each core.
_MAX_REPAIRS, _MAX_REPAIRED_EXCESS = 4, 0.1
_REPAIR_THRESHOLD = 1.003  # A late result is repaired below this multiple of the parent's value.


class Trial(NamedTuple):
    """`seed` extends the problem's seed."""

    parent: Candidate
    perturbation: Perturbation
    pass_count: int
    seed: tuple[int, ...]


class _Targets(NamedTuple):
    """The makespan to aim at, the factor from real to planned time, and the allowed heating."""

    max_finish: float
    time_scale: float
    heat_target: HeatTarget | None


def run_trial(model: SearchModel, trial: Trial) -> Candidate:
    """The result, or the parent if no core of the perturbed pool runs."""
    parent, perturbation, pass_count, seed = trial
    rng = np.random.default_rng([model.problem.seed, *seed])
    max_finish, scale = _choose_horizon(model, parent, perturbation.horizon_factor)
    partial = model.convert_to_partial(parent.solution)
    step_count = _PLACEMENT_STEPS_PER_VISIT * pass_count * len(partial.order)
    step_count = min(step_count, _MAX_PLACEMENT_STEPS) * perturbation.placement_effort
    heat_target = None
    if model.problem.chip.thermal:
        heat_target = thermal_costs.calibrate_heat_target(model, parent)
        step_count = max(
            step_count, min(_MIN_THERMAL_MOVES * len(partial.sites) ** 2 // 2, _MAX_PLACEMENT_STEPS)
        )
    partial = core_pool.place_cores(
        model,
        apply_perturbation(model, partial, perturbation, rng),
        max_finish * scale,
        speed_weight=perturbation.speed_weight,
        region=perturbation.region,
        step_count=step_count,
        heat_target=heat_target,
        rng=rng,
    )
    points = model.level_point[partial.level]
    runs = gather_core_costs(model.planning.costs, partial.sites, points).speed > 0
    if not runs.any():
        return parent
    partial = core_pool.retain_cores(partial, runs, rng)
    if model.problem.constraints.peak_power_w:
        limit_w = _choose_busy_power_limit(model, parent, rng)
        partial = core_pool.limit_busy_power(model, partial, limit_w, rng)
    has_spares = perturbation.spares or (model.sum_core_work(partial) == 0).any()
    cooling = CoolingSchedule(
        pass_count,
        initial_temperature=perturbation.temperature,
        static_weight=perturbation.static_weight if has_spares else 0.0,
        local_fraction=min(0.1 + 4 * parent.network_fraction, 0.9),
    )
    partial = core_pool.shuffle_cores(model, partial, rng)
    if perturbation.keeps_schedule:
        cooling = _convert_to_repair(cooling)
    targets = _Targets(max_finish, scale, heat_target if perturbation.limits_load else None)
    return _anneal_and_repair(model, parent, partial, targets, cooling, rng)


def _convert_to_repair(cooling: CoolingSchedule) -> CoolingSchedule:
    """A short, cold run, which moves few tasks but those that are late."""
    return cooling._replace(
        pass_count=max(cooling.pass_count // 12, 6),
        initial_temperature=0.002,
        initial_penalty=30,
        static_weight=0.0,
    )


def _anneal_and_repair(
    model: SearchModel,
    parent: Candidate,
    partial: PartialSolution,
    targets: _Targets,
    cooling: CoolingSchedule,
    rng: np.random.Generator,
) -> Candidate:
    """If a promising result is late or too hot, correct the targets and repair it."""
    work, (max_finish, scale, heat_target) = model.problem.tasks.work, targets
    pool, results = model.build_pool(partial), []
    for _ in range(_MAX_REPAIRS + 1):
        deadline = model.windows.scale_deadlines(max_finish, scale)
        edges, limit = model.build_edges(parent.congestion, deadline), float(deadline.max())
        if heat_target is not None:
            pool = pool._replace(
                max_load=thermal_costs.compute_max_loads(model, partial, limit, heat_target)
            )
        initial = partial.task_core, partial.order
        task_core, order, length = anneal_tasks(work, edges, pool, initial, limit, cooling, rng)
        partial = partial._replace(task_core=task_core, order=order)
        result = evaluate_candidate(model, model.convert_to_solution(partial), parent)
        results.append(result := merge_gaps(model, result))
        is_promising = result.rank.value < _REPAIR_THRESHOLD * parent.rank.value
        is_promising |= bool(parent.rank.limit_excess or (parent.is_late and model.population))
        is_hot = heat_target is not None and 0 < result.rank.limit_excess < _MAX_REPAIRED_EXCESS
        if not ((result.is_late or is_hot) and is_promising and length <= limit):
            break
        if result.is_late:
            scale *= length / limit * max(1 - 1.3 * (result.deadline_ratio - 1) - 1e-4, 0.5)
        if heat_target is not None and result.peak_temperature_k:
            heat_target = thermal_costs.calibrate_heat_target(model, result)
        cooling = _convert_to_repair(cooling)
    return select_best(*results)


def _choose_horizon(
    model: SearchModel, parent: Candidate, factor: float | None
) -> tuple[float, float]:
    """The makespan to aim at, and the factor that converts time windows to planned time."""
    deadline, scale = model.problem.deadline_ticks, parent.time_scale
    if parent.deadline_ratio > 1:
        relaxation = 0.95 * parent.deadline_ratio if parent.deadline_ratio < np.inf else 1.0
        max_finish = deadline if deadline < np.inf else parent.makespan
        return max_finish, scale * max(relaxation, 1.0)
    if factor is not None:
        return min(factor * parent.makespan, deadline), scale
    is_deadline_bound = parent.makespan > NEAR_DEADLINE * deadline
    uses_deadline = is_deadline_bound and model.problem.objective == "energy"
    return deadline if uses_deadline else parent.makespan, scale


def _choose_busy_power_limit(
    model: SearchModel, parent: Candidate, rng: np.random.Generator
) -> float:
    """The cap without the network's and the base power, or more: not all cores run at once."""
    cap_w, evaluation = model.problem.constraints.peak_power_w or np.inf, parent.evaluation
    safe_w = cap_w * (1 - parent.network_fraction) - evaluation.energy.base_j / evaluation.horizon_s
    solution = parent.solution
    busy_w = core_pool.gather_busy_power(model, solution.cores, solution.core_point).sum()
    return float(
        rng.choice(
            [safe_w, safe_w, 1.05 * safe_w, cap_w * busy_w / evaluation.peak_power_w, 1.15 * safe_w]
        )
    )

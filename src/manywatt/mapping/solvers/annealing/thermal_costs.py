"""The search's estimates of core temperatures, and the costs that it derives from them."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.mapping.model.cost_model import gather_core_costs
from manywatt.mapping.solvers.annealing.candidates import Candidate
from manywatt.mapping.solvers.annealing.search_model import PartialSolution, SearchModel
from manywatt.mapping.solvers.annealing.thermal_placement import HeatCosts
from manywatt.mapping.solvers.annealing.unit_costs import get_unit_power
from manywatt.mapping.thermal_response import ResponseTable

_UNLIMITED_RISE_K = 1e9
_HEADROOM_FRACTION = 0.85
_MARGIN, _MAX_REDUCTION = 0.99, 0.6
_PLACEMENT_MARGIN = 0.96  # Covers the estimates' error. Distance costs less than a lower load.
_SOFTMAX_EXPONENT = 30


class HeatTarget(NamedTuple):
    """The temperature limit as a rise on the scale of the approximate responses.

    Under a limit on the transient, `task_activity[task, step]` is the fraction of each step of the
    horizon in which a task runs. Temperatures follow `ripple_gain` of the power's variation.
    """

    max_rise_k: float
    task_activity: Floats | None = None
    ripple_gain: float = 1.0


def calibrate_heat_target(model: SearchModel, candidate: Candidate) -> HeatTarget:
    """Scale the limit and the ripple so that the estimates agree with the candidate's peaks."""
    limit_k, package = model.problem.constraints.max_temperature_k, model.problem.package
    target, is_runaway = HeatTarget(_UNLIMITED_RISE_K), np.isinf(candidate.peak_temperature_k)
    if not (limit_k or is_runaway):
        return target
    partial, evaluation = model.convert_to_partial(candidate.solution), candidate.evaluation
    horizon, work = candidate.makespan * candidate.time_scale, model.sum_core_work(partial)

    def estimate_peak(target: HeatTarget) -> float:
        return float(_estimate_heating(model, partial, work, horizon, target).rise_k.max())

    peak_k, state = estimate_peak(target), evaluation.thermal_state
    if is_runaway:
        return HeatTarget(_MAX_REDUCTION * peak_k)
    if not (limit_k and package and state and peak_k):
        return target
    if state.power_trace:
        steps = np.arange(len(state.power_trace.core_w))
        start, finish = (
            np.clip(time[:, None] * len(steps) / evaluation.clock_sweep.horizon - steps, 0, 1)
            for time in (evaluation.timing.start, evaluation.timing.finish)
        )
        target = target._replace(task_activity=finish - start)
        ripple = (state.estimated_peak_k - state.peak_k) / (state.peak_k - package.ambient_k)
        max_ripple = max(estimate_peak(target) / peak_k - 1, 1e-9)
        target = target._replace(ripple_gain=min(ripple / max_ripple, 1.0))
        peak_k = estimate_peak(target)
    fraction = (limit_k - package.ambient_k) / (candidate.peak_temperature_k - package.ambient_k)
    return target._replace(max_rise_k=peak_k * max(_MARGIN * fraction, _MAX_REDUCTION))


def compute_max_loads(
    model: SearchModel, partial: PartialSolution, horizon: float, target: HeatTarget
) -> Floats:
    """The busy time at which each core would reach the target, if the others kept their loads."""
    if target.max_rise_k == _UNLIMITED_RISE_K:
        return np.empty(0)
    work, busy_w = model.sum_core_work(partial), _gather_dynamic_power(model, partial)
    load = work * model.core_rates.inverse_speed[partial.level, partial.sites]
    self_response = _get_responses(model).self_response[partial.sites]
    heating = _estimate_heating(model, partial, work, horizon, target)
    headroom_k = target.max_rise_k - heating.rise_k
    # Its neighbours will use their headroom too.
    headroom_k = np.where(headroom_k > 0, _HEADROOM_FRACTION * headroom_k, headroom_k)
    rise_per_tick = self_response * busy_w / horizon
    if target.task_activity is not None:
        # More tasks do not raise the part of a core's peak that follows its busy power.
        rise_per_tick *= np.where(headroom_k > 0, max(1 - target.ripple_gain, 1e-3), 1.0)
    return np.asarray(load + headroom_k / rise_per_tick)


def build_heat_costs(
    model: SearchModel, partial: PartialSolution, work: Floats, horizon: float, target: HeatTarget
) -> HeatCosts:
    """`work` is each core's expected work."""
    feedback, unit_w = model.problem.chip.thermal, get_unit_power(model.costs)
    points = model.level_point[partial.level]
    leakage_cost = gather_core_costs(model.costs, partial.sites, points).leakage_w / unit_w
    leakage_cost *= model.estimate_awake_time(partial, work, horizon)
    mean_w, power_w, rise_k = _estimate_heating(model, partial, work, horizon, target)
    leakage_cost *= mean_w.sum() / power_w.sum(axis=1)  # Leakage follows the mean temperature.
    return HeatCosts(
        _get_responses(model),
        power_w,
        np.arange(len(work)) % len(power_w),
        rise_k,
        leakage_cost / (feedback.leakage_scale_k if feedback else np.inf),
        _PLACEMENT_MARGIN * target.max_rise_k,
        float(mean_w.sum() / unit_w * horizon),
    )


class _Heating(NamedTuple):
    """Row `c` of `power_w` is every core's power when `c` is hottest; steady power has one row."""

    mean_w: Floats
    power_w: Floats
    rise_k: Floats


def _estimate_heating(
    model: SearchModel, partial: PartialSolution, work: Floats, horizon: float, target: HeatTarget
) -> _Heating:
    mean_w = _estimate_power(model, partial, work, horizon)
    matrix = _get_responses(model).gather_matrix(partial.sites)
    if target.task_activity is None:
        return _Heating(mean_w, mean_w[None], matrix @ mean_w)
    activity = np.zeros((len(work), target.task_activity.shape[1]))
    np.add.at(activity, partial.task_core, target.task_activity)
    total_activity = activity.sum(axis=0)
    # A spare core is expected to be busy when most others are.
    activity[(work > 0) & ~activity.any(axis=1)] = total_activity / max(total_activity.max(), 1e-9)
    activity = np.minimum(activity, 1.0).T
    variation_w = (activity - activity.mean(axis=0)) * _gather_dynamic_power(model, partial)
    trace_w = np.maximum(mean_w + target.ripple_gain * variation_w, 0.0)
    trace_k = trace_w @ matrix
    weight = (trace_k / trace_k.max(axis=0)) ** _SOFTMAX_EXPONENT
    power_w = (weight / weight.sum(axis=0)).T @ trace_w
    return _Heating(mean_w, power_w, (matrix * power_w).sum(axis=1))


def _gather_dynamic_power(model: SearchModel, partial: PartialSolution) -> Floats:
    """Each core's watts above idle while it is busy."""
    inverse_speed, work_cost, _ = (
        table[partial.level, partial.sites] for table in model.core_rates
    )
    return np.asarray(np.maximum(work_cost / inverse_speed * get_unit_power(model.costs), 1e-30))


def _estimate_power(
    model: SearchModel, partial: PartialSolution, work: Floats, horizon: float
) -> Floats:
    _, work_cost, static_cost = (table[partial.level, partial.sites] for table in model.core_rates)
    cost = work * work_cost + static_cost * model.estimate_awake_time(partial, work, horizon)
    return np.asarray(cost / horizon * get_unit_power(model.costs))


def _get_responses(model: SearchModel) -> ResponseTable:
    """With each core's own heat counted at its hottest cell."""
    assert model.problem.thermal is not None
    table = model.problem.thermal.response_table
    return table._replace(self_response=table.self_response * table.peak_ratio)

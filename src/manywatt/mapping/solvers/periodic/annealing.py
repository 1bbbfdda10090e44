"""Simulated annealing of the assignment, and of the schedule where start times matter."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.model.cost_model import CostModel
from manywatt.mapping.solvers.periodic.core_modes import Adjacency, Lanes
from manywatt.mapping.solvers.periodic.moves import (
    draw_fraction,
    draw_index,
    draw_target_lane,
    propose_assignment,
    propose_epoch,
    propose_position,
    propose_sorted_order,
    propose_start,
    select_concurrent_task,
)
from manywatt.mapping.solvers.periodic.schedule import (
    Schedule,
    Sequencing,
    place_trial,
    settle_sequencing,
    sum_gap_energy,
)
from manywatt.mapping.solvers.periodic.state import (
    FRAGMENTATION_J,
    IDLE_J,
    LINK_TIME,
    MESSAGE_J,
    MOVED,
    OFF_J,
    OVERLOAD,
    PEAK_W,
    TASK_J,
    TERM_COUNT,
    State,
    add_message_changes,
    apply_proposal,
    settle_proposal,
)

_STAGE_COUNT = 100
_VIOLATION_TOLERANCE = 1e-9
_POWER_CAP_WEIGHT = 10.0
_CONCURRENT_SWAP_PROBABILITY, _SORT_PROBABILITY = 0.8, 0.05
_MAX_SORTED_TASKS = 300  # The insertion sort is quadratic.


class Weights(NamedTuple):
    """The value is `energy * energy_j + makespan * makespan`; messages count `message` times.

    A violation, in ticks, first costs `penalty` per tick.
    """

    energy: float
    makespan: float
    message: float
    penalty: float
    max_power_w: float


class Settings(NamedTuple):
    """`budget` is in steps; placing all tasks counts as `placement_cost` steps.

    Tasks are placed only if `is_timed`, with `policy`. They keep their lanes unless `reassigns`.
    `has_gap_costs` means that sleep or switches make the energy depend on start times.
    """

    budget: float
    placement_cost: float
    first_temperature: float
    last_temperature: float
    seed: int
    policy: int
    is_timed: bool
    reassigns: bool
    has_gap_costs: bool


class Incumbent(NamedTuple):
    """The state with the least violation, and of those the least value.

    `scores` holds its violation, value, energy and makespan.
    """

    lane: Ints
    order: Ints
    earliest_start: Floats
    start: Floats
    scores: Floats


@kernel
def anneal_state(
    costs: CostModel,
    lanes: Lanes,
    graph: Adjacency,
    state: State,
    sequencing: Sequencing,
    schedule: Schedule,
    weights: Weights,
    settings: Settings,
    best: Incumbent,
) -> None:
    """Start from the proposal that `state` holds, and leave the best state in `best`."""
    np.random.seed(settings.seed)
    terms, trial_terms = np.zeros(TERM_COUNT), np.zeros(TERM_COUNT)
    penalty, temperature, fragmentation_weight = weights.penalty, np.inf, 0.0
    violation, value, energy_j, makespan, load_value = 0.0, 0.0, 0.0, 0.0, 0.0
    step_count, last_save_step, stage, feasible_balance = 0.0, -np.inf, 0, 0
    while True:
        resequences = step_count > 0 and _propose_change(
            lanes, graph, state, sequencing, schedule, settings
        )
        for term in range(TERM_COUNT):
            trial_terms[term] = terms[term]
        step_count += 0.5 + 0.5 * state.counts[MOVED]
        is_accepted = apply_proposal(costs, lanes, state, trial_terms)
        acceptance_threshold = (
            value + penalty * violation - temperature * np.log(draw_fraction() * 0.999999 + 1e-12)
        )
        acceptance_threshold += fragmentation_weight * (
            terms[FRAGMENTATION_J] - trial_terms[FRAGMENTATION_J]
        )
        # Each stage of the evaluation runs only if the trial can still be accepted.
        if is_accepted:
            load_value, excess = _compute_load_cost(lanes, weights, trial_terms, 0.0)
            saving_j, entry_count = _compute_max_message_saving(graph, state)
            saving = weights.energy * weights.message * saving_j
            is_accepted = load_value + penalty * excess - saving <= acceptance_threshold
            step_count += is_accepted * entry_count / 8
        if is_accepted:
            add_message_changes(costs, graph, state, trial_terms)
            load_value, excess = _compute_load_cost(
                lanes, weights, trial_terms, trial_terms[LINK_TIME]
            )
            is_accepted = load_value + penalty * excess <= acceptance_threshold
        trial_makespan, gap_j = 0.0, 0.0
        if is_accepted and settings.is_timed:
            step_count += settings.placement_cost
            lateness, trial_makespan = place_trial(
                costs, state, sequencing, schedule, lanes.period, settings.policy
            )
            if settings.has_gap_costs and lateness < np.inf:
                gap_j = sum_gap_energy(costs, lanes, sequencing, schedule) - trial_terms[IDLE_J]
            load_value += weights.energy * gap_j + weights.makespan * trial_makespan
            excess += lateness
            is_accepted = (
                load_value + penalty * excess <= acceptance_threshold and lateness < np.inf
            )
        settle_proposal(lanes, state, is_accepted)
        if settings.is_timed and (is_accepted or resequences):
            settle_sequencing(sequencing, schedule.operations.start, is_accepted)
        if is_accepted:
            terms, trial_terms = trial_terms, terms
            violation, value, makespan = excess, load_value, trial_makespan
            energy_j = terms[TASK_J] + terms[MESSAGE_J] + terms[IDLE_J] + terms[OFF_J] + gap_j
        elif stage == 0:
            return  # The initial state is illegal.
        is_last = step_count >= settings.budget
        is_better = (violation, value) < (best.scores[0], best.scores[1])
        if is_better and (is_last or step_count >= last_save_step + len(best.lane) / 16):
            _save_incumbent(state, sequencing, best, (violation, value, energy_j, makespan))
            last_save_step = step_count
        if is_last:
            return
        feasible_balance += -1 if violation else 2
        while step_count * _STAGE_COUNT >= stage * settings.budget:
            progress = stage / _STAGE_COUNT
            temperature_ratio = settings.last_temperature / settings.first_temperature
            temperature = settings.first_temperature * temperature_ratio**progress
            fragmentation_weight = weights.energy * max(1 - 1.5 * progress, 0.0)
            penalty = max(penalty * (1.2 if feasible_balance < 0 else 0.88), weights.penalty / 30)
            stage, feasible_balance = stage + 1, np.sign(feasible_balance)


@inline
def _propose_change(
    lanes: Lanes,
    graph: Adjacency,
    state: State,
    sequencing: Sequencing,
    schedule: Schedule,
    settings: Settings,
) -> bool:
    """Return whether the proposal changes `sequencing`."""
    task, move_draw = draw_index(len(state.lane)), draw_fraction() if settings.is_timed else 1.0
    move_draw *= 1.0 if settings.reassigns else 0.1
    if 0.1 <= move_draw < 0.12 and lanes.slot_count > 1 and not lanes.is_mesh:
        propose_epoch(lanes, state, sequencing, task)
    elif move_draw >= 0.1:
        target = draw_target_lane(lanes, graph, state, task)
        if settings.is_timed and draw_fraction() < _CONCURRENT_SWAP_PROBABILITY:
            select_concurrent_task(lanes, state, sequencing, task, lanes.core[target])
        propose_assignment(lanes, state, task, target)
    can_sort = settings.is_timed and len(state.lane) <= _MAX_SORTED_TASKS
    if can_sort and draw_fraction() < _SORT_PROBABILITY:
        propose_sorted_order(sequencing)
        return True
    if move_draw < (0.04 if settings.has_gap_costs else 0.005):
        propose_start(sequencing, task, lanes.period)
    elif move_draw < 0.35:
        propose_position(graph, sequencing, task, schedule.edges.first_delay_edge)
    return move_draw < 0.35


@inline
def _compute_load_cost(
    lanes: Lanes, weights: Weights, terms: Floats, link_time: float
) -> tuple[float, float]:
    """The value and the violation, as far as they do not depend on start times."""
    energy_j = terms[TASK_J] + terms[IDLE_J] + terms[OFF_J] + weights.message * terms[MESSAGE_J]
    violation = terms[OVERLOAD] + max(link_time - lanes.period, 0.0)
    violation += (
        _POWER_CAP_WEIGHT * lanes.period * max(terms[PEAK_W] / weights.max_power_w - 1, 0.0)
    )
    is_rounding = violation < _VIOLATION_TOLERANCE * lanes.period
    return weights.energy * energy_j, 0.0 if is_rounding else violation


@inline
def _compute_max_message_saving(graph: Adjacency, state: State) -> tuple[float, int]:
    """An upper bound on the joules saved on the messages of `state.moved`, and their count."""
    saving_j, entry_count = 0.0, 0
    for index in range(state.counts[MOVED]):
        task = state.moved[index]
        saving_j += graph.max_message_j[task]
        entry_count += graph.start[task + 1] - graph.start[task]
    return saving_j, entry_count


@inline
def _save_incumbent(
    state: State, sequencing: Sequencing, best: Incumbent, scores: tuple[float, float, float, float]
) -> None:
    for task in range(len(best.lane)):
        best.lane[task], best.order[task] = state.lane[task], sequencing.order[task]
        best.earliest_start[task] = sequencing.earliest_start[task]
        best.start[task] = sequencing.start[task]
    for index in range(len(scores)):
        best.scores[index] = scores[index]

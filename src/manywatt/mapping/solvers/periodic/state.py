"""An assignment of tasks to lanes, with a proposed change and the terms of its cost."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.compiled import inline
from manywatt.mapping.model.cost_model import (
    CostModel,
    get_gap_energy,
    get_message_energy,
    get_task_duration,
    get_task_energy,
)
from manywatt.mapping.solvers.periodic.core_modes import Adjacency, Lanes

NONE = -1
LOAD_TOLERANCE = 1e-11

IDLE_J, OFF_J, OVERLOAD, FRAGMENTATION_J, PEAK_W, TASK_J, MESSAGE_J, LINK_TIME = range(8)
"""The terms of a state's cost. Those before `TASK_J` are sums over cores. `FRAGMENTATION_J` is no
energy: it is highest for half-loaded cores, and so steers the search towards emptying them."""
TERM_COUNT = 8
MOVED, TOUCHED = range(2)


class State(NamedTuple):
    """The `trial_` arrays hold the proposal, which moves `moved[:counts[MOVED]]` and changes the
    cores `touched[:counts[TOUCHED]]`. The loads and task counts include it once it is applied.

    Each core's tasks form a ring, from `first_task` through `next_task`.
    """

    lane: Ints
    duration: Floats
    energy_j: Floats
    core_terms: Floats
    trial_lane: Ints
    trial_duration: Floats
    trial_energy_j: Floats
    trial_core_terms: Floats
    lane_load: Floats
    lane_task_count: Ints
    island_task_count: Ints
    first_task: Ints
    next_task: Ints
    previous_task: Ints
    moved: Ints
    is_moved: Bools
    touched: Ints
    is_touched: Bools
    counts: Ints


def create_state(lanes: Lanes, task_lane: Ints) -> State:
    """All tasks on lane 0 at no cost, with the proposal to move them to `task_lane`."""
    task_count, core_count, tasks = len(task_lane), len(lanes.cores), np.arange(len(task_lane))
    state = State(
        lane=np.zeros(task_count, np.int64),
        duration=np.zeros(task_count),
        energy_j=np.zeros(task_count),
        core_terms=np.zeros((core_count, TASK_J)),
        trial_lane=task_lane.astype(np.int64),
        trial_duration=np.zeros(task_count),
        trial_energy_j=np.zeros(task_count),
        trial_core_terms=np.zeros((core_count, TASK_J)),
        lane_load=np.zeros(len(lanes.point)),
        lane_task_count=np.zeros(len(lanes.point), np.int64),
        island_task_count=np.zeros((core_count, lanes.slot_count), np.int64),
        first_task=np.full(core_count, NONE),
        next_task=(tasks + 1) % task_count,
        previous_task=(tasks - 1) % task_count,
        moved=tasks,
        is_moved=np.ones(task_count, bool),
        touched=np.zeros(core_count, np.int64),
        is_touched=np.zeros(core_count, bool),
        counts=np.array([task_count, 0]),
    )
    state.lane_task_count[0] = state.island_task_count[lanes.island[0], 0] = task_count
    state.first_task[0] = 0
    return state


@inline
def propose_lane(state: State, task: int, lane: int) -> None:
    if not state.is_moved[task]:
        state.is_moved[task], state.moved[state.counts[MOVED]] = True, task
        state.counts[MOVED] += 1
    state.trial_lane[task] = lane


@inline
def apply_proposal(costs: CostModel, lanes: Lanes, state: State, terms: Floats) -> bool:
    """Add the proposal to the loads, and to `terms` apart from messages. False if it is illegal."""
    is_legal = True
    for index in range(state.counts[MOVED]):
        task = state.moved[index]
        lane = state.trial_lane[task]
        duration = get_task_duration(costs, task, lane, lanes.point[lane])
        is_legal &= duration < np.inf and lanes.capacity[lane] >= 0
        state.trial_duration[task] = duration if is_legal else 0.0
        state.trial_energy_j[task] = get_task_energy(costs, task, lane, lanes.point[lane])
        terms[TASK_J] += state.trial_energy_j[task] - state.energy_j[task]
    is_legal &= _shift_loads(lanes, state, 1)
    period = lanes.period
    for index in range(state.counts[TOUCHED] * is_legal):
        core = state.touched[index]
        lane, load, overload, peak_w, used_count = _sum_core_lanes(lanes, state, core)
        cluster, row = costs.cores.cluster[lane], state.trial_core_terms[core]
        load += 2 * costs.clusters.switch_time[cluster] * (used_count > 1)
        overload, gap = max(overload, load - period), max(period - load, 0.0)
        off_w = costs.clusters.off_w[cluster] * (used_count > 0)
        row[IDLE_J] = get_gap_energy(costs, lane, lanes.point[lane], gap) * (used_count > 0)
        row[OFF_J], row[PEAK_W] = -off_w * period / costs.ticks_per_s, peak_w - off_w
        row[OVERLOAD] = overload if overload > LOAD_TOLERANCE * period else 0.0
        row[FRAGMENTATION_J] = row[IDLE_J] * load / period
        for term in range(TASK_J):
            terms[term] += row[term] - state.core_terms[core, term]
    return is_legal


@inline
def add_message_changes(costs: CostModel, graph: Adjacency, state: State, terms: Floats) -> None:
    lanes, trial_lanes, x = state.lane, state.trial_lane, costs.topology.x
    energy_j, link_time = 0.0, 0.0
    for index in range(state.counts[MOVED]):
        task = state.moved[index]
        lane, trial_lane = lanes[task], trial_lanes[task]
        for entry in range(graph.start[task], graph.start[task + 1]):
            edge, neighbor = graph.edge[entry], graph.neighbor[entry]
            if neighbor > task or not state.is_moved[neighbor]:
                other_lane, trial_other_lane = lanes[neighbor], trial_lanes[neighbor]
                energy_j += get_message_energy(costs, edge, trial_lane, trial_other_lane)
                energy_j -= get_message_energy(costs, edge, lane, other_lane)
                if costs.has_shared_clocks:
                    sent_count_change = (x[trial_lane] != x[trial_other_lane]) - (
                        x[lane] != x[other_lane]
                    )
                else:
                    sent_count_change = (trial_lane != trial_other_lane) - (lane != other_lane)
                link_time += sent_count_change * graph.link_time[edge]
    terms[MESSAGE_J] += energy_j
    terms[LINK_TIME] += link_time


@inline
def settle_proposal(lanes: Lanes, state: State, is_accepted: bool) -> None:
    """Commit or revert an applied proposal."""
    if not is_accepted:
        _shift_loads(lanes, state, -1)
    for index in range(state.counts[MOVED]):
        task = state.moved[index]
        if is_accepted:
            lane, new_lane = state.lane[task], state.trial_lane[task]
            _relink_task(state, task, lanes.core[lane], lanes.core[new_lane])
            state.lane[task], state.duration[task] = new_lane, state.trial_duration[task]
            state.energy_j[task] = state.trial_energy_j[task]
        state.trial_lane[task], state.trial_duration[task] = state.lane[task], state.duration[task]
        state.is_moved[task] = False
    for index in range(state.counts[TOUCHED]):
        core = state.touched[index]
        state.is_touched[core] = False
        for term in range(TASK_J * is_accepted):
            state.core_terms[core, term] = state.trial_core_terms[core, term]
    state.counts[MOVED] = state.counts[TOUCHED] = 0


@inline
def is_level_allowed(
    lanes: Lanes, lane_task_count: Ints, island_task_count: Ints, lane: int
) -> bool:
    """A core of a mesh has one level, and an island has one voltage."""
    core, is_allowed = lanes.core[lane], True
    for slot in range(lanes.slot_count * lanes.is_mesh):
        other_lane = core * lanes.slot_count + slot
        if lanes.voltage_index[other_lane] != lanes.voltage_index[lane]:
            is_allowed &= island_task_count[lanes.island[core], slot] == 0
        is_allowed &= other_lane == lane or lane_task_count[other_lane] == 0
    return is_allowed


@inline
def _shift_loads(lanes: Lanes, state: State, sign: int) -> bool:
    """Add the proposal to the loads, or subtract it. False if its levels are not allowed."""
    for index in range(2 * state.counts[MOVED]):
        task, is_target = state.moved[index >> 1], index & 1
        lane = state.trial_lane[task] if is_target else state.lane[task]
        load = state.trial_duration[task] if is_target else -state.duration[task]
        core, change = lanes.core[lane], sign * (2 * is_target - 1)
        state.lane_load[lane] += sign * load
        state.lane_task_count[lane] += change
        state.island_task_count[lanes.island[core], lane - core * lanes.slot_count] += change
        if not state.is_touched[core]:
            state.is_touched[core], state.touched[state.counts[TOUCHED]] = True, core
            state.counts[TOUCHED] += 1
    for index in range(state.counts[MOVED] if lanes.is_mesh and sign > 0 else 0):
        lane = state.trial_lane[state.moved[index]]
        if not is_level_allowed(lanes, state.lane_task_count, state.island_task_count, lane):
            return False
    return True


@inline
def _sum_core_lanes(lanes: Lanes, state: State, core: int) -> tuple[int, float, float, float, int]:
    """A lane in use, the load, the lanes' overload, the peak power and the count of used lanes."""
    used_lane, load, overload, peak_w, used_count = core * lanes.slot_count, 0.0, 0.0, 0.0, 0
    for lane in range(core * lanes.slot_count, (core + 1) * lanes.slot_count):
        if state.lane_task_count[lane]:
            used_lane, used_count = used_lane if used_count else lane, used_count + 1
            load += state.lane_load[lane]
            overload += max(state.lane_load[lane] - lanes.capacity[lane], 0.0)
            peak_w = max(peak_w, lanes.peak_w[lane])
    return used_lane, load, overload, peak_w, used_count


@inline
def _relink_task(state: State, task: int, core: int, new_core: int) -> None:
    predecessor, successor = state.previous_task[task], state.next_task[task]
    state.next_task[predecessor], state.previous_task[successor] = successor, predecessor
    state.first_task[core] = NONE if successor == task else successor
    successor = state.first_task[new_core]
    predecessor, successor = (
        (task, task) if successor == NONE else (state.previous_task[successor], successor)
    )
    state.next_task[predecessor] = state.previous_task[successor] = state.first_task[new_core] = (
        task
    )
    state.previous_task[task], state.next_task[task] = predecessor, successor

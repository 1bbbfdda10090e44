"""A first assignment: each task in turn takes the cheapest lane that has time for it."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.evaluation.periodic_timetable import (
    EARLIEST,
    UNANCHORED,
    Timetable,
    find_slot,
    occupy_slot,
)
from manywatt.mapping.model.cost_model import (
    CostModel,
    get_gap_energy,
    get_message_energy,
    get_message_latency,
    get_task_duration,
    get_task_energy,
)
from manywatt.mapping.solvers.periodic.core_modes import Adjacency, LaneQueues, Lanes, Platform
from manywatt.mapping.solvers.periodic.state import LOAD_TOLERANCE, NONE, is_level_allowed

_MAX_OPEN_CANDIDATES, _MAX_NEIGHBOR_CANDIDATES, _MAX_LOOKAHEAD = 12, 8, 32
_MAX_GAP_TESTS, _WASTED_GAP_WEIGHT = 400, 0.5


class Plan(NamedTuple):
    """Tasks are assigned in `order`. If `is_timed`, each should run within its time window."""

    order: Ints
    release: Floats
    latest_finish: Floats
    margin: Floats
    is_timed: bool


class _Packing(NamedTuple):
    """`open_lanes` lists the lanes in use. `queue_head` is each queue's first possible entry."""

    task_lane: Ints
    finish: Floats
    lane_load: Floats
    core_load: Floats
    lane_task_count: Ints
    island_task_count: Ints
    open_lanes: Ints
    queue_head: Ints
    queue_quota: Ints
    lane_queue: Ints
    slot_quota: Ints
    candidates: Ints


def construct_assignment(
    platform: Platform, graph: Adjacency, plan: Plan, table: Timetable
) -> Ints:
    """The lane of each task, which is `NONE` for a task that can run on none."""
    _, costs, lanes, queues = platform
    task_count, lane_count = len(plan.order), len(lanes.point)
    lane_queue = np.zeros(lane_count, np.int64)
    lane_queue[queues.lane] = np.repeat(np.arange(len(queues.quota)), np.diff(queues.start))
    candidate_count = _MAX_NEIGHBOR_CANDIDATES + len(queues.quota) + 1
    packing = _Packing(
        task_lane=np.full(task_count, NONE),
        finish=np.zeros(task_count),
        lane_load=np.zeros(lane_count),
        core_load=np.zeros(len(lanes.cores)),
        lane_task_count=np.zeros(lane_count, np.int64),
        island_task_count=np.zeros((len(lanes.cores), lanes.slot_count), np.int64),
        open_lanes=np.zeros(lane_count, np.int64),
        queue_head=queues.start[:-1].copy(),
        queue_quota=queues.quota.copy(),
        lane_queue=lane_queue,
        slot_quota=np.zeros(lanes.slot_count, np.int64),
        candidates=np.zeros(candidate_count + lane_count, np.int64),
    )
    table.gap_count.fill(UNANCHORED)
    table.min_duration.fill(0.0)
    _assign_tasks(costs, lanes, queues, graph, plan, table, packing)
    return packing.task_lane


@kernel
def _assign_tasks(
    costs: CostModel,
    lanes: Lanes,
    queues: LaneQueues,
    graph: Adjacency,
    plan: Plan,
    table: Timetable,
    packing: _Packing,
) -> None:
    open_count = 0
    for task in plan.order:
        best_score, best_lane, best_slot = (np.inf, np.inf, np.inf), NONE, (0.0, 0, 0.0)
        candidate_count = _list_nearby_lanes(lanes, graph, packing, task)
        ready = plan.release[task]
        for edge in range(costs.tasks.pred_start[task], costs.tasks.pred_start[task + 1]):
            ready = max(ready, packing.finish[costs.tasks.source[edge]])
        max_duration = min(lanes.period * (1 + LOAD_TOLERANCE), plan.latest_finish[task] - ready)
        candidate_count = _list_new_lanes(
            costs, lanes, queues, packing, task, max_duration, candidate_count
        )
        open_lanes = packing.open_lanes[:open_count]
        candidate_count = _list_open_lanes(
            costs, lanes, plan, table, packing, open_lanes, task, ready, candidate_count
        )
        for lane in packing.candidates[:candidate_count]:
            score, slot = _score_lane(costs, lanes, graph, plan, table, packing, task, lane)
            if score < best_score:
                best_score, best_lane, best_slot = score, lane, slot
        if best_lane == NONE:
            return
        lane, core = best_lane, lanes.core[best_lane]
        duration = get_task_duration(costs, task, lane, lanes.point[lane])
        if plan.is_timed and best_slot[1] != NONE:
            occupy_slot(table, lane, best_slot, duration, lanes.period)
        if packing.lane_task_count[lane] == 0:
            packing.open_lanes[open_count] = lane
            packing.queue_quota[packing.lane_queue[lane]] -= 1
            open_count += 1
        packing.task_lane[task], packing.finish[task] = lane, best_slot[0] + duration
        packing.lane_load[lane] += duration
        packing.core_load[core] += duration
        packing.lane_task_count[lane] += 1
        packing.island_task_count[lanes.island[core], lane % lanes.slot_count] += 1


@inline
def _list_nearby_lanes(lanes: Lanes, graph: Adjacency, packing: _Packing, task: int) -> int:
    """Store the lanes of some of the task's neighbors as candidates, and return their count."""
    candidate_count = 0
    for entry in range(graph.start[task], graph.start[task + 1]):
        lane = packing.task_lane[graph.neighbor[entry]]
        if lane != NONE and candidate_count < _MAX_NEIGHBOR_CANDIDATES * lanes.is_mesh:
            packing.candidates[candidate_count], candidate_count = lane, candidate_count + 1
    return candidate_count


@inline
def _list_open_lanes(
    costs: CostModel,
    lanes: Lanes,
    plan: Plan,
    table: Timetable,
    packing: _Packing,
    open_lanes: Ints,
    task: int,
    ready: float,
    candidate_count: int,
) -> int:
    """Append some lanes in use of each slot that have time for the task, and the nearest miss."""
    for slot in range(lanes.slot_count):
        packing.slot_quota[slot] = _MAX_OPEN_CANDIDATES if lanes.is_mesh else len(open_lanes)
    min_excess, min_excess_lane, test_count = (np.inf, np.inf), NONE, 0
    for index in range(len(open_lanes)):
        # A schedule finds its gaps on the newest lanes, and a packing fills the oldest first.
        lane = open_lanes[len(open_lanes) - 1 - index if plan.is_timed else index]
        slot = lane - lanes.core[lane] * lanes.slot_count
        if packing.slot_quota[slot] == 0:
            continue
        duration = get_task_duration(costs, task, lane, lanes.point[lane])
        overload = packing.lane_load[lane] + duration - lanes.capacity[lane]
        overload, lateness = max(overload - LOAD_TOLERANCE * lanes.period, 0.0), 0.0
        if plan.is_timed and overload == 0:
            start = find_slot(table, lane, ready, duration, lanes.period, EARLIEST)[0]
            lateness = max(start + duration - plan.latest_finish[task], 0.0)
            test_count += 1
        if overload + lateness == 0 or not lanes.is_mesh:
            packing.candidates[candidate_count], candidate_count = lane, candidate_count + 1
            packing.slot_quota[slot] -= 1
        elif (overload, lateness) < min_excess:
            min_excess, min_excess_lane = (overload, lateness), lane
        if test_count >= _MAX_GAP_TESTS and lanes.is_mesh:
            break
    packing.candidates[candidate_count] = min_excess_lane
    return candidate_count + (min_excess_lane != NONE)


@inline
def _list_new_lanes(
    costs: CostModel,
    lanes: Lanes,
    queues: LaneQueues,
    packing: _Packing,
    task: int,
    max_duration: float,
    candidate_count: int,
) -> int:
    """Append the first unused lane of each queue that is fast enough for the task."""
    for queue in range(len(queues.quota)):
        entry, skipped_count, selected_lane = packing.queue_head[queue], 0, NONE
        while entry < queues.start[queue + 1] * (packing.queue_quota[queue] > 0):
            lane, entry = queues.lane[entry], entry + 1
            counts = packing.lane_task_count, packing.island_task_count
            if counts[0][lane] or not is_level_allowed(lanes, counts[0], counts[1], lane):
                packing.queue_head[queue] += skipped_count == 0
                continue
            duration = get_task_duration(costs, task, lane, lanes.point[lane])
            selected_lane, skipped_count = (
                lane if duration < np.inf else selected_lane,
                skipped_count + 1,
            )
            if duration <= max_duration or skipped_count == _MAX_LOOKAHEAD:
                break
        if selected_lane != NONE:
            packing.candidates[candidate_count], candidate_count = (
                selected_lane,
                candidate_count + 1,
            )
    return candidate_count


@inline
def _score_lane(
    costs: CostModel,
    lanes: Lanes,
    graph: Adjacency,
    plan: Plan,
    table: Timetable,
    packing: _Packing,
    task: int,
    lane: int,
) -> tuple[tuple[float, float, float], tuple[float, int, float]]:
    """The overload, the lateness and the energy of `task` on `lane`; and its slot there."""
    point, period, core = lanes.point[lane], lanes.period, lanes.core[lane]
    duration, ready = get_task_duration(costs, task, lane, point), plan.release[task]
    if duration == np.inf or (plan.is_timed and not lanes.is_mesh and lane % lanes.slot_count):
        return (np.inf, np.inf, np.inf), (ready, NONE, 0.0)
    overload = packing.lane_load[lane] + duration - lanes.capacity[lane]
    overload = max(overload, packing.core_load[core] + duration - period)
    overload = overload if overload > LOAD_TOLERANCE * period else 0.0
    energy_j = get_task_energy(costs, task, lane, point)
    if packing.core_load[core]:  # A new core's idle energy is left to the tasks that will fill it.
        energy_j -= get_gap_energy(costs, lane, point, period) * duration / period
    for entry in range(graph.start[task], graph.start[task + 1]):
        edge, neighbor = graph.edge[entry], graph.neighbor[entry]
        neighbor_lane = packing.task_lane[neighbor]
        if neighbor_lane != NONE:
            energy_j += get_message_energy(costs, edge, neighbor_lane, lane)
            if plan.is_timed and costs.edges.target[edge] == task:
                latency = get_message_latency(costs, edge, neighbor_lane, lane)
                latency += plan.margin[edge] * (latency > 0) - costs.edges.delay[edge] * period
                ready = max(ready, packing.finish[neighbor] + latency)
    if not plan.is_timed:
        return (overload, 0.0, energy_j), (ready, NONE, 0.0)
    slot = find_slot(table, lane, ready, duration, period, EARLIEST)
    slot = (ready + period, NONE, 0.0) if slot[0] == np.inf else slot
    lateness = max(slot[0] + duration - plan.latest_finish[task], period * (slot[1] == NONE))
    if slot[1] != NONE and table.gap_count[lane] != UNANCHORED:  # A short gap is hard to fill.
        unusable_gap = min(slot[2] - table.low[slot[1]], duration)
        energy_j += _WASTED_GAP_WEIGHT * get_gap_energy(costs, lane, point, unusable_gap)
    return (overload, lateness, energy_j), slot

"""Phase 5: start ready tasks as soon as possible, by priority, on the cores of their domains.

Priority decides only among tasks that have slack left. One that has none, because of slow
cores, messages or a queue, may take an idle core of another domain or switch on a spare one.
"""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.heaps import Heaps, create_heaps, peek_min_key, pop_item, push_item
from manywatt.mapping.model.cost_model import get_work_duration
from manywatt.mapping.model.task_arrays import TaskArrays
from manywatt.mapping.model.topology import Topology, get_transfer_latency
from manywatt.mapping.solvers.five_phase.layout import SPARE
from manywatt.mapping.solvers.five_phase.paths import (
    PathGraph,
    compute_tails,
    compute_work_durations,
)

# The most recently freed cores are compared: few, or more while the best is far from the senders.
_MIN_COMPARED_CORES, _MAX_COMPARED_CORES, _MAX_COST_RATIO = 16, 256, 1.25
_MIN_SPARE_GAIN = 0.02  # The fraction of a task's duration that a spare core must save.
_NONE = -1
SCHEDULE_VISITS = 4
"""How often a schedule visits each task and edge, for the count of steps."""


class TaskPriorities(NamedTuple):
    """For each task: its domain, its rank in the queue, its release and the end of its slack.

    After `due`, later tasks must leave their levels to meet the deadlines; after `latest_finish`,
    not even the fastest domain meets them.
    """

    domain: Ints
    rank: Floats
    release: Floats
    latest_start: Floats
    due: Floats
    latest_finish: Floats
    fastest_domain: int


class CoreBlock(NamedTuple):
    """`speed` is by domain and core. `flit_hop_cycles` is a flit hop's energy in busy ticks."""

    topology: Topology
    speed: Floats
    flit_hop_cycles: float


class _SchedulerState(NamedTuple):
    """Idle cores are linked in a ring for each domain and one for spares, each with a head."""

    core_domain: Ints
    free_at: Floats
    last_task: Ints
    next_node: Ints
    previous_node: Ints
    task_core: Ints
    finish: Floats
    pending_count: Ints


class _PredecessorCentroid(NamedTuple):
    """The centroid of a task's senders, the cost of a hop from it, and the last sender's core."""

    x: float
    y: float
    z: float
    hop_cycles: float
    last_sender: int


class _Candidate(NamedTuple):
    core: int
    domain: int
    finish: float


def rank_tasks(
    graph: PathGraph, work: Floats, task_domain: Ints, speed: Floats, option: str, shuffle: Ints
) -> TaskPriorities:
    """CTP puts the task with most children first, and STP the one with least slack.

    `speed` is that of each domain, and `shuffle` is the order of tasks of equal priority.
    """
    duration = compute_work_durations(work, speed[task_domain])
    tail = compute_tails(graph, duration)
    weight = np.bincount(graph.source, minlength=len(work)) if option == "CTP" else duration + tail
    rank = np.empty(len(duration))
    rank[shuffle[np.argsort(-weight[shuffle], kind="stable")]] = np.arange(len(duration))
    min_duration = compute_work_durations(work, np.full(len(work), speed.max()))
    due, latest_finish = graph.horizon - tail, graph.horizon - compute_tails(graph, min_duration)
    times = graph.release, due - duration, due, latest_finish
    return TaskPriorities(task_domain, rank, *times, int(speed.argmax()))


def schedule_tasks(
    tasks: TaskArrays, priorities: TaskPriorities, block: CoreBlock, layout: Ints
) -> tuple[Ints, Ints, Ints]:
    """Each core's domain, each task's core, and the order in which the tasks were placed."""
    task_count, domain_count, core_count = len(tasks.work), len(block.speed), len(layout)
    state = _SchedulerState(
        core_domain=layout.copy(),
        free_at=np.zeros(core_count),
        last_task=np.full(core_count, _NONE),
        next_node=np.arange(core_count + domain_count + 1),
        previous_node=np.arange(core_count + domain_count + 1),
        task_core=np.full(task_count, _NONE, np.int32),
        finish=np.zeros(task_count),
        pending_count=tasks.pred_start[1:] - tasks.pred_start[:-1] + (priorities.release > 0),
    )
    queue_sizes = np.bincount(priorities.domain, minlength=domain_count)
    heaps = create_heaps([*queue_sizes, task_count, task_count])
    order = np.empty(task_count, np.int32)
    _run_scheduler(tasks, priorities, block, state, heaps, order)
    return state.core_domain, state.task_core, order


@kernel
def _run_scheduler(
    tasks: TaskArrays,
    priorities: TaskPriorities,
    block: CoreBlock,
    state: _SchedulerState,
    heaps: Heaps,
    order: Ints,
) -> None:
    """`heaps` holds each domain's queue, then all ready tasks by latest start, then the events.

    Event `task` is that task's finish, and event `task_count + task` is its release.
    """
    overdue_queue, events, task_count = len(heaps.size) - 2, len(heaps.size) - 1, len(order)
    _initialize_state(priorities, state, heaps)
    placed_count, now = 0, 0.0
    while placed_count < task_count:
        task = _pop_next_task(state, heaps, now)
        if task != _NONE:
            _assign_task(tasks, priorities, block, state, task)
            push_item(heaps, events, state.finish[task], task)
            order[placed_count] = task
            placed_count += 1
            continue
        next_due = peek_min_key(heaps, overdue_queue)
        now = max(now, min(peek_min_key(heaps, events), next_due if next_due > now else np.inf))
        while heaps.size[events] and peek_min_key(heaps, events) <= now:
            event = pop_item(heaps, events)
            if event < task_count:
                _finish_task(tasks, priorities, state, heaps, event)
            else:
                _resolve_dependency(priorities, state, heaps, event - task_count)


@inline
def _initialize_state(priorities: TaskPriorities, state: _SchedulerState, heaps: Heaps) -> None:
    for core in range(len(state.core_domain) - 1, -1, -1):
        _add_idle_core(state, core)
    for task in range(len(state.finish)):
        if priorities.release[task] > 0:
            push_item(
                heaps, len(heaps.size) - 1, priorities.release[task], len(state.finish) + task
            )
        elif state.pending_count[task] == 0:
            _enqueue_task(priorities, heaps, task)


@inline
def _resolve_dependency(
    priorities: TaskPriorities, state: _SchedulerState, heaps: Heaps, task: int
) -> None:
    state.pending_count[task] -= 1
    if state.pending_count[task] == 0:
        _enqueue_task(priorities, heaps, task)


@inline
def _enqueue_task(priorities: TaskPriorities, heaps: Heaps, task: int) -> None:
    push_item(heaps, priorities.domain[task], priorities.rank[task], task)
    push_item(heaps, len(heaps.size) - 2, priorities.latest_start[task], task)


@inline
def _finish_task(
    tasks: TaskArrays, priorities: TaskPriorities, state: _SchedulerState, heaps: Heaps, task: int
) -> None:
    if state.last_task[state.task_core[task]] == task:
        _add_idle_core(state, state.task_core[task])
    for message in range(tasks.succ_start[task], tasks.succ_start[task + 1]):
        _resolve_dependency(priorities, state, heaps, tasks.succ_target[message])


@inline
def _pop_next_task(state: _SchedulerState, heaps: Heaps, now: float) -> int:
    """An overdue task if any core is available, else the first in a domain with an idle core."""
    overdue_queue = len(heaps.size) - 2
    has_idle_core = _has_idle_core(state, SPARE)
    for domain in range(overdue_queue):
        has_idle_core |= _has_idle_core(state, domain)
    for attempt in range(overdue_queue + 1 if has_idle_core else 0):
        queue = overdue_queue if attempt == 0 else attempt - 1
        while heaps.size[queue] and (
            peek_min_key(heaps, queue) <= now
            if queue == overdue_queue
            else _has_idle_core(state, queue)
        ):
            task = pop_item(heaps, queue)
            if state.task_core[task] == _NONE:
                return task
    return _NONE


@inline
def _assign_task(
    tasks: TaskArrays,
    priorities: TaskPriorities,
    block: CoreBlock,
    state: _SchedulerState,
    task: int,
) -> None:
    """Assign `task` a core. While it is late, try its domain, the others, then spare cores."""
    own_domain, domain_count = priorities.domain[task], len(block.speed)
    centroid = _compute_centroid(tasks, block, state, task)
    best = _Candidate(_NONE, own_domain, np.inf)
    if centroid.last_sender != _NONE and state.core_domain[centroid.last_sender] == own_domain:
        best = _compare_candidate(
            tasks, priorities, block, state, task, centroid.last_sender, own_domain, best
        )
    for attempt in range(domain_count + 2):
        if attempt < domain_count:
            ring = domain = (own_domain - attempt) % domain_count
        else:
            ring, domain = (
                SPARE,
                own_domain if attempt == domain_count else priorities.fastest_domain,
            )
        is_in_time = (
            best.finish
            <= (priorities.due if attempt <= domain_count else priorities.latest_finish)[task]
        )
        has_own_idle_core = attempt == domain_count and _has_idle_core(state, own_domain)
        if attempt > 0 and best.core != _NONE and (is_in_time or has_own_idle_core):
            continue
        core = _find_idle_core(block, state, centroid, tasks.work[task], ring, domain)
        if core != _NONE and core != best.core:
            best = _compare_candidate(tasks, priorities, block, state, task, core, domain, best)
    core, state.core_domain[best.core], finish = best
    _remove_idle_core(state, core)
    state.last_task[core], state.free_at[core] = task, finish
    state.task_core[task], state.finish[task] = core, finish


@inline
def _compare_candidate(
    tasks: TaskArrays,
    priorities: TaskPriorities,
    block: CoreBlock,
    state: _SchedulerState,
    task: int,
    core: int,
    domain: int,
    best: _Candidate,
) -> _Candidate:
    """The candidate for `core` in `domain` if `task` finishes earlier there, else `best`."""
    start = max(state.free_at[core], priorities.release[task])
    for edge in range(tasks.pred_start[task], tasks.pred_start[task + 1]):
        source = tasks.source[edge]
        delay = get_transfer_latency(
            block.topology, state.task_core[source], core, tasks.transfer_time[edge]
        )
        start = max(start, state.finish[source] + delay)
    duration = get_work_duration(tasks.work[task], block.speed[domain, core])
    spare_penalty = _MIN_SPARE_GAIN * duration * (state.core_domain[core] == SPARE)
    is_earlier = start + duration + spare_penalty < best.finish
    return _Candidate(core, domain, start + duration) if is_earlier else best


@inline
def _compute_centroid(
    tasks: TaskArrays, block: CoreBlock, state: _SchedulerState, task: int
) -> _PredecessorCentroid:
    topology = block.topology
    x = y = z = flits = 0.0
    last_sender, last_arrival = _NONE, -1.0
    for edge in range(tasks.pred_start[task], tasks.pred_start[task + 1]):
        source, size = tasks.source[edge], tasks.transfer_time[edge]
        core = state.task_core[source]
        x, y, z = (
            x + size * topology.x[core],
            y + size * topology.y[core],
            z + size * topology.z[core],
        )
        flits += size
        if state.finish[source] + size > last_arrival:
            last_sender, last_arrival = core, state.finish[source] + size
    if flits == 0:
        return _PredecessorCentroid(0.0, 0.0, 0.0, 0.0, last_sender)
    hop_cycles = topology.hop_time + flits * block.flit_hop_cycles
    return _PredecessorCentroid(x / flits, y / flits, z / flits, hop_cycles, last_sender)


@inline
def _find_idle_core(
    block: CoreBlock,
    state: _SchedulerState,
    centroid: _PredecessorCentroid,
    work: float,
    ring: int,
    domain: int,
) -> int:
    """The core of `ring` with least duration plus hop cost to `centroid`; powered ones first."""
    topology = block.topology
    best, min_cost, best_duration = _NONE, np.inf, 0.0
    core = state.next_node[_get_ring_head(state, ring)]
    has_powered_core = core < len(state.free_at) and state.last_task[core] != _NONE
    for compared_count in range(_MAX_COMPARED_CORES):
        if core >= len(state.free_at) or (has_powered_core and state.last_task[core] == _NONE):
            break
        if compared_count >= _MIN_COMPARED_CORES and min_cost <= _MAX_COST_RATIO * best_duration:
            break
        hops = abs(topology.x[core] - centroid.x) + abs(topology.y[core] - centroid.y)
        hops += abs(topology.z[core] - centroid.z)
        duration = get_work_duration(work, block.speed[domain, core])
        cost = duration + centroid.hop_cycles * hops
        if cost < min_cost:
            best, min_cost, best_duration = core, cost, duration
        core = state.next_node[core]
    return best


@inline
def _get_ring_head(state: _SchedulerState, ring: int) -> int:
    return len(state.free_at) + ring - SPARE


@inline
def _has_idle_core(state: _SchedulerState, ring: int) -> bool:
    return bool(state.next_node[_get_ring_head(state, ring)] != _get_ring_head(state, ring))


@inline
def _add_idle_core(state: _SchedulerState, core: int) -> None:
    head = _get_ring_head(state, state.core_domain[core])
    state.next_node[core], state.previous_node[core] = state.next_node[head], head
    state.previous_node[state.next_node[head]] = core
    state.next_node[head] = core


@inline
def _remove_idle_core(state: _SchedulerState, core: int) -> None:
    """Unlink `core` from its idle ring. A busy core links to itself, so this is a no-op."""
    state.next_node[state.previous_node[core]] = state.next_node[core]
    state.previous_node[state.next_node[core]] = state.previous_node[core]
    state.next_node[core] = state.previous_node[core] = core

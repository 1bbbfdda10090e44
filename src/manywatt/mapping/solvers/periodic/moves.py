"""The random changes that the annealer proposes."""

import numpy as np

from manywatt.compiled import inline
from manywatt.mapping.solvers.periodic.core_modes import Adjacency, Lanes
from manywatt.mapping.solvers.periodic.schedule import Sequencing
from manywatt.mapping.solvers.periodic.state import NONE, State, propose_lane


@inline
def draw_index(count: int) -> int:
    return int(np.random.random() * count)


@inline
def draw_fraction() -> float:
    return np.random.random()


@inline
def select_concurrent_task(
    lanes: Lanes, state: State, sequencing: Sequencing, task: int, core: int
) -> None:
    """Rotate the ring of `core`, so that a swap takes the task nearest in phase to `task`."""
    first = other = state.first_task[core]
    midpoint, min_distance = sequencing.start[task] + state.duration[task] / 2, np.inf
    while other != NONE:
        offset = (sequencing.start[other] + state.duration[other] / 2 - midpoint) / lanes.period
        distance = abs(offset - np.rint(offset))
        if distance < min_distance and other != task:
            min_distance, state.first_task[core] = distance, other
        other = NONE if state.next_task[other] == first else state.next_task[other]


@inline
def propose_sorted_order(sequencing: Sequencing) -> None:
    """Sort the order by start time. The sort is stable, so the order stays topological."""
    order, start = sequencing.trial_order, sequencing.start
    for end in range(1, len(order)):
        task, index = order[end], end
        while index > 0 and start[order[index - 1]] > start[task]:
            order[index] = order[index - 1]
            index -= 1
        order[index] = task


@inline
def propose_assignment(lanes: Lanes, state: State, task: int, target: int) -> None:
    """Move `task` to the lane `target`, swap it for one or two others, or move its whole core."""
    lane = state.lane[task]
    core, target_core, move_draw = lanes.core[lane], lanes.core[target], draw_fraction()
    if move_draw < 0.08 * lanes.is_mesh:
        _propose_level(lanes, state, core, draw_index(lanes.slot_count))
    elif move_draw > 0.97:
        slot, target_slot = lane % lanes.slot_count, target % lanes.slot_count
        keeps_levels = lanes.is_mesh and draw_fraction() < 0.5
        if move_draw > 0.98:  # An exchange. Otherwise the two cores merge.
            _propose_core(lanes, state, target_core, core, target_slot if keeps_levels else slot)
            target_slot = slot if keeps_levels else target_slot
        _propose_core(lanes, state, core, target_core, target_slot)
    else:
        for _ in range((move_draw > 0.4) + (move_draw > 0.85)):
            swapped_task = state.first_task[target_core]
            if swapped_task != NONE:
                state.first_task[target_core] = state.next_task[swapped_task]
                target = (
                    state.lane[swapped_task] if core != target_core or lanes.is_mesh else target
                )
                propose_lane(state, swapped_task, lane)
        if move_draw < 0.14 * lanes.is_mesh:  # Either core also changes its level.
            slot, changed_core = (
                draw_index(lanes.slot_count),
                core if move_draw < 0.11 else target_core,
            )
            _propose_core(lanes, state, changed_core, changed_core, slot)
            target = (
                target_core * lanes.slot_count + slot if changed_core == target_core else target
            )
        propose_lane(state, task, target)


@inline
def propose_epoch(lanes: Lanes, state: State, sequencing: Sequencing, task: int) -> None:
    """Give the other point to all tasks of a cluster that start in an interval around `task`."""
    point, period = lanes.point[state.lane[task]], lanes.period
    length = period * draw_fraction() ** 2
    first_start = sequencing.start[task] - length * draw_fraction()
    for other_task in range(len(state.lane)):
        lane = state.lane[other_task]
        if (
            lanes.point[lane] == point
            and (sequencing.start[other_task] - first_start) % period <= length
        ):
            propose_lane(state, other_task, lane ^ 1)


@inline
def propose_position(graph: Adjacency, sequencing: Sequencing, task: int, edge_count: int) -> None:
    """Move `task` within the order, between its predecessors and its successors."""
    order, index = sequencing.trial_order, sequencing.position[task]
    first, last = 0, len(order) - 1
    for entry in range(graph.start[task], graph.start[task + 1]):
        if graph.edge[entry] < edge_count:
            position = sequencing.position[graph.neighbor[entry]]
            first = max(first, position + 1) if position < index else first
            last = min(last, position - 1) if position > index else last
    new_index = first + draw_index(last - first + 1)
    step = 1 if new_index > index else -1
    for position in range(index, new_index, step):
        order[position] = order[position + step]
    order[new_index] = task


@inline
def propose_start(sequencing: Sequencing, task: int, period: float) -> None:
    """Postpone `task`, or let it start as early as possible again."""
    earliest_start = sequencing.release[task]
    if sequencing.earliest_start[task] == earliest_start or draw_fraction() < 0.3:
        earliest_start = sequencing.start[task] + period * draw_fraction() ** 3
    sequencing.trial_earliest_start[task] = earliest_start


@inline
def draw_target_lane(lanes: Lanes, graph: Adjacency, state: State, task: int) -> int:
    """The lane of a neighbor in the graph, of any task, or any lane."""
    move_draw, degree = draw_fraction(), graph.start[task + 1] - graph.start[task]
    if move_draw < (0.4 if lanes.is_mesh else 0.1) and degree:
        return int(state.lane[graph.neighbor[graph.start[task] + draw_index(degree)]])
    if move_draw < 0.7:
        return int(state.lane[draw_index(len(state.lane))])
    lane = draw_index(len(lanes.point))
    first_task = state.first_task[lanes.core[lane]]
    return int(state.lane[first_task]) if lanes.is_mesh and first_task != NONE else lane


@inline
def _propose_core(lanes: Lanes, state: State, core: int, new_core: int, slot: int) -> None:
    """Move all tasks of a core. On clusters they keep their slots."""
    task = state.first_task[core]
    while task != NONE:
        new_slot = slot if lanes.is_mesh else state.lane[task] % lanes.slot_count
        propose_lane(state, task, new_core * lanes.slot_count + new_slot)
        task = NONE if state.next_task[task] == state.first_task[core] else state.next_task[task]


@inline
def _propose_level(lanes: Lanes, state: State, core: int, slot: int) -> None:
    """Change a core's level, and that of the rest of its island if the voltage changes."""
    lane, island = state.lane[state.first_task[core]], lanes.island[core]
    is_only_core = state.island_task_count[island].sum() == state.lane_task_count[lane]
    if is_only_core or lanes.voltage_index[lane] == lanes.voltage_index[slot]:
        _propose_core(lanes, state, core, core, slot)
        return
    for other_core in range(len(lanes.island)):
        if lanes.island[other_core] == island:
            _propose_core(lanes, state, other_core, other_core, slot)

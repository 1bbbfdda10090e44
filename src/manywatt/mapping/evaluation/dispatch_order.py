"""Merge the task sequences of all cores into one order in which the tasks become ready."""

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel
from manywatt.mapping.heaps import Heaps, create_heaps, pop_item, push_item
from manywatt.mapping.model.cost_model import gather_task_costs
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.model.solution_rules import IllegalTaskError, find_reversed_edge
from manywatt.mapping.model.task_arrays import TaskArrays

_NONE = -1


def find_dispatch_order(problem: Problem, solution: Solution) -> Ints:
    """A topological order that keeps each core's sequence in `solution.order`."""
    is_order_free = problem.chip.is_mesh and not problem.period_s
    if is_order_free and find_reversed_edge(problem, solution.order) is None:
        return solution.order
    tasks, task_count = problem.tasks, len(solution.order)
    core = solution.cores[solution.task_core]
    duration = gather_task_costs(problem.costs, np.arange(task_count), core, solution.task_point)[0]
    ready = np.maximum(
        problem.task_release, solution.earliest_start if len(solution.earliest_start) else 0
    )
    pending, heaps = np.diff(tasks.pred_start), create_heaps([len(solution.cores)])
    order = _merge_sequences(tasks, solution, duration, ready, pending, heaps)
    if len(order) == task_count:
        return order
    task = int(solution.order[(pending[solution.order] > 0).argmax()])
    inputs = tasks.source[tasks.pred_start[task] : tasks.pred_start[task + 1]]
    names, blocked_input = problem.graph.names, inputs[pending[inputs].argmax()]
    raise IllegalTaskError(
        f"task {names[task]} waits for task {names[blocked_input]}, which the row order on the "
        "cores does not let run before it.",
        task,
    )


@kernel
def _merge_sequences(
    tasks: TaskArrays,
    solution: Solution,
    duration: Floats,
    ready: Floats,
    pending: Ints,
    heaps: Heaps,
) -> Ints:
    """Order tasks by `ready` time at zero latency. Deadlocked tasks keep `pending` above 0."""
    next_on_core, last_task = np.full(len(ready), _NONE), np.full(len(solution.cores), _NONE)
    for task in solution.order:
        core = solution.task_core[task]
        if last_task[core] != _NONE:
            next_on_core[last_task[core]] = task
            pending[task] += 1
        last_task[core] = task
        if pending[task] == 0:
            push_item(heaps, 0, ready[task], task)
    order, count = np.empty(len(ready), np.int32), 0
    while heaps.size[0]:
        task = pop_item(heaps, 0)
        order[count], count, end = task, count + 1, tasks.succ_start[task + 1]
        for message in range(tasks.succ_start[task], end + (next_on_core[task] != _NONE)):
            successor = tasks.succ_target[message] if message < end else next_on_core[task]
            ready[successor] = max(ready[successor], ready[task] + duration[task])
            pending[successor] -= 1
            if pending[successor] == 0:
                push_item(heaps, 0, ready[successor], successor)
    return order[:count]

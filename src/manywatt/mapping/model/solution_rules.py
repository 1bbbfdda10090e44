"""Validation of user-supplied solutions. Kernels do not check the bounds of their indices."""

from typing import NoReturn

import numpy as np

from manywatt.arrays import Bools, Ints
from manywatt.errors import InputError
from manywatt.mapping.model.cost_model import gather_task_costs
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution


class IllegalTaskError(InputError):
    """A solution breaks a rule at the task with the index `task`."""

    def __init__(self, message: str, task: int = 0) -> None:
        super().__init__(message)
        self.task = task


def validate_solution(problem: Problem, solution: Solution) -> None:
    """Raise `InputError` unless `solution` is one that `evaluate_solution` may run on `problem`."""
    _validate_shapes(problem, solution)
    validate_assignment(problem, solution)
    if (edge := find_reversed_edge(problem, solution.order)) is not None:
        source, target = problem.tasks.source[edge], problem.tasks.target[edge]
        _raise_task_error(problem, int(target), f"precedes its input {problem.graph.names[source]}")


def find_reversed_edge(problem: Problem, order: Ints) -> int | None:
    """An edge whose target precedes its source in `order`, if there is one."""
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order))
    is_reversed = position.take(problem.tasks.source) > position.take(problem.tasks.target)
    return int(is_reversed.argmax()) if is_reversed.any() else None


def validate_assignment(problem: Problem, solution: Solution) -> None:
    """Validate the operating points of `solution`, whose core indices must be in range."""
    costs, point, core = problem.costs, solution.task_point, solution.cores[solution.task_core]
    cluster, point_start = costs.cores.cluster[core], costs.clusters.point_start
    is_out_of_range = (point < point_start[cluster]) | (point >= point_start[cluster + 1])
    _reject_tasks(problem, is_out_of_range, "has an operating point that its core lacks")
    duration = gather_task_costs(costs, np.arange(len(core)), core, point)[0]
    _reject_tasks(problem, np.isinf(duration), "cannot run on its core at its operating point")
    if problem.chip.is_mesh:
        _validate_levels(problem, solution, core)
    elif problem.dvfs == "static":
        _require_shared_value(
            problem, cluster, point, "operating point", "cluster, with static DVFS"
        )


def _validate_shapes(problem: Problem, solution: Solution) -> None:
    if not isinstance(solution, Solution):
        raise InputError(f"a solver must return a Solution, not {type(solution).__name__}.")
    task_count, (cores, task_core, _, order, earliest_start) = problem.graph.task_count, solution
    for name in ("task_core", "task_point", "order"):
        values = getattr(solution, name)
        if np.shape(values) != (task_count,) or np.asarray(values).dtype.kind != "i":
            raise InputError(f"{name} must hold an integer for each of {task_count:,} tasks.")
    if len(earliest_start) not in (0, task_count) or not np.isfinite(earliest_start).all():
        raise InputError(f"earliest_start must be empty or hold {task_count:,} finite times.")
    if not np.array_equal(np.sort(order), np.arange(task_count)):
        raise InputError("order must list the index of every task once.")
    if (
        not np.array_equal(np.unique(task_core), np.arange(len(np.unique(cores))))
        or len(cores) != task_core.max() + 1
    ):
        raise InputError("cores must list each core that has a task once; use create_solution.")
    is_outside = (cores < 0) | (cores >= problem.chip.core_count)
    _reject_tasks(problem, is_outside[task_core], "is on a core that the chip lacks")


def _validate_levels(problem: Problem, solution: Solution, core: Ints) -> None:
    chip, costs, point = problem.chip, problem.costs, solution.task_point
    _require_shared_value(problem, solution.task_core, point, "level", "core")
    used_points = np.flatnonzero(np.bincount(point))
    for values, limit, plural_noun in (
        (costs.points.voltage, chip.levels.max_voltages, "voltages"),
        (costs.points.frequency, chip.levels.max_frequencies, "frequencies"),
    ):
        if (count := len(set(values[used_points].tolist()))) > limit:
            first_use = np.unique(values[point], return_index=True)[1]
            task = np.sort(first_use)[limit]
            _raise_task_error(
                problem,
                int(task),
                f"exceeds the chip's limit of {limit} {plural_noun}; the mapping has {count}",
            )
    if chip.islands.columns * chip.islands.rows > 1:
        x, y, z = (axis[core] for axis in costs.topology[:3])
        island = chip.mesh.get_site(x // chip.islands.columns, y // chip.islands.rows, z)
        _require_shared_value(
            problem, island, costs.points.voltage_index[point], "voltage", "island"
        )


def _require_shared_value(
    problem: Problem, group: Ints, value: Ints, noun: str, scope: str
) -> None:
    first = np.empty(group.max() + 1, np.int64)
    first[group[::-1]] = np.arange(len(group))[::-1]
    if (differs := value != value[first[group]]).any():
        task = int(differs.argmax())
        other = problem.graph.names[first[group[task]]]
        _raise_task_error(
            problem, task, f"has another {noun} than task {other} on the same {scope}"
        )


def _reject_tasks(problem: Problem, invalid: Bools, cause: str) -> None:
    if invalid.any():
        _raise_task_error(problem, int(invalid.argmax()), cause)


def _raise_task_error(problem: Problem, task: int, cause: str) -> NoReturn:
    raise IllegalTaskError(f"task {problem.graph.names[task]} {cause}.", task)

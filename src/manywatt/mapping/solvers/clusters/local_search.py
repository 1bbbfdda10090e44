"""A random local search on the evaluator itself, which sees every feature of a small problem."""

import numpy as np

from manywatt.arrays import Ints
from manywatt.mapping.evaluation.evaluator import Evaluation, evaluate_solution
from manywatt.mapping.model.mode_table import ModeTable
from manywatt.mapping.model.solution import Solution, create_solution

_THRESHOLD = 0.03
"""The relative loss that the first step accepts. It falls to 0."""


def refine_solution(
    start: Evaluation, modes: ModeTable, rng: np.random.Generator, step_count: int
) -> Evaluation:
    """Threshold accepting over cores, points, order and delays. Returns the best that it saw."""
    best = current = start
    visited: set[bytes] = set()
    for step in range(step_count):
        neighbor = _Neighbor(current, modes, rng)
        for _ in range(rng.geometric(0.5)):
            neighbor.apply_random_move()
        solution = neighbor.build_solution()
        if solution is None or (key := b"".join(part.tobytes() for part in solution)) in visited:
            continue
        visited.add(key)
        evaluation = evaluate_solution(start.problem, solution)
        factor = 1 + _THRESHOLD * rng.random() * (1 - step / step_count)
        if evaluation.rank <= best.rank._replace(
            value=best.rank.value * factor, lateness_s=best.rank.lateness_s * factor
        ):
            current = evaluation
        best = min(best, evaluation, key=lambda evaluation: evaluation.rank)
    return best


class _Neighbor:
    """A copy of a timed solution that moves change in place."""

    def __init__(self, evaluation: Evaluation, modes: ModeTable, rng: np.random.Generator) -> None:
        self.problem, self.timing, solution = (
            evaluation.problem,
            evaluation.timing,
            evaluation.solution,
        )
        self.modes, self.rng, self.clusters = modes, rng, self.problem.costs.clusters
        self.core, self.point = solution.cores[solution.task_core], solution.task_point.copy()
        self.order: list[int] = solution.order.tolist()
        self.delay = np.zeros(len(self.order))
        if rng.random() < 0.7:
            self.delay[: len(solution.earliest_start)] = solution.earliest_start

    def apply_random_move(self) -> None:
        moves = (
            *[self._move_task] * 3,
            *[self._reorder_task] * 2,
            self._move_group,
            self._change_group_point,
            self._swap_tasks,
            self._delay_task,
        )
        moves[self._draw_index(0, len(moves))](self._draw_index(0, len(self.order)))

    def build_solution(self) -> Solution | None:
        """None if a task cannot run at its point."""
        if np.isinf(
            self.modes.duration[np.arange(len(self.point)), self.modes.column[self.point]]
        ).any():
            return None
        delay = self.delay if self.delay.any() else ()
        return create_solution(self.core, self.point, self.order, earliest_start=delay)

    def _draw_index(self, first: int, end: int) -> int:
        return int(first + self.rng.random() * (end - first))

    def _draw_point(self, cluster: int) -> int:
        return self._draw_index(*self.clusters.point_start[cluster : cluster + 2])

    def _move_task(self, tasks: int | Ints) -> None:
        core = self._draw_index(0, self.problem.chip.core_count)
        cluster = self.problem.costs.cores.cluster[core]
        in_use = self.point[self.modes.cluster[self.point] == cluster]
        if len(in_use) and (self.problem.dvfs == "static" or self.rng.random() < 0.5):
            self.point[tasks] = in_use[self._draw_index(0, len(in_use))]
        else:
            self.point[tasks] = self._draw_point(cluster)
        self.core[tasks] = core

    def _move_group(self, task: int) -> None:
        self._move_task(np.flatnonzero(self.core == self.core[task]))

    def _change_group_point(self, task: int) -> None:
        point = self.point[task]
        self.point[self.point == point] = self._draw_point(self.modes.cluster[point])

    def _swap_tasks(self, task: int) -> None:
        pair = [task, self._draw_index(0, len(self.order))]
        self.core[pair], self.point[pair] = self.core[pair[::-1]], self.point[pair[::-1]]

    def _reorder_task(self, task: int) -> None:
        """To a random position after its last predecessor and before its first successor."""
        edges = self.problem.tasks
        self.order.remove(task)
        first = max(map(self.order.index, edges.source[edges.target == task]), default=-1) + 1
        last = min(
            map(self.order.index, edges.target[edges.source == task]), default=len(self.order)
        )
        self.order.insert(self._draw_index(first, last + 1), task)

    def _delay_task(self, task: int) -> None:
        """To start at another task's finish or one sleep later, or to finish at another's edge."""
        other, duration = self._draw_index(0, len(self.order)), self.timing.duration[task]
        start, finish = self.timing.start[other], self.timing.finish[other]
        sleep_time = self.clusters.sleep_time[self.modes.cluster[self.point[task]]]
        times = 0.0, finish, finish + sleep_time, sleep_time, start - duration, finish - duration
        time = times[self._draw_index(0, len(times))]
        self.delay[task] = time if 0 < time < np.inf else 0.0

"""Deadlines as time windows, which reduce a schedule's deadline margins to a single ratio."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel
from manywatt.mapping.model.problem import Problem


class TimeWindows(NamedTuple):
    """In ticks. A window opens at the latest release of the task and its ancestors."""

    opening: Floats
    deadline: Floats

    def compute_deadline_ratio(self, finish: Floats) -> float:
        """The largest fraction of its window that a task takes. Above 1, a deadline is missed."""
        return float(((finish - self.opening) / (self.deadline - self.opening)).max())

    def scale_deadlines(self, max_finish: float, scale: float) -> Floats:
        """The deadlines, limited to `max_finish`, with each window multiplied by `scale`."""
        length = np.maximum(np.minimum(self.deadline, max_finish) - self.opening, 0.0)
        return np.asarray(self.opening + length * scale)


def build_time_windows(problem: Problem) -> TimeWindows:
    """A window that would be empty opens at time 0."""
    opening, deadline = problem.task_release.copy(), problem.task_deadline
    if opening.any():
        _propagate_releases(opening, problem.tasks.source, problem.tasks.target)
    return TimeWindows(np.where(opening < deadline, opening, 0.0), deadline)


@kernel
def _propagate_releases(release: Floats, source: Ints, target: Ints) -> None:
    for edge in range(len(source)):
        release[target[edge]] = max(release[target[edge]], release[source[edge]])

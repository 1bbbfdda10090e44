"""The four random families of Tobita and Kasahara (2002; doi:10.1002/jos.116).

Each possible edge is drawn independently. In the `same` families any earlier task may be a
predecessor, in the `layr` families any task of an earlier layer. The `prob` families fix an
edge's probability, the `pred` families the mean number of predecessors.
"""

from typing import Literal

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.errors import InputError
from manywatt.graphs.graph import DEFAULT_EDGE_BYTES, TaskGraph
from manywatt.graphs.limits import check_size
from manywatt.graphs.options import STG_CYCLES_PER_UNIT

Times = Literal["uniform", "exponential", "normal"]


def sameprob(
    tasks: int,
    probability: float = 0.1,
    *,
    mean_time: float = 5.5,
    times: Times = "uniform",
    seed: int = 0,
) -> TaskGraph:
    """Join each pair of tasks with one probability.

    Args:
        tasks: The number of tasks.
        probability: The probability of each possible edge.
        mean_time: The mean work of a task. Times are whole units of 1,000 cycles.
        times: The distribution of the work.
        seed: The seed of the random number generator.
    """
    return layrprob(tasks, probability, layers=tasks, mean_time=mean_time, times=times, seed=seed)


def samepred(
    tasks: int,
    predecessors: float = 3.0,
    *,
    mean_time: float = 5.5,
    times: Times = "uniform",
    seed: int = 0,
) -> TaskGraph:
    """Like `sameprob`, with the probability that gives a task `predecessors` on average."""
    return layrpred(tasks, predecessors, layers=tasks, mean_time=mean_time, times=times, seed=seed)


def layrprob(
    tasks: int,
    probability: float = 0.1,
    *,
    layers: int | None = None,
    mean_time: float = 5.5,
    times: Times = "uniform",
    seed: int = 0,
) -> TaskGraph:
    """Like `sameprob`, with no edge inside any of `layers`; by default one for ten tasks."""
    if not 0 <= probability <= 1:
        raise InputError(f"probability must be from 0 to 1, not {probability:g}.")
    rng = np.random.default_rng(seed)
    candidates = _count_candidates(tasks, layers, rng)
    return _draw_graph(candidates, probability, _draw_times(tasks, mean_time, times, rng), rng)


def layrpred(
    tasks: int,
    predecessors: float = 3.0,
    *,
    layers: int | None = None,
    mean_time: float = 5.5,
    times: Times = "uniform",
    seed: int = 0,
) -> TaskGraph:
    """Like `samepred`, with `layers` as in `layrprob`; every possible edge if too few exist."""
    if not 0 <= predecessors < np.inf:
        raise InputError(f"predecessors must be finite and not below 0, not {predecessors:g}.")
    rng = np.random.default_rng(seed)
    candidates = _count_candidates(tasks, layers, rng)
    probability = min(1.0, predecessors * tasks / max(1, int(candidates.sum())))
    return _draw_graph(candidates, probability, _draw_times(tasks, mean_time, times, rng), rng)


def _count_candidates(task_count: int, layers: int | None, rng: np.random.Generator) -> Ints:
    """Assign `task_count` tasks to layers, and return each one's candidate predecessor count."""
    if task_count < 1:
        raise InputError(f"tasks must be at least 1, not {task_count}.")
    check_size(task_count)
    if layers is None:
        layers = min(task_count, max(2, round(task_count / 10)))
    if not 1 <= layers <= task_count:
        raise InputError(f"layers must be from 1 to the {task_count:,} tasks, not {layers:,}.")
    widths = 1 + np.bincount(rng.integers(layers, size=task_count - layers), minlength=layers)
    return np.repeat(np.cumsum(widths) - widths, widths)


def _draw_times(task_count: int, mean: float, times: Times, rng: np.random.Generator) -> Floats:
    if not 1 <= mean <= 1e9:
        raise InputError(f"mean_time must be from 1 to 1e9 time units, not {mean:g}.")
    match times:
        case "uniform":
            return rng.integers(1, round(2 * mean), task_count).astype(np.float64)
        case "exponential":
            return rng.geometric(1 / mean, task_count).astype(np.float64)
        case "normal":
            return np.maximum(1.0, np.rint(rng.normal(mean, mean / 3, task_count)))
    raise InputError(f"times must be uniform, exponential or normal, not {times!r}.")


def _draw_graph(
    candidates: Ints, probability: float, time: Floats, rng: np.random.Generator
) -> TaskGraph:
    """Sample each task's `candidates` edges with `probability`, in time linear in the result."""
    ends = np.cumsum(candidates)
    possible_edge_count = int(ends[-1])
    check_size(len(time), possible_edge_count * probability)
    edge_count = rng.binomial(possible_edge_count, probability)
    edge_indices = np.sort(
        rng.choice(possible_edge_count, edge_count, replace=False, shuffle=False)
    )
    targets = np.searchsorted(ends, edge_indices, side="right")
    sources = edge_indices - (ends - candidates)[targets]
    names = range(1, len(time) + 1)
    return TaskGraph.from_arrays(
        time * STG_CYCLES_PER_UNIT, sources, targets, DEFAULT_EDGE_BYTES, names
    )

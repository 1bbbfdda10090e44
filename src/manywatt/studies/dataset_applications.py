"""The applications of a data set: generated at random, or combined from given graphs."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from manywatt import graphs
from manywatt.graphs import TaskGraph
from manywatt.graphs.random_graphs import Times

_MAX_PARTS = 16
_SERIES_FRACTION = 0.25
_STG_FRACTION = 2 / 3
_RESCALED_FRACTION = 0.6  # of the other applications
# The probabilities of 1, 2, 3 ... parts.
_STG_PART_WEIGHTS = 0.0, 0.45, 0.3, 0.15, 0.05, 0.05
_OTHER_PART_WEIGHTS = 0.85, 0.1, 0.05
_TIMES: tuple[Times, ...] = ("uniform", "exponential", "normal")


@dataclass(frozen=True, eq=False)
class Source:
    """A graph that applications are made of."""

    name: str
    graph: TaskGraph

    @property
    def fingerprint(self) -> str:
        """A hash of the work and the edges of `graph`, independent of all names."""
        graph = self.graph
        arrays = graph.work_cycles, graph.edge_source, graph.edge_target, graph.edge_bytes
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def combine_sources(sources: Sequence[Source], rng: np.random.Generator) -> TaskGraph:
    """The graphs side by side, or with probability `_SERIES_FRACTION` in series."""
    parts = [source.graph for source in sources]
    if len(parts) == 1:
        return parts[0]
    return (graphs.in_series if rng.random() < _SERIES_FRACTION else graphs.side_by_side)(parts)


def draw_sources(pool: Sequence[Source], task_count: int, rng: np.random.Generator) -> list[Source]:
    """At least one graph of the pool, and more until they have about `task_count` tasks."""
    sampled_sources: list[Source] = []
    for index in rng.integers(len(pool), size=_MAX_PARTS):
        if sampled_sources and task_count < pool[index].graph.task_count / 2:
            break
        sampled_sources.append(pool[index])
        task_count -= pool[index].graph.task_count
    return sampled_sources


def generate_sources(task_count: int, rng: np.random.Generator) -> list[Source]:
    """New graphs with about `task_count` tasks in all.

    Most applications are two or more graphs of the Standard Task Graph set's four kinds, in its
    units. The others add the shapes and the units of real applications.
    """
    is_stg = rng.random() < _STG_FRACTION
    weights = _STG_PART_WEIGHTS if is_stg else _OTHER_PART_WEIGHTS
    part_count = min(1 + int(rng.choice(len(weights), p=weights)), max(task_count // 12, 1))
    sizes = np.maximum(task_count * rng.dirichlet(np.full(part_count, 4.0)), 4).astype(int).tolist()
    if is_stg:
        names = rng.choice(list(_STG_FAMILIES), part_count).tolist()
    else:
        names = rng.choice(list(_FAMILIES), part_count, p=_FAMILY_WEIGHTS).tolist()
    parts = [_FAMILIES[name](size, rng) for name, size in zip(names, sizes, strict=True)]
    if not is_stg and rng.random() < _RESCALED_FRACTION:
        task_cycles = draw_log_uniform(rng, 5, 2e5)
        # From hardly any traffic to a flit of four bytes for every cycle of work.
        task_bytes = 4 * task_cycles * draw_log_uniform(rng, 0.002, 1)
        parts = [_rescale_graph(part, task_cycles, task_bytes, rng) for part in parts]
        names = [f"{name} (rescaled)" for name in names]
    return [Source(name, part) for name, part in zip(names, parts, strict=True)]


def draw_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A draw whose logarithm is uniform from `low` to `high`."""
    return float(low * (high / low) ** rng.random())


def _rescale_graph(
    graph: TaskGraph, task_cycles: float, task_bytes: float, rng: np.random.Generator
) -> TaskGraph:
    """Add lognormal noise to `graph`, and scale to `task_cycles` and `task_bytes` per task."""
    work = graph.work_cycles * rng.lognormal(0, rng.choice([0, 0.3, 1]), graph.task_count)
    size = graph.edge_bytes * rng.lognormal(0, rng.choice([0, 0.5, 1.2]), graph.edge_count)
    return replace(
        graph,
        work_cycles=np.ceil(work * task_cycles / work.mean()),
        edge_bytes=np.ceil(size * task_bytes * graph.task_count / (size.sum() or 1)),
    )


def _create_random_family(*, layered: bool, dense: bool) -> _Family:
    def generate_graph(task_count: int, rng: np.random.Generator) -> TaskGraph:
        layers = (
            round(task_count / draw_log_uniform(rng, 2, max(task_count / 3, 2)))
            if layered
            else task_count
        )
        # A sweep's time is proportional to the edges, so large graphs are kept sparser.
        max_predecessors = 2 + 25_000 / task_count
        probability = min(draw_log_uniform(rng, 0.02, 0.3), 2 * max_predecessors / task_count)
        predecessors = draw_log_uniform(rng, 0.7, min(15, task_count / 4, max_predecessors))
        return (graphs.layrprob if dense else graphs.layrpred)(
            task_count,
            probability if dense else predecessors,
            layers=layers,
            mean_time=draw_log_uniform(rng, 3, 25),
            times=_TIMES[rng.integers(len(_TIMES))],
            seed=_draw_seed(rng),
        )

    return generate_graph


def _generate_pipeline(task_count: int, rng: np.random.Generator) -> TaskGraph:
    """Stages that fork and join, each fed only by the one before, as in a signal chain."""
    stage_count = max(round(task_count / draw_log_uniform(rng, 1.2, max(task_count / 3, 2))), 2)
    concentration = draw_log_uniform(rng, 0.3, 30)
    widths = 1 + rng.multinomial(
        task_count - stage_count, rng.dirichlet(np.full(stage_count, concentration))
    )
    ends = np.cumsum(widths)
    targets = np.arange(widths[0], task_count)
    targets = np.repeat(targets, 1 + rng.poisson(draw_log_uniform(rng, 0.05, 3), len(targets)))
    previous = np.searchsorted(ends, targets, side="right") - 1
    sources = ends[previous] - 1 - rng.integers(widths[previous])
    edges = np.unique([sources, targets], axis=1)
    work = np.repeat(rng.integers(1, 20, stage_count), widths) * rng.uniform(900, 1100, task_count)
    # Reversed, a tree that fans out becomes one that gathers.
    sources, targets = edges[::-1] if rng.random() < 0.5 else edges
    return TaskGraph.from_arrays(work.round(), sources, targets)


def _generate_fft(task_count: int, rng: np.random.Generator) -> TaskGraph:
    stage_count = min(range(2, 24), key=lambda count: abs(count * 2 ** (count - 1) - task_count))
    return graphs.fft(2 ** (stage_count - 1), jitter=rng.uniform(0.05, 0.3), seed=_draw_seed(rng))


def _generate_cholesky(task_count: int, rng: np.random.Generator) -> TaskGraph:
    tile_count = max(round((6 * task_count) ** (1 / 3) - 1), 3)
    return graphs.cholesky(tile_count, jitter=rng.uniform(0.05, 0.3), seed=_draw_seed(rng))


def _generate_stencil(task_count: int, rng: np.random.Generator) -> TaskGraph:
    steps = round(draw_log_uniform(rng, 2, max(task_count**0.6, 2)))
    rows = round(draw_log_uniform(rng, 1, (task_count / steps) ** 0.5))
    columns = max(round(task_count / steps / rows), 2)
    return graphs.stencil(rows, columns, steps, jitter=rng.uniform(0.05, 0.3), seed=_draw_seed(rng))


def _draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


_Family = Callable[[int, np.random.Generator], TaskGraph]
_STG_FAMILIES = {
    "sameprob": _create_random_family(layered=False, dense=True),
    "samepred": _create_random_family(layered=False, dense=False),
    "layrprob": _create_random_family(layered=True, dense=True),
    "layrpred": _create_random_family(layered=True, dense=False),
}
_FAMILIES: dict[str, _Family] = _STG_FAMILIES | {
    "pipeline": _generate_pipeline,
    "fft": _generate_fft,
    "cholesky": _generate_cholesky,
    "stencil": _generate_stencil,
}
_FAMILY_WEIGHTS = 0.12, 0.12, 0.12, 0.12, 0.28, 0.07, 0.07, 0.10

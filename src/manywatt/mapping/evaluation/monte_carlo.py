"""A fixed design on other dies: the timing yield, and the spread of energy and makespan."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Bools, Floats
from manywatt.chip import Chip, draw_die
from manywatt.errors import InputError
from manywatt.graphs import TaskGraph
from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.evaluation.die_simulation import DesignSimulator, DieResult
from manywatt.mapping.model.problem import require_mesh
from manywatt.progress import Progress, ignore_progress
from manywatt.threads import map_in_threads

MAX_DIES = 1_000_000
REPORT_STREAM, DESIGN_STREAM = 3, 4
_DEFAULT_DIES, _MIN_DIES, _STEP_BUDGET = 200, 10, 3e8
_MIN_BATCHES, _MAX_BATCH_SIZE = 50, 100
_MAX_CACHED_CORES = 8192
_Z_95 = 1.959964


class Spread(NamedTuple):
    """Statistics over the dies with a finite result; NaN if there are none."""

    mean: float
    deviation: float
    percentile_5: float
    percentile_95: float


@dataclass(frozen=True, eq=False, repr=False)
class Replay:
    """An entry for each die; infinite where a core of the design does not run."""

    deadline_s: float
    makespan_s: Floats
    energy_j: Floats
    lateness_s: Floats
    peak_temperature_k: Floats | None = None
    """Estimated from the design's own steady state. None without a package."""
    max_temperature_k: float = math.inf

    @property
    def dies(self) -> int:
        return len(self.makespan_s)

    @property
    def meets_deadline(self) -> Bools:
        return np.asarray(self.lateness_s == 0)

    @property
    def timing_yield(self) -> float:
        """The fraction of dies that meet all hard deadlines, the period and `max_temperature_k`."""
        if self.peak_temperature_k is None:
            return float(self.meets_deadline.mean())
        is_within_limit = (self.peak_temperature_k <= self.max_temperature_k) & np.isfinite(
            self.peak_temperature_k
        )
        return float((self.meets_deadline & is_within_limit).mean())

    @property
    def yield_interval(self) -> tuple[float, float]:
        """Wilson's 95% confidence interval."""
        fraction, correction = self.timing_yield, _Z_95**2 / self.dies
        half_width = math.sqrt(correction * fraction * (1 - fraction) + correction**2 / 4)
        low, high = (
            (fraction + correction / 2 + offset) / (1 + correction)
            for offset in (-half_width, half_width)
        )
        return min(max(low, 0.0), fraction), max(min(high, 1.0), fraction)

    @property
    def energy_spread_j(self) -> Spread:
        return _compute_spread(self.energy_j)

    @property
    def makespan_spread_s(self) -> Spread:
        return _compute_spread(self.makespan_s)


def replay(
    design: Design,
    dies: int | None = None,
    *,
    seed: int = 0,
    task_variation: bool = False,
    max_temperature_k: float | None = None,
    stream: int = REPORT_STREAM,
    workers: int | None = None,
    progress: Progress = ignore_progress,
) -> Replay:
    """Keep the cores, levels, routes and task orders, and start everything as soon as possible.

    Args:
        design: A design on a mesh.
        dies: How many dies to draw. The default is 200, and fewer for very large designs.
        seed: The seed of the dies.
        task_variation: Whether to also draw each task's work from its mean and deviation.
        max_temperature_k: A die that gets hotter does not count towards the yield.
        stream: Each stream is an independent set of dies for one seed.
        workers: The number of threads. None uses every core.
        progress: Called as batches of dies finish.
    """
    require_mesh(design.chip, "a replay on other dies")
    validate_replay_options(design.graph, dies, task_variation, min_dies=1)
    dies = dies or choose_die_count(design)
    simulator, graph = DesignSimulator(design), design.graph
    is_cached = _fits_cache(design.chip, dies) and not task_variation

    def simulate_drawn_die(die_index: int) -> DieResult:
        work = graph.work_cycles
        if is_cached:
            threshold_v = _get_cached_thresholds(design.chip, seed, stream, die_index)
        else:
            rng = np.random.default_rng([seed, stream, die_index])
            threshold_v = draw_die(design.chip, rng).threshold_v
            if task_variation:
                work = np.maximum(rng.normal(work, graph.work_sd_cycles), 0.0)
        return simulator.simulate_die(threshold_v[design.sites], work)

    batch_count = max(min(dies, _MIN_BATCHES), dies // _MAX_BATCH_SIZE)
    results = map_in_threads(
        lambda batch: [*map(simulate_drawn_die, batch.tolist())],
        np.array_split(np.arange(dies), batch_count),
        workers,
        "Replaying",
        progress,
    )
    *columns, peak_k = np.concatenate(results).T
    makespan_s, energy_j, lateness_s = columns
    temperatures = peak_k if design.package else None, max_temperature_k or math.inf
    return Replay(design.deadline_s, makespan_s, energy_j, lateness_s, *temperatures)


def prefetch_dies(chip: Chip, seed: int, dies: int | None) -> None:
    """Draw the dies of a later `replay` with these arguments, if they fit into the cache."""
    die_count = _DEFAULT_DIES if dies is None else dies
    for die_index in range(die_count if _fits_cache(chip, die_count) else 0):
        _get_cached_thresholds(chip, seed, REPORT_STREAM, die_index)


def _fits_cache(chip: Chip, die_count: int) -> bool:
    return die_count <= _DEFAULT_DIES and chip.core_count <= _MAX_CACHED_CORES


@lru_cache(maxsize=_DEFAULT_DIES)
def _get_cached_thresholds(chip: Chip, seed: int, stream: int, die_index: int) -> Floats:
    """A design and its baselines are replayed on the same dies."""
    return draw_die(chip, np.random.default_rng([seed, stream, die_index])).threshold_v


def validate_replay_options(
    graph: TaskGraph, dies: int | None, task_variation: bool, *, min_dies: int
) -> None:
    """Raise `InputError` if `dies` is out of range or `graph` cannot have `task_variation`."""
    if dies is not None and not min_dies <= dies <= MAX_DIES:
        raise InputError(
            f"the number of dies is {dies:,}, but must be from {min_dies} to {MAX_DIES:,}."
        )
    if task_variation and not graph.work_sd_cycles.any():
        raise InputError("task variation needs deviations of the tasks' times; the graph has none.")


def choose_die_count(design: Design) -> int:
    hop_count = len(design.messages.start_s) if design.messages else 0
    steps = hop_count + 4 * design.graph.edge_count + 20 * design.graph.task_count
    steps += 50 * design.chip.core_count
    return int(np.clip(_STEP_BUDGET / steps, _MIN_DIES, _DEFAULT_DIES))


def _compute_spread(values: Floats) -> Spread:
    finite = values[np.isfinite(values)]
    if not len(finite):
        return Spread(math.nan, math.nan, math.nan, math.nan)
    return Spread(*map(float, (finite.mean(), finite.std(), *np.percentile(finite, [5, 95]))))

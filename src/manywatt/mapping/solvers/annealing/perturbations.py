"""The changes that the outer search makes to a pool of cores before it anneals the tasks."""

import math
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from manywatt.mapping.solvers.annealing.core_pool import (
    add_spare_cores,
    find_least_loaded,
    retain_cores,
)
from manywatt.mapping.solvers.annealing.search_model import PartialSolution, SearchModel

_REFERENCE_LEVEL_COUNT = 17  # Offsets of new levels are stated for a table of this size.


class Perturbation(NamedTuple):
    """`domain` selects one of the levels in use, counted from the fastest.

    `resize` is the fraction of its cores to add, or to remove if negative, and `convert` the
    fraction to move to the next level in use. `spares` is the fraction of cores to add at every
    level. `new_level` is an offset from the domain's level. `widen` raises the fastest level
    and lowers the others. `horizon_factor` multiplies the parent's makespan. `region` moves all
    cores to the region of that rank. With `keeps_schedule`, tasks are only repaired. `limits_load`
    applies the limits that heat sets on each core's load.
    """

    domain: int = 0
    shift: int = 0
    shift_all: int = 0
    new_level: int = 0
    widen: int = 0
    resize: float = 0.0
    convert: float = 0.0
    spares: float = 0.0
    horizon_factor: float | None = None
    speed_weight: float = 0.4
    region: int | None = None
    placement_effort: int = 1
    keeps_schedule: bool = False
    limits_load: bool = True
    temperature: float = 0.1
    static_weight: float = 0.7

    @property
    def kind(self) -> tuple[object, ...]:
        """Equal for perturbations that differ only in their domain and their random settings."""
        signs = np.sign([self.new_level, self.resize, self.convert, self.horizon_factor or 0])
        return self.shift, self.shift_all, self.widen, self.region is None, *signs.tolist()


def generate_perturbations(model: SearchModel, rng: np.random.Generator) -> Iterator[Perturbation]:
    """Those that usually gain most, then every kind in turn with random settings."""
    factor = 0.97 if model.problem.objective == "makespan" else None
    yield Perturbation(region=0, spares=0.3, new_level=-8, horizon_factor=factor)
    yield Perturbation(spares=0.3, new_level=-8, horizon_factor=factor)
    for cycle in count():
        for perturbation in _generate_cycle(model, 2 if cycle == 0 else 1, rng):
            yield _draw_settings(model, perturbation, rng)


def draw_refinement(model: SearchModel, is_late: bool, rng: np.random.Generator) -> Perturbation:
    """A small change to the pool, which makes it faster if `is_late`."""
    fraction = _draw_log_uniform(0.03, 0.3, rng)
    if is_late:
        choices = [
            Perturbation(resize=fraction, spares=0.1),
            Perturbation(domain=-1, resize=2 * fraction),
            Perturbation(domain=-1, shift=1),
        ]
    else:
        choices = [Perturbation(resize=-fraction / 2), Perturbation(domain=-1, resize=fraction)]
    perturbation = _draw_settings(model, choices[rng.integers(len(choices))], rng)
    if is_late:  # Faster sites may be enough.
        return perturbation._replace(
            speed_weight=_draw_log_uniform(0.5, 8, rng), placement_effort=1
        )
    return perturbation


def _draw_settings(
    model: SearchModel, perturbation: Perturbation, rng: np.random.Generator
) -> Perturbation:
    if model.problem.objective == "makespan" and perturbation.horizon_factor is None:
        perturbation = perturbation._replace(horizon_factor=1 - 0.05 * rng.random() ** 3)
    return perturbation._replace(
        speed_weight=_draw_log_uniform(0.1, 1.0, rng),
        static_weight=_draw_log_uniform(0.5, 1.5, rng),
        temperature=_draw_log_uniform(0.04, 0.25, rng),
        placement_effort=int(perturbation.region is not None or rng.random() < 0.6),
    )


def apply_perturbation(
    model: SearchModel,
    partial: PartialSolution,
    perturbation: Perturbation,
    rng: np.random.Generator,
) -> PartialSolution:
    """Change the cores and their levels. New cores have no sites."""
    top_level, used_levels = len(model.level_point) - 1, np.unique(partial.level)[::-1]
    level = int(used_levels[perturbation.domain % len(used_levels)])
    if perturbation.convert and len(used_levels) > 1:
        converted = partial.level.copy()
        next_level = used_levels[(perturbation.domain + 1) % len(used_levels)]
        converted[find_least_loaded(model, partial, level, perturbation.convert)] = next_level
        partial = partial._replace(level=converted)
    if perturbation.resize < 0:
        is_kept = np.ones(len(partial.sites), bool)
        is_kept[find_least_loaded(model, partial, level, -perturbation.resize)] = False
        partial = retain_cores(partial, is_kept, rng) if is_kept.any() else partial
    for spare_level, core_count in zip(*np.unique(partial.level, return_counts=True), strict=True):
        fraction = perturbation.spares + max(perturbation.resize, 0) * (spare_level == level)
        partial = add_spare_cores(model, partial, spare_level, math.ceil(fraction * core_count))
    if perturbation.new_level and len(used_levels) < model.max_levels:
        distance = math.ceil(abs(perturbation.new_level) * (top_level + 1) / _REFERENCE_LEVEL_COUNT)
        new_level = np.clip(level + np.sign(perturbation.new_level) * distance, 0, top_level)
        partial = _add_level(model, partial, level, int(new_level))
    shifted = partial.level + perturbation.shift * (partial.level == level) + perturbation.shift_all
    if perturbation.widen and model.max_levels > 1:
        if len(used_levels) == 1:
            partial = _add_level(model, partial, level, level + 1)
        is_fastest = partial.level == partial.level.max()
        shifted = partial.level + perturbation.widen * np.where(is_fastest, 1, -1)
    return partial._replace(level=np.clip(shifted, 0, top_level))


def _add_level(
    model: SearchModel, partial: PartialSolution, old_level: int, new_level: int
) -> PartialSolution:
    """Spare cores where the mesh has room, and otherwise the least loaded ones of `old_level`."""
    parallelism = model.problem.graph.parallelism
    core_count = math.ceil(1.5 * parallelism * (1 if new_level < old_level else 0.2))
    extended = add_spare_cores(model, partial, new_level, core_count)
    if len(extended.sites) == len(partial.sites):
        extended.level[find_least_loaded(model, partial, old_level, 0.4)] = new_level
    return extended


def _generate_cycle(
    model: SearchModel, shift: int, rng: np.random.Generator
) -> Iterator[Perturbation]:
    def draw_fraction() -> float:
        return _draw_log_uniform(0.03, 0.5, rng)

    def draw_domain(count: int) -> int:
        return int(rng.integers(count))

    objective, rates = model.problem.objective, model.chip_rates
    slower = int(rng.integers(1, 3)) if rng.random() < 0.3 else -1
    if model.can_sleep:  # A sleeping core costs little, so many slow cores may be best.
        yield Perturbation(domain=slower, shift=-shift, resize=_draw_log_uniform(0.5, 3, rng))
        yield Perturbation(spares=_draw_log_uniform(0.3, 2, rng))
    if objective != "makespan":  # First, since a large graph gets less than one cycle of trials.
        yield Perturbation(shift_all=-shift, horizon_factor=1.15, spares=0.2 * shift)
    yield Perturbation(shift=-1, spares=0.15)
    # Slower other levels leave more work for the fastest.
    yield Perturbation(resize=draw_fraction() + 0.1, shift=shift, shift_all=-shift, spares=0.25)
    if model.max_levels > 2:
        yield Perturbation(domain=slower, shift=-shift, spares=0.3)
    yield Perturbation(widen=shift + draw_domain(2), spares=0.3)
    yield Perturbation(resize=-draw_fraction())
    yield Perturbation(domain=slower, shift=shift, spares=0.1)
    steps = 1 + draw_domain(3)  # Fewer cores at the fastest level, and faster other levels.
    yield Perturbation(resize=-draw_fraction(), shift=-steps, shift_all=steps)
    yield Perturbation(shift=shift, spares=0.1)
    yield Perturbation(domain=slower, resize=draw_fraction())
    yield Perturbation(region=int(rng.integers(8)), spares=0.1)
    yield Perturbation(domain=draw_domain(2), convert=draw_fraction())
    yield Perturbation(domain=slower, resize=-draw_fraction())
    offset = int(rng.choice([-8, -4, -2, 2, 4]))
    yield Perturbation(domain=draw_domain(3), new_level=offset, spares=0.1)
    steps = int(rng.choice([1, 1, 2, 4]))
    yield Perturbation(shift_all=steps, horizon_factor=0.94**steps, spares=0.1)
    if rates.rail_cost or rates.crossing_cost or model.topology.crossing_time:
        yield Perturbation(domain=-1, convert=1.0, shift_all=-draw_domain(4), spares=0.1)
    if objective == "edp" or rates.base_cost or rates.rail_cost:
        yield Perturbation(horizon_factor=0.9, spares=0.3)
    if objective != "makespan":
        yield Perturbation(shift=-1, horizon_factor=1.15, spares=0.1)
        yield Perturbation(domain=draw_domain(2), resize=-draw_fraction(), horizon_factor=1.15)


def _draw_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(low * (high / low) ** rng.random())

"""Maximise the acquisition function in a space that is too large to score whole."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from manywatt.arrays import Floats
from manywatt.explore.parameters import RangeParameter
from manywatt.explore.space import DesignSpace, remove_duplicates

ScoreFunction = Callable[[Floats], Floats]

_CENTRES = 8
_NEIGHBOURS = 32
_LOG10_STEP_RANGES = ((-3.0, -0.3), (-2.0, -0.6), (-3.0, -1.0))  # of each generation
_GRADIENT_STEP = 2e-6
_GRADIENT_ITERATIONS = 8


def add_neighbours(
    space: DesignSpace,
    rng: np.random.Generator,
    compute_scores: ScoreFunction,
    points: Floats,
    front: Floats,
    excluded: Floats,
) -> tuple[Floats, Floats]:
    """Return `points` and their scores, extended by neighbours of the best and of `front`."""
    scores, front = compute_scores(points), rng.permutation(front)[:_CENTRES]
    # A single optimum gets as many neighbours as a whole front.
    front = np.repeat(front, _CENTRES // max(len(front), 1), axis=0)
    for step_range in _LOG10_STEP_RANGES:
        centres = np.vstack((points[np.argsort(-scores)[:_CENTRES]], front))
        if space.size is None:
            neighbours = _mutate_points(space, rng, centres.repeat(_NEIGHBOURS, axis=0), step_range)
        else:
            neighbours = space.sample_listed_neighbours(rng, centres, _NEIGHBOURS)
        neighbours = remove_duplicates(neighbours, np.vstack((excluded, points)))
        points = np.vstack((points, neighbours))
        scores, front = np.r_[scores, compute_scores(neighbours)], front[:0]
    return points, scores


def refine_real_values(space: DesignSpace, compute_scores: ScoreFunction, point: Floats) -> Floats:
    """Optimise the real parameters of `point`. Return one row, or none if it is illegal.

    Beside a constraint the maximum is a narrow ridge, which random steps do not follow.
    """
    real_indices = np.flatnonzero(
        space.is_real & space.conditions.compute_active_mask(point[None])[0]
    )
    ranges = [
        p
        for index, p in enumerate(space.parameters.values())
        if index in real_indices and isinstance(p, RangeParameter)
    ]
    if not ranges:
        return point[None]
    lower, upper = np.array([parameter.bounds for parameter in ranges]).T
    is_log = np.array([parameter.logarithmic for parameter in ranges])
    real_count = len(real_indices)
    steps = _GRADIENT_STEP * np.vstack(
        (np.zeros(real_count), np.eye(real_count), -np.eye(real_count))
    )
    trials = np.tile(point, (len(steps), 1))

    def compute_objective(coordinates: Floats) -> tuple[float, Floats]:
        values = lower + (coordinates + steps) * (upper - lower)
        trials[:, real_indices] = np.exp(values, out=values, where=is_log)
        costs = -compute_scores(trials)
        return costs[0], (costs[1 : real_count + 1] - costs[real_count + 1 :]) / (
            2 * _GRADIENT_STEP
        )

    fractions = space.compute_fractions(point[None])
    optimum = minimize(
        compute_objective,
        fractions[0, real_indices],
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * real_count,
        options={"maxiter": _GRADIENT_ITERATIONS, "ftol": 5e-3},
    )
    fractions[0, real_indices] = np.nan_to_num(optimum.x)
    return space.select_legal(space.compute_points(fractions))


def _mutate_points(
    space: DesignSpace, rng: np.random.Generator, points: Floats, step_range: tuple[float, float]
) -> Floats:
    """Mutate about two parameters in half of `points`, and all ordered ones in the rest."""
    point_count, parameter_count = points.shape
    is_categorical = np.array([parameter.categorical for parameter in space.parameters.values()])
    level_counts = np.array([float(parameter.count) for parameter in space.parameters.values()])
    is_mutated = rng.random((point_count, parameter_count)) < 1 / parameter_count
    is_mutated[np.arange(point_count), rng.integers(parameter_count, size=point_count)] = True
    steps = 10 ** rng.uniform(*step_range, (point_count, 1))
    steps = np.where(is_mutated, np.maximum(steps, 1.5 / level_counts), steps * ~is_categorical)
    steps[::2] *= is_mutated[::2]
    fractions = space.compute_fractions(points) + steps * rng.normal(
        size=(point_count, parameter_count)
    )
    fractions = np.where(
        is_mutated & is_categorical, rng.random((point_count, parameter_count)), fractions
    )
    return space.select_legal(space.compute_points(fractions))

"""How much a design with uncertain objectives is expected to improve a Pareto front.

The maximin improvement is the margin by which the design escapes being dominated: its least
lead, over all designs on the front, in the objective where it leads most.
"""

from functools import cache

import numpy as np
from scipy.special import erfcx, ndtr, ndtri

from manywatt.arrays import Floats
from manywatt.compiled import kernel
from manywatt.surrogate.gaussian_process import Normal

_DRAWS = 64
_SOFTNESS = 0.02
_MIN_EXTENT = 0.5


def compute_log_improvement(costs: Normal, front: Floats, floors: Floats) -> Floats:
    """The log expected improvement for each row of `costs`, which has a column per objective.

    With several objectives, no cost is drawn below its objective's value in `floors`.
    """
    means, variances, front = (np.ascontiguousarray(array) for array in (*costs, front))
    deviations = np.sqrt(variances)
    if front.shape[1] == 1:
        z_scores = (front.min() - means[:, 0]) / deviations[:, 0]
        return np.asarray(np.log(deviations[:, 0]) + _compute_log_standard_improvement(z_scores))
    draws = _create_normal_draws(front.shape[1])
    # In units of the front's extent, so that the gaps in each objective count alike.
    extents = np.maximum(np.ptp(front, axis=0), _MIN_EXTENT)
    margins = _compute_mean_margins(
        means / extents, deviations / extents, draws, front / extents, floors / extents
    )
    return np.asarray(np.log(margins))


def _compute_log_standard_improvement(z_scores: Floats) -> Floats:
    """`log(pdf(z) + z cdf(z))` without underflow (Ament et al., NeurIPS 2023)."""
    below, above = np.clip(-z_scores, 0, 1e6), np.maximum(z_scores, 0)
    tail = np.maximum(1 - below * np.sqrt(np.pi / 2) * erfcx(below / np.sqrt(2)), 1e-13)
    body = np.exp(-(above**2) / 2) + np.sqrt(2 * np.pi) * above * ndtr(above)
    return np.asarray(np.log(tail * body) - below**2 / 2 - np.log(2 * np.pi) / 2)


@cache
def _create_normal_draws(width: int) -> Floats:
    """Return fixed, stratified standard normal samples with `width` columns."""
    quantiles = ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS)
    columns = np.random.default_rng(0).permuted(np.tile(quantiles, (width, 1)), axis=1)
    return np.ascontiguousarray(columns.T)


@kernel
def _compute_mean_margins(
    means: Floats, deviations: Floats, draws: Floats, front: Floats, floors: Floats
) -> Floats:
    """Return each design's mean maximin improvement of `front`, smoothed to stay positive."""
    expected = np.zeros(len(means))
    costs = np.empty((draws.shape[1], len(draws)))
    margins, advantages = np.empty(len(draws)), np.empty(len(draws))
    for design in range(len(means)):
        for objective in range(len(costs)):
            mean, deviation = means[design, objective], deviations[design, objective]
            floor = floors[objective]
            for draw in range(len(draws)):
                costs[objective, draw] = max(mean + deviation * draws[draw, objective], floor)
        margins[:] = np.inf
        for member in front:
            advantages[:] = -np.inf
            for objective in range(len(costs)):
                for draw in range(len(draws)):
                    advantages[draw] = max(
                        advantages[draw], member[objective] - costs[objective, draw]
                    )
            for draw in range(len(draws)):
                margins[draw] = min(margins[draw], advantages[draw])
        softness = _SOFTNESS * deviations[design].max() + 1e-30
        for margin in margins:
            expected[design] += max(margin, 0.0) + softness / (1 + (margin / softness) ** 2)
    return expected / len(draws)

"""Short trial runs before the advised one, for tools whose cost is run time under a limit.

Run times are heavy-tailed, so a few seconds of other configurations often solve what the advised
one never would. Algorithm selectors call this a pre-solving schedule.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manywatt.advisor.sweeps import apply_par10
from manywatt.arrays import AnyFloats

_MAX_WARMUP_RUNS = 4
_CUTOFF_FRACTIONS = 0.06 / 3.0 ** np.arange(5)
_CANDIDATES = 40


class WarmupRun(NamedTuple):
    """A run of the configuration with index `config`, for at most `limit`."""

    limit: float
    config: int


def compute_time_with_warmup(
    trials: Sequence[WarmupRun], times: AnyFloats, advised_times: AnyFloats, cutoff: float
) -> AnyFloats:
    """Return each instance's PAR10 if `trials` run in turn, followed by the advised run."""
    total = np.full(len(times), np.inf)
    elapsed = 0.0
    for limit, config in trials:
        total = np.minimum(
            total, np.where(times[:, config] <= limit, elapsed + times[:, config], np.inf)
        )
        elapsed += limit
    return apply_par10(np.minimum(total, elapsed + advised_times), cutoff)


def plan_warmup(times: AnyFloats, advised_times: AnyFloats, cutoff: float) -> tuple[WarmupRun, ...]:
    """Greedily add trials that lower the mean PAR10. `advised_times` must be out-of-fold."""

    def compute_mean_time(trials: Sequence[WarmupRun]) -> float:
        return float(compute_time_with_warmup(trials, times, advised_times, cutoff).mean())

    savings = np.maximum(advised_times[:, None] - times, 0) * (
        times <= cutoff * _CUTOFF_FRACTIONS[0]
    )
    configs = np.argsort(-savings.sum(axis=0), kind="stable")[:_CANDIDATES].tolist()
    trials: list[WarmupRun] = []
    for _ in range(_MAX_WARMUP_RUNS):
        extensions = [
            sorted([*trials, WarmupRun(float(fraction * cutoff), config)])
            for config in configs
            if all(config != trial.config for trial in trials)
            for fraction in _CUTOFF_FRACTIONS
        ]
        trials = min([trials, *extensions], key=compute_mean_time)
    return tuple(trials)

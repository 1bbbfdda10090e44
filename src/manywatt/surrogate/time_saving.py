"""The saving in simulation time at equal accuracy (Paone et al., "Final considerations")."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from manywatt.arrays import Floats


@dataclass(frozen=True)
class TimeSaving:
    """One model with fast runs against itself without them, by median errors.

    The reference is the fraction of slow runs that gives the least error without fast runs. Times
    are in per cent of running every design slowly. `time_percent` and `speedup` are None if no
    setting with fast runs reaches that error.
    """

    reference_error_percent: float
    reference_time_percent: float
    time_percent: float | None
    speedup: float | None
    is_lower_bound: bool  # whether the smallest sample of the grid already reaches the error
    error_reduction_percent: float | None  # at the reference's simulation time

    def format_sentence(self, model: str) -> str:
        reference = (
            f"{model} has an error of {self.reference_error_percent:.3g}% on slow runs alone."
        )
        if self.speedup is None:
            return f"{reference} With fast runs it does not reach that error."
        bound = "at least " if self.is_lower_bound else ""
        return (
            f"{reference} With fast runs it reaches that error with a speed-up in simulation "
            f"time of {bound}{self.speedup:.2g}."
        )


def compute_time_saving(trials: pl.DataFrame) -> TimeSaving:
    """Compute the saving from one model's `trials`, interpolating log error in log time."""
    medians = trials.group_by("low_percent", "time_percent").agg(pl.col("error_percent").median())
    baseline, *curves = (
        np.log(group["time_percent", "error_percent"].to_numpy().T.clip(1e-12))
        for group in medians.sort("low_percent", "time_percent").partition_by("low_percent")
    )
    log_time, log_error = baseline[:, baseline[1].argmin()]
    crossing = min(_find_crossing(times, errors, log_error) for times, errors in curves)
    errors = [np.interp(log_time, *curve) for curve in curves if curve[0, 0] <= log_time]
    is_reached = bool(np.isfinite(crossing))
    return TimeSaving(
        float(np.exp(log_error)),
        float(np.exp(log_time)),
        float(np.exp(crossing)) if is_reached else None,
        float(np.exp(log_time - crossing)) if is_reached else None,
        any(crossing == curve[0, 0] for curve in curves),
        float(-100 * np.expm1(min(errors) - log_error)) if errors else None,
    )


def _find_crossing(times: Floats, errors: Floats, target: float) -> float:
    """The time from which the errors stay at or below `target`, or infinity."""
    above = np.flatnonzero(errors > target)
    if not len(above):
        return float(times[0])
    if (last := above[-1]) == len(times) - 1:
        return np.inf
    return float(np.interp(target, errors[[last + 1, last]], times[[last + 1, last]]))

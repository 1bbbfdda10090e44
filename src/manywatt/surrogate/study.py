"""The method of Paone et al. (DATE 2013, section III): does a fast simulator help a network?

The paper's LL (low level) is the accurate simulator, here `high`. Its HL is `low`.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from manywatt.arrays import Floats, Ints
from manywatt.errors import InputError
from manywatt.progress import Progress, ignore_progress
from manywatt.runs import Journal, run_jobs
from manywatt.surrogate.ensemble import Ensemble
from manywatt.surrogate.fitting import MAX_HIGH_ROWS
from manywatt.surrogate.low_fidelity import LowFidelityModel
from manywatt.surrogate.network import FlagNetwork, NetworkShape
from manywatt.surrogate.samples import Columns, Names, Samples, Table
from manywatt.surrogate.study_result import StudyResult, analyse_trials
from manywatt.surrogate.validation import compute_interval, compute_relative_error_percent
from manywatt.threads import limit_blas_threads

MIN_PAIRED_DESIGNS = 10
TRIAL_LIMIT = 100_000

_BLEND_SAMPLES = 5
_BLEND_TEST_ROWS = 5000


@dataclass(frozen=True)
class Grid:
    """The settings to try, by default those of the paper's Table II, each `repeats` times."""

    layers: Sequence[int] = (1, 2, 3, 4, 5)
    neurons: Sequence[int] = (1, 2, 3, 4, 5)
    high_percent: Sequence[float] = (2, 4, 6, 8, 10)
    low_percent: Sequence[float] = (0, 50, 100)
    repeats: int = 1

    def __post_init__(self) -> None:
        axes = (self.layers, self.neurons, self.high_percent, self.low_percent)
        if any(len(set(axis)) < len(axis) for axis in axes):
            raise InputError("the grid lists a value twice.")
        if not 1 <= math.prod(map(len, axes)) * self.repeats <= TRIAL_LIMIT:
            raise InputError(f"the grid must have 1 to {TRIAL_LIMIT:,} trials.")
        if not all(0 < percent < 100 for percent in self.high_percent):
            raise InputError("the slow percentages must lie above 0 and below 100.")
        if not (
            all(0 <= p <= 100 for p in self.low_percent)
            and min(self.low_percent) == 0 < max(self.low_percent)
        ):
            raise InputError("the fast percentages must lie from 0 to 100, with 0 and one other.")


class _StudyData(NamedTuple):
    points: Floats
    low: Floats
    high: Floats


class _SampleJob(NamedTuple):
    """One sample of slow runs, tried with each fraction of fast runs. No shape: the blend."""

    data: _StudyData
    shape: NetworkShape | None
    high_percent: float
    low_percents: Sequence[float]
    seed: tuple[int, int]


def study_fidelities(
    table: Table,
    *,
    parameters: Names,
    low: str,
    high: str,
    grid: Grid | None = None,
    low_cost: float = 0.001,
    categorical: Sequence[str] = (),
    ordered: Mapping[str, Sequence[str]] | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress = ignore_progress,
) -> StudyResult:
    """Train a network for each setting of the grid, and score it on the slow results it never saw.

    Args:
        table: A frame, or a CSV or Parquet file, with a row for each design.
        parameters: The columns of the design parameters.
        low: The column of the fast simulator's results.
        high: The column of the slow simulator's results.
        grid: The settings to try. Default: the paper's.
        low_cost: The time of a fast run divided by that of a slow run.
        categorical: Numeric parameters that have no order.
        ordered: The levels, in order, of text parameters that have an order.
        seed: The random seed of the samples and the networks' initial weights.
        workers: The number of processes. Default: one for each core.
        progress: Called after each sample.
    """
    grid = grid or Grid()
    if not 0 <= low_cost <= 1e6:
        raise InputError(f"the cost of a fast run is {low_cost}, but must be 0 or more.")
    columns = Columns.from_names(parameters, low, high)
    samples = Samples.from_table(
        table, columns, categorical=categorical, ordered=ordered, seed=seed
    )
    data = _StudyData(samples.points, samples.low[:, 0], samples.high[:, 0])
    paired = ~np.isnan(data.low) & ~np.isnan(data.high)
    if paired.sum() < MIN_PAIRED_DESIGNS:
        raise InputError(
            f"{samples.source}: {paired.sum()} designs have both {low} and {high}, "
            f"but a study needs at least {MIN_PAIRED_DESIGNS}."
        )
    if (data.high == 0).any():
        raise InputError(f"{samples.source}: {high} is 0 in a row, which has no relative error.")

    shapes = [NetworkShape(*size) for size in itertools.product(grid.layers, grid.neurons)]
    settings = itertools.product(
        [*shapes * grid.repeats, *[None] * _BLEND_SAMPLES], grid.high_percent
    )
    jobs = {
        str(index): _SampleJob(data, shape, percent, grid.low_percent, (seed, index))
        for index, (shape, percent) in enumerate(settings)
    }
    with Journal(None, {}) as journal:
        results = run_jobs(
            _run_sample, jobs, journal, workers=workers, progress=progress, stage="Samples"
        )
    trials = pl.DataFrame(
        [trial for key in jobs for trial in results[key]], infer_schema_length=None
    )
    runs = pl.col("high_runs") + low_cost * pl.col("low_runs")
    trials = trials.with_columns(time_percent=100 * runs / int((~np.isnan(data.high)).sum()))
    return analyse_trials(trials, data.low[paired], data.high[paired], columns)


def _run_sample(job: _SampleJob) -> list[dict[str, float | str | None]]:
    points, low, high = job.data
    rng = np.random.default_rng(job.seed)
    high_order, low_order = (
        rng.permutation(np.flatnonzero(~np.isnan(values))) for values in (high, low)
    )
    high_run_count = int(
        np.clip(round(len(high_order) * job.high_percent / 100), 2, len(high_order) - 1)
    )
    trials: list[dict[str, float | str | None]] = []
    for low_percent in job.low_percents:
        low_rows = low_order[: math.ceil(len(low_order) * low_percent / 100)]
        training = _StudyData(
            points, _keep_rows(low, low_rows), _keep_rows(high, high_order[:high_run_count])
        )
        with limit_blas_threads():
            if job.shape is None:
                test_rows = high_order[high_run_count : high_run_count + _BLEND_TEST_ROWS]
                prediction = _predict_with_ensemble(training, test_rows)
            else:
                test_rows = high_order[high_run_count:]
                network = FlagNetwork.fit(*training, shape=job.shape, seed=int(rng.integers(2**32)))
                prediction = network.predict_values(points[test_rows])
        trials.append(
            {
                "model": "flag-network" if job.shape else "blend",
                "layers": job.shape.layers if job.shape else None,
                "neurons": job.shape.neurons if job.shape else None,
                "high_percent": float(job.high_percent),
                "low_percent": float(low_percent),
                "high_runs": high_run_count,
                "low_runs": len(low_rows),
                "error_percent": compute_relative_error_percent(prediction, high[test_rows]),
            }
        )
    return trials


def _keep_rows(values: Floats, rows: Ints) -> Floats:
    masked_values = np.full(len(values), np.nan)
    masked_values[rows] = values[rows]
    return masked_values


def _predict_with_ensemble(training: _StudyData, test_rows: Ints) -> Floats:
    low = training.low[:, None][:, : int(not np.isnan(training.low).all())]
    low_model = LowFidelityModel.fit(training.points, low)
    training_rows = np.flatnonzero(~np.isnan(training.high))[:MAX_HIGH_ROWS]
    ensemble = Ensemble.fit(
        low_model.impute_rows(training.points[training_rows], low[training_rows]),
        training.high[training_rows],
        low_model,
    )
    return compute_interval(
        ensemble,
        ensemble.predict(low_model.impute_rows(training.points[test_rows], low[test_rows])),
    ).prediction

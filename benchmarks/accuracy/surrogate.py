"""The surrogate against its peers on the two-fidelity tables: `python surrogate.py CACHE`.

CACHE holds the runs of SMT's MFK; missing ones are made (see surrogate_peers.py). Further
arguments replace the seeds 0 to 4, and MFK is then left out.
"""

import sys
import warnings

import numpy as np
import polars as pl
from design_spaces import compute_ranks
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from surrogate_peers import (
    CASES,
    FAST_ROWS,
    SEEDS,
    compute_error_percent,
    load_complete_rows,
    load_mfk_run,
)

from manywatt.surrogate import fit_surrogate

USELESS_LOW = ("spector_mm", "time", 59)
FURTHER = (
    ("spector_mm", "ram", 30),
    ("spector_sobel", "ram", 20),
    ("spector_dct", "ram", 20),
    ("spector_sobel", "dsp", 30),
)


def measure_surrogate(table, metric, count, seed, model="blend", fast_rows=None):
    """The error, the share of rows within their intervals, and the model's own error."""
    frame, parameters = load_complete_rows(table, metric)
    frame = frame[np.random.default_rng(seed).permutation(len(frame))]
    low, high, row = f"{metric}_lo", f"{metric}_hi", pl.int_range(pl.len())
    truth = frame[high].to_numpy()[count:]
    observed = frame.with_columns(
        pl.when(row < count).then(high), pl.when(row < (fast_rows or len(frame))).then(low)
    )
    surrogate = fit_surrogate(observed, parameters=parameters, low=low, high=high, model=model)
    prediction, lower, upper = surrogate.predict(observed[count:]).to_numpy().T
    coverage = 100 * np.mean((lower <= truth) & (truth <= upper))
    return (
        compute_error_percent(prediction, truth),
        coverage,
        surrogate.metrics[0].measured.error_percent,
    )


def measure_line_and_gp(table, metric, count, seed):
    """A log-log line, and scikit-learn's GP on the parameters and the low value for the rest."""
    frame, parameters = load_complete_rows(table, metric)
    low, high = np.log(frame.select(f"{metric}_lo", f"{metric}_hi").to_numpy()).T
    inputs = np.column_stack((compute_ranks(frame, parameters), low))
    inputs = (inputs - inputs.min(axis=0)) / np.ptp(inputs, axis=0)
    sample, test_rows = np.split(np.random.default_rng(seed).permutation(len(frame)), [count])
    linear_fit = np.polyval(np.polyfit(low[sample], high[sample], 1), low)
    kernel = ConstantKernel() * Matern(np.ones(inputs.shape[1]), nu=2.5) + WhiteKernel(1e-2)
    with warnings.catch_warnings(action="ignore"):
        process = GaussianProcessRegressor(kernel, normalize_y=True)
        process.fit(inputs[sample], (high - linear_fit)[sample])
    return compute_error_percent(
        np.exp(linear_fit[test_rows] + process.predict(inputs[test_rows])), np.exp(high[test_rows])
    )


def measure_case(cache_directory, case, seeds):
    full_scores = np.array([measure_surrogate(*case, seed) for seed in seeds])
    limited_scores = np.array(
        [measure_surrogate(*case, seed, fast_rows=FAST_ROWS) for seed in seeds]
    )
    with_mfk = case in CASES and seeds == SEEDS
    return {
        "High only": np.median([measure_surrogate(*case, seed, "high-only")[0] for seed in seeds]),
        "Flag network": np.median(
            [measure_surrogate(*case, seed, "flag-network")[0] for seed in seeds]
        ),
        "MFK": np.median(
            [load_mfk_run(cache_directory, *case, mfk_seed)["error"] for mfk_seed in seeds]
        )
        if with_mfk
        else np.nan,
        "Line + GP": np.median([measure_line_and_gp(*case, seed) for seed in seeds]),
        "Default": np.median(full_scores[:, 0]),
        "Its own estimate": np.median(full_scores[:, 2]),
        "Coverage": full_scores[:, 1].mean(),
        "Default, 150 fast rows": np.median(limited_scores[:, 0]),
        "Coverage, 150": limited_scores[:, 1].mean(),
    }


def print_row(label, values):
    cells = ["" if np.isnan(value) else f"{value:.3g}" for value in values]
    print("|", " | ".join([label, *cells]), "|", flush=True)


if __name__ == "__main__":
    selected_seeds = [int(argument) for argument in sys.argv[2:]] or SEEDS
    rows = []
    for case in (*CASES, USELESS_LOW, *(FURTHER if selected_seeds == SEEDS else ())):
        rows.append(measure_case(sys.argv[1], case, selected_seeds))
        if len(rows) == 1:
            print("| Table, metric, slow runs |", " | ".join(rows[0]), "|\n" + "|---" * 10 + "|")
        print_row(", ".join(map(str, case)), rows[-1].values())
        if len(rows) == len(CASES):
            print_row(
                "Geometric mean",
                np.exp(np.log([list(scores.values()) for scores in rows]).mean(axis=0)),
            )

"""How often the 90% intervals hold on the hls_* tables: `python surrogate_coverage.py`.

In range, the slow runs are a random sample. Out of range, they are a sample of the designs outside
the largest third of one parameter's range, and the test designs are those inside it.
"""

import itertools

import numpy as np
import polars as pl
from design_spaces import load_table

from manywatt.surrogate import fit_surrogate

TABLES = ("hls_atax", "hls_gemm", "hls_mvt")
METRICS = {"lut_hi": ["lut_lo"], "ff_hi": ["ff_lo"], "power_mw_hi": []}
SLOW_RUNS = 40


def measure_coverage(frame, parameters, high, held_out, seed):
    """The coverage in per cent, and the median of upper over lower.

    The model sees no result of a held-out design, not even a fast one.
    """
    frame = frame[np.random.default_rng(seed).permutation(len(frame))]
    if held_out is None:
        training, test = frame, frame[SLOW_RUNS:]
    else:
        column = frame[held_out]
        is_held_out = column > column.max() - (column.max() - column.min()) / 3
        training, test = frame.filter(~is_held_out), frame.filter(is_held_out)
    training = training.with_columns(pl.when(pl.int_range(pl.len()) < SLOW_RUNS).then(high))
    surrogate = fit_surrogate(training, parameters=parameters, low=METRICS[high], high=high)
    statistics = []
    for queries in (test, test[parameters]):
        _, lower, upper = surrogate.predict(queries).to_numpy().T
        truth = test[high].to_numpy()
        statistics += [100 * np.mean((lower <= truth) & (truth <= upper)), np.median(upper / lower)]
    return statistics


def print_table():
    print("| Table | Test designs | Coverage (least) | Upper / lower | Without fast results |")
    print("|---" * 5 + "|")
    for table in TABLES:
        frame, parameters = load_table(table)
        numeric = [name for name in parameters if frame[name].dtype.is_numeric()]
        for label, held_out in (("in range", [None] * len(numeric)), ("out of range", numeric)):
            cases = itertools.product(METRICS, enumerate(held_out))
            statistics = np.array(
                [
                    measure_coverage(frame, parameters, high, name, seed)
                    for high, (seed, name) in cases
                ]
            )
            coverage, ratio, no_fast, _ = statistics.T
            print(
                f"| {table} | {label} | {coverage.mean():.0f} ({coverage.min():.0f}) |",
                f"{np.median(ratio):.2f} | {no_fast.mean():.0f} ({no_fast.min():.0f}) |",
                flush=True,
            )


if __name__ == "__main__":
    print_table()

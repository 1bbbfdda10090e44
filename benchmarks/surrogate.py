"""Fitting and using a surrogate, and its fit beside SMT's multi-fidelity kriging."""

import importlib.util
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Case, Table, format_duration, measure_seconds
from manywatt.surrogate import fit_surrogate, load_surrogate

PARAMETERS = [f"p{index}" for index in range(8)]
COLUMNS = ["--params", ",".join(PARAMETERS), "--low", "fast", "--high", "slow"]


def generate_cases(directory):
    for slow_rows in (100, 1000):
        table = simulate_table(10 * slow_rows, slow_rows)
        table.write_csv(directory / "runs.csv")
        yield Case(
            "Fit, with cross-validation",
            f"{slow_rows:,} slow and {10 * slow_rows:,} fast runs",
            call=partial(fit_surrogate, table, parameters=PARAMETERS, low="fast", high="slow"),
            command=["surrogate", "fit", "runs.csv", *COLUMNS, "--out", f"{slow_rows}.model"],
        )
    surrogate = load_surrogate(directory / "100.model")
    for feature, dropped in (("Predict", []), ("Predict without fast results", ["fast"])):
        for row_count in (10_000, 100_000):
            table = simulate_table(row_count, 0, seed=1).drop("slow", *dropped)
            table.write_csv(directory / "new.csv")
            command = ["surrogate", "predict", "100.model", "new.csv", "--out", "predicted.csv"]
            yield Case(feature, f"{row_count:,} rows", partial(surrogate.predict, table), command)
    simulate_table(486, 486).write_csv(directory / "all.csv")
    yield Case(
        "Study, 375 networks", "486 designs", command=["surrogate", "study", "all.csv", *COLUMNS]
    )


def compare_peers(directory):
    title, header = "Fit against SMT's MFK", ["Table", "Slow runs", "MFK", "Manywatt", "Ratio"]
    if not (importlib.util.find_spec("smt") and os.environ.get("MANYWATT_REFERENCE_DATA")):
        yield Table(title, header, [], "Not measured: it needs SMT and MANYWATT_REFERENCE_DATA.")
        return
    sys.path.append(str(Path(__file__).with_name("accuracy")))
    from surrogate_peers import CASES, FAST_ROWS, load_complete_rows, run_mfk

    rows = []
    for table, metric, count in (CASES[0], CASES[-1]):
        frame, parameters = load_complete_rows(table, metric)
        frame = frame[np.random.default_rng(0).permutation(len(frame))[:FAST_ROWS]]
        low, high = f"{metric}_lo", f"{metric}_hi"
        frame = frame.with_columns(pl.when(pl.int_range(pl.len()) < count).then(high))
        manywatt_s = measure_seconds(
            partial(fit_surrogate, frame, parameters=parameters, low=low, high=high)
        )
        mfk_s = run_mfk(table, metric, count, 0)["fit_s"]
        rows.append(
            [table, count, format_duration(mfk_s), format_duration(manywatt_s), mfk_s / manywatt_s]
        )
    note = (
        f"Both have {FAST_ROWS} fast runs and one thread. MFK has its default of ten optimiser "
        "starts. Manywatt's time includes five-fold cross-validation."
    )
    yield Table(title, header, rows, note)


def simulate_table(row_count, slow_rows, seed=0):
    rng = np.random.default_rng(seed)
    sizes = 2 ** rng.integers(0, 6, (row_count, len(PARAMETERS)))
    fast = 1e3 / np.sqrt(sizes[:, :3].prod(axis=1)) + sizes[:, 3:].sum(axis=1) + sizes[:, 0] % 3
    slow = fast**1.1 * (1 + (sizes[:, 1] > sizes[:, 4]) / 5) * rng.lognormal(0, 0.02, row_count)
    slow[slow_rows:] = np.nan
    frame = pl.DataFrame(sizes, PARAMETERS, orient="row")
    return frame.with_columns(fast=fast, slow=slow).fill_nan(None)

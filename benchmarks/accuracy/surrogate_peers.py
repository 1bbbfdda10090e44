"""SMT's multi-fidelity kriging on the two-fidelity tables: `python surrogate_peers.py CACHE`."""

import sys
import time
import warnings

import numpy as np
from design_spaces import compute_ranks, load_or_compute, load_table

CASES = (
    ("spector_mm", "logic", 59),
    ("spector_sobel", "logic", 69),
    ("spector_dct", "logic", 11),
    ("gpu_convolution", "time", 100),
)
FAST_ROWS = 150
SEEDS = range(5)


def load_complete_rows(table, metric):
    frame, parameters = load_table(table)
    return frame.drop_nulls([f"{metric}_lo", f"{metric}_hi"]), parameters


def compute_error_percent(prediction, truth):
    return float(100 * np.sqrt(np.mean((prediction / truth - 1) ** 2)))


def run_mfk(table, metric, count, seed):
    """MFK's error on the rows not sampled, and the CPU time of its fit."""
    from smt.applications import MFK

    warnings.simplefilter("ignore")
    frame, parameters = load_complete_rows(table, metric)
    grid = compute_ranks(frame, parameters)
    points = grid / grid.max(axis=0)
    low, high = np.log(frame.select(f"{metric}_lo", f"{metric}_hi").to_numpy()).T
    order = np.random.default_rng(seed).permutation(len(frame))
    fast_rows, sample, test_rows = order[:FAST_ROWS], order[:count], order[count:]
    for start_count in (10, 1):  # one start in ten can meet a singular matrix, which ends the fit
        model = MFK(theta0=[1.0] * len(parameters), n_start=start_count, print_global=False)
        model.set_training_values(points[fast_rows], low[fast_rows], name=0)
        model.set_training_values(points[sample], high[sample])
        start_s = time.process_time()
        try:
            model.train()
        except KeyError, TypeError, ValueError, np.linalg.LinAlgError:
            continue
        fit_s = time.process_time() - start_s
        prediction = np.exp(model.predict_values(points[test_rows]).ravel())
        error = compute_error_percent(prediction, np.exp(high[test_rows]))
        return {"error": error, "fit_s": fit_s, "starts": start_count}
    return None


def load_mfk_run(cache_directory, table, metric, count, seed):
    return load_or_compute(
        cache_directory, f"mfk-{table}-{seed}", lambda: run_mfk(table, metric, count, seed)
    )


if __name__ == "__main__":
    for run_seed in SEEDS:
        for case in CASES:
            print(case, run_seed, load_mfk_run(sys.argv[1], *case, run_seed), flush=True)

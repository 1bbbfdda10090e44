"""`explore` with a fast simulator: `python explore_two_fidelities.py CACHE [SEEDS]`.

The fast results are the compiler's estimates. To measure another version, put its source on
PYTHONPATH and give it another CACHE.
"""

import sys
import tempfile

import numpy as np
from design_spaces import load_or_compute, load_table
from explore_problems import TableProblem

import manywatt.explore

TABLES = ("spector_dct", "spector_mm", "spector_sobel")
METRICS = ("logic", "time")
RUN_COUNTS = (10, 15, 20)


def run_search(table, seed):
    """Return the objectives of each slow run, in order."""
    frame, parameters = load_table(table)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.write_csv(file.name)
        low, high = (
            {"table": file.name, "columns": {name: f"{name}_{suffix}" for name in METRICS}}
            for suffix in ("lo", "hi")
        )
        study = {"minimize": METRICS, "candidates": file.name, "candidate_columns": parameters}
        study |= {"low": low, "high": high | {"budget": RUN_COUNTS[-1]}}
        return manywatt.explore.explore(study, seed=seed).runs[METRICS].rows()


def print_table(cache_directory, seed_count=10):
    """Print the mean ADRS in per cent, and the median in brackets."""
    print("| Table |", " | ".join(f"{count} slow runs" for count in RUN_COUNTS), "|")
    print("|---" * (1 + len(RUN_COUNTS)) + "|")
    for table in TABLES:
        problem = TableProblem(table, "table", RUN_COUNTS[-1], [f"{name}_hi" for name in METRICS])
        runs = [
            load_or_compute(
                cache_directory, f"{table}-{seed}", lambda job=(table, seed): run_search(*job)
            )
            for seed in range(int(seed_count))
        ]
        scores = ([problem.compute_score(run[:count]) for run in runs] for count in RUN_COUNTS)
        cells = (f"{np.mean(sample):.1f} ({np.median(sample):.1f})" for sample in scores)
        print(f"| {table} | {' | '.join(cells)} |")


if __name__ == "__main__":
    print_table(*sys.argv[1:])

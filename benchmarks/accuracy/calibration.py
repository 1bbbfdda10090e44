"""Calibrate on some measured RK3399 mappings, and report the error on the rest.

python -m benchmarks.accuracy.calibration DIRECTORY [--runs 5 10 30] [--splits 10]

DIRECTORY holds rk3399.toml and, for each network, NAME.dot, NAME-profile.csv, NAME-mappings.csv
and NAME-measured.csv.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl

from manywatt.chip import read_chip
from manywatt.graphs import ReadOptions, read_graph
from manywatt.mapping import calibrate_chip, evaluate_solution, pose, read_mappings

OUTPUTS = ["makespan_s", "energy_j"]


def compute_errors(problem, solutions, measured):
    """The mean absolute relative error of time and of energy."""
    evaluations = (evaluate_solution(problem, solutions[name]) for name in measured["mapping"])
    predicted = np.array(
        [(evaluation.makespan_s, evaluation.energy_j) for evaluation in evaluations]
    )
    return abs(predicted / measured[OUTPUTS].to_numpy() - 1).mean(axis=0)


def format_errors(errors):
    return ", ".join(f"{error:.1%}" for error in errors)


def measure_network(directory, name, run_counts, split_count):
    options = ReadOptions(profile=directory / f"{name}-profile.csv")
    graph = read_graph(directory / f"{name}.dot", options=options)
    problem = pose(graph, chip=read_chip(directory / "rk3399.toml"), deadline_s=np.inf)
    solutions = read_mappings(directory / f"{name}-mappings.csv", problem)
    measured = pl.read_csv(
        directory / f"{name}-measured.csv", schema_overrides={"mapping": pl.String}
    )
    uncalibrated = format_errors(compute_errors(problem, solutions, measured))
    for run_count in run_counts:
        errors, estimates, cpu_s = [], [], []
        for seed in range(split_count):
            shuffled = measured[np.random.default_rng(seed).permutation(measured.height)]
            start_s = time.process_time()
            calibration = calibrate_chip(problem, solutions, shuffled[:run_count])
            cpu_s.append(time.process_time() - start_s)
            fitted = pose(graph, chip=calibration.chip, deadline_s=np.inf)
            errors.append(compute_errors(fitted, solutions, shuffled[run_count:]))
            estimates.append([calibration.compute_error(output) for output in OUTPUTS])
        statistics = np.median(errors, axis=0), np.max(errors, axis=0), np.median(estimates, axis=0)
        cells = name, str(run_count), uncalibrated, *map(format_errors, statistics)
        print(f"| {' | '.join(cells)} | {np.median(cpu_s):.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--runs", type=int, nargs="+", default=[5, 10, 30])
    parser.add_argument("--splits", type=int, default=10)
    arguments = parser.parse_args()
    print("| Network | Runs | Uncalibrated | Median | Worst | Cross-validated | CPU s |")
    print("|---|---|---|---|---|---|---|")
    for path in sorted(arguments.directory.glob("*.dot")):
        measure_network(arguments.directory, path.stem, arguments.runs, arguments.splits)


if __name__ == "__main__":
    main()

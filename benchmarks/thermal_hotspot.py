"""`manywatt hotspot` against HotSpot, command against command.

    python -m benchmarks.thermal_hotspot steady|transient HOTSPOT_CASES RK4_BUILD SUPERLU_BUILD

HOTSPOT_CASES holds the directories `ev6_gcc`, `stack2_plain` and `ev6_3d_detailed`, each with
HotSpot's example files and a `case.config`.
"""

import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import Table, format_duration, measure_seconds
from manywatt import thermal

MANYWATT = [sys.executable, "-m", "manywatt", "hotspot", "--overwrite"]
STEADY_CASES = [("ev6_gcc", 64), ("ev6_gcc", 128), ("stack2_plain", 64), ("ev6_3d_detailed", 64)]
ROW_COUNT = 10_000


def list_arguments(case, side):
    layers = next(case.glob("*.lcf"), None)
    arguments = ["-c", "case.config", "-grid_rows", side, "-grid_cols", side]
    arguments += ["-grid_layer_file", layers] if layers else ["-f", next(case.glob("*.flp"))]
    return arguments + ["-detailed_3D", "on"] * ("detailed" in case.name)


def time_command(command, directory, timeout_s=None):
    """Return the wall time, or infinity after `timeout_s`."""
    start_s = time.perf_counter()
    try:
        arguments = list(map(str, command))
        subprocess.run(arguments, cwd=directory, capture_output=True, check=True, timeout=timeout_s)
    except subprocess.TimeoutExpired:
        return math.inf
    return time.perf_counter() - start_s


def time_manywatt(arguments, directory):
    return statistics.median(time_command([*MANYWATT, *arguments], directory) for _ in range(3))


def compare_steady(cases, programs, temporary_directory):
    rows = []
    for name, side in STEADY_CASES:
        case, best_s = cases / name, None
        arguments = [*list_arguments(case, side), "-p", next(case.glob("*.ptrace"))]
        arguments += ["-model_type", "grid", "-steady_file"]
        # The iterative build is the faster one, except that it has no multigrid for `detailed_3D`.
        for index, program in enumerate(programs[:: -1 if "detailed" in name else 1]):
            path = temporary_directory / f"{index}.steady"
            if (time_s := time_command([program, *arguments, path], case, best_s)) < math.inf:
                best_s, expected_k = min(time_s, best_s or time_s), np.loadtxt(path, usecols=1)
        manywatt_s = time_manywatt([*arguments, temporary_directory / "own.steady"], case)
        difference_k = np.abs(
            np.loadtxt(temporary_directory / "own.steady", usecols=1) - expected_k
        ).max()
        times = format_duration(best_s), format_duration(manywatt_s), best_s / manywatt_s
        rows.append([f"{name}, {side}x{side}", *times, difference_k])
    header = ["Case", "HotSpot's faster build", "Manywatt", "Ratio", "Largest difference, K"]
    return Table("Steady state", header, rows)


def compare_transient(cases, programs, temporary_directory):
    """HotSpot's time for a row is the difference between two prefixes of the trace."""
    case, rows = cases / "ev6_gcc", []
    names, *lines = (case / "gcc.ptrace").read_text().splitlines()
    power_w = np.resize(np.loadtxt(lines), (ROW_COUNT, len(names.split())))
    power_w *= np.random.default_rng(0).uniform(0.5, 1.5, power_w.shape)

    def write_prefix(row_count):
        np.savetxt(
            temporary_directory / "a.ptrace", power_w[:row_count], "%.5g", header=names, comments=""
        )

    for model, program, prefix_count in ("block", programs[0], 50), ("grid", programs[1], 16):
        arguments = [*list_arguments(case, 64), "-model_type", model, "-sampling_intvl", 0.01]
        arguments += [
            "-p",
            temporary_directory / "a.ptrace",
            "-o",
            temporary_directory / "a.ttrace",
        ]
        times_s = []
        for row_count in 1, 1 + prefix_count:
            write_prefix(row_count)
            times_s.append(time_command([program, *arguments], case))
        row_s = (times_s[1] - times_s[0]) / prefix_count
        write_prefix(ROW_COUNT)
        label = f"{ROW_COUNT:,} rows, {model} model"
        rows.append((label, row_s * ROW_COUNT, time_manywatt(arguments, case)))
    package = thermal.read_package(case / "case.config", floorplan=case / "ev6.flp")
    for method in "reduced", "full":
        stepper = thermal.Stepper(package, shape=(64, 64), method=method)

        def step_grid(stepper=stepper):
            stepper.advance_time(power_w[0], 0.01)
            return stepper.temperature_k

        rows.append(
            (f"One full-grid step from Python, {method}", row_s, measure_seconds(step_grid))
        )
    cells = [
        [name, format_duration(hotspot_s), format_duration(manywatt_s), hotspot_s / manywatt_s]
        for name, hotspot_s, manywatt_s in rows
    ]
    return Table("Transients of ev6 at 64x64", ["Case", "HotSpot", "Manywatt", "Ratio"], cells)


if __name__ == "__main__":
    compare = {"steady": compare_steady, "transient": compare_transient}[sys.argv[1]]
    cases_directory, *builds = (Path(name).resolve() for name in sys.argv[2:])
    with tempfile.TemporaryDirectory() as temporary:
        print(compare(cases_directory, builds, Path(temporary)).format_markdown())

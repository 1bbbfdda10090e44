"""The commands other than the searches, at a usual size and at ten times that size."""

import re
import sys
from itertools import batched

import numpy as np
import polars as pl

from benchmarks import advisor, evaluation, powermap, surrogate, thermal
from benchmarks.accuracy.thermal_inversion import PACKAGED, add_noise
from benchmarks.harness import Case, Table, measure_command
from manywatt.chip import read_chip
from manywatt.graphs import layrpred, samepred, write_graph
from manywatt.mapping import evaluate_mappings, map_graph, pose, write_design
from manywatt.thermal import write_package

SCALES = (1, 10)
ARGUMENTS = {
    "clusters": "app.stg --chip odroid-xu3 --noc ideal",
    "sweeps": "--features features.csv --costs costs.csv",
    "columns": " ".join(surrogate.COLUMNS),
    "chip": "--floorplan chip.flp --power chip.ptrace",
    "camera": "image.npy --package package.toml --die-mm 12x12 --unit K",
    "train": "--features maps/train-features.csv --maps maps/train-maps.npy",
}
# The arguments, the usual size and what it counts. `chip list` and `chip show` have no size.
COMMANDS = [
    ("graph generate samepred --tasks {size} --out big.stg", 10_000, "tasks"),
    ("graph info big.stg", 10_000, "tasks"),
    ("graph convert big.stg --out big.dot", 10_000, "tasks"),
    ("evaluate {clusters} --mapping mappings.csv --out results.csv", 100, "tasks, 1,000 mappings"),
    ("check design.json", 1600, "tasks"),
    *(
        (f"export design.json --to {name} --out {name}.{suffix}", 1600, "tasks")
        for name, suffix in (
            ("csv", "csv"),
            ("perfetto", "json"),
            ("noxim", "txt"),
            ("hotspot", "flp"),
        )
    ),
    ("chip import points.csv --out chip.toml", 30, "operating points"),
    (
        "chip calibrate {clusters} --mapping tried.csv --measured measured.csv --out fit.toml",
        100,
        "tasks",
    ),
    ("advisor train {sweeps} --out advisor.model", 500, "instances"),
    ("advisor predict advisor.model --features features.csv --out picks.csv", 500, "instances"),
    ("advisor evaluate advisor.model {sweeps}", 500, "instances"),
    ("surrogate fit runs.csv {columns} --out runs.model", 100, "slow runs"),
    ("surrogate predict runs.model runs.csv --out predicted.csv", 1000, "rows"),
    ("surrogate study all.csv {columns} --layers 1 --neurons 5 --workers 1", 200, "designs"),
    ("ask study.toml --out asked.csv", 1000, "candidates"),
    ("tell study.toml 1 slow=5 --out asked.csv", 1000, "candidates"),
    ("thermal solve {chip} --grid {side}x{side} --out T.npy", 128**2, "cells"),
    ("thermal transient {chip} --grid 32x32 --interval 1e-3 --out T.csv", 10_000, "rows"),
    ("hotspot -f chip.flp -p chip.ptrace -o T.ttrace", 10_000, "rows"),
    ("thermal invert {camera} --out P.npy", 128**2, "pixels"),
    ("thermal calibrate {camera} --watts 30", 128**2, "pixels"),
    ("thermal sensors sensors.csv --package package.toml --floorplan chip.flp", 20, "sensors"),
    ("thermal design design.json", 1600, "tasks"),
    ("workload features {logs} --out workloads.csv", 100, "models"),
    ("powermap simulate --out maps --workloads {size} --side 64", 200, "maps"),
    ("powermap train {train} --out power.model", 200, "maps"),
    ("powermap predict power.model --features maps/train-features.csv --out maps.npy", 200, "maps"),
    ("powermap evaluate power.model {train}", 200, "maps"),
]


def generate_cases(directory):
    logs = {}
    for scale in SCALES:
        (inputs := directory / str(scale)).mkdir()
        write_mapping_inputs(inputs, scale)
        write_learning_inputs(inputs, scale)
        write_thermal_inputs(inputs, scale)
        logs[scale] = " ".join(path.name for path in powermap.write_reports(inputs, 100 * scale))
    for template, size, noun in COMMANDS:
        for scale in SCALES:
            values = {
                "size": size * scale,
                "side": round((size * scale) ** 0.5),
                "logs": logs[scale],
            }
            command = template.format(**ARGUMENTS, **values).split()
            name = re.match(r"\w+( [a-z]+(?= ))?", template)[0]
            name += "".join(re.findall(r" --to \w+", template))
            yield Case(f"`{name}`", f"{size:,} {noun}", command=command)


def time_cases(title, cases, directory):
    rows = []
    for pair in batched(cases, len(SCALES), strict=True):
        usual, large = (
            measure_command(case, directory / str(scale))
            for case, scale in zip(pair, SCALES, strict=True)
        )
        usual_cells = f"{usual.cpu_s:.2g} s", f"{usual.peak_bytes / 2**20:,.0f} MB"
        ratios = (f"{after / before:.1f}" for before, after in zip(usual, large, strict=True))
        rows.append([pair[0].feature, pair[0].size, *usual_cells, *ratios])
        print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    header = ["Command", "Usual size", "CPU time", "Peak memory"]
    return Table(title, [*header, "CPU ratio", "Wall ratio", "Memory ratio"], rows)


def compare_peers(directory):
    """The peak memory of `check` against its file, raw and above that for a design of 100 tasks."""
    rows, peaks_mb = [], []
    for task_count in (100, 16_000, 50_000):
        write_nominal_design(directory / "design.json", task_count)
        usage = measure_command(Case("check", "", command=["check", "design.json"]), directory)
        file_mb = (directory / "design.json").stat().st_size / 2**20
        peaks_mb.append(usage.peak_bytes / 2**20)
        ratios = [(peaks_mb[-1] - base) / file_mb if rows else None for base in (0, peaks_mb[0])]
        rows.append([f"{task_count:,}", file_mb, peaks_mb[-1], *ratios])
    header = ["Tasks", "File, MB", "Peak, MB", "Times the file", "Above the smallest design's"]
    yield Table("Memory of `check`", header, rows)


def write_nominal_design(path, task_count):
    problem = pose(layrpred(task_count, 4, seed=1))
    write_design(map_graph(problem, config="nominal", dies=0).design, path)


def write_mapping_inputs(directory, scale):
    write_nominal_design(directory / "design.json", 1600 * scale)
    graph = samepred(100 * scale)
    write_graph(graph, directory / "app.stg")
    mappings = evaluation.draw_mappings(graph, "odroid-xu3")
    mappings.write_csv(directory / "mappings.csv")
    tried = mappings.filter(pl.col("mapping") < 40)
    tried.write_csv(directory / "tried.csv")
    results = evaluate_mappings(pose(graph, chip=read_chip("odroid-xu3"), noc="ideal"), tried)
    measured = results.select("mapping", pl.col("makespan_s", "energy_j") * 1.1)
    measured.write_csv(directory / "measured.csv")
    mhz = np.linspace(200, 2000, 30 * scale)
    points = {"cluster": "cpu", "cores": 4, "frequency_mhz": mhz, "power_mw": mhz**2 / 1000}
    pl.DataFrame(points).write_csv(directory / "points.csv")


def write_learning_inputs(directory, scale):
    for name, table in zip(
        ("features", "costs"), advisor.generate_tables(500 * scale), strict=True
    ):
        table.write_csv(directory / f"{name}.csv")
    runs = surrogate.simulate_table(1000 * scale, 100 * scale)
    runs.write_csv(directory / "runs.csv")
    runs.select(surrogate.PARAMETERS).write_csv(directory / "candidates.csv")
    surrogate.simulate_table(200 * scale, 200 * scale).write_csv(directory / "all.csv")
    study = 'minimize = ["slow"]\ncandidates = "candidates.csv"\n[high]\nbudget = 20\n'
    (directory / "study.toml").write_text(study)


def write_thermal_inputs(directory, scale):
    rng = np.random.default_rng(0)
    thermal.write_chip(directory, 30, 10_000 * scale, rng)
    write_package(PACKAGED, directory / "package.toml")
    image_k = thermal.solve_chip(directory, round(128 * scale**0.5)).temperature_k[0]
    np.save(directory / "image.npy", add_noise(image_k, rng))
    row, column = rng.integers(len(image_k), size=(2, 20 * scale))
    x_mm, y_mm = 12 * (np.array([column, len(image_k) - 1 - row]) + 0.5) / len(image_k)
    sensors = {"sensor": range(len(row)), "x_mm": x_mm, "y_mm": y_mm}
    pl.DataFrame(sensors | {"temperature_k": image_k[row, column]}).write_csv(
        directory / "sensors.csv"
    )

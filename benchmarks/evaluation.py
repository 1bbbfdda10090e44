"""Scoring users' mappings, checking a design and exporting it."""

from functools import partial

import numpy as np
import polars as pl

from benchmarks.harness import Case
from manywatt.chip import read_chip
from manywatt.graphs import layrpred, read_graph, write_graph
from manywatt.mapping import check, evaluate_mappings, export_design, map_graph, pose, write_design

MAPPING_COUNT = 1000


def draw_mappings(graph, chip_name):
    rng, row_count = np.random.default_rng(0), MAPPING_COUNT * graph.task_count
    columns = {
        "mapping": np.arange(row_count) // graph.task_count,
        "task": [*graph.names] * MAPPING_COUNT,
    }
    if chip_name:
        columns["cluster"] = rng.choice(["little", "big"], row_count)
        return pl.DataFrame(
            columns | {key: rng.integers(4, size=row_count) for key in ("core", "operating_point")}
        )
    position = dict(zip("xyz", rng.integers([[12], [12], [2]], size=(3, row_count)), strict=True))
    return pl.DataFrame(columns | position | {"voltage": 1.2, "frequency": 0.8})


def generate_cases(directory):
    write_graph(layrpred(1000, 4, seed=1), directory / "app.stg")
    graph = read_graph(directory / "app.stg")
    for chip_name in (None, "odroid-xu3"):
        table = draw_mappings(graph, chip_name)
        table.write_csv(directory / "mappings.csv")
        problem = pose(graph, chip=chip_name and read_chip(chip_name), noc="ideal")
        options = [
            "--noc",
            "ideal",
            "--mapping",
            "mappings.csv",
            *(["--chip", chip_name] if chip_name else []),
        ]
        size = f"1,000 mappings of 1,000 tasks, {chip_name or 'mesh'}"
        yield Case(
            "`evaluate`",
            size,
            partial(evaluate_mappings, problem, table),
            ["evaluate", "app.stg", *options],
        )
    for task_count in (1600, 16_000):
        problem, path = pose(layrpred(task_count, 4, seed=1)), directory / "design.json"
        design = map_graph(problem, config="nominal", dies=0).design
        write_design(design, path)
        size = f"{task_count:,} tasks, {path.stat().st_size / 2**20:.0f} MB"
        yield Case("`check`", size, partial(check, path), ["check", path])
        export = partial(export_design, design, "hotspot", directory / "python")
        yield Case(
            "`export --to hotspot`",
            size,
            export,
            ["export", path, "--to", "hotspot", "--out", "command"],
        )

"""Reading, writing, generating and describing task graphs."""

import gc
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import Case, Table, format_duration, measure_seconds
from manywatt.chip import Chip
from manywatt.graphs import find_critical_cycle, read_graph, read_profile, samepred, write_graph
from manywatt.mapping.features import graph_features
from tests.graphs.format_writers import NETWORKX_WRITERS, WRITERS

EDGES_PER_TASK = 5
SMALL, LARGE = 100_000, 1_000_000


def generate_graph(edge_count):
    return samepred(edge_count // EDGES_PER_TASK, EDGES_PER_TASK)


def generate_read_cases(directory, names):
    graphs = {edge_count: generate_graph(edge_count) for edge_count in (SMALL // 10, SMALL, LARGE)}
    for name in names:
        for edge_count in (SMALL // 10, SMALL) if name in NETWORKX_WRITERS else (SMALL, LARGE):
            gc.disable()  # it would double the time of making the input
            path = WRITERS[name](graphs[edge_count], directory / f"graph{edge_count}")
            gc.enable()
            size = f"{edge_count:,} edges, {path.stat().st_size / 1e6:.0f} MB"
            yield Case(f"Read {name}", size, partial(read_graph, path), ["graph", "info", path])
            path.unlink()


def generate_profile_cases(directory):
    for row_count in (SMALL, LARGE):
        graph, path = samepred(row_count // 20), directory / "profile.csv"
        rows = (
            f"{name},type{index // 5},{index % 5},{1e-6 * (index + 1)},0.5\n"
            for name in graph.names
            for index in range(20)
        )
        path.write_text("task,core_type,operating_point,time_s,power_w\n" + "".join(rows))
        yield Case("Read a profile", f"{row_count:,} rows", partial(read_profile, path, graph))


def generate_cases(directory):
    yield from generate_read_cases(directory, WRITERS)
    yield from generate_profile_cases(directory)
    graphs = {edge_count: generate_graph(edge_count) for edge_count in (SMALL, LARGE)}
    for edge_count, graph in graphs.items():
        task_count = graph.task_count
        command = ["graph", "generate", "samepred", "--tasks", task_count, "--out", "made.stg"]
        command += ["--predecessors", EDGES_PER_TASK]
        yield Case(
            "Generate",
            f"{edge_count:,} edges",
            partial(samepred, task_count, EDGES_PER_TASK),
            command,
        )
    for edge_count, graph in graphs.items():
        yield Case("13 features", f"{edge_count:,} edges", partial(graph_features, graph, Chip()))
    for suffix in ("stg", "dot", "csv"):
        write = partial(write_graph, graphs[LARGE], directory / f"written.{suffix}")
        yield Case(f"Write .{suffix}", f"{LARGE:,} edges", write)


def compute_minimum_period(path):
    return find_critical_cycle(read_graph(path)).period_cycles


def time_command(command):
    """The median wall time of `command`, and its output."""
    outputs = []

    def run_command():
        outputs.append(subprocess.run(command, capture_output=True, text=True, check=True).stdout)

    return measure_seconds(run_command, warm_up=False, budget_s=0.3), outputs[0]


def compare_peers(directory):
    """The minimum period of each cyclo-static reference graph, from its file, against Kiter."""
    title = "Minimum period"
    header = ["Graph", "Firings", "Period", "Kiter's period", "Python", "Command", "Kiter"]
    if not (shutil.which("kiter") and os.environ.get("MANYWATT_REFERENCE_DATA")):
        yield Table(title, header, [], "Not measured: it needs kiter and MANYWATT_REFERENCE_DATA.")
        return
    rows = []
    for path in sorted(Path(os.environ["MANYWATT_REFERENCE_DATA"]).glob("graphs/csdf/*.xml")):
        python_s = measure_seconds(partial(compute_minimum_period, path), budget_s=0.3)
        command_s, _ = time_command([sys.executable, "-m", "manywatt", "graph", "info", path])
        kiter_s, output = time_command(["kiter", "-f", path, "-a", "KPeriodicThroughput"])
        periods = (
            compute_minimum_period(path),
            float(re.search(r"(?i)period +is +(\S+)", output)[1]),
        )
        rows.append(
            [
                path.stem,
                f"{read_graph(path).task_count:,}",
                *(f"{period:,.12g}" for period in periods),
                *map(format_duration, (python_s, command_s, kiter_s)),
            ]
        )
    yield Table(title, header, rows)

"""Sweeps, the optimiser, replays and checks, and `nominal` against SAGA's HEFT."""

import importlib.util
import itertools
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import Case, Table, format_duration, measure_seconds
from manywatt.chip import Chip, Mesh, create_uniform_die
from manywatt.graphs import read_graph, samepred, write_graph
from manywatt.mapping import check, map_graph, pareto_curve, pose, replay, sweep, write_design
from manywatt.studies.advise import map_advised

EXAMPLE = Path(__file__).parents[1] / "examples/app1000.stg"
CONFIG = "C2MD-SVFR-SDL-NOVFL-STP"


def generate_cases(directory):
    """Python's times include drawing the die and finding the default deadline."""
    small, large = (_write_random_graph(directory, count, 23) for count in (1000, 16_000))
    tiny = _write_random_graph(directory, 100, 3)
    scaled = [_write_random_graph(directory, count, 4) for count in (1000, 10_000)]
    example = "the example", read_graph(EXAMPLE), EXAMPLE
    fft = _find_reference_graph("mcsl/FFT-1024_complex_mesh_8x8.stp")
    mcsl = [("MCSL's FFT, 16,384 tasks", read_graph(fft), fft)] if fft else []

    def generate_feature_cases(feature, inputs, call, command, *options):
        for size, graph, path in inputs:
            yield Case(feature, size, lambda graph=graph: call(graph), [command, path, *options])

    yield from generate_feature_cases(
        "Sweep, ideal",
        [small, large],
        lambda graph: sweep(pose(graph, noc="ideal")),
        "sweep",
        "--noc=ideal",
    )
    yield from generate_feature_cases(
        "Sweep, contention",
        [small, large, *scaled, *mcsl],
        lambda graph: sweep(pose(graph)),
        "sweep",
    )
    yield from generate_feature_cases(
        "Map, best of the sweep",
        [example, large],
        lambda graph: map_graph(pose(graph), method="sweep"),
        "map",
        "--method=sweep",
    )
    sparse = _write_random_graph(directory, 16_000, 3)
    for top in (1, 3):
        yield from generate_feature_cases(
            f"Map, top {top} of the advice",
            [example, sparse],
            lambda graph, top=top: map_advised(pose(graph), top, dies=0),
            "map",
            *("--method=advise", f"--top={top}", "--dies=0"),
        )
    yield from generate_feature_cases(
        "Map, sweep instead",
        [example, sparse],
        lambda graph: map_graph(pose(graph), method="sweep", dies=0),
        "map",
        *("--method=sweep", "--dies=0"),
    )
    yield from generate_feature_cases(
        "Map for 95% of dies", [tiny, example, large], lambda graph: map_graph(pose(graph)), "map"
    )
    yield from generate_feature_cases(
        "Map for one die, with the bound",
        [tiny, example, _write_random_graph(directory, 1600, 3), sparse, large],
        lambda graph: map_graph(pose(graph, single_die=True)),
        "map",
        "--single-die",
    )
    yield from generate_feature_cases(
        "Map, one configuration, ideal",
        [_write_random_graph(directory, count, 5) for count in (100_000, 1_000_000)],
        lambda graph: map_graph(pose(graph, noc="ideal"), config=CONFIG),
        "map",
        f"--config={CONFIG}",
        "--noc=ideal",
    )
    yield from generate_feature_cases(
        "Pareto curve of the sweep, 3 points",
        scaled,
        lambda graph: pareto_curve(pose(graph), points=3, method="sweep"),
        "pareto",
        *("--method=sweep", "--points=3"),
    )
    designs = [(size, sweep(pose(graph), [CONFIG]).design()) for size, graph, _ in (small, large)]
    for size, design in designs:
        yield Case("Replay 1,000 dies", size, lambda design=design: replay(design, 1000))
    for size, design in designs:
        path = directory / "design.json"
        yield Case(
            "Save a design", size, lambda design=design, path=path: write_design(design, path)
        )
        yield Case("Check a design", size, lambda path=path: check(path), ["check", path])


def compare_peers(directory):
    yield _time_first_map(directory)
    yield from _compare_saga()


def _time_first_map(directory):
    command = [sys.executable, "-m", "manywatt", "map", EXAMPLE]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "kernels")}

    def run_command():
        subprocess.run(command, env=environment, capture_output=True, check=True)

    times = [measure_seconds(run_command, warm_up=False, budget_s=0) for _ in range(2)]
    header = ["With an empty kernel cache", "The next run"]
    return Table("The first `map` of the example", header, [[*map(format_duration, times)]])


def _compare_saga():
    title = "`nominal` against SAGA's HEFT"
    path = _find_reference_graph("stg/1000/rand0060.stg")
    if not (path and importlib.util.find_spec("saga")):
        yield Table(title, ["Skipped"], [["needs anrg-saga and MANYWATT_REFERENCE_DATA"]])
        return
    from importlib.metadata import version

    from saga import Network, TaskGraph
    from saga.schedulers.heft import HeftScheduler

    from manywatt.graphs import ReadOptions

    graph = read_graph(path, options=ReadOptions(edge_bytes=0))
    names, cores = graph.names, [f"core{index}" for index in range(64)]
    edges = zip(graph.edge_source, graph.edge_target, strict=True)
    tasks = TaskGraph.create(
        list(zip(names, graph.work_cycles.tolist(), strict=True)),
        [(names[source], names[target], 0.0) for source, target in edges],
    )
    network = Network.create(
        [(core, 1.0) for core in cores], [(*pair, 1.0) for pair in itertools.combinations(cores, 2)]
    )
    die = create_uniform_die(Chip(mesh=Mesh(columns=8, rows=8, layers=1)))

    def run_nominal():
        return sweep(pose(graph, die=die, deadline_s=1.0, noc="ideal"), ["nominal"]).nominal

    def run_saga():
        return HeftScheduler().schedule(network, tasks)

    nominal_s, saga_s = measure_seconds(run_nominal), measure_seconds(run_saga, budget_s=4)
    rows = [
        [f"SAGA {version('anrg-saga')}, HEFT", format_duration(saga_s), run_saga().makespan, ""],
        [
            "`nominal`",
            format_duration(nominal_s),
            run_nominal().makespan_s * 1e9,
            saga_s / nominal_s,
        ],
    ]
    note = "STG 1000/rand0060 on 64 equal cores with free messages; both start from a loaded graph."
    yield Table(title, ["Scheduler", "Time", "Makespan (cycles)", "Times faster"], rows, note)


def _write_random_graph(directory, task_count, predecessor_count):
    graph, path = (
        samepred(task_count, predecessor_count, seed=11),
        directory / f"{task_count}-{predecessor_count}.stg",
    )
    write_graph(graph, path)
    return f"{task_count:,} tasks, {graph.edge_count:,} edges", graph, path


def _find_reference_graph(name):
    directory = os.environ.get("MANYWATT_REFERENCE_DATA")
    return Path(directory, "graphs", name) if directory else None

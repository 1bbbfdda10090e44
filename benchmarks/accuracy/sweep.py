"""The sweep: deadlines, best options, idle power, smaller meshes and the network's error.

python -m benchmarks.accuracy.sweep
"""

import os
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.harness import Table
from manywatt.chip import Chip, Core, Mesh, create_uniform_die
from manywatt.graphs import TaskGraph, read_graph
from manywatt.mapping import NOMINAL, pose, sweep
from manywatt.mapping.solvers.five_phase.config import PHASES
from tests.mapping.cases import build_congested_design
from tests.mapping.flits import simulate_flits

SMALLER_MESHES = [(2, 1), *((side, 2) for side in (2, 3, 4, 5, 6, 8, 11, 16))]  # side, layers


def run_sweeps(graphs, dies=1, **options):
    seeds = np.arange(len(graphs) * dies).reshape(-1, dies).tolist()
    return [
        sweep(pose(graph, seed=seed, **options))
        for graph, graph_seeds in zip(graphs, seeds, strict=True)
        for seed in graph_seeds
    ]


def tabulate_wins(results):
    """Configurations that tie for the least energy share the win."""
    fractions = Counter()
    for result in results:
        best = np.flatnonzero(result.costs == result.costs.min())
        for index in best:
            for option in result.configs[index].split("-"):
                fractions[option] += 1 / len(best) / len(results)
    rows = [
        [phase.replace("_", " "), ", ".join(f"{name} {fractions[name]:.0%}" for name in options)]
        for phase, options in {**PHASES, "none": (NOMINAL,)}.items()
    ]
    return Table("How often each option wins", ["Phase", "Fraction of wins"], rows)


def format_saving(results):
    savings = [1 - result.costs.min() / result.nominal.energy_j for result in results]
    return f"{np.mean(savings):.1%}"


def tabulate_idle_savings(graphs):
    rows, gated_j = [], None
    for idle_ratio in (0, 0.05, 0.1, 0.25, 0.5, 1):
        results = run_sweeps(graphs, chip=Chip(core=Core(idle_ratio=idle_ratio)))
        best_j, nominal_j = np.array(
            [(sweep_result.costs.min(), sweep_result.nominal.energy_j) for sweep_result in results]
        ).T
        gated_j = nominal_j if gated_j is None else gated_j
        savings = (f"{np.mean(1 - best_j / other_j):.1%}" for other_j in (gated_j, nominal_j))
        rows.append([idle_ratio, best_j.mean() * 1e6, nominal_j.mean() * 1e6, *savings])
    header = ["`idle_ratio`", "Best of 145 (µJ)", "`nominal` (µJ)"]
    header += ["Saving against `nominal` at 0", "Saving against `nominal`"]
    return Table("Saving against idle power", header, rows)


def tabulate_network_error():
    rows = []
    for edge_bytes in (16, 64, 256, 1024):
        designs = [build_congested_design(seed, edge_bytes) for seed in range(20)]
        error = np.array(
            [
                congested.makespan_s * 1e9 / simulate_flits(congested).max() - 1
                for congested in designs
            ]
        )
        max_utilization = np.mean([design.link_loads.utilization[0] for design in designs])
        spread = f"{error.min():+.1%} to {error.max():+.1%}"
        rows.append([edge_bytes, f"{max_utilization:.0%}", f"{error.mean():+.1%}", spread])
    header = ["Bytes an edge", "Busiest link", "Mean makespan error", "Range"]
    return Table("Against a flit-by-flit simulation", header, rows)


def generate_fork_join(width, serial_cycles):
    """Three stages of `width` tasks of 1,000 to 10,000 cycles, between serial tasks."""
    forks = np.repeat(np.arange(3) * (width + 1), width)
    branches = forks + np.tile(np.arange(1, width + 1), 3)
    work = np.full(3 * width + 4, float(serial_cycles))
    work[branches] = 1000 * np.random.default_rng(width).integers(1, 11, len(branches))
    sources, targets = np.r_[forks, branches], np.r_[branches, forks + width + 1]
    return TaskGraph.from_arrays(work, sources, targets, np.full(len(sources), 256))


def tabulate_mesh_sizes(directory):
    """The best of 145 at the default chip's deadline, there and on the best smaller mesh."""
    files = "mcsl/H264-720p_dec_mesh_8x8.stp", "dax/Montage_100.xml", "dax/Montage_1000.xml"
    graphs = {Path(file).stem: read_graph(directory / file) for file in files}
    for width, serial_cycles in product((150, 500), (5_000, 200_000)):
        name = f"fork-join, {width} wide, serial tasks of {serial_cycles:,} cycles"
        graphs[name] = generate_fork_join(width, serial_cycles)
    rows = []
    for name, graph in graphs.items():
        problem, designs = pose(graph), []
        for side, layers in [(40, 2), *SMALLER_MESHES]:
            die = create_uniform_die(Chip(mesh=Mesh(columns=side, rows=side, layers=layers)))
            resized_problem = pose(graph, die=die, deadline_s=problem.deadline_s)
            if sweep(resized_problem, NOMINAL).nominal.makespan_s <= 1.1 * problem.deadline_s:
                designs.append(sweep(resized_problem).design())
        best = min(
            (design for design in designs[1:] if design.meets_deadline),
            key=lambda design: design.energy_j,
        )
        cells = [
            f"{design.energy_j * 1e3:.4g} ({len(design.sites)})"
            for design in (designs[0], sweep(problem).design(), best)
        ]
        rows.append([name, *cells, f"{designs[0].energy_j / best.energy_j:.2f}"])
    header = ["Graph", "Default chip, mJ (cores)", "With variation", "Best smaller mesh", "Ratio"]
    return Table("The default chip against smaller meshes", header, rows)


def main():
    directory = Path(os.environ["MANYWATT_REFERENCE_DATA"]) / "graphs"
    print(tabulate_mesh_sizes(directory).format_markdown(), end="\n\n", flush=True)
    graphs = [read_graph(path) for path in sorted(directory.glob("stg/1000/*.stg"))]
    by_network = {noc: run_sweeps(graphs, dies=3, noc=noc) for noc in ("ideal", "contention")}
    rows = [
        [
            noc,
            145 * len(runs),
            f"{np.mean([sweep_result.meets_deadline for sweep_result in runs]):.1%}",
            format_saving(runs),
        ]
        for noc, runs in by_network.items()
    ]
    deadlines = Table("Deadlines met", ["Network", "Runs", "In time", "Best's saving"], rows)
    for table in (
        deadlines,
        tabulate_wins(by_network["contention"]),
        tabulate_idle_savings(graphs),
        tabulate_network_error(),
    ):
        print(table.format_markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()

"""The optimiser against `nominal`, the best of 145, the lower bound and enumeration.

python -m benchmarks.accuracy.optimizer [--journal FILE] [{single-die,population,exact} ...]

With a journal, an interrupted run resumes.
"""

import argparse
import math
import os
from pathlib import Path

import numpy as np

from benchmarks.harness import Table
from manywatt.chip import read_die
from manywatt.graphs import read_graph, read_graphs
from manywatt.mapping import check, map_graph, pose, replay
from manywatt.mapping.evaluation.ranking import compute_objective
from manywatt.runs import Journal, run_jobs
from tests.mapping.exact import draw_tiny_problem, enumerate_optimum

GRAPH_DIRECTORY = Path(os.environ["MANYWATT_REFERENCE_DATA"]) / "graphs"
# The graphs and the deadline of each case on the reference die.
REFERENCES = [
    (["300/rand0065"], 6.96e-4),
    (["1000/rand0060"], 1.572e-4),
    (["1000/rand0000"], 1.681e-3),
    (["1000/rand0100"], 6.04e-4),
    ([f"1000/rand{number:04}" for number in (60, 90, 150, 170)], 2.484e-4),
]
STG = {
    50: (7, 63, 121, 172),
    100: (18, 76, 104, 158),
    300: (10, 55, 95, 140),
    500: (13, 68, 112, 167),
    750: (61, 106, 177),
    1000: (40, 70, 105, 160),
    1250: (91, 171),
}
MCSL = "Robot", "Sparse", "Fpppp", "RS-32_28_8_enc", "H264-720p_dec", "FFT-1024_complex"
WORKFLOWS = (
    "dax/Montage_100.xml",
    "dax/CyberShake_1000.xml",
    "dax/Inspiral_30.xml",
    "wfformat/soykb-chameleon-10fastq-10ch-001.json",
    "wfformat/bwa-chameleon-small-001.json",
)
BENCHMARK_SUITES = [
    *(f"stg/{size}/rand{number:04}.stg" for size, numbers in STG.items() for number in numbers),
    *(f"mcsl/{name}_mesh_8x8.stp" for name in MCSL),
]
POPULATION_GRAPHS = [*BENCHMARK_SUITES[:25:2], *BENCHMARK_SUITES[25:29], *WORKFLOWS[::2]]


def measure_single_die(job):
    files, deadline_s, seed = job
    die = read_die(GRAPH_DIRECTORY / "reference-die.csv") if deadline_s else None
    graph = read_graphs([GRAPH_DIRECTORY / name for name in files])
    problem = pose(graph, die=die, deadline_s=deadline_s, noc="ideal", single_die=True, seed=seed)
    result = map_graph(problem, dies=0, workers=1)
    design, runs = result.design, result.sweep
    if not (design.meets_deadline and check(design).valid):
        raise RuntimeError(f"{files}: the design is late or invalid")
    energies = runs.nominal.energy_j, runs.costs.min(), design.energy_j, design.lower_bound_j
    return [graph.task_count, *map(float, energies)]


def measure_population(job):
    """The default design, and the best configuration at equal yield on the same fresh dies."""
    name, seed = job
    result = map_graph(pose(read_graph(GRAPH_DIRECTORY / name), seed=seed), workers=1)
    if result.misses or not check(result.design).valid:
        raise RuntimeError(f"{name}: the design is invalid or misses {result.misses}")
    timing_yield = replay(result.design, 1000, seed=seed + 1).timing_yield
    best = result.baselines["best"].metrics
    return [timing_yield, 1 - result.metrics.energy_j / best.energy_j, result.saving]


def build_population_table(results):
    def format_range(values):
        return f"{np.median(values):.1%} ({values.min():.1%} to {values.max():.1%})"

    timing_yield, *savings = np.array(results).T
    header = ["Graphs", "Yield", "Mean yield", "Below the best of 145", "Below `nominal`"]
    row = [len(results), format_range(timing_yield), f"{timing_yield.mean():.1%}"]
    return Table("For 95% of dies", header, [[*row, *map(format_range, savings)]])


def measure_against_exact(seed):
    """The optimiser's value and the bound over the optimum, or None if no design is in time."""
    objective = ("energy", "energy", "edp", "makespan")[seed % 4]
    graph, die, deadline_s = draw_tiny_problem(seed)
    optimum = enumerate_optimum(graph, die, deadline_s, objective)
    if math.isinf(optimum):
        return None
    problem = pose(graph, die=die, deadline_s=deadline_s, noc="ideal")
    result = map_graph(problem, objective=objective, dies=0)
    design = result.design
    value = compute_objective(result.problem.objective, design.energy_j, design.makespan_s)
    return [
        value / optimum if design.meets_deadline else 1e9,
        (design.lower_bound_j or 0) / optimum,
    ]


def build_exact_table(results):
    design, bound = np.array([result for result in results if result]).T
    row = [len(design), int((design < 1 + 1e-9).sum()), f"{design.max() - 1:.2%}"]
    header = ["Feasible problems", "Solved exactly", "Worst excess", "Bounds above the optimum"]
    return Table("Against enumeration", header, [[*row, int((bound > 1 + 1e-9).sum())]])


def build_suite_table(results):
    def summarize_rows(label, rows):
        _, nominal, best_config, design, bound = np.array(rows).T
        columns = 1 - design / nominal, 1 - design / best_config, design / bound - 1
        cells = [f"{np.median(c):.1%} ({c.min():.1%} to {c.max():.1%})" for c in columns]
        return [f"{len(rows)} {label}", *cells]

    count = len(BENCHMARK_SUITES)
    rows = [
        summarize_rows("STG and MCSL", results[:count]),
        summarize_rows("workflows", results[count : -len(REFERENCES)]),
        summarize_rows("reference cases", results[-len(REFERENCES) :]),
    ]
    header = ["Graphs", "Below `nominal`", "Below the best of 145", "Certified gap"]
    return Table("For one die", header, rows)


def run_cases(measure, jobs, journal):
    named = {f"{measure.__name__} {job}": job for job in jobs}
    results = run_jobs(measure, named, journal, workers=1)
    return [results[name] for name in named]


def generate_tables(parts, journal):
    if "population" in parts:
        jobs = [(name, seed) for seed, name in enumerate(POPULATION_GRAPHS, 200)]
        yield build_population_table(run_cases(measure_population, jobs, journal))
    if "single-die" in parts:
        names = [*BENCHMARK_SUITES, *WORKFLOWS]
        jobs = [([name], None, seed) for seed, name in enumerate(names, 100)]
        jobs += [
            ([f"stg/{name}.stg" for name in names], deadline_s, 0)
            for names, deadline_s in REFERENCES
        ]
        yield build_suite_table(run_cases(measure_single_die, jobs, journal))
    if "exact" in parts:
        yield build_exact_table(run_cases(measure_against_exact, range(300), journal))


def main():
    parts = ["population", "single-die", "exact"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--journal")
    arguments = parser.parse_args()
    with Journal(arguments.journal, {}) as journal:
        for table in generate_tables(arguments.parts or parts, journal):
            print(table.format_markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()

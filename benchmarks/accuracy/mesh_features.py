"""The mesh optimiser with a temperature limit, with islands and with sleep.

python -m benchmarks.accuracy.mesh_features {heat,islands,sleep} [--journal FILE] [--effort E]

With a journal, an interrupted run resumes.
"""

import argparse
import math
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import Table
from manywatt.chip import Chip, Die, create_uniform_die, draw_die
from manywatt.graphs import read_graph
from manywatt.mapping import build_design, check, evaluate_solution, map_graph, pose
from manywatt.mapping.bound.search import lower_bound_j
from manywatt.mapping.solvers.annealing import solve_by_annealing
from manywatt.mapping.solvers.interface import SolverOptions
from manywatt.runs import Journal, run_jobs
from tests.mapping.exact_sleep import draw_tiny_sleep_problem, enumerate_sleep_optimum

GRAPH_DIRECTORY = Path(os.environ["MANYWATT_REFERENCE_DATA"]) / "graphs"
GRAPHS = (
    "stg/100/rand0018.stg",
    "stg/100/rand0076.stg",
    "stg/300/rand0010.stg",
    "stg/300/rand0140.stg",
    "stg/500/rand0068.stg",
    "stg/1000/rand0070.stg",
    "mcsl/Robot_mesh_8x8.stp",
    "mcsl/Fpppp_mesh_8x8.stp",
    "dax/Montage_100.xml",
    "wfformat/soykb-chameleon-10fastq-10ch-001.json",
)
BURSTY_GRAPHS = (
    "dax/Montage_100.xml",
    "mcsl/H264-720p_dec_mesh_8x8.stp",
    "dax/CyberShake_1000.xml",
    "wfformat/soykb-chameleon-10fastq-10ch-001.json",
    "mcsl/Fpppp_mesh_8x8.stp",
    "dax/Montage_1000.xml",
)
SLEEP = {"power_w": 0.0, "transition_s": 1e-6, "transition_j": 1e-8}
SPREADING_MOVES, SPREADING_SLACK = 4000, 1.01


def map_and_check(problem, effort):
    result = map_graph(problem, effort=effort, dies=0, workers=1)
    if not check(result.design).valid:
        raise RuntimeError("the design is invalid")
    return result


def optimize_design(problem, effort):
    """The optimiser alone, without the lower bound that `map_graph` adds."""
    solution = solve_by_annealing(problem, SolverOptions(effort, workers=1))
    design = build_design(problem, solution, "optimize")
    if not (design.meets_deadline and check(design).valid):
        raise RuntimeError("the design is late or invalid")
    return solution, design


def spread_cores(problem, thermal_model, solution, rng):
    """The reference: move cores while that cools the hottest tiles, and is late by 1% at most."""
    sources_w = np.eye(problem.chip.core_count)
    responses = np.array([thermal_model.compute_temperatures(row).core_k for row in sources_w])
    responses -= thermal_model.package.ambient_k

    def compute_norm(sites, evaluation):
        power_w = evaluation.breakdown.core_j / evaluation.horizon_s
        return np.linalg.norm(power_w @ responses[np.ix_(sites, sites)], 30)

    current = evaluate_solution(problem, solution)
    norm = compute_norm(solution.cores, current)
    for _ in range(SPREADING_MOVES):
        sites, site = current.solution.cores.copy(), rng.integers(problem.chip.core_count)
        core = rng.integers(len(sites))
        sites[sites == site], sites[core] = sites[core], site
        if compute_norm(sites, current) < norm:  # A new site also changes the core's leakage.
            moved = evaluate_solution(problem, solution._replace(cores=sites))
            is_in_time = moved.makespan_s <= SPREADING_SLACK * problem.deadline_s
            if is_in_time and (new_norm := compute_norm(sites, moved)) < norm:
                current, norm = moved, new_norm
    return current.solution


def measure_heat(job):
    """The limit is the reference's own peak, and the deadline is extended to its makespan."""
    index, effort = job
    name, is_stacked = GRAPHS[index % len(GRAPHS)], index >= len(GRAPHS)
    side, layers, power_w = (12, 2, 2.0) if is_stacked else (16, 1, 4.0)
    chip = Chip(
        mesh={"columns": side, "rows": side, "layers": layers},
        core={"dynamic_w": power_w, "leakage_w": power_w / 20},
    )
    die = draw_die(chip, index) if (index + is_stacked) % 2 else create_uniform_die(chip)
    graph = read_graph(GRAPH_DIRECTORY / name)
    unheated, heated = (pose(graph, die=die, max_temperature_k=limit) for limit in (None, 1000))
    unlimited, _ = optimize_design(unheated, effort)
    spread = spread_cores(unheated, heated.thermal, unlimited, np.random.default_rng(index))
    compact, reference = (
        build_design(heated, variant, "reference") for variant in (unlimited, spread)
    )
    limit_k = reference.peak_temperature_k
    deadline_s = max(unheated.deadline_s, reference.makespan_s)
    result = map_and_check(
        pose(graph, die=die, deadline_s=deadline_s, max_temperature_k=limit_k), effort
    )
    design, ambient_k = result.design, heated.package.ambient_k
    return [
        (limit_k - ambient_k) / (compact.peak_temperature_k - ambient_k),
        not result.misses,
        design.energy_j / reference.energy_j,
        abs(check(design).energy.total_j / design.energy_j - 1),
    ]


def measure_islands(job):
    index, effort = job
    graph, die = read_graph(GRAPH_DIRECTORY / GRAPHS[index]), draw_die(Chip(), index)
    problem = pose(graph, die=die, seed=index)
    island_die = Die(Chip(islands={"columns": 4, "rows": 4}), die.threshold_v)
    per_core, islands = (
        optimize_design(variant, effort)[1]
        for variant in (problem, replace(problem, die=island_die))
    )
    return islands.energy_j / per_core.energy_j


def measure_sleep(job):
    """The sleep-blind design is optimised without sleep, and then sleeps wherever that saves."""
    index, effort = job
    graph, die = read_graph(GRAPH_DIRECTORY / BURSTY_GRAPHS[index]), draw_die(Chip(), index)
    awake = pose(graph, die=die, seed=index)
    problem = replace(awake, die=Die(Chip(core={"sleep": SLEEP}), die.threshold_v))
    blind, blind_design = optimize_design(awake, effort)
    energy_j = optimize_design(problem, effort)[1].energy_j
    blind_j = evaluate_solution(problem, blind).energy_j
    # No sleep state is better than cores that draw nothing but their busy power.
    busy_only = Die(Chip(core={"idle_ratio": 0, "leakage_w": 0}), die.threshold_v)
    floor_j = lower_bound_j(graph, busy_only, problem.deadline_s, effort=effort)
    return [energy_j / blind_design.energy_j, energy_j / blind_j, floor_j / blind_j]


def measure_tiny_sleep(seed):
    graph, die, deadline_s = draw_tiny_sleep_problem(seed)
    if math.isinf(optimum_j := enumerate_sleep_optimum(graph, die, deadline_s)):
        return None
    design = map_and_check(pose(graph, die=die, deadline_s=deadline_s, noc="ideal"), 1.0).design
    return design.energy_j / optimum_j if design.meets_deadline else 1e9


def format_spread(values):
    return f"{np.median(values):.3f} ({np.min(values):.3f} to {np.max(values):.3f})"


def run_cases(measure, count, effort, journal):
    jobs = {f"{measure.__name__} {index} {effort}": (index, effort) for index in range(count)}
    results = run_jobs(measure, jobs, journal, workers=1)
    return [results[name] for name in jobs]


def generate_heat_tables(effort, journal):
    rise, is_met, energy, error = np.array(
        run_cases(measure_heat, 2 * len(GRAPHS), effort, journal)
    ).T
    header = [
        "Limit over the unlimited rise",
        "Met",
        "Energy over the reference's",
        "Worst disagreement",
    ]
    row = [
        format_spread(rise),
        f"{is_met.sum():.0f} of {len(is_met)}",
        format_spread(energy),
        f"{error.max():.1e} of the energy",
    ]
    yield Table("A temperature limit", header, [row])


def generate_island_tables(effort, journal):
    ratios = run_cases(measure_islands, len(GRAPHS), effort, journal)
    header = ["Graphs", "Energy with islands of 4 x 4 over per-core rails"]
    yield Table("Islands", header, [[len(ratios), format_spread(ratios)]])


def generate_sleep_tables(effort, journal):
    ratios = run_cases(measure_sleep, len(BURSTY_GRAPHS), effort, journal)
    rows = [[Path(name).stem, *row] for name, row in zip(BURSTY_GRAPHS, ratios, strict=True)]
    header = ["Graph", "Over no sleep", "Over sleep-blind", "Lower bound over sleep-blind"]
    yield Table("Sleep", header, rows)
    seeds = {f"tiny {seed}": seed for seed in range(100, 130)}
    exact = [*filter(None, run_jobs(measure_tiny_sleep, seeds, journal, workers=1).values())]
    header = ["Feasible problems", "Energy over the optimum"]
    yield Table("Sleep against enumeration", header, [[len(exact), format_spread(exact)]])


def main():
    generators = {
        "heat": generate_heat_tables,
        "islands": generate_island_tables,
        "sleep": generate_sleep_tables,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="+", choices=generators)
    parser.add_argument("--journal")
    parser.add_argument("--effort", type=float, default=1.0)
    arguments = parser.parse_args()
    with Journal(arguments.journal, {}) as journal:
        for feature in arguments.features:
            for table in generators[feature](arguments.effort, journal):
                print(table.format_markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()

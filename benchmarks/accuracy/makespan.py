"""Shortest schedules against the published optima of the Standard Task Graph set, beside HEFT.

python -m benchmarks.accuracy.makespan [--search-only]
"""

import argparse
import bisect
import csv
import math
import os
from pathlib import Path

import numpy as np

from manywatt.chip import Chip, create_uniform_die
from manywatt.graphs import ReadOptions, read_graph
from manywatt.graphs.options import STG_CYCLES_PER_UNIT
from manywatt.graphs.paths import compute_longest_tails
from manywatt.mapping import check, map_graph, pose
from manywatt.mapping.packing import shortest_schedule


def compute_heft_length(graph, core_count):
    """Topcuoglu et al. (doi:10.1109/71.993206): by upward rank, into the earliest gap that fits."""
    work = graph.work_cycles
    rank = work + compute_longest_tails(work, graph.edge_source, graph.edge_target)
    finish = np.zeros(len(work))
    gaps = [[(0.0, math.inf)] for _ in range(core_count)]

    def find_first_gap(core, ready, duration):
        first = bisect.bisect_left(gaps[core], ready, key=lambda gap: gap[1])
        return next(
            (max(gap_start, ready), core, index)
            for index, (gap_start, gap_end) in enumerate(gaps[core][first:], first)
            if max(gap_start, ready) + duration <= gap_end
        )

    for task in np.argsort(-rank, kind="stable"):
        predecessors = graph.edge_source[graph.pred_start[task] : graph.pred_start[task + 1]]
        ready, duration = float(finish[predecessors].max(initial=0)), float(work[task])
        start, core, index = min(
            find_first_gap(core, ready, duration) for core in range(core_count)
        )
        finish[task] = start + duration
        gap_start, gap_end = gaps[core][index]
        remainders = [(gap_start, start), (start + duration, gap_end)]
        gaps[core][index : index + 1] = [gap for gap in remainders if gap[0] < gap[1]]
    return finish.max()


def compute_mapped_length(graph, core_count):
    """What `map --objective makespan` gives on a row of cores without variation."""
    die = create_uniform_die(Chip(mesh={"columns": core_count, "rows": 1, "layers": 1}))
    design = map_graph(pose(graph, die=die, noc="ideal"), objective="makespan", dies=0).design
    assert check(design).valid
    return round(design.makespan_s * die.chip.core.nominal_hz)


def compute_searched_length(graph, core_count):
    return shortest_schedule(graph, core_count).length_cycles


def measure_cases(schedule):
    """Each row of the published table whose graph is available, with our length and HEFT's."""
    directory = Path(os.environ["MANYWATT_REFERENCE_DATA"]) / "graphs/stg"
    with (directory / "optimal_schedule_lengths.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if (directory / row["graph"]).exists()]
    names = {row["graph"] for row in rows}
    graphs = {
        name: read_graph(directory / name, options=ReadOptions(edge_bytes=0)) for name in names
    }
    for row in rows:
        graph, core_count = graphs[row["graph"]], int(row["processors"])
        yield {
            "graph": row["graph"],
            "cores": core_count,
            "published bound": int(row["lower_bound"]),
            "best known": int(row["best_known"]),
            "Manywatt": round(schedule(graph, core_count) / STG_CYCLES_PER_UNIT),
            "HEFT": round(compute_heft_length(graph, core_count) / STG_CYCLES_PER_UNIT),
            "our bound": round(
                shortest_schedule(graph, core_count, effort=0).lower_bound_cycles
                / STG_CYCLES_PER_UNIT
            ),
        }


def print_report(cases):
    proven = [case for case in cases if case["published bound"] == case["best known"]]
    unproven = [case for case in cases if case not in proven]
    print("| Method | Proven optima reached | Worst excess | Open cases: beaten, equalled, worse |")
    print("|---|---|---|---|")
    for method in ("Manywatt", "HEFT"):
        excess = np.array([case[method] / case["best known"] - 1 for case in proven])
        signs = [np.sign(case[method] - case["best known"]) for case in unproven]
        optimum_summary = f"{(excess == 0).sum():,} of {len(proven):,} ({(excess == 0).mean():.2%})"
        counts = ", ".join(str(signs.count(sign)) for sign in (-1, 0, 1))
        print(f"| {method} | {optimum_summary} | {excess.max():.1%} | {counts} |")
    below_bound_count = sum(case["Manywatt"] < case["published bound"] for case in cases)
    closed_count = sum(case["Manywatt"] == case["our bound"] for case in unproven)
    print(
        f"\nBelow a published bound: {below_bound_count}. "
        f"Open cases that our bound closes: {closed_count}.\n"
    )
    columns = ("graph", "cores", "published bound", "best known", "Manywatt", "our bound")
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for case in cases:
        if case["Manywatt"] != case["best known"]:
            print("| " + " | ".join(str(case[column]) for column in columns) + " |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--search-only", action="store_true", help="skip the rest of `map`")
    print_report(
        list(
            measure_cases(
                compute_searched_length
                if parser.parse_args().search_only
                else compute_mapped_length
            )
        )
    )

"""Random periodic problems, and an oracle that unrolls a periodic design."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from manywatt.chip import Core, Islands, Levels, Noc, Sleep, Variation
from manywatt.graphs import TaskGraph
from manywatt.mapping import pose
from manywatt.mapping.problem_setup import compute_full_speed_makespan
from tests.mapping.cases import build_mesh
from tests.mapping.cluster_cases import draw_cluster_chip, draw_profiled_graph


def draw_mesh_chip(rng, max_side=4):
    sleep = Sleep(transition_s=3e-4, transition_j=1e-7) if rng.random() < 0.3 else None
    islands = Islands(columns=2, crossing_cycles=5e3, crossing_flit_j=1e-10, rail_w=1e-3)
    return build_mesh(
        *rng.integers(1, max_side + 1, 2).tolist(),
        levels=Levels(max_voltages=rng.integers(1, 4), max_frequencies=rng.integers(1, 5)),
        core=Core(sleep=sleep),
        variation=Variation(systematic=rng.choice([0, 0.06, 0.15])),
        noc=Noc(hop_cycles=rng.choice([0, 3, 5e4])),
        islands=islands if rng.random() < 0.3 else Islands(),
    )


def draw_periodic_problem(seed, max_tasks=12, max_cores=3):
    """Odd seeds are on a mesh. Delay edges, releases, deadlines and a latency limit may apply."""
    rng = np.random.default_rng([seed, 16])
    chip = draw_cluster_chip(rng, max_cores=max_cores)
    graph = draw_profiled_graph(rng, chip, max_tasks)
    if seed % 2:
        chip = draw_mesh_chip(rng, max_cores + 1)
        graph = replace(graph, profile=None, edge_bytes=graph.edge_bytes * 200)
    makespan_s = compute_full_speed_makespan(pose(graph, chip=chip, noc="ideal", deadline_s=1.0))
    task_count, delay_count = graph.task_count, rng.choice([0, 0, 1, 4])
    delay_edges = (
        *rng.integers(task_count, size=(2, delay_count)),
        rng.choice([0, 3000], delay_count),
        rng.integers(1, 4, delay_count),
    )
    has_window = (rng.random((2, task_count)) < 0.3) * (rng.random((2, 1)) < 0.3)
    graph = TaskGraph.from_arrays(
        graph.work_cycles, graph.edge_source, graph.edge_target, graph.edge_bytes,
        release_s=has_window[0] * rng.uniform(0, makespan_s, task_count),
        deadline_s=np.where(has_window[1], rng.uniform(1.5, 4, task_count) * makespan_s, np.inf),
        delay_edges=delay_edges if delay_count else None,
        profile=graph.profile,
    )  # fmt: skip
    return pose(
        graph,
        chip=chip,
        period_s=makespan_s * rng.choice([0.5, 0.8, 1.2, 2, 5]),
        deadline_s=makespan_s * rng.uniform(1.2, 3) if rng.random() < 0.25 else None,
        noc=rng.choice(["ideal", "contention"]).item(),
        dvfs="static" if seed % 2 or rng.random() < 0.5 else "task",
        single_die=True,
        seed=seed,
    )


def find_unrolled_faults(design):
    """Write out the iterations one by one, with no modular arithmetic, and compare their times."""
    period_s, costs = design.horizon_s, design.evaluation.costs
    shifts_s = period_s * np.arange(int(design.makespan_s / period_s) + 20)
    tolerance_s, faults = 1e-11 * shifts_s[-1], []

    def unroll_intervals(start_s, finish_s, labels):
        rows = zip(start_s, finish_s, labels, strict=True)
        return sorted(
            (start + shift, end + shift, label) for start, end, label in rows for shift in shifts_s
        )

    def find_overlaps(resource, start_s, finish_s):
        for index in np.unique(resource):
            selection = np.flatnonzero((resource == index) & (finish_s > start_s))
            pairs = pairwise(unroll_intervals(start_s[selection], finish_s[selection], selection))
            faults.extend(
                ("overlap", earlier, later)
                for earlier, later in pairs
                if later[0] < earlier[1] - tolerance_s
            )

    find_overlaps(design.task_core, design.start_s, design.finish_s)
    source, target, _, delay = design.edges
    arrival_s = design.finish_s[source] + compute_ideal_latencies(design)
    if (messages := design.messages) is not None:
        hold_s = costs.edges.transfer_time / costs.ticks_per_s
        hop_finish_s = messages.start_s + np.repeat(hold_s, np.diff(messages.hop_start))
        find_overlaps(messages.from_site * 10**6 + messages.to_site, messages.start_s, hop_finish_s)
        arrival_s = np.fmax(arrival_s, design.arrival_s)
    for edge, lag in enumerate(delay):
        produced_s = arrival_s[edge] + shifts_s[: len(shifts_s) - lag]
        if (produced_s > design.start_s[target[edge]] + shifts_s[lag:] + tolerance_s).any():
            faults.append(("late token", edge))
    for index, cluster in enumerate(design.chip.clusters):
        selection = costs.cores.cluster[design.task_core] == index
        last_finish_s = {}
        columns = (
            design.start_s[selection],
            design.finish_s[selection],
            design.operating_point[selection],
        )
        for start_s, finish_s, point in unroll_intervals(*columns):
            other_s = max(
                (last_s for other_point, last_s in last_finish_s.items() if other_point != point),
                default=-np.inf,
            )
            if start_s < other_s + cluster.switch_s - tolerance_s:
                faults.append(("early switch", cluster.name, start_s))
            last_finish_s[point] = max(last_finish_s.get(point, 0.0), finish_s)
    return faults


def compute_ideal_latencies(design):
    chip, (source, target, size, _) = design.chip, design.edges
    sender, receiver = (
        design.sites[design.task_core[source]],
        design.sites[design.task_core[target]],
    )
    if chip.is_mesh:
        ends = np.array([chip.mesh.get_position(sender), chip.mesh.get_position(receiver)])
        hops, flits = abs(ends[0] - ends[1]).sum(axis=0), np.ceil(size / chip.noc.flit_bytes)
        return (hops * flits > 0) * (hops * chip.noc.hop_cycles + flits) / chip.core.nominal_hz
    cluster = np.repeat(
        range(len(chip.clusters)), [settings.core_count for settings in chip.clusters]
    )
    link = chip.interconnect
    latency_s = link.latency_s + size / (link.bytes_per_s or np.inf)
    return (cluster[sender] != cluster[receiver]) * latency_s

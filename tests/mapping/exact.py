"""The true optimum of a tiny problem on the ideal network, by trying every design.

It follows the equations of the model and shares no code with the product.
"""

import itertools
import math

import numpy as np

from manywatt.chip import Chip, draw_die
from manywatt.graphs import TaskGraph


def enumerate_optimum(graph, die, deadline_s=math.inf, objective="energy"):
    """The least "energy", "edp" or "makespan" that meets the deadline; infinity if none does.

    Time grows as (cores * levels) ** min(tasks, cores): stay near 6 tasks, 4 cores and 12 levels.
    Starting every task as soon as it can is best, since waiting only adds static energy.
    """
    best = math.inf
    settings = {}
    for order, task_core in enumerate_queues(graph, len(die.threshold_v)):
        used_count = max(task_core) + 1
        if used_count not in settings:
            settings[used_count] = enumerate_core_settings(die, used_count)
        energy_j, makespan_s = evaluate_queues(
            graph, die.chip, order, task_core, *settings[used_count]
        )
        value = {"energy": energy_j, "edp": energy_j * makespan_s, "makespan": makespan_s}
        meets_deadline = makespan_s <= deadline_s * (1 + 1e-12)
        best = min(best, value[objective].min(where=meets_deadline, initial=math.inf))
    return float(best)


def draw_tiny_problem(seed):
    """A random graph, die and deadline for `seed`, with edge cases. Some are infeasible."""
    rng = np.random.default_rng(seed)

    def choose_value(*options):
        return options[rng.integers(len(options))]

    columns, rows, layers = choose_value(
        (1, 1, 1), (2, 1, 1), (3, 1, 1), (2, 2, 1), (2, 1, 2), (4, 1, 1)
    )
    chip = Chip(
        mesh={"columns": columns, "rows": rows, "layers": layers},
        levels={
            "voltages": (
                *rng.choice([0.5, 0.7, 0.85, 1.0, 1.2], choose_value(1, 2, 3)).tolist(),
                1.4,
            ),
            "frequencies": (*rng.choice([0.3, 0.5, 0.65, 0.85], 2).tolist(), 1.0),
            "max_voltages": choose_value(1, 2, 2, 3),
            "max_frequencies": choose_value(1, 2, 4, 4),
        },
        core={
            "idle_ratio": choose_value(0.0, 0.1, 0.1, 1.0),
            "leakage_w": choose_value(0.0, 0.01, 0.01, 0.1),
        },
        variation={
            "systematic": choose_value(0.0, 0.06, 0.3),
            "random": choose_value(0.0, 0.03, 0.1),
        },
        noc={
            "hop_cycles": choose_value(0, 3, 200),
            "flit_hop_j": choose_value(0.0, 3.2e-12, 1e-10),
        },
    )
    task_count = choose_value(1, 3, 4, 5, 5, 6)
    work = rng.integers(choose_value(0, 3), 10, task_count) * 1000.0
    work[rng.integers(task_count)] += 1000
    sources, targets = np.nonzero(
        np.triu(rng.random((task_count, task_count)) < choose_value(0.2, 0.4, 0.7), 1)
    )
    edge_bytes = rng.choice([0, 256, choose_value(256, 8000)], len(sources))
    graph = TaskGraph.from_arrays(work, sources, targets, edge_bytes)
    min_cycles = max(graph.critical_path_cycles, work.sum() / chip.mesh.core_count)
    return (
        graph,
        draw_die(chip, seed),
        choose_value(1.05, 1.25, 1.25, 1.6, 2.5, 5.0) * min_cycles / 1e9,
    )


def enumerate_queues(graph, core_count):
    """Yield each partition of the tasks into at most `core_count` queues, with a task order."""
    edges = list(zip(graph.edge_source.tolist(), graph.edge_target.tolist(), strict=True))
    orders = [
        order
        for order in itertools.permutations(range(graph.task_count))
        if all(order.index(source) < order.index(target) for source, target in edges)
    ]
    groupings = [(0,)]
    for _ in range(graph.task_count - 1):
        groupings = [
            (*grouping, core)
            for grouping in groupings
            for core in range(min(max(grouping) + 2, core_count))
        ]
    for task_core in groupings:
        by_queues = {tuple(sorted(order, key=task_core.__getitem__)): order for order in orders}
        for order in by_queues.values():
            yield order, task_core


def _compute_top_speed(core, voltage, threshold_v):
    nominal = (core.nominal_voltage - core.threshold_voltage) ** core.alpha / core.nominal_voltage
    return np.maximum(voltage - threshold_v, 0) ** core.alpha / voltage / nominal


def enumerate_core_settings(die, used_count):
    """Each legal choice of sites and levels for `used_count` cores, as arrays of [core, choice]."""
    core, mesh, limits = die.chip.core, die.chip.mesh, die.chip.levels
    levels = [
        (voltage, frequency)
        for voltage, frequency in itertools.product(limits.voltages, limits.frequencies)
        if frequency <= _compute_top_speed(core, voltage, core.threshold_voltage) + 1e-9
    ]
    legal_choices = np.array(
        [
            choice
            for choice in itertools.product(levels, repeat=used_count)
            if len({voltage for voltage, _ in choice}) <= limits.max_voltages
            and len({frequency for _, frequency in choice}) <= limits.max_frequencies
        ]
    )
    placements = np.array(list(itertools.permutations(range(len(die.threshold_v)), used_count)))
    voltage, frequency = np.tile(legal_choices.T, len(placements))
    site = np.repeat(placements.T, len(legal_choices), axis=1)
    threshold_v = die.threshold_v[site]
    speed = np.minimum(frequency, _compute_top_speed(core, voltage, threshold_v))
    scale = (voltage / core.nominal_voltage) ** 2
    leakage_factor = np.exp((core.threshold_voltage - threshold_v) / core.leakage_slope_v)
    position = np.array(np.unravel_index(site, (mesh.layers, mesh.rows, mesh.columns)))
    hops = np.abs(position[:, :, None] - position[:, None]).sum(axis=0)
    columns = speed, core.dynamic_w * scale * speed, core.leakage_w * scale * leakage_factor, hops
    is_running = (speed > 0).all(axis=0)
    return [np.ascontiguousarray(column[..., is_running]) for column in columns]


def evaluate_queues(graph, chip, order, task_core, speed, busy_w, leakage_w, hops):
    """The energy and the makespan of one arrangement, for every choice of sites and levels."""
    hz, noc = chip.core.nominal_hz, chip.noc
    free_s, busy_s = np.zeros((2, *speed.shape))
    finish_s, network_j = {}, 0.0
    for task in order:
        core = task_core[task]
        start_s = free_s[core]
        for edge in np.flatnonzero(graph.edge_target == task):
            source = graph.edge_source[edge]
            flits = math.ceil(graph.edge_bytes[edge] / noc.flit_bytes)
            arrival_s = finish_s[source]
            if flits and task_core[source] != core:
                distance = hops[task_core[source], core]
                arrival_s = arrival_s + (noc.hop_cycles * distance + flits) / hz
                network_j = network_j + noc.flit_hop_j * flits * distance
            start_s = np.maximum(start_s, arrival_s)
        duration_s = graph.work_cycles[task] / (speed[core] * hz)
        finish_s[task] = free_s[core] = start_s + duration_s
        busy_s[core] += duration_s
    makespan_s = free_s.max(axis=0)
    active_s = busy_s + chip.core.idle_ratio * (makespan_s - busy_s)
    return (busy_w * active_s + leakage_w * makespan_s).sum(axis=0) + network_j, makespan_s

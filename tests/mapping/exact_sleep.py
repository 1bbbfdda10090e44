"""The true optimum of a tiny problem with sleep, with the best start time of every task.

Queues, sites and levels are enumerated. Each choice whose lower bound can still win has its start
times and sleep decisions solved as a mixed-integer program. No code is shared with the product.
"""

import math

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from manywatt.chip import Chip, draw_die
from manywatt.graphs import TaskGraph
from tests.mapping.exact import enumerate_core_settings, enumerate_queues, evaluate_queues


def draw_tiny_sleep_problem(seed):
    """Transitions take about as long as tasks, so that only some gaps are worth sleeping in."""
    rng = np.random.default_rng([seed, 1])
    sleep = {
        "power_w": rng.choice([0, 1e-4]),
        "transition_s": rng.choice([1e-6, 3e-6]),
        "transition_j": rng.choice([1e-8, 5e-8]),
    }
    chip = Chip(
        mesh={"columns": int(rng.integers(2, 4)), "rows": 1, "layers": 1},
        levels={"voltages": (0.9, 1.4), "frequencies": (0.55, 1.0)},
        core={"leakage_w": rng.choice([0.01, 0.05]), "idle_ratio": 0.2, "sleep": sleep},
    )
    work = rng.integers(1, 10, 5) * 1000.0
    sources, targets = np.nonzero(np.triu(rng.random((5, 5)) < 0.45, 1))
    graph = TaskGraph.from_arrays(work, sources, targets, 256)
    min_cycles = max(graph.critical_path_cycles, work.sum() / chip.mesh.core_count)
    return graph, draw_die(chip, seed), rng.choice([1.25, 1.5, 2.0]) * min_cycles / 1e9


def enumerate_sleep_optimum(graph, die, deadline_s):
    """The least energy that meets the deadline on the ideal network; inf if none does."""
    chip, choices = die.chip, []
    settings = [enumerate_core_settings(die, count + 1) for count in range(chip.core_count)]
    for order, task_core in enumerate_queues(graph, chip.core_count):
        speed, busy_w, leakage_w, _ = setting = settings[max(task_core)]
        awake_j, makespan_s = evaluate_queues(graph, chip, order, task_core, *setting)
        busy_s = np.bincount(task_core, graph.work_cycles)[:, None] / speed / chip.core.nominal_hz
        static_w, idle_s = chip.core.idle_ratio * busy_w + leakage_w, makespan_s - busy_s
        fixed_j = awake_j - (static_w * idle_s).sum(axis=0)
        bound_j = fixed_j + np.minimum(static_w * idle_s, chip.core.sleep.transition_j).sum(axis=0)
        for index in np.flatnonzero(makespan_s <= deadline_s):
            columns = [column[..., index] for column in (speed, static_w, setting[3])]
            choices.append((bound_j[index], fixed_j[index], order, task_core, *columns))
    best_j = math.inf
    for bound_j, fixed_j, *choice in sorted(choices, key=lambda choice: choice[0]):
        if bound_j >= best_j:
            break
        best_j = min(best_j, fixed_j + _minimize_gap_energy(graph, chip, deadline_s, *choice))
    return best_j


def _minimize_gap_energy(graph, chip, deadline_s, order, task_core, speed, static_w, hops):
    """In microseconds and microjoules. A gap is time awake plus time asleep, one of them 0."""
    sleep, count, limit = chip.core.sleep, graph.task_count, deadline_s * 1e6
    to_us, transition = 1e6 / chip.core.nominal_hz, sleep.transition_s * 1e6
    duration = graph.work_cycles / speed[list(task_core)] * to_us
    queues = [[task for task in order if task_core[task] == core] for core in range(len(speed))]
    gaps = [
        (core, previous_task, next_task)
        for core, queue in enumerate(queues)
        for previous_task, next_task in zip([None, *queue], [*queue, count], strict=True)
    ]
    size = count + 1 + 3 * len(gaps)  # Starts, the makespan, then (awake, asleep, sleeps) per gap.
    cost, integrality, upper, rows = np.zeros(size), np.zeros(size), np.full(size, limit), []

    def add_row(terms, low, high):
        row = np.zeros(size)
        row[list(terms)] = list(terms.values())
        rows.append(LinearConstraint(row, low, high))

    for source, target, size_bytes in zip(
        graph.edge_source, graph.edge_target, graph.edge_bytes, strict=True
    ):
        distance = hops[task_core[source], task_core[target]]
        cycles = chip.noc.hop_cycles * distance + math.ceil(size_bytes / chip.noc.flit_bytes)
        add_row({target: 1, source: -1}, duration[source] + (distance > 0) * cycles * to_us, np.inf)
    for index, (core, previous_task, next_task) in enumerate(gaps):
        awake, asleep, sleeps = count + 1 + 3 * index + np.arange(3)
        previous, offset = (
            ({}, 0.0) if previous_task is None else ({previous_task: -1}, duration[previous_task])
        )
        add_row({next_task: 1, awake: -1, asleep: -1} | previous, offset, offset)
        add_row({asleep: 1, sleeps: -transition}, 0, np.inf)
        add_row({asleep: 1, sleeps: -limit}, -np.inf, 0)
        add_row({awake: 1, sleeps: limit}, -np.inf, limit)
        cost[[awake, asleep]] = static_w[core], sleep.power_w
        cost[sleeps] = sleep.transition_j * 1e6 - sleep.power_w * transition
        integrality[sleeps] = upper[sleeps] = 1
    options = {"mip_rel_gap": 1e-7}
    bounds = Bounds(0, upper)
    return (
        milp(cost, integrality=integrality, bounds=bounds, constraints=rows, options=options).fun
        * 1e-6
    )

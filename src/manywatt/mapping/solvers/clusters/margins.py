"""What the passes allow for effects that only the evaluator computes."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.mapping.evaluation.evaluator import Evaluation
from manywatt.mapping.evaluation.noc import estimate_waits
from manywatt.mapping.model.task_arrays import index_edge_messages
from manywatt.mapping.solvers.clusters.state import Schedule
from manywatt.mapping.solvers.clusters.thermal_management import compute_relative_heat


class Margins(NamedTuple):
    """`deadline` is taken off every deadline, and `power_w` off the power cap.

    `edge_wait` is each edge's time in the bus queue, and `bus_price_w` the price of bus time.
    `energy_weight` steers tasks away from hot clusters.
    """

    deadline: float = 0.0
    power_w: float = 0.0
    bus_price_w: float = 0.0
    edge_wait: Floats | float = 0.0
    energy_weight: Floats | float = 1.0


def widen_margins(margins: Margins, planned: Schedule, evaluation: Evaluation) -> Margins | None:
    """None if the evaluator found no violation that a margin can remove."""
    problem, traffic = evaluation.problem, evaluation.timing.traffic
    cap_w = problem.constraints.peak_power_w
    excess_w = max(evaluation.peak_power_w - cap_w, 0.0) if cap_w else 0.0
    lateness = evaluation.lateness_s if (planned.finish <= problem.task_deadline).all() else 0.0
    if not (excess_w or lateness):
        return None
    margins = margins._replace(deadline=margins.deadline + lateness)
    if traffic and (evaluation.timing.start > planned.start * (1 + 1e-9)).any():
        wait = traffic.wait[index_edge_messages(problem.tasks)] * (1 + 1e-6)
        return margins._replace(edge_wait=np.maximum(margins.edge_wait, wait))
    return margins._replace(power_w=margins.power_w + 1.1 * excess_w)


def draw_margins(margins: Margins, evaluation: Evaluation, rng: np.random.Generator) -> Margins:
    """Margins for a trial that continues from `evaluation`, which was planned with `margins`."""
    problem, traffic = evaluation.problem, evaluation.timing.traffic
    margins = margins._replace(
        deadline=margins.deadline * rng.random(), power_w=margins.power_w * rng.random()
    )
    if problem.constraints.max_temperature_k and rng.random() < 0.5:
        heat = compute_relative_heat(evaluation) * rng.exponential(0.5)
        weight = margins.energy_weight ** rng.uniform(0.5, 1) * np.exp(heat)
        margins = margins._replace(energy_weight=weight / weight.mean())
    if not (traffic and problem.tasks.transfer_time.any()):
        return margins
    price_w, makespan_s = margins.bus_price_w, evaluation.makespan_s or 1.0
    if rng.random() < 0.3:
        congestion_w = traffic.wait.max() / makespan_s * evaluation.energy_j / makespan_s
        price_w = rng.choice([price_w, congestion_w]) * rng.lognormal()
    return margins._replace(bus_price_w=price_w, edge_wait=estimate_waits(traffic, problem.tasks))

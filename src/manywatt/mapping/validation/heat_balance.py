"""A design's steady-state temperature and temperature-dependent leakage."""

import math

import numpy as np

from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.evaluation.energy import Energy
from manywatt.mapping.thermal_model import ThermalModel
from manywatt.mapping.validation.energy_balance import recompute_energy
from manywatt.mapping.validation.message_rules import EdgeCosts
from manywatt.mapping.validation.task_costs import TaskCosts

_TOLERANCE_K = 1e-6
_MAX_ITERATIONS = 2000


def solve_heat_balance(
    design: Design, model: ThermalModel, costs: TaskCosts, edges: EdgeCosts
) -> tuple[Energy, float]:
    """The energy and the steady peak temperature, which is inf in thermal runaway."""
    leakage_model, network_j = design.chip.thermal, float(edges.energy_j.sum())
    router_load = (
        np.bincount(design.sites[np.unique(design.task_core)], minlength=design.chip.core_count)
        * 1.0
    )
    if design.chip.is_mesh and design.messages and len(design.messages.start_s):
        hop_s = np.repeat(edges.transfer_s, np.diff(design.messages.hop_start))
        router_load = np.bincount(design.messages.from_site, hop_s, len(router_load)) * 1.0
    task_k = np.full(design.graph.task_count, model.package.ambient_k)
    for _ in range(_MAX_ITERATIONS):
        scale = (
            np.exp((task_k - leakage_model.leakage_reference_k) / leakage_model.leakage_scale_k)
            if leakage_model
            else 1.0
        )
        energy, core_j = recompute_energy(
            design, costs._replace(leakage_w=costs.leakage_w * scale), network_j
        )
        if not energy.total_j < 1e20 * design.horizon_s:
            break
        site_j = (
            np.bincount(design.sites, core_j, len(router_load))
            + network_j * router_load / router_load.sum()
        )
        steady = model.compute_temperatures(
            site_j / design.horizon_s, energy.base_j / design.horizon_s
        )
        previous_k, task_k = task_k, steady.core_k[design.sites[design.task_core]]
        if not energy.leakage_j or abs(task_k - previous_k).max() <= _TOLERANCE_K:
            return energy, steady.peak_k
    return recompute_energy(design, costs, network_j)[0], math.inf

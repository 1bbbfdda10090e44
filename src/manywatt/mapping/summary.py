"""Results as plain values, for JSON."""

from typing import Any

import numpy as np

from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.evaluation.monte_carlo import Replay
from manywatt.mapping.model.problem import DEADLINE_TOLERANCE
from manywatt.mapping.result import MappingResult
lazy from manywatt.mapping.validation.checker import ValidationResult

_BUSIEST_LINKS = 5


def summarize_result(result: MappingResult) -> dict[str, Any]:
    """The figures that `manywatt map --json` prints.

    With a yield target, the baselines' figures and `saving` are means over dies.
    """
    design, best = result.design, result.baselines["best"]
    return {
        "method": design.method,
        "objective": result.problem.objective,
        "noc": design.noc,
        "tasks": design.graph.task_count,
        "edges": design.graph.edge_count,
        "notes": design.graph.notes,
        "energy_j": design.energy_j,
        "energy": design.energy._asdict(),
        "mean_energy_j": result.metrics.energy_j if result.yield_target else None,
        "average_power_w": design.average_power_w,
        "peak_power_w": design.peak_power_w,
        "peak_temperature_k": design.peak_temperature_k,
        "edp_js": design.edp_js,
        "makespan_s": design.makespan_s,
        "deadline_s": design.deadline_s,
        "period_s": design.horizon_s if design.period_s else None,
        "buffer_bytes": design.buffer_bytes.sum() if design.period_s else None,
        "meets_deadline": design.meets_deadline,
        "misses": result.misses,
        "late_tasks": list_late_tasks(design, design.graph.deadline_s),
        "soft_deadline_misses": list_late_tasks(design, design.graph.soft_deadline_s),
        "cores": len(design.sites),
        "domains": [domain._asdict() for domain in design.domains],
        "clusters": summarize_clusters(design),
        "nominal_energy_j": result.baselines["full speed"].metrics.energy_j,
        "saving": result.saving,
        "configs_run": len(result.sweep.runs) if result.sweep else 0,
        "best_config": best.method,
        "best_config_energy_j": best.metrics.energy_j,
        "best_config_makespan_s": best.metrics.makespan_s,
        "lower_bound_j": design.lower_bound_j,
        "gap": result.gap,
        "yield_target": result.yield_target,
        "timing_yield": design.timing_yield,
        "replay": _summarize_replay(result.replay) if result.replay else None,
        "links": _summarize_links(design),
    }


def summarize_validation(result: ValidationResult) -> dict[str, Any]:
    """The figures that `manywatt check --json` prints."""
    energy = result.energy
    return {
        "valid": result.valid,
        "faults": result.faults,
        "energy_j": energy.total_j if energy else None,
        "energy": energy._asdict() if energy else None,
        "makespan_s": result.makespan_s,
        "meets_deadline": result.meets_deadline,
    }


def list_late_tasks(design: Design, deadline_s: np.ndarray | None) -> list[str]:
    """The names of the tasks that finish after their entry in `deadline_s`."""
    if deadline_s is None:
        return []
    is_late = design.finish_s > deadline_s * (1 + DEADLINE_TOLERANCE)
    return [design.graph.names[task] for task in np.flatnonzero(is_late).tolist()]


def summarize_clusters(design: Design) -> list[dict[str, Any]]:
    """For each cluster: its powered cores, tasks, load and the operating points in use."""
    if design.operating_point is None:
        return []
    core_cluster, rows = design.core_groups[0], []
    for index, cluster in enumerate(design.chip.clusters):
        cores, tasks = core_cluster == index, core_cluster[design.task_core] == index
        rows.append(
            {
                "name": cluster.name,
                "cores": int(cores.sum()),
                "tasks": int(tasks.sum()),
                "utilization": float(
                    design.busy_s[cores].sum() / max(cores.sum(), 1) / design.horizon_s
                ),
                "operating_points": np.unique(design.operating_point[tasks]).tolist(),
            }
        )
    return rows


def _summarize_replay(replay: Replay) -> dict[str, Any]:
    return {
        "dies": replay.dies,
        "yield_interval": replay.yield_interval,
        "energy_j": replay.energy_spread_j._asdict(),
        "makespan_s": replay.makespan_spread_s._asdict(),
    }


def _summarize_links(design: Design) -> dict[str, Any] | None:
    loads = design.link_loads
    if loads is None:
        return None
    get_position = design.chip.mesh.get_position
    busiest = [
        {
            "from": [int(axis) for axis in get_position(from_site)],
            "to": [int(axis) for axis in get_position(to_site)],
            "flits": flits,
            "utilization": utilization,
        }
        for from_site, to_site, flits, utilization in zip(
            *(column[:_BUSIEST_LINKS] for column in loads), strict=True
        )
    ]
    mean = float(loads.utilization.mean()) if busiest else 0.0
    return {"used": len(loads.flits), "mean_utilization": mean, "busiest": busiest}

"""Validate a design from the model's equations alone, with none of the solvers' cost code."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.evaluation.energy import Energy
from manywatt.mapping.evaluation.transient_peak import compute_peak_temperature
from manywatt.mapping.formats.design_reader import (
    Claims,
    ContradictionError,
    read_design_and_claims,
)
from manywatt.mapping.validation.core_rules import find_core_faults, find_switch_faults
from manywatt.mapping.validation.energy_balance import recompute_energy
from manywatt.mapping.validation.faults import (
    VALUE_TOLERANCE,
    get_time_tolerance,
    list_successions,
    report_first,
)
from manywatt.mapping.validation.message_rules import (
    EdgeCosts,
    compute_arrivals,
    compute_edge_costs,
    describe_edge,
    find_message_faults,
)
from manywatt.mapping.validation.task_costs import compute_task_costs
lazy from manywatt.mapping.thermal_model import ThermalModel
lazy from manywatt.mapping.validation.heat_balance import solve_heat_balance

_FIXED_POINT_TOLERANCE = 1e-4
_TEMPERATURE_TOLERANCE_K = 0.02


@dataclass(frozen=True)
class ValidationResult:
    """`faults` has a line for each broken rule. `energy` is None if it cannot be computed."""

    faults: tuple[str, ...]
    energy: Energy | None
    makespan_s: float
    meets_deadline: bool

    @property
    def valid(self) -> bool:
        return not self.faults


def check(design: Design | str | Path) -> ValidationResult:
    """Recompute the validity and the energy of `design`, which may be the path of a saved one.

    A design that misses its deadline or its period is valid if it states `meets_deadline` as false.
    """
    if isinstance(design, Design):
        return _validate_design(design, None)
    try:
        return _validate_design(*read_design_and_claims(design))
    except ContradictionError as error:
        return ValidationResult((str(error.__cause__).rstrip("."),), None, math.nan, False)


def read_design(path: str | Path) -> Design:
    """The design saved at `path`. Raises `InputError` if invalid: kernels do not check indices."""
    design, claims = read_design_and_claims(path)
    if faults := _validate_design(design, claims).faults:
        raise InputError(f"{path}: the design is invalid: {faults[0]}.")
    # Another tool may list a core that has no task, which is off.
    used, task_core = np.unique(design.task_core, return_inverse=True)
    fields = ("sites", "voltage", "frequency", "threshold_v") if design.chip.is_mesh else ("sites",)
    return replace(
        design, task_core=task_core, **{name: getattr(design, name)[used] for name in fields}
    )


@np.errstate(all="ignore")  # An edited file may hold any number. What overflows is a fault.
def _validate_design(design: Design, claims: Claims | None) -> ValidationResult:
    build_result = partial(
        ValidationResult, makespan_s=design.makespan_s, meets_deadline=design.meets_deadline
    )
    if faults := [*find_core_faults(design)]:
        return build_result(tuple(faults), None)
    costs, edges = compute_task_costs(design), compute_edge_costs(design)
    faults += report_first(
        np.isnan(costs.duration_s),
        lambda task: (
            f"task {design.graph.names[task]} cannot run on its core at its operating point"
        ),
    )
    energy = None if faults else recompute_energy(design, costs, float(edges.energy_j.sum()))[0]
    if energy is None or not math.isfinite(energy.total_j):
        return build_result(
            tuple(faults or ["its times or thresholds give no finite energy"]), None
        )
    faults += _find_task_faults(design, costs.duration_s)
    faults += find_switch_faults(design, costs.duration_s)
    faults += find_message_faults(design, edges)
    if design.package and not faults:
        energy, peak_k = solve_heat_balance(
            design, ThermalModel(design.chip, design.package), costs, edges
        )
        faults += _find_temperature_faults(design, peak_k)
    faults += _find_energy_faults(design, energy)
    faults += _find_claim_faults(design, edges, energy, claims) if claims else ()
    return build_result(tuple(faults), energy)


def _find_task_faults(design: Design, expected_duration_s: Floats) -> Iterator[str]:
    names, core, graph = design.graph.names, design.task_core, design.graph
    start_s, finish_s, tolerance_s = design.start_s, design.finish_s, get_time_tolerance(design)
    release_s = np.zeros(len(start_s)) if graph.release_s is None else graph.release_s
    yield from report_first(
        start_s < release_s - tolerance_s,
        lambda task: f"task {names[task]} starts before time {release_s[task]:g}",
    )
    yield from report_first(
        abs(finish_s - start_s - expected_duration_s)
        > tolerance_s + VALUE_TOLERANCE * expected_duration_s,
        lambda task: (
            f"task {names[task]} is given {finish_s[task] - start_s[task]:.9g} s, "
            f"but takes {expected_duration_s[task]:.9g} s on core {core[task]}"
        ),
    )
    before, after, gap_s = list_successions(design, core, start_s, finish_s - start_s)
    yield from report_first(
        gap_s < -tolerance_s,
        lambda pair: (
            f"tasks {names[before[pair]]} and {names[after[pair]]} overlap "
            f"on core {core[after[pair]]}{' modulo the period' if design.period_s else ''}"
        ),
    )
    if design.turn is not None:
        source, target = graph.edge_source, graph.edge_target
        yield from report_first(
            (finish_s[target] == start_s[source]) & (design.turn[target] < design.turn[source]),
            lambda edge: f"task {names[target[edge]]} has its turn before {names[source[edge]]}",
        )


def _get_energy_tolerance(design: Design) -> float:
    return _FIXED_POINT_TOLERANCE if design.chip.thermal else VALUE_TOLERANCE


def _find_temperature_faults(design: Design, peak_k: float) -> Iterator[str]:
    """Compare the stated peak with the steady `peak_k` plus the evaluator's transient ripple."""
    stated_k = design.peak_temperature_k
    if stated_k and math.isfinite(peak_k):
        peak_k += (compute_peak_temperature(design.evaluation) or 0) - (
            design.evaluation.peak_temperature_k or 0
        )
    if stated_k is not None and not math.isclose(
        stated_k, peak_k, abs_tol=_TEMPERATURE_TOLERANCE_K
    ):
        yield f"peak_temperature_k is given as {stated_k:.2f}, but is {peak_k:.2f}"


def _find_energy_faults(design: Design, energy: Energy) -> Iterator[str]:
    for part, stated_j, actual_j in zip(Energy._fields, design.energy, energy, strict=True):
        if abs(stated_j - actual_j) > _get_energy_tolerance(design) * energy.total_j:
            yield f"{part} is given as {stated_j:.9g}, but is {actual_j:.9g}"
    bound_j = design.lower_bound_j or 0.0
    if design.meets_deadline and bound_j > energy.total_j * (1 + VALUE_TOLERANCE):
        yield f"lower_bound_j, {bound_j:.9g}, is above the design's own energy"


def _find_claim_faults(
    design: Design, edges: EdgeCosts, energy: Energy, claims: Claims
) -> Iterator[str]:
    for key, stated, actual, tolerance in (
        ("energy_j", claims.energy_j, energy.total_j, _get_energy_tolerance(design)),
        ("makespan_s", claims.makespan_s, design.makespan_s, VALUE_TOLERANCE),
    ):
        if not math.isclose(stated, actual, rel_tol=tolerance):
            yield f"{key} is given as {stated:.9g}, but is {actual:.9g}"
    if claims.meets_deadline != design.meets_deadline:
        yield f"meets_deadline should be {str(design.meets_deadline).lower()}"
    if design.messages:
        yield from report_first(
            abs(claims.arrival_s - compute_arrivals(edges, design.messages))
            > get_time_tolerance(design),
            lambda edge: (
                f"{describe_edge(design, edge)}: arrival_s does not follow from its last link"
            ),
        )

"""Validate the options of a mapping problem, and fill in its defaults."""

import math
from dataclasses import replace

import numpy as np

from manywatt.chip import Chip, Die, Thermal, create_uniform_die, draw_die
from manywatt.errors import InputError
from manywatt.graphs import TaskGraph
from manywatt.mapping.evaluation.evaluator import evaluate_solution
from manywatt.mapping.model.problem import (
    DEFAULT_DEADLINE_FACTOR,
    Constraints,
    Dvfs,
    Network,
    Problem,
)
from manywatt.mapping.model.profile_table import list_absent_core_types
from manywatt.mapping.solvers.five_phase.config import NOMINAL
from manywatt.mapping.solvers.five_phase.simulator import Simulator
from manywatt.mapping.solvers.heft import solve_heft
lazy from manywatt.mapping.thermal_model import fit_package
lazy from manywatt.thermal import Package

_MIN_TIME_S, _MAX_TIME_S = 1e-30, 1e30


def pose(
    graph: TaskGraph,
    *,
    chip: Chip | None = None,
    die: Die | None = None,
    deadline_s: float | None = None,
    period_s: float | None = None,
    noc: Network = "contention",
    dvfs: Dvfs | None = None,
    single_die: bool = False,
    max_temperature_k: float | None = None,
    package: Package | None = None,
    seed: int = 0,
    square: int = 2,
) -> Problem:
    """A problem for `map_graph`, `sweep` or `evaluate_mappings`.

    Args:
        graph: The application. Its releases, deadlines, period and profile apply.
        chip: A mesh or clusters. The default is the die's chip, or else 40 x 40 x 2 cores.
        die: The one die to design for. Without it, a die is drawn from `seed`.
        deadline_s: The latest finish of any task; with a period, the limit on latency. It
            replaces the graph's deadlines. Inf is no limit. Where neither a deadline nor a period
            is stated, it is 1.2 times the makespan at full speed on a die without variation.
        period_s: The schedule repeats with this period, in place of the graph's.
        noc: "contention" makes messages queue for links, and "ideal" does not.
        dvfs: "static" keeps one operating point in each cluster, and "task" gives each task its
            own. The default is "task" on clusters; a mesh is "static".
        single_die: Design for the drawn die, and not for the population of dies.
        max_temperature_k: A limit on the hottest cell of any die. On a mesh it makes leakage rise
            with temperature, by the default constants unless the chip states its own.
        package: The cooling, as for `design_heat`. Clusters need one with a floorplan.
        seed: The seed of the die and of every random choice.
        square: The side of SQDL's squares, in cores.
    """
    if die is not None and chip not in (None, die.chip):
        raise InputError("the die belongs to another chip. Give the die alone.")
    is_population = die is None and not single_die
    die = die or draw_die(chip or Chip(), seed)
    if not 1 <= square <= 1024:
        raise InputError(f"the square's side is {square}, but must be from 1 to 1024 cores.")
    if die.chip.is_mesh and dvfs == "task":
        raise InputError("per-task DVFS needs clusters; a core of a mesh keeps one level.")
    if deadline_s not in (None, math.inf):
        validate_time(deadline_s, "deadline")
    if period_s is not None:
        validate_time(period_s, "period")
    _check_links(graph, die.chip)
    if origin := die.chip.describe_origin():
        graph = replace(graph, notes=tuple(dict.fromkeys((*graph.notes, *origin))))
    graph = _override_constraints(_select_profile(graph, die.chip), deadline_s, period_s)
    problem = Problem(
        graph,
        die,
        float(deadline_s or _derive_deadline(graph)),
        noc,
        seed,
        square,
        period_s=graph.period_s,
        dvfs=dvfs or ("static" if die.chip.is_mesh else "task"),
        package=fit_package(die.chip, package) if package or die.chip.thermal else None,
        is_population=is_population and die.chip.has_variation,
    )
    if max_temperature_k is not None:
        problem = limit_temperature(problem, max_temperature_k)
    if deadline_s or graph.period_s or graph.deadline_s is not None:
        return problem
    reference = replace(problem, die=create_uniform_die(die.chip), seed=0, square=2)
    deadline_s = DEFAULT_DEADLINE_FACTOR * compute_full_speed_makespan(reference)
    validate_time(deadline_s, "deadline")
    return replace(problem, deadline_s=deadline_s, has_default_deadline=True)


def limit_temperature(problem: Problem, max_temperature_k: float) -> Problem:
    """`problem` with that limit, a package, and on a mesh leakage that rises with temperature."""
    die, chip = problem.die, problem.chip
    if chip.is_mesh and not chip.thermal:
        die = replace(die, chip=chip.model_copy(update={"thermal": Thermal()}))
    package = problem.package or fit_package(chip, None)
    if not package.ambient_k < max_temperature_k < math.inf:
        raise InputError(
            f"the temperature limit is {max_temperature_k:g} K, but must be above the ambient "
            f"{package.ambient_k:g} K."
        )
    constraints = replace(problem.constraints, max_temperature_k=max_temperature_k)
    return replace(problem, die=die, package=package, constraints=constraints)


def compute_full_speed_makespan(problem: Problem) -> float:
    """The seconds that one iteration takes with `nominal` on a mesh, or HEFT on clusters."""
    problem = replace(problem, period_s=None, package=None, constraints=Constraints())
    if problem.chip.is_mesh:
        return Simulator(problem).run(NOMINAL).makespan_s
    return evaluate_solution(problem, solve_heft(problem)).makespan_s


def validate_time(time_s: float | None, name: str) -> None:
    """Raise `InputError` if `time_s` is outside `_MIN_TIME_S` to `_MAX_TIME_S`."""
    if time_s is not None and not _MIN_TIME_S <= time_s <= _MAX_TIME_S:
        raise InputError(
            f"the {name} is {time_s:g} s, but must be positive: "
            f"from {_MIN_TIME_S:g} to {_MAX_TIME_S:g} s."
        )


def _check_links(graph: TaskGraph, chip: Chip) -> None:
    """Raise `InputError` if a link of `chip` is below the graph's minimum bandwidth or latency."""
    if chip.is_mesh:
        hz = chip.core.nominal_hz
        actual = chip.noc.flit_bytes * hz, (chip.noc.hop_cycles + 1) / hz
    else:
        actual = chip.interconnect.bytes_per_s or math.inf, chip.interconnect.latency_s
    quantities = ("bandwidth", "bytes/s"), ("latency", "s")
    minimums = graph.resources.min_link_bytes_per_s, graph.resources.min_link_latency_s
    for (name, unit), minimum, value in zip(quantities, minimums, actual, strict=True):
        if value < minimum * (1 - 1e-9):
            raise InputError(
                f"the graph states a minimum {name} of {minimum:g} {unit} between cores, but the "
                f"chip's is {value:g} {unit}. Change the chip, or set `ignore_resources`."
            )


def _derive_deadline(graph: TaskGraph) -> float:
    """The limit on the makespan that the graph's own deadlines imply, or inf."""
    if graph.deadline_s is None:
        return math.inf
    return float(graph.deadline_s[np.diff(graph.succ_start) == 0].max())


def _override_constraints(
    graph: TaskGraph, deadline_s: float | None, period_s: float | None
) -> TaskGraph:
    if deadline_s is not None and graph.deadline_s is not None:
        stated_s = np.unique(graph.deadline_s[np.isfinite(graph.deadline_s)])
        stated = " to ".join(dict.fromkeys(f"{time_s:g}" for time_s in stated_s[[0, -1]]))
        note = f"The deadline of {deadline_s:g} s replaces the graph's, {stated} s."
        graph = replace(graph, deadline_s=None, notes=(*graph.notes, note))
    if period_s is not None and period_s != graph.period_s:
        note = f"The period of {period_s:g} s replaces the graph's, {graph.period_s or 0:g} s."
        notes = (*graph.notes, note) if graph.period_s else graph.notes
        graph = replace(graph, period_s=float(period_s), notes=notes)
    return graph


def _select_profile(graph: TaskGraph, chip: Chip) -> TaskGraph:
    """Drop an embedded profile that matches no core type of `chip`; reject an external one."""
    profile = graph.profile
    if profile is None or not (absent := list_absent_core_types(profile, chip)):
        return graph
    type_names = ", ".join(absent[:4]) + ", ..." * (len(absent) > 4)
    if len(absent) < len(profile.core_types):
        note = f"The profile's rows for {type_names} are unused: the chip has no such core type."
        return replace(graph, notes=tuple(dict.fromkeys((*graph.notes, note))))
    if not profile.is_embedded:
        hint = (
            "A profile needs a chip of clusters"
            if chip.is_mesh
            else f"The chip has {', '.join(cluster.type_name for cluster in chip.clusters[:8])}"
        )
        raise InputError(
            f"{profile.describe_row(0)}: the profile's core types are {type_names}. {hint}."
        )
    note = (
        f"The chip has none of the graph's core types ({type_names}), "
        "so tasks take their work cycles."
    )
    return replace(graph, profile=None, notes=(*graph.notes, note))

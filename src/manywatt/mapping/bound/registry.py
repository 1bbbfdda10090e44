"""The lower bounds, each with the model features for which it is proven."""

from collections.abc import Callable
from typing import NamedTuple

from manywatt.mapping.bound.search import lower_bound_j
from manywatt.mapping.model.problem import Feature, Problem
lazy from manywatt.mapping.bound.clusters import bound_cluster_energy
lazy from manywatt.mapping.bound.periodic_search import compute_periodic_bound

StopCondition = Callable[[], bool]


class Bound(NamedTuple):
    """`compute(problem, effort, should_stop, workers)` applies to a problem that has every
    `required` feature and no other but the `allowed` ones. It gives inf if no design is feasible.
    """

    compute: Callable[[Problem, float, StopCondition, int | None], float]
    required: frozenset[Feature]
    allowed: frozenset[Feature]


def _bound_mesh_energy(
    problem: Problem, effort: float, should_stop: StopCondition, workers: int | None
) -> float:
    arguments = problem.graph, problem.die, problem.deadline_s
    return lower_bound_j(*arguments, effort=effort, should_stop=should_stop, workers=workers)


def _bound_cluster_energy(
    problem: Problem, effort: float, should_stop: StopCondition, workers: int | None
) -> float:
    return bound_cluster_energy(problem, effort, should_stop)


def _bound_periodic_energy(
    problem: Problem, effort: float, should_stop: StopCondition, workers: int | None
) -> float:
    return compute_periodic_bound(problem, effort, should_stop)


_PERIODIC_FEATURES: frozenset[Feature] = frozenset(
    {"clusters", "task_windows", "sleep", "islands", "base_power", "measured_points"}
)

# The allowed features of the mesh's bound only add constraints or costs.
BOUNDS = (
    Bound(_bound_periodic_energy, frozenset({"period"}), _PERIODIC_FEATURES),
    Bound(
        _bound_mesh_energy,
        frozenset(),
        frozenset({"task_windows", "islands", "base_power", "measured_points"}),
    ),
    Bound(
        _bound_cluster_energy,
        frozenset({"clusters"}),
        frozenset({"task_windows", "sleep", "base_power"}),
    ),
)


def find_bound(problem: Problem) -> Bound | None:
    """The first bound on energy that is valid for the problem, if there is one."""
    features = problem.features
    valid = (
        bound for bound in BOUNDS if bound.required <= features <= bound.required | bound.allowed
    )
    return next(valid, None) if problem.objective == "energy" else None

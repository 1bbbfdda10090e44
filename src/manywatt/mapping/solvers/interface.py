"""The signature that every solver has, a user's included."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from manywatt.errors import InputError
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution
from manywatt.progress import Progress, ignore_progress
lazy from manywatt.mapping.evaluation.population import Population

MAX_EFFORT = 1000


@dataclass(frozen=True)
class SolverOptions:
    """How a solver may work. The result must not depend on `workers`."""

    effort: float = 1.0
    """Scales the number of search steps."""
    workers: int | None = None
    """The number of threads. None uses every core."""
    progress: Progress = ignore_progress
    initial: Solution | None = None
    """The best baseline. A search returns a solution that ranks no lower."""
    population: Population | None = None
    """Under a yield target, the dies on which the optimiser ranks its candidates."""

    def __post_init__(self) -> None:
        if not 0 < self.effort <= MAX_EFFORT:
            raise InputError(
                f"the effort is {self.effort:g}, but must be above 0 and at most {MAX_EFFORT}."
            )


class NamedSolution(NamedTuple):
    """`method` is the name of a solver or of a published configuration."""

    method: str
    solution: Solution


Solver = Callable[[Problem, SolverOptions], Solution]

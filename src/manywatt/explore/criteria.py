"""A study's objectives and constraints, and the status that they give each slow run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import moocore
import numpy as np

from manywatt.arrays import Bools, Floats
from manywatt.errors import InputError
from manywatt.explore.constraints import Constraint
from manywatt.explore.outcomes import SimulationRun, collect_numbers
from manywatt.surrogate.failure_markers import MARKERS, NEGATIVE_MARKERS, find_negative_markers

STATUSES = ("ok", "infeasible", "failed", "timeout")


class RunStatus(NamedTuple):
    """`detail` is the reason for any `status` but "ok"."""

    status: Literal["ok", "infeasible", "failed", "timeout"]
    detail: str = ""

    @property
    def has_metrics(self) -> bool:
        return self.status in ("ok", "infeasible")


@dataclass(frozen=True)
class Criteria:
    """`signs` is 1 for each metric to minimise and -1 for each to maximise."""

    signs: Mapping[str, float]
    constraints: tuple[Constraint, ...]
    parameters: frozenset[str]
    mixed: frozenset[str] = frozenset()  # the parameters that have both text and numbers
    failure_values: tuple[float, ...] | None = None  # None: infer them from the runs
    _statuses: dict[SimulationRun, RunStatus] = field(default_factory=dict, init=False)

    @cached_property
    def metrics(self) -> list[str]:
        """The objectives, then the other metrics that the slow simulator must report."""
        constrained = {*constraint.names for constraint in self.constraints}
        return [*self.signs, *sorted(constrained - self.parameters - set(self.signs))]

    def compute_costs(self, runs: list[SimulationRun]) -> Floats:
        """Return `[run, objective]` for `runs`, with maximised objectives negated."""
        return np.column_stack(
            [sign * collect_numbers(runs, name) for name, sign in self.signs.items()]
        )

    def find_front(self, runs: list[SimulationRun]) -> list[SimulationRun]:
        """Return the feasible, non-dominated subset of `runs`."""
        pairs = zip(runs, self.classify_runs(runs), strict=True)
        feasible = [run for run, (status, _) in pairs if status == "ok"]
        if not feasible:
            return []
        # The column of zeros is there because moocore takes two objectives or more.
        costs = np.column_stack((self.compute_costs(feasible), np.zeros(len(feasible))))
        is_nondominated = moocore.is_nondominated(costs, keep_weakly=True)
        return [feasible[index] for index in np.flatnonzero(is_nondominated)]

    def classify_runs(self, runs: list[SimulationRun]) -> list[RunStatus]:
        """Return the status of each of `runs`. Pass all: marker detection compares them."""
        for run in runs:
            if run not in self._statuses:
                self._statuses[run] = self._classify_run(run)
        statuses = [self._statuses[run] for run in runs]
        indices = np.flatnonzero([status.has_metrics for status in statuses])
        is_feasible = np.array([statuses[index].status == "ok" for index in indices], bool)
        markers = self._find_markers([runs[index] for index in indices], is_feasible)
        for name, is_marker in reversed(markers.items()):
            for index in indices[is_marker]:
                detail = f"{name} = {runs[index].get_value(name)} marks a failure"
                if self.failure_values is None:
                    detail += " (if it is a result, set failure_values = [] under [high])"
                statuses[index] = RunStatus("failed", detail)
        return statuses

    def meets_constraint(self, run: SimulationRun, constraint: Constraint) -> bool:
        """Return whether `run`, which must have the required metrics, meets `constraint`."""
        mixed = {name: np.array(run.design[name], object) for name in self.mixed}
        return bool(constraint.evaluate_values({**run.outcome.metrics, **run.design, **mixed}))

    def _classify_run(self, run: SimulationRun) -> RunStatus:
        outcome = run.outcome
        if outcome.failure:
            return RunStatus(outcome.failure, outcome.detail)
        for name in self.metrics:
            if (value := run.get_value(name)) is None:
                detail = f"no finite value for {name}: {outcome.detail}"
                return RunStatus("failed", detail.removesuffix(": "))
            if name in self.signs and isinstance(value, str):
                return RunStatus("failed", f"{name} is the text {value!r:.60}, not a number")
        try:
            violated = [
                constraint.text
                for constraint in self.constraints
                if not self.meets_constraint(run, constraint)
            ]
        except InputError as error:
            return RunStatus("failed", str(error))
        if violated or run.exclusion:
            return RunStatus("infeasible", f"breaks {violated[0]}" if violated else run.exclusion)
        return RunStatus("ok")

    def _find_markers(self, runs: list[SimulationRun], is_feasible: Bools) -> dict[str, Bools]:
        """Return for each metric a mask of the `runs` whose value is a failure marker."""
        columns = {n: collect_numbers(runs, n) for n in self.metrics if n not in self.parameters}
        if self.failure_values is not None:
            return {name: np.isin(column, self.failure_values) for name, column in columns.items()}
        markers = {}
        objectives = np.array([column for name, column in columns.items() if name in self.signs])
        is_uniform = np.zeros(len(runs), dtype=bool)
        if len(objectives) > 1:  # one marker in every objective, and positive results otherwise
            is_uniform = np.isin(objectives[0], MARKERS) & (objectives == objectives[0]).all(axis=0)
            is_uniform &= (objectives[:, ~is_uniform] >= 0).all()
            is_uniform &= (objectives[0] < 0) | (objectives[:, ~is_uniform] > 0).all()
            is_uniform &= (objectives[0] < 0) | ~is_uniform.all()
        for name, column in columns.items():
            is_marker = find_negative_markers(np.where(is_uniform, np.nan, column))
            if name in self.signs:
                markers[name] = is_uniform | is_marker
            else:  # under a limit such as `slack <= 0`, a negative value is valid
                accepts_positive = (is_feasible & ~np.isin(column, NEGATIVE_MARKERS)).any()
                markers[name] = is_marker & is_feasible & accepts_positive
        return markers

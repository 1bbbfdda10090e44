"""The result of a search."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from manywatt.explore.analysis import Analysis
from manywatt.explore.outcomes import SimulationRun
from manywatt.explore.parameters import Value, format_value, normalize_value
from manywatt.explore.problem import SearchProblem
from manywatt.explore.scheduler import StopReason
from manywatt.explore.study import DIRECTORY_COLUMN, REPORTED_PREFIX, RESERVED_NAMES, is_reserved

STOP_REASONS = {
    "budget": "its budget of slow runs was spent",
    "time": "its time was up",
    "exhausted": "no legal design was left",
}


@dataclass(frozen=True)
class Exploration:
    """`runs` has a row for each slow run, in order: parameters, metrics, status, pareto, detail."""

    runs: pl.DataFrame
    parameters: tuple[str, ...]
    minimize: tuple[str, ...]
    maximize: tuple[str, ...]
    stop_reason: StopReason | None
    resumed: int  # slow runs read from the journal
    fast_runs: int
    fast_failures: tuple[str, ...]  # the reason for each
    pending_count: int  # suggestions without a result
    user_row_count: int  # rows of the results file that are not the search's
    analysis: Analysis

    @property
    def objectives(self) -> tuple[str, ...]:
        return self.minimize + self.maximize

    @property
    def front(self) -> pl.DataFrame:
        """The feasible runs that no other dominates, sorted by the first objective."""
        front_runs = self.runs.filter(self.runs["pareto"]).drop(RESERVED_NAMES)
        if DIRECTORY_COLUMN in front_runs and front_runs[DIRECTORY_COLUMN].is_null().all():
            front_runs = front_runs.drop(DIRECTORY_COLUMN)
        key = front_runs[self.objectives[0]]
        return front_runs[key.arg_sort(descending=not self.minimize)]

    @property
    def brief_front(self) -> pl.DataFrame:
        """The front's parameters and objectives, without the other metrics."""
        return self.front[list(dict.fromkeys(self.parameters + self.objectives))]

    def describe_outcome(self) -> list[str]:
        """Return sentences on the result, starting with the size of the Pareto front."""
        run_count, front_size = self.runs.height, self.front.height
        lines = [
            f"{front_size:,} of {run_count:,} slow runs {'is' if front_size == 1 else 'are'} "
            "on the Pareto front."
            if front_size
            else f"None of {run_count:,} slow runs gave a feasible design."
        ]
        if self.stop_reason:
            lines.append(f"The search ended because {STOP_REASONS[self.stop_reason]}.")
        if self.fast_runs:
            lines.append(f"Fast runs: {self.fast_runs:,}. {self.describe_low_fidelity()}".strip())
        if self.resumed:
            lines.append(f"{self.resumed} slow runs were read from the journal.")
        if self.pending_count:
            lines.append(f"Suggestions that wait for tell: {self.pending_count}.")
        if self.user_row_count:
            lines.append(
                f"Rows added to the results file: {self.user_row_count}. They are kept, but the "
                "search learns only from those in a start table."
            )
        for status in ("infeasible", "failed", "timeout"):
            details = self.runs["detail"].filter(self.runs["status"] == status)
            if len(details):
                lines.append(
                    f"Slow runs with status {status}: {len(details)}. The first: {details[0]}"
                )
        if failures := self.fast_failures:
            lines.append(f"Fast runs that failed: {len(failures)}. The first: {failures[0]}")
        return lines

    def describe_low_fidelity(self) -> str:
        """Describe the fast simulator's benefit, or return "" if it was not measured."""
        benefits = self.analysis.low_fidelity
        if helped := [name for name, benefit in benefits.items() if benefit.helped]:
            return f"The fast simulator helped to predict {', '.join(helped)}."
        return "The fast simulator did not help to predict any objective." if benefits else ""

    def get_summary(self) -> dict[str, Any]:
        statuses = self.runs["status"].to_list()
        return {
            "slow_runs": len(statuses),
            "statuses": {status: statuses.count(status) for status in sorted(set(statuses))},
            "resumed": self.resumed,
            "pending": self.pending_count,
            "fast_runs": self.fast_runs,
            "fast_failures": len(self.fast_failures),
            "ending": self.stop_reason,
            "front": self.front.to_dicts(),
            "importance": self.analysis.importance,
            "fast_simulator": {
                name: asdict(benefit) | {"helped": benefit.helped}
                for name, benefit in self.analysis.low_fidelity.items()
            },
        }


def build_run_table(problem: SearchProblem, runs: list[SimulationRun]) -> pl.DataFrame:
    criteria, space = problem.criteria, problem.space
    active = space.conditions.compute_active_mask(space.stack_points(runs))
    columns = {
        name: _build_column(
            [
                run.design[name] if is_active else None
                for run, is_active in zip(runs, mask, strict=True)
            ]
        )
        for name, mask in zip(space.parameters, active.T, strict=True)
    }
    reported = (name for run in runs for name in run.outcome.metrics)
    for name in dict.fromkeys((*criteria.metrics, *reported)):
        values = [run.outcome.metrics.get(name) for run in runs]
        if name in criteria.parameters:
            pairs = zip(values, (normalize_value(run.design[name]) for run in runs), strict=True)
            if all(
                reported_value is None or normalize_value(reported_value) == design_value
                for reported_value, design_value in pairs
            ):
                continue
        elif name in criteria.signs:
            values = [None if isinstance(value, str) else value for value in values]
        has_name_conflict = is_reserved(name) or name in criteria.parameters
        columns[REPORTED_PREFIX + name if has_name_conflict else name] = _build_column(values)
    front, statuses = set(criteria.find_front(runs)), criteria.classify_runs(runs)
    columns["status"] = pl.Series([status for status, _ in statuses], dtype=pl.String)
    columns["pareto"] = pl.Series([run in front for run in runs], dtype=pl.Boolean)
    columns["detail"] = pl.Series([detail or None for _, detail in statuses], dtype=pl.String)
    names, parent = [run.outcome.directory for run in runs], problem.workspace.runs_directory
    if parent is not None and any(names):
        columns[DIRECTORY_COLUMN] = pl.Series(
            [name and f"{parent.name}/{name}" for name in names], dtype=pl.String
        )
    return pl.DataFrame(columns)


def _build_column(values: Sequence[Value | None]) -> pl.Series:
    value_types = {type(value) for value in values if value is not None}
    if value_types == {int} or value_types == {bool}:
        return pl.Series(values)
    if value_types <= {int, float}:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    return pl.Series([None if value is None else format_value(value) for value in values])

"""Score a user's own mappings."""

from collections.abc import Mapping
from itertools import batched
from pathlib import Path

import polars as pl

from manywatt.mapping.evaluation.evaluator import evaluate_solution
from manywatt.mapping.evaluation.transient_peak import compute_peak_temperature
from manywatt.mapping.formats.mapping_table import read_mappings
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.model.solution_rules import validate_solution
from manywatt.mapping.result import list_misses
from manywatt.progress import Progress, ignore_progress
from manywatt.threads import map_in_threads

_BATCH_SIZE = 50


def evaluate_mappings(
    problem: Problem,
    mappings: str | Path | pl.DataFrame | Mapping[str, Solution],
    *,
    workers: int | None = None,
    progress: Progress = ignore_progress,
) -> pl.DataFrame:
    """A row for each mapping: its makespan, its energy and the constraints that it misses.

    Args:
        problem: The result of `pose`. Mappings run on its die.
        mappings: A table as for `read_mappings`, or solutions by name. An impossible mapping
            raises `InputError` with its row and the cause.
        workers: The number of threads. None uses every core.
        progress: Called after each batch of mappings.
    """
    if isinstance(mappings, Mapping):
        for solution in mappings.values():
            validate_solution(problem, solution)
    else:
        mappings = read_mappings(mappings, problem)
    batches = list(batched(mappings.items(), _BATCH_SIZE, strict=False))
    rows = map_in_threads(
        lambda batch: [_score_solution(problem, *item) for item in batch],
        batches,
        workers,
        "Evaluating",
        progress,
    )
    return pl.DataFrame([*batch for batch in rows], schema_overrides={"misses": pl.String})


def _score_solution(problem: Problem, name: str, solution: Solution) -> dict[str, object]:
    evaluation = evaluate_solution(problem, solution)
    peak_k = compute_peak_temperature(evaluation)
    metrics = evaluation.metrics._replace(peak_temperature_k=peak_k or 0.0)
    row: dict[str, object] = {
        "mapping": name,
        "makespan_s": evaluation.makespan_s,
        "energy_j": evaluation.energy_j,
        "average_power_w": evaluation.energy_j / evaluation.horizon_s,
        "meets_deadline": not evaluation.lateness_s,
        "misses": " and ".join(list_misses(problem, metrics)) or None,
    }
    if problem.period_s:
        row["period_s"] = evaluation.horizon_s
    if problem.package:
        row["peak_temperature_k"] = peak_k
    return row

"""Fit a chip's scales and overheads to measured runs, using `evaluate_solution`."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manywatt.arrays import Floats
from manywatt.chip import Chip, create_uniform_die
from manywatt.errors import InputError
from manywatt.mapping.calibration_fit import Linearization, Prior, solve_linearized
from manywatt.mapping.calibration_parameters import (
    SCALE_KEYS,
    Parameter,
    apply_changes,
    build_prior,
    get_values,
    list_parameters,
)
from manywatt.mapping.evaluation.evaluator import evaluate_solution
from manywatt.mapping.formats.mapping_table import read_mappings
from manywatt.mapping.formats.measurement_table import OUTPUTS, read_measurements
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.model.solution_rules import validate_solution
from manywatt.progress import Progress, ignore_progress

MIN_RUNS = 3
_MAX_FOLDS, _MAX_ITERATIONS = 10, 8
_RELATIVE_STEP = 1e-5
_MIN_EFFECT = 1e-12
_TOLERANCE = 1e-3
_NOTE_PREFIX = "Calibrated on "


class FittedValue(NamedTuple):
    """A key before and after the fit. `core_type` is None for a key of the whole chip."""

    key: str
    core_type: str | None
    before: float
    after: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """The result of `calibrate_chip`.

    `runs` has `mapping`, then `makespan_s` and `energy_j` under the prefixes `measured_`,
    `uncalibrated_` and `predicted_`. A run's prediction comes from a fit without that run.
    """

    chip: Chip
    runs: pl.DataFrame
    fitted: tuple[FittedValue, ...]
    unchanged: tuple[Parameter, ...]
    """The keys on which no measurement depends."""
    fold_count: int

    def compute_error(self, output: str, prefix: str = "predicted") -> float | None:
        """The mean absolute relative error, or None if `output` was not measured.

        Args:
            output: "makespan_s" or "energy_j".
            prefix: "predicted" for the cross-validated error, or "uncalibrated".
        """
        return _compute_error(self.runs, output, prefix)

    def summarize(self) -> dict[str, Any]:
        """The errors and the fitted values as a JSON-serializable dictionary."""
        return {
            "runs": self.runs.height,
            "folds": self.fold_count,
            "cross_validated_error": {key: self.compute_error(key) for key in OUTPUTS},
            "uncalibrated_error": {key: self.compute_error(key, "uncalibrated") for key in OUTPUTS},
            "fitted": [value._asdict() for value in self.fitted],
            "unchanged": [parameter._asdict() for parameter in self.unchanged],
        }


class _Runs(NamedTuple):
    """`measured[run, output]` is NaN where there is no measurement."""

    problem: Problem
    solutions: Sequence[Solution]
    measured: Floats


def calibrate_chip(
    problem: Problem,
    mappings: str | Path | pl.DataFrame | Mapping[str, Solution],
    measurements: str | Path | pl.DataFrame,
    *,
    progress: Progress = ignore_progress,
) -> Calibration:
    """Fit the problem's chip to measured runs, and cross-validate the fit.

    Args:
        problem: The result of `pose`, on a chip of clusters. Its seed draws the folds.
        mappings: A table as for `read_mappings`, or solutions by name. Those without a
            measurement are ignored.
        measurements: A table with `mapping`, and `makespan_s` or `energy_j` or both.
        progress: Called after each iteration of the fit.
    """
    chip = problem.chip
    if chip.is_mesh:
        raise InputError("calibration needs a chip of clusters, but the chip is a mesh.")
    names, runs = _load_runs(problem, mappings, measurements)
    uncalibrated = _predict_runs(runs, chip)
    if (is_zero := (uncalibrated <= 0) & ~np.isnan(runs.measured)).any():
        run, output = np.argwhere(is_zero)[0].tolist()
        raise InputError(
            f"mapping {names[run]}: the chip predicts a {OUTPUTS[output]} of 0, which no scale "
            "can fit. Check the tasks' work, the profile and busy_w."
        )
    candidates = list_parameters(chip, problem.graph.edge_bytes)
    start = _estimate_scales(candidates, runs.measured / np.where(uncalibrated, uncalibrated, 1))
    model = _linearize_runs(runs, candidates, start)
    is_used = (model.jacobian != 0).any(axis=(0, 1))
    parameters = [parameter for parameter, used in zip(candidates, is_used, strict=True) if used]
    model = Linearization(start[is_used], model.residual, model.jacobian[..., is_used])
    prior = build_prior(chip, parameters, model.values, model.jacobian)
    for iteration in range(1, _MAX_ITERATIONS + 1):
        changes = solve_linearized(model, prior)
        if iteration == _MAX_ITERATIONS or _is_linear(runs, parameters, model, changes):
            break
        model = _linearize_runs(runs, parameters, changes)
        progress("Calibrating", iteration, _MAX_ITERATIONS)

    predicted = _cross_validate(runs, parameters, model, prior)
    columns = {"measured": runs.measured, "uncalibrated": uncalibrated, "predicted": predicted}
    table = pl.DataFrame(
        {"mapping": names}
        | {
            f"{prefix}_{key}": values[:, output]
            for prefix, values in columns.items()
            for output, key in enumerate(OUTPUTS)
        },
        nan_to_null=True,
    )
    fitted_chip = _record_calibration(apply_changes(chip, parameters, changes), table)
    fitted = [
        FittedValue(
            *parameter, get_values(chip, parameter)[0], get_values(fitted_chip, parameter)[0]
        )
        for parameter in parameters
    ]
    unchanged = tuple(parameter for parameter in candidates if parameter not in parameters)
    return Calibration(fitted_chip, table, tuple(fitted), unchanged, min(len(names), _MAX_FOLDS))


def _load_runs(
    problem: Problem,
    mappings: str | Path | pl.DataFrame | Mapping[str, Solution],
    measurements: str | Path | pl.DataFrame,
) -> tuple[list[str], _Runs]:
    solutions = mappings if isinstance(mappings, Mapping) else read_mappings(mappings, problem)
    table = read_measurements(measurements, solutions.keys())
    if table.height < MIN_RUNS:
        source = "the measurements" if isinstance(measurements, pl.DataFrame) else measurements
        raise InputError(
            f"{source}: calibration needs at least {MIN_RUNS} measured mappings, and about 30 are "
            f"best, but there are {table.height}."
        )
    names = table["mapping"].to_list()
    for name in names:
        validate_solution(problem, solutions[name])
    return names, _Runs(problem, [solutions[name] for name in names], table[OUTPUTS].to_numpy())


def _predict_runs(runs: _Runs, chip: Chip) -> Floats:
    """The makespan and the energy of each run on `chip`."""
    problem = copy.replace(runs.problem, die=create_uniform_die(chip), package=None)
    evaluations = (evaluate_solution(problem, solution) for solution in runs.solutions)
    return np.array([(evaluation.makespan_s, evaluation.energy_j) for evaluation in evaluations])


def _compute_residuals(runs: _Runs, parameters: Sequence[Parameter], changes: Floats) -> Floats:
    chip = apply_changes(runs.problem.chip, parameters, changes)
    return np.log(_predict_runs(runs, chip) / runs.measured)


def _estimate_scales(parameters: Sequence[Parameter], ratio: Floats) -> Floats:
    """The common scales that match the median run. `ratio` is measured over predicted."""
    time, energy = np.ma.median(np.ma.masked_invalid(np.log(ratio)), axis=0).filled(np.nan)
    scales = dict(zip(SCALE_KEYS, np.nan_to_num([time, energy - np.nan_to_num(time)]), strict=True))
    return np.array([scales.get(parameter.key, 0.0) for parameter in parameters])


def _linearize_runs(runs: _Runs, parameters: Sequence[Parameter], changes: Floats) -> Linearization:
    """Linearize at `changes` by forward differences, so that an overhead of 0 stays valid."""
    chip, graph = runs.problem.chip, runs.problem.graph
    predicted = _predict_runs(runs, apply_changes(chip, parameters, changes))
    task_s, task_j = np.maximum(predicted.mean(axis=0) / graph.task_count, 1e-30)
    max_edge_bytes = graph.edge_bytes.max(initial=1.0)
    units = dict.fromkeys(("latency_s", "switch_s"), task_s)
    units |= dict.fromkeys(("message_j", "switch_j"), task_j)
    units |= {
        "base_power_w": task_j / task_s,
        "bytes_per_s": task_s / max_edge_bytes,
        "byte_j": task_j / max_edge_bytes,
    }
    residual = np.log(predicted / runs.measured)
    jacobian = np.empty((*residual.shape, len(parameters)))
    for index, parameter in enumerate(parameters):
        step, shifted = _RELATIVE_STEP * units.get(parameter.key, 1.0), changes.copy()
        shifted[index] += step
        effect = _compute_residuals(runs, parameters, shifted) - residual
        jacobian[..., index] = np.where(abs(effect) > _MIN_EFFECT, effect / step, 0.0)
    return Linearization(changes, residual, jacobian)


def _is_linear(
    runs: _Runs, parameters: Sequence[Parameter], model: Linearization, changes: Floats
) -> bool:
    """Whether the mean error of the linear `model` at `changes` is below `_TOLERANCE`."""
    expected = model.residual + model.jacobian @ (changes - model.values)
    error = _compute_residuals(runs, parameters, changes) - expected
    return bool(np.nanmean(abs(error)) < _TOLERANCE)


def _cross_validate(
    runs: _Runs, parameters: Sequence[Parameter], model: Linearization, prior: Prior
) -> Floats:
    """Predict the runs of each fold with parameters fitted to `model` without that fold."""
    order = np.random.default_rng(runs.problem.seed).permutation(len(runs.solutions))
    predicted = np.empty(runs.measured.shape)
    for fold in np.array_split(order, min(len(order), _MAX_FOLDS)):
        residual = model.residual.copy()
        residual[fold] = np.nan
        changes = solve_linearized(model._replace(residual=residual), prior)
        held_out = runs._replace(solutions=[runs.solutions[run] for run in fold])
        chip = apply_changes(runs.problem.chip, parameters, changes)
        predicted[fold] = _predict_runs(held_out, chip)
    return predicted


def _compute_error(runs: pl.DataFrame, output: str, prefix: str) -> float | None:
    ratio = pl.col(f"{prefix}_{output}") / pl.col(f"measured_{output}")
    error: float | None = runs.select((ratio - 1).abs().mean()).item()
    return error


def _record_calibration(chip: Chip, runs: pl.DataFrame) -> Chip:
    """Add the errors of `runs` to `chip.limits`, replacing those of an earlier calibration."""
    errors = [
        f"{error:.1%} in {label}"
        for label, output in zip(("time", "energy"), OUTPUTS, strict=True)
        if (error := _compute_error(runs, output, "predicted")) is not None
    ]
    note = (
        f"{_NOTE_PREFIX}{runs.height:,} runs of one application, which sets scales and overheads: "
        f"the cross-validated mean error is {' and '.join(errors)}."
    )
    limits = [limit for limit in chip.limits if not limit.startswith(_NOTE_PREFIX)]
    return chip.model_copy(update={"limits": (*limits, note)})

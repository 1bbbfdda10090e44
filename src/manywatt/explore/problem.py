"""A study with its files read and everything checked, before anything is run or written."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from manywatt.encoding import CATEGORY_LIMIT, normalize_label
from manywatt.errors import InputError
from manywatt.explore.constraints import Constraint
from manywatt.explore.criteria import Criteria
from manywatt.explore.metric_names import check_declared_names
from manywatt.explore.outcomes import Fidelity, SimulationRun
from manywatt.explore.parameters import ListParameter, Parameter
from manywatt.explore.simulators.commands import CommandEvaluator, find_used_names
from manywatt.explore.simulators.evaluators import Evaluator, create_function_evaluator
from manywatt.explore.simulators.workspace import Workspace
from manywatt.explore.space import DesignSpace
from manywatt.explore.study import (
    ALL_CATEGORIES_LIMIT,
    PARAMETER_LIMIT,
    Simulator,
    Study,
    is_reserved,
)
from manywatt.explore.tables import ResultTable, read_candidates


@dataclass(frozen=True)
class SearchProblem:
    """`source` names the study in messages."""

    source: str
    study: Study
    space: DesignSpace
    criteria: Criteria
    workspace: Workspace

    def get_simulator(self, fidelity: Fidelity) -> Simulator | None:
        return self.study.high if fidelity == "high" else self.study.low

    def create_evaluator(self, fidelity: Fidelity) -> Evaluator:
        """Return the evaluator of `fidelity`. Raise `InputError` if it cannot run here."""
        simulator = self.get_simulator(fidelity)
        if simulator is None or simulator.is_external:
            raise InputError(
                "give exactly one of command, function and table under [high], or run the "
                "simulator yourself with ask and tell."
            )
        if simulator.table is not None:
            return self._read_results(simulator.table, simulator, fidelity).replay_design
        if simulator.command is not None:
            return CommandEvaluator(simulator, fidelity, self.space.parameters, self.workspace)
        return create_function_evaluator(simulator, fidelity, self.space.parameters, self.workspace)

    def read_start_runs(self, fidelity: Fidelity) -> list[SimulationRun]:
        simulator = self.get_simulator(fidelity)
        if simulator is None or simulator.start is None:
            return []
        runs = self._read_results(simulator.start, simulator, fidelity).list_runs()
        if fidelity == "low":  # its model learns from the first runs, and a table is often sorted
            runs = [runs[index] for index in np.random.default_rng(0).permutation(len(runs))]
        return runs

    def _read_results(self, name: str, simulator: Simulator, fidelity: Fidelity) -> ResultTable:
        criteria, path = self.criteria, self.workspace.study_directory / name
        required = [
            parameter_name
            for parameter_name in criteria.metrics
            if parameter_name not in criteria.parameters and fidelity == "high"
        ]
        return ResultTable(path, self.space, criteria, simulator.columns, required)


def build_problem(source: str, study: Study, workspace: Workspace) -> SearchProblem:
    constraints = tuple(map(Constraint, study.constraints))
    parameters, candidates = study.parameters, None
    if study.candidates is not None:
        used_names = find_used_names(study.high, workspace).union(
            *(item.names for item in constraints)
        )
        parameters, candidates = read_candidates(
            workspace.study_directory / study.candidates,
            study.candidate_columns,
            spellings=used_names,
        )
    signs = dict.fromkeys(study.minimize, 1.0) | dict.fromkeys(study.maximize, -1.0)
    conditions = {
        parameter_name: Constraint(p.active_if)
        for parameter_name, p in parameters.items()
        if p.active_if is not None
    }
    _check_sizes(parameters)
    _check_names(parameters, signs)
    for constraint in (*constraints, *conditions.values()):
        _check_spelling(constraint, parameters, signs)
    mixed = frozenset(name for name, parameter in parameters.items() if parameter.mixed)
    criteria = Criteria(signs, constraints, frozenset(parameters), mixed, study.high.failure_values)
    check_declared_names(criteria, study.high.metrics)
    parameter_constraints = [item for item in constraints if item.names <= criteria.parameters]
    space = DesignSpace(parameters, parameter_constraints, conditions, candidates)
    return SearchProblem(source, study, space, criteria, workspace)


def _check_sizes(parameters: Mapping[str, Parameter]) -> None:
    if len(parameters) > PARAMETER_LIMIT:
        raise InputError(
            f"there are {len(parameters)} parameters, but the limit is {PARAMETER_LIMIT}."
        )
    counts = {
        name: parameter.count for name, parameter in parameters.items() if parameter.categorical
    }
    if (
        max(counts.values(), default=0) > CATEGORY_LIMIT
        or sum(counts.values()) > ALL_CATEGORIES_LIMIT
    ):
        name = max(counts, key=counts.__getitem__)
        raise InputError(
            f"{name} has {counts[name]:,} of the parameters' {sum(counts.values()):,} categories, "
            f"but the limit is {CATEGORY_LIMIT:,} for one and {ALL_CATEGORIES_LIMIT:,} in all."
        )


def _check_names(parameters: Mapping[str, Parameter], objectives: Collection[str]) -> None:
    for name in (*parameters, *objectives):
        if is_reserved(name):
            raise InputError(f"{name!r} cannot name a parameter or an objective. Rename it.")
    for name in objectives:
        match parameters.get(name):
            case ListParameter(values) if any(isinstance(value, str) for value in values):
                raise InputError(f"the parameter {name} has text, so it cannot be an objective.")


def _check_spelling(
    constraint: Constraint, parameters: Mapping[str, Parameter], objectives: Collection[str]
) -> None:
    """Raise `InputError` if `constraint` has an unquoted hyphenated name or a misspelt value."""
    subject = f"the constraint {constraint.text!r:.100}"
    if not constraint.names <= {*parameters, *objectives}:
        for name in (*parameters, *objectives):
            if "-" in name and name in constraint.text and name not in constraint.names:
                raise InputError(f"{subject} reads {name} as a subtraction. Write `{name}`.")
    referenced_parameters = (parameters.get(name) for name in sorted(constraint.names))
    values = [
        value
        for parameter in referenced_parameters
        if isinstance(parameter, ListParameter)
        for value in parameter.values
    ]
    texts_by_label = {normalize_label(value): value for value in values if isinstance(value, str)}
    for text in sorted(constraint.texts.difference(values)):
        if (label := normalize_label(text)) in texts_by_label and label not in ("true", "false"):
            raise InputError(
                f"{subject} has {text!r}, but the value is spelt {texts_by_label[label]!r}."
            )

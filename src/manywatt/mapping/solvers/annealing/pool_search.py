"""The outer search: the sequence of trials, and the division of the effort among them."""

import os
from functools import partial
from typing import NamedTuple

import numpy as np

from manywatt.mapping.solvers.annealing.candidates import Candidate, select_best
from manywatt.mapping.solvers.annealing.perturbations import Perturbation
from manywatt.mapping.solvers.annealing.search_model import SearchModel
from manywatt.mapping.solvers.annealing.trial_planner import (
    TRIALS_PER_ROUND,
    TrialPlanner,
    choose_parent,
)
from manywatt.mapping.solvers.annealing.trials import Trial, run_trial
from manywatt.mapping.solvers.interface import SolverOptions
from manywatt.threads import map_in_threads

# A visit is one task's choice among its candidate cores.
_VISITS_FOR_1000_TASKS, _VISIT_EXPONENT, _MAX_VISITS = 8e6, 0.55, 6e7
_EDGES_PER_VISIT, _SETUP_VISITS, _SETUP_PASSES = 60, 10_000, 8
_FINAL_FRACTION = 0.15
_SPREADING_EFFORT, _MAX_SPREADING_ROUNDS = 6, 6
_STAGE = "Optimising"


class _Budget(NamedTuple):
    """The rounds of short trials, the mean passes of each, and the passes of the final rounds."""

    round_count: int
    pass_count: int
    final_pass_count: int


def search_pools(model: SearchModel, best: Candidate, options: SolverOptions) -> Candidate:
    """Short trials find the levels and the pool; longer ones then refine the schedule on it."""
    budget = _plan_budget(model, options.effort)
    best, parent = (
        _spread_cores(model, best, budget, options) if model.problem.chip.thermal else (best, best)
    )
    best = _run_short_trials(model, best, parent, budget, options)
    factor = 0.995 if model.problem.objective == "makespan" else None
    refinements = [
        Perturbation(horizon_factor=factor, temperature=0.05),
        Perturbation(horizon_factor=factor, temperature=0.03, placement_effort=0),
    ]
    for index in range(2):
        number, pass_count = budget.round_count + index, (index + 1) * budget.final_pass_count // 3
        options.progress(_STAGE, number, budget.round_count + 2)
        best = select_best(best, *_run_round(model, best, refinements, pass_count, number, options))
    return best


def _spread_cores(
    model: SearchModel, best: Candidate, budget: _Budget, options: SolverOptions
) -> tuple[Candidate, Candidate]:
    """Move only cores and load until the limits are met. Return the best and the parent."""
    parent = best
    spread = Perturbation(placement_effort=_SPREADING_EFFORT, keeps_schedule=True)
    # Hot cores that shed load need more than a repair, or the schedule stays late.
    batch = [
        spread._replace(limits_load=False),
        spread._replace(keeps_schedule=False, temperature=0.03),
    ]
    for index in range(_MAX_SPREADING_ROUNDS):
        number = budget.round_count + 2 + index
        results = _run_round(model, parent, batch, budget.pass_count, number, options)
        best = select_best(best, *results)
        parent = choose_parent(model, best, [parent, *results], 0.0)
        if best.rank.is_feasible:
            break
    return best, parent


def _run_short_trials(
    model: SearchModel, best: Candidate, parent: Candidate, budget: _Budget, options: SolverOptions
) -> Candidate:
    """Spare threads run predicted trials, whose results count only if the planner requests them."""
    planner = TrialPlanner(model, best, parent, budget.round_count, budget.pass_count)
    workers = options.workers or os.process_cpu_count() or 1
    results: dict[Trial, Candidate] = {}
    for number in range(budget.round_count):
        options.progress(_STAGE, number, budget.round_count + 2)
        trials = planner.plan_round()
        if not all(trial in results for trial in trials):
            expected = trials + planner.predict_trials(workers if workers > len(trials) else 0)
            results = {trial: results[trial] for trial in expected if trial in results}
            missing = [trial for trial in expected if trial not in results]
            missing = missing[: max(workers, len(trials))]
            computed = map_in_threads(partial(run_trial, model), missing, workers)
            results |= zip(missing, computed, strict=True)
        planner.record_round(trials, [results[trial] for trial in trials])
    return planner.best


def _run_round(
    model: SearchModel,
    parent: Candidate,
    perturbations: list[Perturbation],
    pass_count: int,
    number: int,
    options: SolverOptions,
) -> list[Candidate]:
    trials = [
        Trial(parent, perturbation, pass_count, (6, number, index))
        for index, perturbation in enumerate(perturbations)
    ]
    return map_in_threads(partial(run_trial, model), trials, options.workers)


def _plan_budget(model: SearchModel, effort: float) -> _Budget:
    graph = model.problem.graph
    visits = min(_VISITS_FOR_1000_TASKS * (graph.task_count / 1000) ** _VISIT_EXPONENT, _MAX_VISITS)
    visits_per_pass = graph.task_count + graph.edge_count / _EDGES_PER_VISIT
    total_passes = effort * visits / visits_per_pass / TRIALS_PER_ROUND
    pass_count = float(np.clip(0.9 * np.sqrt(total_passes), 16, 200))
    setup_passes = _SETUP_PASSES + _SETUP_VISITS / visits_per_pass
    round_count = (1 - _FINAL_FRACTION) * total_passes / (pass_count + setup_passes)
    return _Budget(
        max(round(round_count), 1), round(pass_count), round(_FINAL_FRACTION * total_passes)
    )

"""The optimiser's stages: a start that suits the objective, the pool search, and a local search."""

from dataclasses import replace

import numpy as np

from manywatt.mapping.evaluation.evaluator import evaluate_solution
from manywatt.mapping.evaluation.population import Population
from manywatt.mapping.model.problem import (
    DEADLINE_TOLERANCE,
    DEFAULT_DEADLINE_FACTOR,
    Constraints,
    Problem,
)
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.solvers.annealing.candidates import Candidate, evaluate_candidate, select_best
from manywatt.mapping.solvers.annealing.gap_merging import merge_gaps
from manywatt.mapping.solvers.annealing.pool_search import search_pools
from manywatt.mapping.solvers.annealing.search_model import PartialSolution, SearchModel
from manywatt.mapping.solvers.five_phase.config import NOMINAL
from manywatt.mapping.solvers.five_phase.layout import order_sites_compactly
from manywatt.mapping.solvers.five_phase.sweep import sweep
from manywatt.mapping.solvers.interface import SolverOptions
from manywatt.threads import map_in_threads
lazy from manywatt.mapping.packing import shortest_schedule
lazy from manywatt.mapping.solvers.annealing.local_search import LocalSearchRun, run_local_search
lazy from manywatt.mapping.solvers.annealing.sleep_start import find_sleep_start

_MAX_LEAKAGE_SCALE = 4.0
_MAX_LOCAL_SEARCH_TASKS = 150
_LOCAL_SEARCH_STEPS, _MAX_LOCAL_SEARCH_EFFORT = 4e6, 20
# The initial temperatures of each round's runs, as fractions of the objective, times tasks ** 1.5.
_ROUND_TEMPERATURES = (1.0, 0.3), (4.0, 2.0), (3.0, 1.0), (2.0, 0.1), (0.6, 0.3), (0.1, 0.02)


def solve_by_annealing(problem: Problem, options: SolverOptions) -> Solution:
    """A solution on a mesh that ranks no lower than `options.initial`, or else the sweep's best."""
    population = options.population
    if population is None and problem.constraints.yield_target:
        population = Population(problem)
    initial = options.initial or _find_best_config(problem, options.workers)
    leakage_scale = 1.0
    if problem.chip.thermal:
        evaluation = evaluate_solution(problem, initial)
        factors = (
            evaluation.heated_costs.cores.leakage_factor,
            evaluation.costs.cores.leakage_factor,
        )
        leakage_scale = min(float(np.median(factors[0] / factors[1])), _MAX_LEAKAGE_SCALE)
    model = SearchModel(problem, population, leakage_scale)
    best = merge_gaps(model, evaluate_candidate(model, initial))
    if problem.objective == "makespan":
        best = select_best(best, evaluate_candidate(model, _pack_tasks(model, options.effort)))
        if _is_packing_problem(problem):
            return best.solution
    if problem.objective == "edp":
        best = select_best(best, evaluate_candidate(model, _find_edp_start(problem, options)))
    if model.can_sleep:
        best = find_sleep_start(model, best)
    best = search_pools(model, best, options)
    if problem.graph.task_count <= _MAX_LOCAL_SEARCH_TASKS:
        best = _refine_locally(model, best, options)
    return best.solution


def _find_best_config(problem: Problem, workers: int | None) -> Solution:
    runs = sweep(problem, workers=workers)
    return runs.runs[runs.best].solution


def _find_edp_start(problem: Problem, options: SolverOptions) -> Solution:
    """The sweep's best at the default deadline, near which energy times delay tends to be least."""
    deadline_s = DEFAULT_DEADLINE_FACTOR * sweep(problem, [NOMINAL]).nominal.makespan_s
    relaxed = replace(problem, deadline_s=deadline_s, objective="energy", constraints=Constraints())
    return _find_best_config(relaxed, options.workers)


def _pack_tasks(model: SearchModel, effort: float) -> Solution:
    """The shortest schedule for free messages and equal cores, on the fastest sites of the die."""
    problem, graph, inverse_speed = (
        model.planning,
        model.problem.graph,
        model.core_rates.inverse_speed,
    )
    sites, level = order_sites_compactly(problem), int(inverse_speed.mean(axis=1).argmin())
    sites = sites[np.argsort(inverse_speed[level, sites], kind="stable")][: graph.task_count]
    packing = shortest_schedule(graph, len(sites), effort=effort, seed=problem.seed)
    order = np.lexsort((packing.start_cycles + graph.work_cycles, packing.start_cycles))
    partial = PartialSolution(sites, np.full(len(sites), level), packing.task_core, order)
    return model.convert_to_solution(partial)


def _is_packing_problem(problem: Problem) -> bool:
    """Whether the problem has equal cores, free messages and no constraint but one deadline."""
    return not (
        problem.constraints != Constraints()
        or problem.chip.thermal
        or "task_windows" in problem.features
        or problem.tasks.transfer_time.any()
        or np.ptp(problem.die.threshold_v)
    )


def _refine_locally(model: SearchModel, best: Candidate, options: SolverOptions) -> Candidate:
    problem, graph = model.problem, model.problem.graph
    step_count = min(options.effort, _MAX_LOCAL_SEARCH_EFFORT) * _LOCAL_SEARCH_STEPS
    move_count = max(round(step_count / (graph.task_count + graph.edge_count + 40)), 1)
    scale = best.time_scale

    def run_job(job: tuple[int, int]) -> Candidate:
        round_, index = job
        # The local search omits queueing, so it reserves as much time as that takes in `best`.
        window_scale = scale * (1 + DEADLINE_TOLERANCE / 2) * (1 - best.queueing_fraction)
        run = LocalSearchRun(
            model.windows.scale_deadlines(np.inf, window_scale),
            move_count,
            _ROUND_TEMPERATURES[round_][index] / graph.task_count**1.5,
            merges_gaps=not model.can_sleep or (not model.population and (round_ + index) % 2 == 0),
        )
        rng = np.random.default_rng([problem.seed, 7, round_, index])
        solution = run_local_search(model, best.solution, run, rng)
        return merge_gaps(model, evaluate_candidate(model, solution, best))

    for round_, temperatures in enumerate(_ROUND_TEMPERATURES):
        jobs = [(round_, index) for index in range(len(temperatures))]
        results = map_in_threads(run_job, jobs, options.workers)
        best = select_best(best, *results)
        scale = min(best, *results, key=lambda result: result.rank.value).time_scale
    return best

"""From a problem to a design, its baselines, its lower bound and its yield."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Literal, NamedTuple, get_args

from manywatt.errors import InputError
from manywatt.mapping.evaluation.design import Design, build_design
from manywatt.mapping.evaluation.evaluator import evaluate_solution
from manywatt.mapping.evaluation.monte_carlo import (
    Replay,
    prefetch_dies,
    replay,
    validate_replay_options,
)
from manywatt.mapping.model.problem import Objective, Problem, require_mesh
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.result import Baseline, MappingResult, measure_design
from manywatt.mapping.solvers.dispatch import SolverRun
from manywatt.mapping.solvers.five_phase.config import CONFIG_NAMES
from manywatt.mapping.solvers.five_phase.simulator import Simulator, get_problem
from manywatt.mapping.solvers.five_phase.sweep import sweep
from manywatt.mapping.solvers.heft import solve_heft
from manywatt.mapping.solvers.interface import Solver, SolverOptions
from manywatt.mapping.solvers.registry import optimize_solution
from manywatt.mapping.transient_limit import meet_transient_limit
from manywatt.progress import Progress, ignore_progress
from manywatt.threads import run_in_background
lazy from manywatt.mapping.bound.registry import find_bound

Method = Literal["optimize", "sweep", "heft"]
DEFAULT_YIELD = 0.95
_SOLVERS: dict[object, Solver] = {"optimize": optimize_solution, "heft": solve_heft}


class _Request(NamedTuple):
    """The arguments of `map_graph` that are not part of the problem."""

    simulator: Problem | Simulator
    method: Method | Solver
    configs: str | Sequence[str]
    options: SolverOptions
    dies: int | None
    task_variation: bool


def map_graph(
    problem: Problem | Simulator,
    *,
    method: Method | Solver | None = None,
    config: str | Sequence[str] | None = None,
    objective: Objective = "energy",
    peak_power_w: float | None = None,
    effort: float = 1.0,
    yield_target: float | None = None,
    dies: int | None = None,
    task_variation: bool = False,
    workers: int | None = None,
    progress: Progress = ignore_progress,
) -> MappingResult:
    """Find a design for a problem.

    Args:
        problem: The result of `pose`.
        method: "optimize" (the default), "sweep" for the best published configuration, "heft",
            or a function `(problem, options) -> Solution` of your own.
        config: One or more published configurations to run in place of a method.
        objective: "energy", "edp" or "makespan". Constraints rank before it.
        peak_power_w: A cap on the power at any instant.
        effort: Scales the number of steps of the search and of the bound.
        yield_target: The fraction of all dies that must meet the timing constraints. For
            "optimize" it is 0.95, unless the problem is for a single die.
        dies: The number of other dies to replay the design on; 0 skips the replay, unless
            there is a yield target.
        task_variation: Whether the replay also draws the tasks' work.
        workers: The number of threads. The result does not depend on it.
        progress: Called as the stages advance.
    """
    options = SolverOptions(effort, workers, progress)
    _validate_method(method, config)
    method = "sweep" if config is not None else method or "optimize"
    simulator, problem = problem, get_problem(problem)
    if yield_target is None and method == "optimize" and problem.is_population:
        yield_target = DEFAULT_YIELD
    problem = replace(
        problem,
        objective=objective,
        constraints=replace(
            problem.constraints, peak_power_w=peak_power_w, yield_target=yield_target
        ),
    )
    validate_replay_options(problem.graph, dies, task_variation, min_dies=0)
    if dies or yield_target or task_variation:
        require_mesh(problem.chip, "process variation")

    configs = CONFIG_NAMES if config is None else config
    solve = partial(
        _solve_problem, _Request(simulator, method, configs, options, dies, task_variation)
    )
    return meet_transient_limit(problem, solve) if method == "optimize" else solve(problem)


def _solve_problem(request: _Request, problem: Problem) -> MappingResult:
    simulator, method, configs, options, dies, task_variation = request
    workers, progress = options.workers, options.progress

    def prepare_run() -> SolverRun:
        runs = None
        if (problem.chip.is_mesh and not problem.period_s) or method == "sweep":
            runs = sweep(simulator, configs, workers=workers, progress=progress)
            runs = replace(runs, problem=problem)
        return SolverRun(problem, runs, configs, options, task_variation, method == "sweep")

    def find_design(run: SolverRun) -> Design:
        if method == "sweep":
            name, solution = run.baselines["best"]
            return build_design(problem, solution, name)
        solution = run.run_solver(method if callable(method) else _SOLVERS[method])
        return build_design(problem, solution, getattr(method, "__name__", str(method)))

    def replay_if_requested(design: Design, dies: int | None) -> Replay | None:
        if dies == 0 or not problem.chip.is_mesh:
            return None
        return replay(
            design,
            dies,
            seed=problem.seed,
            task_variation=task_variation,
            max_temperature_k=problem.constraints.max_temperature_k,
            workers=workers,
            progress=progress,
        )

    def measure_baseline(name: str, solution: Solution) -> Baseline:
        evaluation = evaluate_solution(problem, solution)
        if problem.constraints.yield_target is None:
            return Baseline(name, evaluation.metrics, evaluation.energy)
        design = build_design(problem, solution, name)
        baseline_replay = replay_if_requested(design, replayed.dies if replayed else 0)
        return Baseline(name, measure_design(problem, design, baseline_replay), design.energy)

    def prefetch_after(wait_for_bound: Callable[[], object]) -> None:
        wait_for_bound()  # Until then, no core is idle.
        prefetch_dies(problem.chip, problem.seed, dies if problem.chip.is_mesh else 0)

    with (
        _start_bound(problem, options, method == "optimize") as wait_for_bound,
        run_in_background(partial(prefetch_after, wait_for_bound), workers),
    ):
        run = prepare_run()
        design = find_design(run)
        # Only a replay shows whether a yield target is met.
        replayed = replay_if_requested(
            design, (dies or None) if problem.constraints.yield_target else dies
        )
        design = replace(design, lower_bound_j=wait_for_bound())
    design = replace(design, timing_yield=replayed.timing_yield if replayed else None)
    measured = {role: measure_baseline(*named) for role, named in run.baselines.items()}
    return MappingResult(problem, design, measured, run.runs, replayed)


@contextmanager
def _start_bound(
    problem: Problem, options: SolverOptions, is_requested: bool
) -> Iterator[Callable[[], float | None]]:
    """Yield a getter for the lower bound, which runs concurrently if one applies to `problem`."""
    if not is_requested or (bound := find_bound(problem)) is None:
        yield lambda: None
        return
    stopped = Event()
    compute_bound = partial(bound.compute, problem, options.effort, stopped.is_set, options.workers)
    try:
        with run_in_background(compute_bound, options.workers) as wait_for_bound:
            yield wait_for_bound
    finally:
        stopped.set()  # After Ctrl-C, the process would otherwise wait for the bound's thread.


def _validate_method(method: object, config: object) -> None:
    if not callable(method) and method not in (None, *get_args(Method)):
        names = ", ".join(get_args(Method))
        raise InputError(f"the method is {method!r}, but must be {names} or a function.")
    if method is not None and config is not None:
        raise InputError("give a method or a configuration, not both.")

"""From a candidate to an evaluated solution."""

import numpy as np

from manywatt.mapping.evaluation.evaluator import Evaluation, evaluate_solution
from manywatt.mapping.evaluation.periodic_timetable import CONTIGUOUS
from manywatt.mapping.evaluation.periodic_timing import ModuloScheduler
from manywatt.mapping.evaluation.ranking import SolutionRank
from manywatt.mapping.evaluation.timing import build_timing_input, select_powered_cores
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution, create_solution
from manywatt.mapping.solvers.periodic.candidates import Candidate


def realize_candidate(problem: Problem, candidate: Candidate) -> Evaluation:
    """The earliest start times, or the planned ones if they rank higher."""
    assignment = candidate.task_core, candidate.task_point, candidate.order
    solution = create_solution(*assignment, earliest_start=candidate.earliest_start)
    solutions = [solution]
    if candidate.makespan:
        order = candidate.order[np.argsort(candidate.start[candidate.order], kind="stable")]
        solutions.append(create_solution(
            candidate.task_core, candidate.task_point, order, earliest_start=candidate.start
        ))  # fmt: skip
    elif has_gap_costs(problem, candidate):
        solutions.append(_merge_gaps(problem, solution))
    return min(
        (evaluate_solution(problem, alternative) for alternative in solutions), key=round_rank
    )


def has_gap_costs(problem: Problem, candidate: Candidate) -> bool:
    """Whether sleep or switches make the energy depend on start times."""
    has_switches = not problem.chip.is_mesh and any(candidate.configuration.second_share)
    return has_switches or "sleep" in problem.features


def round_rank(evaluation: Evaluation) -> SolutionRank:
    """The rank without rounding noise in the energy, so that latency can break ties."""
    return SolutionRank._make(float(f"{value:.10g}") for value in evaluation.rank)


def _merge_gaps(problem: Problem, solution: Solution) -> Solution:
    """Run each core's tasks back to back, in one epoch for each operating point."""
    costs = select_powered_cores(problem.costs, solution)
    inputs = build_timing_input(costs, solution, problem.task_release)
    scheduler = ModuloScheduler(problem, costs, solution, inputs)
    if (placement := scheduler.place_at_period(problem.period_ticks, CONTIGUOUS)) is None:
        return solution
    return solution._replace(earliest_start=placement.start[: len(solution.order)])

"""The search over configurations, and the baselines that use a single one."""

from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np

from manywatt.errors import InputError
from manywatt.mapping.evaluation.evaluator import Evaluation, evaluate_solution
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.model.task_arrays import index_edge_messages
from manywatt.mapping.solvers.interface import SolverOptions
from manywatt.mapping.solvers.periodic.candidates import Annealer, Candidate, Mode
from manywatt.mapping.solvers.periodic.configurations import (
    ClusterConfigurations,
    MeshConfigurations,
)
from manywatt.mapping.solvers.periodic.core_modes import Configuration
from manywatt.mapping.solvers.periodic.realization import (
    has_gap_costs,
    realize_candidate,
    round_rank,
)

_Neighborhood = Callable[[Configuration], Iterable[Configuration]]

_STEP_BUDGET, _FULL_TASK_COUNT, _STEPS_PER_TASK = 8e6, 24, 1000
_LARGE_TASK_COUNT = 300
_CONFIGURATION_COUNTS = 40, 16  # For a small graph, and for a large one.
_EXPLORATION_FRACTION, _RACE_ROUNDS = 0.4, ((6, 0.25), (2, 0.35))
_BASELINE_FRACTION, _MIN_BASELINE_STEPS, _BISECTION_STEPS = 0.015, 30_000, 4
_FINALISTS_PER_NEAR_MISS, _MISS_PENALTY, _MAX_PARENT_RATIO = 2, 0.3, 1.03
_CORRECTION_ROUNDS, _RETRIED_CONFIGURATIONS = 5, 10
_STAGE_COUNT = 4


def solve_periodic(problem: Problem, options: SolverOptions) -> Solution:
    """The best periodic solution found, which ranks no lower than `options.initial`."""
    search = _Search(problem, options)
    results = [search.find_best_candidate()]
    cap_w = problem.constraints.peak_power_w
    if cap_w and results[0].peak_power_w > cap_w:
        # The search's estimate of the peak is an upper limit, so it applies only if it must.
        search.annealer.max_power_w = max(cap_w - search.annealer.fixed_w, 1e-6 * cap_w)
        results.append(search.find_best_candidate())
    if options.initial is not None:
        results.append(evaluate_solution(problem, options.initial))
    options.progress("Optimising", _STAGE_COUNT, _STAGE_COUNT)
    return min(results, key=lambda evaluation: evaluation.rank).solution


def solve_at_top_frequency(problem: Problem, options: SolverOptions) -> Solution:
    """A pipelined schedule with every core at its fastest point, on the cheapest cores found."""
    search = _Search(problem, options)
    return search.correct_candidate(search.solve_uniform(1.0), None).solution


def solve_at_slowest_fit(problem: Problem, options: SolverOptions) -> Solution:
    """A pipelined schedule at the lowest uniform speed that meets the constraints of `problem`."""
    search = _Search(problem, options)
    fraction, best = 1.0, search.solve_uniform(1.0)
    for step in [*(0.5**power for power in range(1, _BISECTION_STEPS + 1)), 0.5**_BISECTION_STEPS]:
        candidate = search.try_uniform(fraction - step)
        if candidate and not candidate.violation:
            fraction, best = fraction - step, candidate
    return search.correct_candidate(best, None).solution


class _Search:
    def __init__(self, problem: Problem, options: SolverOptions) -> None:
        task_count, edges = problem.graph.task_count, problem.costs.edges
        self.annealer, self._problem, self._options = Annealer(problem), problem, options
        space = MeshConfigurations if problem.chip.is_mesh else ClusterConfigurations
        self._space = space(problem)
        self._budget = options.effort * max(
            _STEP_BUDGET * min(task_count / _FULL_TASK_COUNT, 1.0) ** 2,
            _STEPS_PER_TASK * task_count,
        )
        default_count = _CONFIGURATION_COUNTS[task_count > _LARGE_TASK_COUNT]
        self._configuration_count = max(round(default_count * options.effort**0.5), 4)
        has_feedback = ((edges.delay > 0) & (edges.source != edges.target)).any()
        is_timed = has_feedback or np.isfinite(problem.task_deadline).any()
        self._mode: Mode = "schedule" if is_timed or problem.objective != "energy" else "pack"
        self._uniform: dict[Configuration, Candidate | None] = {}

    def find_best_candidate(self) -> Evaluation:
        """Pack without start times first: if that meets the deadlines, they cost nothing."""
        problem, is_timed, budget = self._problem, self._mode != "pack", self._budget
        self._options.progress("Optimising", 0, _STAGE_COUNT)
        best = None
        if problem.objective == "energy":
            best = self._optimize_mode(None, "pack", budget * (0.3 if is_timed else 1.0))
            self._options.progress("Optimising", 1, _STAGE_COUNT)
        if best and not is_timed:
            return self.correct_candidate(best, self._space.list_neighbors)
        if best and not best.violation:
            reordered = self.annealer.improve_candidate(best, "reorder", 0.05 * budget)
            is_feasible = reordered.makespan and not reordered.violation
            if is_feasible and reordered.energy_j <= best.energy_j * (1 + 1e-6):
                reordered = self._finish_candidate(reordered, "schedule", 0.5 * budget)
                return self.correct_candidate(reordered, self._space.list_neighbors)
        self._options.progress("Optimising", 2, _STAGE_COUNT)
        # Each step places all tasks, so on a large graph steps achieve little.
        budget *= 0.2 if problem.graph.task_count > _LARGE_TASK_COUNT else 1.3
        best = self._optimize_mode(best, "schedule", budget)
        self._options.progress("Optimising", 3, _STAGE_COUNT)
        return self.correct_candidate(best, self._space.list_neighbors)

    def try_uniform(self, fraction: float) -> Candidate | None:
        configuration, budget = (
            self._space.select_uniform(fraction),
            _BASELINE_FRACTION * self._budget,
        )
        budget = max(budget, _MIN_BASELINE_STEPS)
        if configuration not in self._uniform:
            self._uniform[configuration] = self.annealer.improve_configuration(
                configuration, None, self._mode, budget
            )
        return self._uniform[configuration]

    def solve_uniform(self, fraction: float) -> Candidate:
        return self.try_uniform(fraction) or self._explore_starts(None, self._mode, 0.0)[0]

    def correct_candidate(
        self, candidate: Candidate, neighborhood: _Neighborhood | None
    ) -> Evaluation:
        """Evaluate `candidate`. While it is infeasible, correct the estimates and search again."""
        results = [realize_candidate(self._problem, candidate)]
        for _ in range(_CORRECTION_ROUNDS):
            if results[-1].rank.is_feasible or candidate.violation:
                break
            if not self._correct_estimates(results[-1]):
                break
            budget = (0.1 if neighborhood else _BASELINE_FRACTION) * self._budget
            reannealed = self.annealer.improve_candidate(candidate, self._mode, budget)
            # `candidate` itself is returned if its tasks fit no gaps with the new margins.
            retries = [reannealed] if reannealed is not candidate else []
            if reannealed.violation or not retries:
                starts = [self._space.remove_extra_points(candidate.configuration)]
                starts += [self._space.select_uniform(1.0)] * bool(neighborhood)
                retries += self._explore_configurations(
                    starts, candidate, neighborhood, self._mode, budget, 6
                )
            candidate = min(retries, key=lambda retry: retry.score, default=candidate)
            results.append(realize_candidate(self._problem, candidate))
        is_small = self._problem.graph.task_count <= _LARGE_TASK_COUNT
        if is_small and self._mode == "pack" and not has_gap_costs(self._problem, candidate):
            # The energy is settled, so latency breaks the tie.
            budget = (0.04 if neighborhood else _BASELINE_FRACTION) * self._budget
            reordered = self.annealer.improve_candidate(candidate, "reorder", budget)
            results.append(realize_candidate(self._problem, reordered))
        return min(results, key=round_rank)

    def _correct_estimates(self, evaluation: Evaluation) -> bool:
        """Allow for queueing and for the power that is not the cores'. False if neither applies."""
        annealer, traffic = self.annealer, evaluation.timing.traffic
        cap_w = self._problem.constraints.peak_power_w
        if cap_w and annealer.max_power_w < np.inf and evaluation.peak_power_w > cap_w:
            annealer.max_power_w *= 0.98 * cap_w / evaluation.peak_power_w
            return True
        if traffic is None or not evaluation.lateness_s:
            return False
        message = index_edge_messages(self._problem.tasks)
        wait = np.append(traffic.wait[message], traffic.wait[len(message) :])
        transfer_time = self._problem.costs.edges.transfer_time
        # A wait for a whole period results from earlier delays, so it is clipped.
        wait = np.minimum(wait, 8 * transfer_time.max())
        # Waits change with the schedule, and among many messages one late arrival is certain.
        is_uniform = annealer.margin.any() or self._problem.graph.task_count > _LARGE_TASK_COUNT
        min_margin = 1.5 * wait.max() if is_uniform else wait.mean()
        annealer.margin = np.maximum(1.5 * annealer.margin, np.maximum(wait, min_margin))
        annealer.message_weight *= 4 if evaluation.timing.overrun else 1
        return True

    def _optimize_mode(self, parent: Candidate | None, mode: Mode, budget: float) -> Candidate:
        candidates = self._explore_starts(parent, mode, _EXPLORATION_FRACTION * budget)
        best = self._race_candidates(candidates, mode, budget)
        if mode == "schedule" and self._problem.graph.task_count <= _LARGE_TASK_COUNT:
            # Short runs underrate tight configurations, so retry the neighbors of `best`.
            starts, neighborhood = [best.configuration], self._space.list_neighbors
            neighbors = self._explore_configurations(
                starts, best, neighborhood, mode, 0.7 * budget, _RETRIED_CONFIGURATIONS
            )
            best = min([best, *neighbors], key=lambda candidate: candidate.score)
        return self._finish_candidate(best, mode, budget)

    def _finish_candidate(self, best: Candidate, mode: Mode, budget: float) -> Candidate:
        """Try second points on clusters, or spare frequencies on a mesh."""
        space, configuration_count = self._space, self._configuration_count // 2
        if isinstance(space, MeshConfigurations):
            levels = space.add_frequencies(best.task_core, best.task_point)
            alternative = self.annealer.improve_configuration(levels, best, mode, 0.15 * budget)
        elif self._problem.dvfs == "task" and mode == self._mode:
            neighborhood, budget = space.list_switching_neighbors, 0.5 * budget
            starts, exploration_budget = [best.configuration], _EXPLORATION_FRACTION * budget
            alternative = self._race_candidates(
                self._explore_configurations(
                    starts, best, neighborhood, mode, exploration_budget, configuration_count
                ),
                mode,
                budget,
            )
        else:
            return best
        return alternative if alternative and alternative.score < best.score else best

    def _explore_starts(
        self, parent: Candidate | None, mode: Mode, budget: float
    ) -> list[Candidate]:
        starts, count = self._space.list_starts(), self._configuration_count
        starts += [self._space.remove_extra_points(parent.configuration)] if parent else []
        candidates = self._explore_configurations(
            starts, parent, self._space.list_neighbors, mode, budget, count
        )
        if not candidates:
            raise InputError("no choice of operating points lets every task run.")
        return candidates

    def _explore_configurations(
        self,
        starts: list[Configuration],
        parent: Candidate | None,
        neighborhood: _Neighborhood | None,
        mode: Mode,
        budget: float,
        count: int,
    ) -> list[Candidate]:
        """Try `starts`, then always the next neighbor of the best, up to `count` configurations."""
        tried: set[Configuration] = set()
        candidates: list[Candidate] = []

        def try_configuration(configuration: Configuration, parent: Candidate | None) -> None:
            tried.add(configuration)
            improved = self.annealer.improve_configuration(
                configuration, parent, mode, budget / count
            )
            candidates.extend([improved] if improved else [])
            candidates.sort(key=lambda candidate: candidate.score)

        for configuration in dict.fromkeys(starts):
            try_configuration(configuration, candidates[0] if candidates else parent)
        while neighborhood and len(tried) < count:
            untried = (
                (configuration, candidate)
                for candidate in self._select_promising(candidates)
                for configuration in neighborhood(candidate.configuration)
                if configuration not in tried
            )
            if not (pairs := [*islice(untried, 1)]):
                break
            try_configuration(*pairs[0])
        return candidates

    def _select_promising(self, candidates: list[Candidate]) -> list[Candidate]:
        """The `candidates` whose penalized value is within `_MAX_PARENT_RATIO` of the best."""
        if candidates and candidates[0].violation:
            return candidates

        def penalize_value(candidate: Candidate) -> float:
            excess = candidate.violation / self._problem.period_ticks
            return candidate.value * (1 + _MISS_PENALTY * excess)

        ordered = sorted(candidates, key=penalize_value)
        return [
            parent
            for parent in ordered
            if penalize_value(parent) <= _MAX_PARENT_RATIO * candidates[0].value
        ]

    def _race_candidates(self, candidates: list[Candidate], mode: Mode, budget: float) -> Candidate:
        """Successive halving: fewer candidates get more steps in each round."""
        best = candidates[0]
        for finalist_count, budget_fraction in _RACE_ROUNDS:
            is_large = self._problem.graph.task_count > _LARGE_TASK_COUNT
            finalists = [best] if is_large else _select_finalists(candidates, finalist_count)
            step_budget = budget_fraction * budget / len(finalists)
            candidates = [
                self.annealer.improve_candidate(finalist, mode, step_budget)
                for finalist in finalists
            ]
            candidates.sort(key=lambda candidate: candidate.score)
            best = candidates[0]
        return best


def _select_finalists(candidates: list[Candidate], count: int) -> list[Candidate]:
    """Up to `count` of the sorted `candidates`, including infeasible ones of lower value."""
    lower_value_candidates = [
        candidate for candidate in candidates if candidate.value < candidates[0].value
    ]
    near_misses = lower_value_candidates[: count // _FINALISTS_PER_NEAR_MISS]
    return [*dict.fromkeys([candidates[0], *near_misses, *candidates])][:count]

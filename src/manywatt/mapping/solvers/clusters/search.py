"""An evolutionary search over cluster settings, in which each individual is an annealed trial."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from manywatt.mapping.bound.clusters import generate_relaxed_settings
from manywatt.mapping.evaluation.evaluator import Evaluation
from manywatt.mapping.solvers.clusters.margins import Margins
from manywatt.mapping.solvers.clusters.settings import ClusterSettings, SettingsSpace
from manywatt.mapping.solvers.clusters.trials import Trial, TrialRunner, TrialStart

_POOL_SIZE = 12
_MAX_DRAWS = 30
_MIN_ROUNDS = 8
_MIN_TRIALS, _MAX_TRIALS = 150, 300
_RELAXED_COUNT = 12
_STATIC_FRACTION = 0.6
"""Of the steps, where per-task DVFS follows."""


class SettingsSearch:
    """`pool` holds the best trial of each of the best settings, in order of rank."""

    def __init__(self, runner: TrialRunner, step_budget: int, effort: float) -> None:
        self.effort = effort
        self.runner, self.step_budget, self.rng = runner, step_budget, runner.rng
        self.space = SettingsSpace(runner.problem, runner.modes)
        self.pool: list[Trial] = []
        self.relaxed_trials: list[Trial] = []
        self.trial_counts: dict[bytes, int] = {}
        task_count = runner.problem.graph.task_count
        trial_count = max(_MAX_TRIALS - task_count / 5, _MIN_TRIALS)
        self.base_rounds = max(step_budget / (4 * trial_count * task_count), _MIN_ROUNDS)

    def find_best_trials(self, initial: Evaluation, report: Callable[[float], None]) -> list[Trial]:
        """Search from `initial`, and call `report` with the fraction of the steps that is done."""
        start = self._convert_solution(initial)
        self._add_trial(start, self.base_rounds, temperature_scale=0.0)
        self._scan_prices()
        self._scan_relaxed_settings()
        is_per_task = self.runner.problem.dvfs == "task"
        static_end = _STATIC_FRACTION if is_per_task else 1.0
        while (done := self.runner.step_count / self.step_budget) < 1:
            if done < static_end:
                self._try_settings(done / static_end)
            else:
                self._try_epochs((done - static_end) / (1 - static_end))
            report(done)
        return self.pool

    def _convert_solution(self, evaluation: Evaluation) -> TrialStart:
        solution, settings = evaluation.solution, self.space.select_by_price(0.0)
        task_cluster = self.runner.modes.cluster[solution.task_point]
        settings.point[task_cluster] = solution.task_point
        is_per_task = bool((settings.point[task_cluster] != solution.task_point).any())
        return TrialStart(settings, solution.task_point, solution.order, Margins(), is_per_task)

    def _scan_prices(self) -> None:
        """Try the settings that suit each price of time, then ever fewer of their cores."""
        space = self.space
        typical_w = np.median(space.energy_j) / (np.median(space.duration) or 1.0)
        prices_w, best_price_w = typical_w * np.append(np.geomspace(30, 0.1, 12), 0.0), 0.0
        for price_w in prices_w:
            if self._add_new_settings(space.select_by_price(price_w)):
                best_price_w = price_w
        for price_w in (best_price_w, 2 * best_price_w + typical_w / 4):
            fraction, failure_count = 1.0, 0
            while failure_count < 3 and fraction * space.core_count.sum() > 1:
                fraction *= 0.75
                has_improved = self._add_new_settings(space.select_by_price(price_w, fraction))
                failure_count = 0 if has_improved else failure_count + 1

    def _scan_relaxed_settings(self) -> None:
        """Try the settings with the lowest bounds, which may be far from all those tried."""
        relaxed = generate_relaxed_settings(self.runner.problem, self.effort)
        for settings in islice(relaxed, _RELAXED_COUNT):
            if start := self._derive_start(self.pool[0], ClusterSettings(*settings)):
                self.relaxed_trials.append(self._add_trial(start, self.base_rounds))

    def _retry_relaxed_settings(self, round_count: float) -> None:
        """Such settings often need a tight packing, which a short trial misses."""
        index = (self.rng.geometric(0.3) - 1) % len(self.relaxed_trials)
        parent = self.relaxed_trials[index]
        trial = self._add_trial(parent.draw_continuation(self.rng), round_count)
        self.relaxed_trials[index] = min(parent, trial, key=lambda trial: trial.rank)

    def _add_new_settings(self, settings: ClusterSettings) -> bool:
        """Whether `settings` gave the best trial so far."""
        best = self.pool[0]
        if settings.key not in self.trial_counts and (start := self._derive_start(best, settings)):
            self._add_trial(start, self.base_rounds)
        return self.pool[0] is not best

    def _derive_start(self, parent: Trial, settings: ClusterSettings) -> TrialStart | None:
        """None if `settings` cannot run every task, or cannot beat the best trial."""
        runner, start = self.runner, parent.start
        if not settings.core_limit.any():
            return None
        if not start.is_per_task and not runner.can_improve(settings, self.pool[0].rank):
            return None
        task_point = runner.adapt_points(start.task_point, start.settings, settings)
        if task_point is None:
            return None
        return parent.draw_continuation(self.rng)._replace(settings=settings, task_point=task_point)

    def _draw_parent(self, progress: float) -> Trial:
        index = self.rng.geometric(0.3 + 0.4 * progress) - 1
        return self.pool[index % len(self.pool)]

    def _try_settings(self, progress: float) -> None:
        """Early trials are short and mostly of new settings; late ones refine the best."""
        parent, round_count = self._draw_parent(progress), self.base_rounds * 8 ** (progress**2)
        if self.relaxed_trials and self.rng.random() < 0.15 * (1 - progress):
            self._retry_relaxed_settings(4 * round_count)
            return
        for _ in range(_MAX_DRAWS if self.rng.random() > 0.1 + 0.8 * progress**2 else 0):
            settings = self.space.draw_neighbor(parent.start.settings, self.rng)
            is_due = self.rng.random() < 0.3 ** self.trial_counts.get(settings.key, 0)
            if is_due and (start := self._derive_start(parent, settings)):
                self._add_trial(start, round_count)
                return
        start = parent.draw_continuation(self.rng)
        self._add_trial(start, round_count, self.rng.random())

    def _try_epochs(self, progress: float) -> None:
        """Let tasks choose their points, and give a cluster another point over a time interval."""
        parent, modes, rng = self._draw_parent(progress), self.runner.modes, self.rng
        start = parent.draw_continuation(rng)._replace(is_per_task=True)
        if rng.random() < 0.7:
            task_point, order = start.task_point.copy(), start.order
            point = task_point[rng.integers(len(order))]
            cluster = modes.cluster[point]
            members = order[modes.cluster[task_point[order]] == cluster]
            first, last = np.sort(rng.integers(-len(members) // 2, len(members) * 3 // 2 + 1, 2))
            members = members[max(first, 0) : max(last + 1, 0)]
            point = self.space.draw_point(cluster, point, int(rng.choice([-1, 1])), rng)
            task_point[members[np.isfinite(modes.duration[members, modes.column[point]])]] = point
            start = start._replace(task_point=task_point)
        elif rng.random() < 0.5:
            settings = self.space.draw_neighbor(start.settings, rng)
            start = (self._derive_start(parent, settings) or start)._replace(is_per_task=True)
        self._add_trial(start, self.base_rounds * 4**progress, rng.random())

    def _add_trial(
        self, start: TrialStart, round_count: float, temperature_scale: float = 1.0
    ) -> Trial:
        trial, key = (
            self.runner.run_trial(start, int(round_count), temperature_scale),
            start.settings.key,
        )
        self.trial_counts[key] = self.trial_counts.get(key, 0) + 1
        by_rank = sorted([trial, *self.pool], key=lambda trial: trial.rank)
        distinct: dict[bytes, Trial] = {}
        for member in by_rank:
            distinct.setdefault(member.start.settings.key, member)
        self.pool = [*distinct.values()][:_POOL_SIZE]
        return trial

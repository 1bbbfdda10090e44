"""Which trial runs next: a perturbation of the parent, or a refinement of other voltages.

A first trial at new voltages seldom beats a refined parent. So the best result for each set of
voltages is archived, and those that come close get trials of their own.
"""

from copy import copy
from itertools import islice
from typing import NamedTuple

import numpy as np

from manywatt.mapping.solvers.annealing.candidates import NEAR_DEADLINE, Candidate, select_best
from manywatt.mapping.solvers.annealing.perturbations import (
    Perturbation,
    draw_refinement,
    generate_perturbations,
)
from manywatt.mapping.solvers.annealing.search_model import SearchModel
from manywatt.mapping.solvers.annealing.trials import Trial

TRIALS_PER_ROUND = 2
_RELAXED_FRACTION, _INITIAL_VIOLATION_WEIGHT = 0.7, 2.0
_NEAR_MISS_WEIGHT, _NEAR_MISS_GAIN, _MIN_GAIN = 2.0, 0.99, 0.998
_SPEED_UPS = Perturbation(resize=0.6, spares=0.15), Perturbation(shift=1, resize=0.3, spares=0.15)
# Losses are fractions of the best objective value.
_LATENESS_LOSS, _MAX_ARCHIVE_LOSS, _LOSS_PER_TRIAL = 0.6, 0.04, 0.005
_LOSS_PER_SKIP, _MAX_SKIPS, _LARGE_LATENESS = 0.01, 12, 0.1


class _ArchiveEntry(NamedTuple):
    """`trial_count` counts the trials that started from any candidate of this entry."""

    candidate: Candidate
    trial_count: int = 0


class TrialPlanner:
    """A deterministic sequence of `round_count` rounds, each planned from earlier results."""

    def __init__(
        self,
        model: SearchModel,
        best: Candidate,
        parent: Candidate,
        round_count: int,
        mean_pass_count: int,
    ) -> None:
        self.best, self._parent, self._model = best, parent, model
        self._round_count, self._mean_pass_count = round_count, mean_pass_count
        generator = generate_perturbations(model, np.random.default_rng([model.problem.seed, 5]))
        self._sequence = list(islice(generator, 4 * TRIALS_PER_ROUND * round_count))
        self._round_index = self._cursor = 0
        self._follow_ups: list[Perturbation] = []
        self._archive: dict[tuple[int, ...], _ArchiveEntry] = {}
        self._skip_counts: dict[tuple[object, ...], int] = {}
        if model.problem.chip.thermal:  # Spreading the cores may have left a near miss.
            self._archive_candidate(parent)

    def plan_round(self) -> list[Trial]:
        """The next round's trials. Call `record_round` with their results."""
        # Few distinct pass counts let a trial that was predicted for another round match.
        factor = 0.8 + 0.2 * (3 * self._round_index // self._round_count)
        pass_count = round(factor * self._mean_pass_count)
        trials = [
            Trial(self._parent, perturbation, pass_count, (6, self._round_index, index))
            for index, perturbation in enumerate(self._follow_ups)
        ]
        self._round_index, self._follow_ups = self._round_index + 1, []
        if not trials:
            trials.append(self._plan_perturbation(pass_count))
        if len(trials) < TRIALS_PER_ROUND:
            trials.append(self._plan_refinement(pass_count) or self._plan_perturbation(pass_count))
        return trials

    def predict_trials(self, round_count: int) -> list[Trial]:
        """The trials of up to `round_count` further rounds, if no result changes the plan."""
        planner = copy(self)
        planner._archive, planner._skip_counts = dict(self._archive), dict(self._skip_counts)
        round_count = min(round_count, self._round_count - self._round_index)
        return [*planner.plan_round() for _ in range(round_count)]

    def record_round(self, trials: list[Trial], results: list[Candidate]) -> None:
        """Update the best candidate, the parent, the archive and the skip counts."""
        parent, self.best = self._parent, select_best(self.best, *results)
        for trial, result in zip(trials, results, strict=True):
            self._archive_candidate(result)
            if trial.parent is parent and parent.rank.is_feasible:
                loss = _compute_loss(result, parent)
                skip_count = int(min(loss / _LOSS_PER_SKIP, _MAX_SKIPS)) if loss > 0 else 0
                self._skip_counts[self._get_skip_key(trial.perturbation)] = skip_count
        progress = self._round_index / self._round_count
        self._parent = choose_parent(self._model, self.best, [parent, *results], progress)
        if self._parent is not parent:
            self._follow_ups = _list_follow_ups(parent, self._parent, trials, results)

    def _plan_perturbation(self, pass_count: int) -> Trial:
        """Skip a kind of perturbation in proportion to its last loss at the same voltages."""
        # A longer horizon is no change for a schedule that already ends at the deadline.
        is_at_deadline = self._parent.makespan > NEAR_DEADLINE * self._model.problem.deadline_ticks
        while True:
            perturbation = self._sequence[self._cursor % len(self._sequence)]
            self._cursor += 1
            if self._skip_counts.get(key := self._get_skip_key(perturbation)):
                self._skip_counts[key] -= 1
            elif not (is_at_deadline and (perturbation.horizon_factor or 0) > 1):
                return Trial(self._parent, perturbation, pass_count, (10, self._cursor))

    def _plan_refinement(self, pass_count: int) -> Trial | None:
        """A trial from the most promising archived solution, with the best candidate's targets."""
        losses = {
            key: _compute_loss(candidate, self.best) + _LOSS_PER_TRIAL * trial_count
            for key, (candidate, trial_count) in self._archive.items()
            if candidate is not self._parent and self.best.rank.is_feasible
        }
        key = min(losses, key=losses.__getitem__, default=None)
        if key is None or not losses[key] < _MAX_ARCHIVE_LOSS:
            return None
        candidate, trial_count = self._archive[key]
        self._archive[key] = _ArchiveEntry(candidate, trial_count + 1)
        seed = 9, trial_count, *key
        rng = np.random.default_rng([self._model.problem.seed, *seed])
        perturbation = draw_refinement(self._model, candidate.is_late, rng)
        best = self.best
        parent = candidate._replace(rank=best.rank, makespan=best.makespan, deadline_ratio=1.0)
        return Trial(parent, perturbation, pass_count, seed)

    def _archive_candidate(self, candidate: Candidate) -> None:
        key = int(candidate.is_late), *_list_points(candidate)
        entry = self._archive.setdefault(key, _ArchiveEntry(candidate))
        if _compute_loss(candidate, self.best) < _compute_loss(entry.candidate, self.best):
            self._archive[key] = entry._replace(candidate=candidate)

    def _get_skip_key(self, perturbation: Perturbation) -> tuple[object, ...]:
        points = _list_points(self._parent)
        return points, perturbation.domain % len(points), perturbation.kind


def _list_points(candidate: Candidate) -> tuple[int, ...]:
    return tuple(np.flatnonzero(np.bincount(candidate.solution.task_point)).tolist())


def _compute_loss(candidate: Candidate, reference: Candidate) -> float:
    """The relative excess over the value of `reference`, if the violations were repaired."""
    lateness = max(candidate.deadline_ratio - 1, 0.0)
    violation = _LATENESS_LOSS * lateness * (1 + lateness / _LARGE_LATENESS)
    violation += _NEAR_MISS_WEIGHT * candidate.rank.limit_excess
    return candidate.rank.value * (1 + violation) / (reference.rank.value or 1.0) - 1


def _list_follow_ups(
    parent: Candidate, successor: Candidate, trials: list[Trial], results: list[Candidate]
) -> list[Perturbation]:
    """Faster cores for a successor that is late, or a repeat of what gained noticeably."""
    if (
        successor.is_late
        and not parent.rank.limit_excess
        and successor.rank.value < parent.rank.value
    ):
        return list(_SPEED_UPS)
    is_minor = parent.rank.is_feasible and successor.rank.value > _MIN_GAIN * parent.rank.value
    return [
        trial.perturbation
        for trial, result in zip(trials, results, strict=True)
        if result is successor and trial.perturbation.region is None and not is_minor
    ][:1]


def choose_parent(
    model: SearchModel, best: Candidate, candidates: list[Candidate], progress: float
) -> Candidate:
    """The best candidate, or an infeasible one whose objective outweighs its violations.

    `candidates` are the current parent, then its results. Ranking constraints first throughout
    would accept any cost for the smallest gain on a limit, and discard near misses.
    """
    weight = _INITIAL_VIOLATION_WEIGHT * 10**progress

    def compute_merit(candidate: Candidate) -> float:
        lateness = max(candidate.deadline_ratio - 1, 0.0)
        if best.rank.is_feasible:
            return candidate.rank.value * (
                1 + _NEAR_MISS_WEIGHT * (lateness + candidate.rank.limit_excess)
            )
        return candidate.rank.value * (1 + weight * (candidate.rank.limit_excess + 2 * lateness))

    if best.rank.is_feasible:
        nearest = min(candidates[1:], key=compute_merit)
        rival = min(compute_merit(best), compute_merit(candidates[0]))
        return nearest if compute_merit(nearest) < _NEAR_MISS_GAIN * rival else best
    is_relaxed = model.problem.constraints.has_physical_limits and progress <= _RELAXED_FRACTION
    return min(candidates, key=compute_merit) if is_relaxed else best

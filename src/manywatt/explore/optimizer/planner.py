"""Which designs to run next, and on which simulator."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.explore.criteria import Criteria
from manywatt.explore.optimizer.acquisition import AcquisitionFunction
from manywatt.explore.optimizer.local_search import (
    ScoreFunction,
    add_neighbours,
    refine_real_values,
)
from manywatt.explore.optimizer.low_fidelity import LowFidelityData
from manywatt.explore.outcomes import SimulationRun
from manywatt.explore.space import DesignSpace, remove_duplicates
from manywatt.surrogate.low_fidelity import ModelRows

_LISTED_POOL_SIZE = 1500
_SAMPLED_POOL_SIZE = 600
_SCREENED_POOL_SIZE = 3000
_INITIAL_POOL_SIZE = 40  # each first run is the best of so many random designs
_CROWDING_DISTANCE = 0.25
_MIN_LOW_FIDELITY_WEIGHT = 0.1
_LOW_FIDELITY_TRIAL_RUNS = 10  # slow runs before the fast simulator can be judged uninformative
_LOW_FIDELITY_STRETCH = 2.0  # the weight of a fast metric in a distance; a parameter's is 1
_UNTRIED_CATEGORY_LOG_BONUS = 3.0


class _Exploration(NamedTuple):
    """Both are in standard deviations of the warped objectives."""

    ceiling: float  # of the predicted deviations
    min_improvement: float = 0.0  # so that a converged category does not take every later run


# Successive runs take the entries of a cycle in turn.
_REAL_CYCLE = _Exploration(0.25), _Exploration(0.12)
_MIXED_CYCLE = _Exploration(0.25, 0.03), _Exploration(0.12)
_DISCRETE_CYCLE = _Exploration(0.7), _Exploration(0.3)
_WIDE_CYCLE = (_Exploration(2.0),)


class Observations(NamedTuple):
    """The finished runs in order, and the points of the pending slow runs."""

    low: list[SimulationRun]
    high: list[SimulationRun]
    pending: Floats


class Planner:
    """Selects designs deterministically from `seed` and the observations.

    The first `survey_size` fast runs must have finished before it chooses anything.
    """

    def __init__(
        self, space: DesignSpace, criteria: Criteria, *, survey_size: int = 0, seed: int = 0
    ) -> None:
        self._space, self._criteria = space, criteria
        self._survey_size, self._seed = survey_size, seed
        self._low_data: LowFidelityData | None = None
        self._acquisition: tuple[tuple[int, int], AcquisitionFunction] | None = None

    def choose_survey(self, low: list[SimulationRun]) -> Floats:
        """Return random points for the initial fast runs, excluding those in `low`."""
        rng = np.random.default_rng([self._seed, 0])
        sampled_points = self._space.sample_points(rng, self._survey_size + len(low))
        sampled_points = remove_duplicates(sampled_points, self._space.stack_points(low))
        return sampled_points[: max(self._survey_size - len(low), 0)]

    def choose_shortlist(self, observed: Observations, count: int) -> Floats:
        """Up to `count` designs whose fast results would best inform the next slow run."""
        low_data, acquisition = self.fit_models(observed)
        is_uninformative = (
            len(observed.high) >= _LOW_FIDELITY_TRIAL_RUNS
            and acquisition.low_fidelity_weight < _MIN_LOW_FIDELITY_WEIGHT
        )
        if not (count and low_data.metrics and acquisition.has_front) or is_uninformative:
            return observed.pending[:0]
        ranked_points = self._rank_designs(observed, low_data.points, stream=1)
        # A slow result is most informative beside the fast one of the same design.
        unpaired = remove_duplicates(self._space.stack_points(observed.high), low_data.points)
        return np.vstack((unpaired[: (count + 1) // 2], ranked_points))[:count]

    def choose_design(self, observed: Observations, *, shortlisted: bool = False) -> Floats | None:
        """Return the next slow run's point given `observed`, or None if the space is exhausted."""
        low_data, _ = self.fit_models(observed)
        if low_data.metrics and (shortlisted or len(observed.high) < 2):
            screened = self._space.select_members(low_data.points[-_SCREENED_POOL_SIZE:])
            screened = remove_duplicates(screened, self._list_tried_points(observed))
            if len(screened):
                return np.asarray(screened[self._create_scorer(observed)(screened).argmax()])
        ranked = self._rank_designs(observed, observed.pending, stream=2)
        return ranked[0] if len(ranked) else None

    def fit_models(self, observed: Observations) -> tuple[LowFidelityData, AcquisitionFunction]:
        """Return the models of `observed`, from the cache if it has not changed."""
        if self._low_data is None:
            survey = observed.low[: self._survey_size]
            self._low_data = LowFidelityData(self._space, self._criteria, survey)
        self._low_data.add_runs(observed.low)
        is_paired = self._low_data.contains_points(self._space.stack_points(observed.high))
        state = len(is_paired), int(is_paired.sum())
        if self._acquisition is None or self._acquisition[0] != state:
            models = AcquisitionFunction(self._space, self._criteria, self._low_data, observed.high)
            self._acquisition = state, models
        return self._low_data, self._acquisition[1]

    def _list_tried_points(self, observed: Observations) -> Floats:
        return np.vstack((self._space.stack_points(observed.high), observed.pending))

    def _rank_designs(self, observed: Observations, excluded: Floats, stream: int) -> Floats:
        """Return untried candidate points outside `excluded`, by descending acquisition value."""
        space, (low_data, acquisition) = self._space, self.fit_models(observed)
        tried = self._list_tried_points(observed)
        excluded = np.vstack((excluded, tried))
        rng = np.random.default_rng([self._seed, len(tried), stream])
        pool_size = _SAMPLED_POOL_SIZE if space.size is None else _LISTED_POOL_SIZE
        sampled_points = remove_duplicates(
            space.sample_points(rng, pool_size + len(excluded)), excluded
        )
        if not acquisition.objective_models:  # a small pool makes the seed matter
            sampled_points = sampled_points[
                : min(_INITIAL_POOL_SIZE, (len(sampled_points) + 1) // 2)
            ]
        screened = space.select_members(low_data.points[-_SCREENED_POOL_SIZE:])
        pool = remove_duplicates(np.vstack((sampled_points[: 2 * pool_size], screened)), excluded)
        if not len(pool):
            return pool
        compute_scores = self._create_scorer(observed)
        if not acquisition.has_front or (space.size or np.inf) <= pool_size + len(excluded):
            return pool[np.argsort(-compute_scores(pool), kind="stable")]
        front = space.stack_points(acquisition.front)
        pool, scores = add_neighbours(space, rng, compute_scores, pool, front, excluded)
        if space.is_real.any():
            refined = refine_real_values(space, compute_scores, pool[scores.argmax()])
            refined = remove_duplicates(refined, np.vstack((excluded, pool)))
            pool, scores = np.vstack((pool, refined)), np.r_[scores, compute_scores(refined)]
        return pool[np.argsort(-scores, kind="stable")]

    def _create_scorer(self, observed: Observations) -> ScoreFunction:
        """Return a function from points to their log acquisition values given `observed`."""
        low_data, acquisition = self.fit_models(observed)
        tried_points = self._list_tried_points(observed)
        pending = low_data.build_rows(observed.pending)
        tried = low_data.build_rows(tried_points[-_LISTED_POOL_SIZE:])
        ceiling, min_improvement = self._choose_exploration(len(tried_points), low_data)
        front = None
        if acquisition.has_front:
            front = acquisition.predict_front(pending) - min_improvement
        is_real = self._space.is_real[self._space.feature_map.groups]
        is_untried = self._space.feature_map.is_one_hot & ~tried.points.any(axis=0)

        def compute_scores(points: Floats) -> Floats:
            rows = low_data.build_rows(points)
            scores = acquisition.compute_log_scores(rows, front, ceiling)
            scores += low_data.predict_log_success(points, rows.points)
            scores += _UNTRIED_CATEGORY_LOG_BONUS * (rows.points @ is_untried)
            if front is None:
                # The bounds of a real range are the most distant values, but seldom informative.
                boundary_penalty = (is_real * rows.points**2).mean(axis=1)
                return np.asarray(scores + _compute_log_novelty(rows, tried) - boundary_penalty)
            if len(pending.points):  # parallel runs should not crowd one optimum
                crowding = np.exp(-_compute_nearest_distances(rows, pending) / _CROWDING_DISTANCE)
                scores += np.log1p(1e-9 - crowding)
            return scores

        return compute_scores

    def _choose_exploration(self, run_count: int, low_data: LowFidelityData) -> _Exploration:
        is_single_objective = len(self._criteria.signs) == 1
        cycle: tuple[_Exploration, ...]
        if self._space.is_real.any():
            has_categories = any(p.categorical for p in self._space.parameters.values())
            cycle = _MIXED_CYCLE if is_single_objective and has_categories else _REAL_CYCLE
        else:
            cycle = _WIDE_CYCLE if is_single_objective or low_data.metrics else _DISCRETE_CYCLE
        return cycle[run_count % len(cycle)]


def _compute_log_novelty(rows: ModelRows, tried: ModelRows) -> Floats:
    """Score `rows` for the initial design: extremes or the centre, then distance from `tried`."""
    if rows.low.shape[1] and len(tried.points) < 2:
        return rows.low[:, 0] * (1 if len(tried.points) else -1)
    if not len(tried.points):
        return np.asarray(-((rows.points - rows.points.mean(axis=0)) ** 2).mean(axis=1))
    return np.asarray(np.log(_compute_nearest_distances(rows, tried) + 1e-12))


def _compute_nearest_distances(rows: ModelRows, others: ModelRows) -> Floats:
    """Return the mean squared distance from each of `rows` to the nearest of `others`."""
    left, right = (
        np.hstack((group.points, _LOW_FIDELITY_STRETCH * group.low)) for group in (rows, others)
    )
    squares = (left**2).sum(axis=1)[:, None] - 2 * left @ right.T + (right**2).sum(axis=1)
    return np.asarray(np.maximum(squares.min(axis=1, initial=np.inf), 0) / left.shape[1])

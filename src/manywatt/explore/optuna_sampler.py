"""The search as an Optuna sampler. It needs the extra `optuna`."""

import math
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, RandomSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from manywatt.explore.constraints import Constraint
from manywatt.explore.criteria import Criteria
from manywatt.explore.optimizer.planner import Observations, Planner
from manywatt.explore.outcomes import Outcome
from manywatt.explore.parameters import Design, ListParameter, Parameter, RangeParameter
from manywatt.explore.space import DesignSpace
from manywatt.threads import limit_blas_threads

_Distributions = Mapping[str, BaseDistribution]
_LOCK = threading.Lock()  # parallel trials must see what the others sampled
_MAX_PARENT_RANGE = 16


class ManywattSampler(BaseSampler):
    """`optuna.create_study(sampler=ManywattSampler())`.

    It handles several objectives, `trial.set_constraint`, parallel trials, and parameters that
    only some trials suggest. A failed or pruned trial steers it away from similar designs.

    Args:
        seed: The random seed of all samples. Default: a random one.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._seed = int(np.random.default_rng(seed).integers(2**32))
        self._random_sampler = RandomSampler(self._seed)
        self._cached_space: tuple[object, DesignSpace] | None = None
        self._sampled: dict[int, dict[str, Any]] = {}  # by trial, before it has suggested them

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Return the parameters of `study` whose distribution is equal in all trials."""
        distributions_by_name: dict[str, list[BaseDistribution]] = {}
        for other_trial in study.get_trials(deepcopy=False):
            for name, distribution in other_trial.distributions.items():
                distributions_by_name.setdefault(name, []).append(distribution)
        return {
            name: first
            for name, (first, *others) in sorted(distributions_by_name.items())
            if not first.single() and all(other == first for other in others)
        }

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """Return the next design in `search_space`, or `{}` if the space is exhausted."""
        if not search_space:
            return {}
        with _LOCK, limit_blas_threads():
            trials = study.get_trials(deepcopy=False)
            finished = [
                other_trial
                for other_trial in trials
                if other_trial.state.is_finished() and other_trial.params
            ]
            space = self._get_space(search_space, finished)
            runs = [
                space.create_run(
                    _encode_params(past_trial.params, search_space, space),
                    _convert_result(past_trial),
                    0,
                )
                for past_trial in finished
            ]
            running = [
                past_trial
                for past_trial in trials
                if past_trial.state == TrialState.RUNNING and past_trial.number != trial.number
            ]
            values = (
                self._sampled.get(other_trial.number, {}) | other_trial.params
                for other_trial in running
            )
            pending = [
                space.encode_design(_encode_params(params, search_space, space))
                for params in values
                if params
            ]
            observed = Observations([], runs, np.reshape(pending, (-1, len(search_space))))
            criteria = _build_criteria(study, finished, space)
            point = Planner(space, criteria, seed=self._seed).choose_design(observed)
            if point is None:
                return {}
            pairs = zip(search_space.items(), space.decode_point(point).values(), strict=True)
            self._sampled[trial.number] = {
                name: distribution.to_external_repr(float(value))
                for (name, distribution), value in pairs
            }
            return dict(self._sampled[trial.number])

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """Sample `param_name`, which is outside the relative search space, at random."""
        return self._random_sampler.sample_independent(study, trial, param_name, param_distribution)

    def reseed_rng(self) -> None:
        self._random_sampler.reseed_rng()

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached space, whose compiled conditions cannot be pickled."""
        return vars(self) | {"_cached_space": None}

    def _get_space(self, distributions: _Distributions, trials: list[FrozenTrial]) -> DesignSpace:
        """Return the cached space of `distributions`, with names and categories as indices."""
        conditions = _infer_conditions(distributions, trials)
        key = dict(distributions), conditions
        if self._cached_space is None or self._cached_space[0] != key:
            parameters = {
                f"p{index}": _convert_distribution(distribution)
                for index, distribution in enumerate(distributions.values())
            }
            parsed = {name: Constraint(text) for name, text in conditions.items()}
            self._cached_space = key, DesignSpace(parameters, conditions=parsed)
        return self._cached_space[1]


def _convert_distribution(distribution: BaseDistribution) -> Parameter:
    if isinstance(distribution, CategoricalDistribution):
        return ListParameter(tuple(map(str, range(len(distribution.choices)))))
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    return RangeParameter(distribution.low, distribution.high, distribution.step, distribution.log)


def _encode_params(
    params: Mapping[str, Any], distributions: _Distributions, space: DesignSpace
) -> Design:
    design: Design = {}
    pairs = zip(distributions.items(), space.parameters.items(), strict=True)
    for (name, distribution), (alias, parameter) in pairs:
        code = (
            distribution.to_internal_repr(params[name]) if name in params else parameter.first_code
        )
        design[alias] = parameter.decode_value(float(code))
    return design


def _infer_conditions(distributions: _Distributions, trials: list[FrozenTrial]) -> dict[str, str]:
    """Infer an `active_if` condition for each parameter that only some of `trials` have."""
    conditions, names = {}, list(distributions)
    complete = [trial.params for trial in trials if trial.state == TrialState.COMPLETE]
    for index, name in enumerate(names):
        present = [params for params in complete if name in params]
        absent = [params for params in complete if name not in params]
        # The trial's parameters are in the order suggested, and a parent comes before its child.
        preceding_names = (
            list(present[0])[: list(present[0]).index(name)] if present and absent else []
        )
        for parent in reversed(preceding_names):
            distribution = distributions.get(parent)
            is_discrete = isinstance(distribution, CategoricalDistribution | IntDistribution)
            if not (
                distribution
                and is_discrete
                and all(
                    _is_suggested_before(trial_params, parent, name) for trial_params in present
                )
            ):
                continue
            active_codes, inactive_codes = (
                {
                    int(distribution.to_internal_repr(trial_params[parent]))
                    for trial_params in group
                    if parent in trial_params
                }
                for group in (present, absent)
            )
            if (
                inactive_codes
                and active_codes.isdisjoint(inactive_codes)
                and _is_plausible_parent(distribution, active_codes, inactive_codes)
            ):
                is_text = isinstance(distribution, CategoricalDistribution)
                excluded = [str(code) if is_text else code for code in sorted(inactive_codes)]
                conditions[f"p{index}"] = f"p{names.index(parent)} not in {excluded}"
                break
    return conditions


def _is_suggested_before(params: Mapping[str, Any], first: str, second: str) -> bool:
    return first in params and list(params).index(first) < list(params).index(second)


def _is_plausible_parent(
    distribution: BaseDistribution, active_codes: set[int], inactive_codes: set[int]
) -> bool:
    """Return whether `distribution` is categorical or the codes span a narrow range."""
    return (
        isinstance(distribution, CategoricalDistribution)
        or max(active_codes | inactive_codes) - min(active_codes | inactive_codes)
        < _MAX_PARENT_RANGE
    )


def _convert_result(trial: FrozenTrial) -> Outcome:
    if trial.state != TrialState.COMPLETE or not all(map(math.isfinite, trial.values)):
        return Outcome(failure="failed")
    objectives = {f"objective{index}": value for index, value in enumerate(trial.values)}
    constraints = {_format_constraint_name(key): value for key, value in trial.constraints.items()}
    return Outcome.from_metrics(objectives | constraints)


def _format_constraint_name(key: str) -> str:
    return f"constraint_{key.encode().hex()[:400]}"


def _build_criteria(study: Study, trials: list[FrozenTrial], space: DesignSpace) -> Criteria:
    signs = {
        f"objective{index}": -1.0 if direction == StudyDirection.MAXIMIZE else 1.0
        for index, direction in enumerate(study.directions)
    }
    keys = sorted({*trial.constraints for trial in trials})
    constraints = tuple(Constraint(f"{_format_constraint_name(key)} <= 0") for key in keys)
    return Criteria(signs, constraints, frozenset(space.parameters), failure_values=())

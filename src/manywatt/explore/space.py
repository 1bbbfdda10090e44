"""The legal designs: a list where they are few enough, and otherwise a source of samples."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from manywatt.arrays import Bools, Floats
from manywatt.errors import InputError
from manywatt.explore.conditions import Conditions
from manywatt.explore.constraints import Constraint
from manywatt.explore.features import FeatureMap
from manywatt.explore.outcomes import Outcome, SimulationRun
from manywatt.explore.parameters import Design, Parameter, format_value

LISTING_LIMIT = 200_000

_DRAW_BATCH = 5_000
_DRAW_BATCHES = 200
_MIN_RESERVE = 1000


class DesignSpace:
    """Parameters, the constraints on them, and the `active_if` of those that are conditional.

    With `candidates`, only those points are legal.
    """

    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        constraints: Sequence[Constraint] = (),
        conditions: Mapping[str, Constraint] | None = None,
        candidates: Floats | None = None,
    ) -> None:
        self.parameters = dict(parameters)
        self.conditions = Conditions(self.parameters, conditions or {})
        self._constraints, self._has_candidates = constraints, candidates is not None
        combinations = math.prod(float(parameter.count) for parameter in parameters.values())
        if candidates is None and combinations <= LISTING_LIMIT:
            candidates = _list_combinations([p.levels for p in parameters.values()])
        self._listed = None if candidates is None else self.select_legal(candidates)
        if self._listed is not None and conditions:
            self._listed = remove_duplicates(self._listed, self._listed[:0])
        self._reserve = self._draw_reserve() if self._listed is None else self._listed
        if not len(self._reserve):
            drawn = f" among {_DRAW_BATCH * _DRAW_BATCHES:,} drawn" if candidates is None else ""
            raise InputError(f"no design{drawn} meets the constraints on the parameters.")
        active = self.conditions.compute_active_mask(self._reserve)
        self.feature_map = FeatureMap(list(parameters.values()), self._reserve, active)
        self._contains_code = cache(  # a table of earlier runs repeats each value many times
            lambda name, code: self.parameters[name].contains_codes(np.array([code]))[0]
        )
        self.is_real = np.array([math.isinf(p.count) for p in parameters.values()])

    @property
    def size(self) -> int | None:
        """How many designs are legal, if they can be listed."""
        return None if self._listed is None else len(self._listed)

    def decode_point(self, point: Floats) -> Design:
        pairs = zip(self.parameters.items(), point.tolist(), strict=True)
        return {name: parameter.decode_value(code) for (name, parameter), code in pairs}

    def encode_design(self, design: Design) -> Floats:
        codes = [
            parameter.encode_value(design[name]) for name, parameter in self.parameters.items()
        ]
        return np.asarray(self.conditions.canonicalize_points(np.array([codes]))[0])

    def create_run(self, design: Design, outcome: Outcome, seconds: float | None) -> SimulationRun:
        """Return a run of `design`, with an `exclusion` if it is outside this space."""
        point = self.encode_design(design)
        return SimulationRun(
            design, point, outcome, seconds, self._explain_exclusion(design, point)
        )

    def stack_points(self, runs: Sequence[SimulationRun]) -> Floats:
        return np.array([run.point for run in runs]).reshape(len(runs), len(self.parameters))

    def decode_columns(self, points: Floats, names: set[str]) -> dict[str, Any]:
        """Return the values in `points` of each of `names` that is a parameter."""
        pairs = zip(self.parameters.items(), points.T, strict=True)
        return {
            name: parameter.decode_column(codes)
            for (name, parameter), codes in pairs
            if name in names
        }

    def compute_features(self, points: Floats) -> Floats:
        active = self.conditions.compute_active_mask(points)
        return self.feature_map.transform_points(points, active)

    def compute_fractions(self, points: Floats) -> Floats:
        """Map `points` to the unit cube."""
        pairs = zip(self.parameters.values(), points.T, strict=True)
        return np.column_stack([parameter.compute_fractions(codes) for parameter, codes in pairs])

    def compute_points(self, fractions: Floats) -> Floats:
        """Map `fractions` from the unit cube to points, which may violate constraints."""
        pairs = zip(self.parameters.values(), fractions.clip(0, 1).T, strict=True)
        return np.column_stack([parameter.compute_quantiles(column) for parameter, column in pairs])

    def select_legal(self, points: Floats) -> Floats:
        """Return the `points` that meet the constraints, in canonical form."""
        points = self.conditions.canonicalize_points(points)
        for constraint in self._constraints:
            is_met = constraint.evaluate_values(self.decode_columns(points, constraint.names))
            points = points[np.broadcast_to(is_met, len(points))]
        return points

    def select_members(self, points: Floats) -> Floats:
        """Return the `points` that have legal values and meet the constraints."""
        return self.select_legal(points[self._compute_membership(points)])

    def sample_points(self, rng: np.random.Generator, count: int) -> Floats:
        """About `count` legal designs in random order, or all of a list that has no more."""
        reserve_points = self._reserve[
            rng.choice(len(self._reserve), min(count, len(self._reserve)), False)
        ]
        if self._listed is not None:
            return reserve_points
        return np.vstack((self._draw_points(rng, count), reserve_points))[:count]

    def sample_listed_neighbours(
        self, rng: np.random.Generator, centres: Floats, count: int
    ) -> Floats:
        """Up to `count` designs of a listed space near each centre."""
        features, squared_norms = self._reserve_features
        centres, centre_indices = np.unique(centres, axis=0, return_inverse=True)
        distances = (-2 * self.compute_features(centres)) @ features.T
        distances += squared_norms
        # The nearest can differ only in irrelevant parameters, so sample from more of them.
        nearest_count = min(4 * count, len(features))
        nearest = np.argpartition(distances, nearest_count - 1, axis=1)[:, :nearest_count]
        sampled = rng.permuted(nearest[centre_indices], axis=1)[:, :count]
        return np.asarray(self._reserve[sampled.ravel()])

    @cached_property
    def _reserve_features(self) -> tuple[Floats, Floats]:
        """The features of the reserve, and the squared norm of each row."""
        features = self.compute_features(self._reserve)
        return features, (features**2).sum(axis=1)

    @cached_property
    def _candidate_keys(self) -> set[bytes]:
        return {point.tobytes() for point in self._reserve}

    def _compute_membership(self, points: Floats) -> Bools:
        if self._has_candidates:
            return np.array([point.tobytes() in self._candidate_keys for point in points], bool)
        pairs = zip(self.parameters.values(), points.T, strict=True)
        return np.asarray(
            np.all([parameter.contains_codes(codes) for parameter, codes in pairs], axis=0)
        )

    def _explain_exclusion(self, design: Design, point: Floats) -> str:
        if self._has_candidates:
            return "" if point.tobytes() in self._candidate_keys else "is not among the candidates"
        for name, code in zip(self.parameters, point.tolist(), strict=True):
            if not self._contains_code(name, code):
                return f"{name} = {format_value(design[name])} is not among the study's values"
        return ""

    def _draw_points(self, rng: np.random.Generator, count: int) -> Floats:
        return self.select_legal(self.compute_points(rng.random((count, len(self.parameters)))))

    def _draw_reserve(self) -> Floats:
        """Sample fallback points, for constraints that reject nearly every random sample."""
        rng = np.random.default_rng(0)
        reserve = self._draw_points(rng, _DRAW_BATCH)
        for _ in range(_DRAW_BATCHES - 1):
            if len(reserve) < _MIN_RESERVE:
                reserve = np.vstack((reserve, self._draw_points(rng, _DRAW_BATCH)))
        return reserve


def remove_duplicates(points: Floats, excluded: Floats) -> Floats:
    """Return the first occurrence of each of `points`, in order, omitting `excluded`."""
    rows = np.ascontiguousarray(np.vstack((excluded, points)))
    keys = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist()
    first_indices = np.sort(
        list(dict(zip(reversed(keys), range(len(keys))[::-1], strict=True)).values())
    )
    return np.asarray(rows[first_indices[first_indices >= len(excluded)].astype(int)])


def _list_combinations(levels: list[Floats]) -> Floats:
    points = np.empty((1, 0))
    for values in levels:
        points = np.column_stack((points.repeat(len(values), axis=0), np.tile(values, len(points))))
    return points

"""Encoding of design points as model inputs."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from manywatt.arrays import Bools, Floats
from manywatt.encoding import NumericColumn
from manywatt.explore.parameters import Parameter, RangeParameter
from manywatt.surrogate.inputs import fit_encoder

_MAX_DEVIATIONS = 100.0  # an earlier run far outside the space must not dominate the models
_MIN_ALIGNED_LEVELS, _MAX_ALIGNED_LEVELS = 6, 1024


class FeatureMap:
    """A standardised column for each ordered or binary parameter, and else one for each category.

    The columns of an inactive parameter are 0. `groups` gives each column's parameter.
    """

    def __init__(self, parameters: Sequence[Parameter], points: Floats, active: Bools) -> None:
        self._parameters = parameters
        self._is_log = np.array(
            [isinstance(p, RangeParameter) and p.logarithmic for p in parameters]
        )
        is_one_hot = [parameter.categorical and parameter.count > 2 for parameter in parameters]
        widths = [
            int(p.count) if one_hot_flag else 1
            for p, one_hot_flag in zip(parameters, is_one_hot, strict=True)
        ]
        self.groups = np.repeat(np.arange(len(parameters)), widths)
        self.is_one_hot = np.array(is_one_hot)[self.groups]
        self._categories = np.concatenate([np.arange(width) for width in widths])
        scaled = np.where(active, self._apply_scales(points), np.nan)
        encoder = fit_encoder(pl.DataFrame(scaled, orient="row"))
        columns = [column for column in encoder.columns if isinstance(column, NumericColumn)]
        self._is_compressed = np.array([column.knee is not None for column in columns])
        self._knees, self._centres, self._spreads = np.array(
            [(column.knee or 1.0, column.centre, column.spread) for column in columns]
        ).T
        self._alignments = [
            (column, self._transform_levels(column, points[0]), alignments)
            for column, index in enumerate(self.groups.tolist())
            if (alignments := _compute_alignments(parameters[index])) is not None
        ]

    def transform_points(self, points: Floats, active: Bools) -> Floats:
        values = self._apply_scales(points)
        np.arcsinh(values / self._knees, out=values, where=self._is_compressed)
        values = ((values - self._centres) / self._spreads).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        if len(self.groups) > len(self._parameters):
            one_hot = points[:, self.groups] == self._categories
            values = np.where(self.is_one_hot, one_hot, values[:, self.groups])
        return np.ascontiguousarray(values * active[:, self.groups])

    def linearize_ranges(self, features: Floats) -> Floats:
        """Return `features` with each range parameter on the scale that the study declares."""
        linear = features.copy()
        for column, index in enumerate(self.groups.tolist()):
            parameter = self._parameters[index]
            if self._is_compressed[index] and isinstance(parameter, RangeParameter):
                compressed = features[:, column] * self._spreads[index] + self._centres[index]
                lower, upper = parameter.bounds
                values = np.sinh(compressed.clip(-300, 300)) * self._knees[index]
                linear[:, column] = np.sqrt(12) * ((values - lower) / (upper - lower) - 0.5)
        return linear.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)

    def append_alignments(self, features: Floats) -> Floats:
        """Return `features` with a column for the power-of-two alignment of each size."""
        columns = [
            np.interp(features[:, column], level_features, alignments)
            for column, level_features, alignments in self._alignments
        ]
        return np.column_stack((features, *columns))

    def _transform_levels(self, column: int, point: Floats) -> Floats:
        """Return the feature in `column` for each level of its parameter."""
        index = self.groups[column]
        levels = self._parameters[index].levels
        points = np.tile(point, (len(levels), 1))
        points[:, index] = levels
        return self.transform_points(points, np.ones(points.shape, dtype=bool))[:, column]

    def _apply_scales(self, points: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(points, 1e-300), out=points.copy(), where=self._is_log))


def _compute_alignments(parameter: Parameter) -> Floats | None:
    """Return the standardised number of trailing zero bits of each level of `parameter`.

    Return None unless the levels are positive integers, and that number is not monotonic in them.
    """
    if not (parameter.numeric and _MIN_ALIGNED_LEVELS <= parameter.count <= _MAX_ALIGNED_LEVELS):
        return None
    levels = parameter.levels
    if levels.min() < 1 or (levels % 1).any():
        return None
    zero_counts = np.array([(level & -level).bit_length() - 1 for level in map(int, levels)])
    if (np.diff(zero_counts) >= 0).all():
        return None
    return np.asarray((zero_counts - zero_counts.mean()) / zero_counts.std())

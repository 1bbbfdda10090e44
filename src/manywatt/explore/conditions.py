"""Conditional parameters: which ones a design uses."""

import graphlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from manywatt.arrays import Bools, Floats
from manywatt.errors import InputError
from manywatt.explore.constraints import ACTIVE, Constraint
from manywatt.explore.parameters import Parameter


class Conditions:
    """Each conditional parameter's `active_if`, in an order that puts its parents first."""

    def __init__(
        self, parameters: Mapping[str, Parameter], conditions: Mapping[str, Constraint]
    ) -> None:
        self._parameters = parameters
        self._indices = {name: index for index, name in enumerate(parameters)}
        self._first_codes = np.array([parameter.first_code for parameter in parameters.values()])
        for name, condition in conditions.items():
            if unknown := sorted(condition.names - parameters.keys()):
                raise InputError(
                    f"active_if of {name} uses {unknown[0]!r}, which is no parameter. "
                    "Text needs quotes, as in \"cache == 'on'\"."
                )
        sorter = graphlib.TopologicalSorter({name: c.names for name, c in conditions.items()})
        try:
            order = list(sorter.static_order())
        except graphlib.CycleError as error:
            raise InputError(f"active_if has a cycle: {' -> '.join(error.args[1])}.") from error
        self._conditions = {name: conditions[name] for name in order if name in conditions}

    def compute_active_mask(self, points: Floats) -> Bools:
        """Return `[point, parameter]` for `points`. A test of an inactive parameter is false."""
        active = np.ones(points.shape, dtype=bool)
        for name, condition in self._conditions.items():
            values: dict[Any, Any] = {}
            for parent in condition.names:
                index = self._indices[parent]
                codes = np.where(
                    np.isnan(points[:, index]), self._first_codes[index], points[:, index]
                )
                values[parent] = self._parameters[parent].decode_column(codes)
                values[ACTIVE, parent] = active[:, index]
            active[:, self._indices[name]] = condition.evaluate_values(values)
        return active

    def canonicalize_points(self, points: Floats) -> Floats:
        """Return `points` with each inactive parameter set to its first value."""
        if not self._conditions:
            return points
        return np.where(self.compute_active_mask(points), points, self._first_codes)

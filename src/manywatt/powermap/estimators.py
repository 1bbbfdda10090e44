"""Estimators, which turn encoded workloads into maps."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from manywatt.arrays import AnyFloats
from manywatt.powermap.basis import Basis
from manywatt.powermap.map_statistics import MapStatistics
from manywatt.powermap.regressors import NamedArrays, Regressor, deserialize_regressor

_BASIS_KEYS = {"row_basis": "down", "cores": "cores", "column_basis": "across"}
"""The key of each field of `Basis` in a saved model."""


class Estimator(Protocol):
    def estimate_maps(self, inputs: AnyFloats) -> tuple[AnyFloats, AnyFloats]:
        """Return the maps, and for each the RMS disagreement of the model's members in mW/mm2."""

    def export_arrays(self) -> NamedArrays:
        """Return the arrays that a saved model stores."""


@dataclass(frozen=True)
class BasisEstimator:
    basis: Basis
    regressor: Regressor
    statistics: MapStatistics

    @classmethod
    def import_arrays(cls, arrays: NamedArrays, statistics: MapStatistics) -> Self:
        basis = Basis(**{field: arrays[key] for field, key in _BASIS_KEYS.items()})
        return cls(basis, deserialize_regressor(arrays), statistics)

    def export_arrays(self) -> NamedArrays:
        basis_arrays = {key: getattr(self.basis, field) for field, key in _BASIS_KEYS.items()}
        return {**basis_arrays, **self.regressor.export_arrays()}

    def estimate_maps(self, inputs: AnyFloats) -> tuple[AnyFloats, AnyFloats]:
        member_coefficients = self.regressor.predict_members(inputs)
        member_count, mean_map = len(member_coefficients), self.statistics.mean_map
        coefficients = member_coefficients.sum(axis=0) / member_count
        sum_of_squares = np.square(member_coefficients - coefficients).sum(axis=(0, 2))
        maps = self.basis.reconstruct_maps(coefficients)
        maps += mean_map
        maps.clip(self.statistics.lower_limit, np.inf, out=maps)  # 4 times as fast as np.maximum
        return maps, np.sqrt(sum_of_squares / (member_count * mean_map.size))

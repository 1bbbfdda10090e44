"""HotSpot's lumped model of the plates that overhang the die: a few nodes on each side.

See Huang et al., IEEE Transactions on Computers 57(9), 2008.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.thermal.model.package import Package

LUMPED_CAPACITY_FACTOR = 0.333
"""HotSpot's correction of a heat capacity, for a layer that is one node thick."""

# A plate of exactly its neighbour's size would be joined through a zero resistance.
_MIN_OVERHANG_M = 1e-10


class FaceCooling(NamedTuple):
    """From an outer face to ambient, for a square metre."""

    resistance_k_m2_per_w: float
    capacity_j_per_k_m2: float


@dataclass(frozen=True)
class OverhangSide:
    """Either of two opposite sides. Nodes are in HotSpot's order, plates in the stack's."""

    plate_nodes: list[int]
    plate_k_per_w: Floats
    """From the whole edge of the die to each plate's node."""
    conductance_w_per_k: Floats
    """[node, node], including the conductances to ambient."""
    capacity_j_per_k: Floats


def compute_face_cooling(package: Package, die_area_m2: float) -> tuple[FaceCooling, FaceCooling]:
    """Return the cooling of the first layer's outer face, and of the last layer's."""
    first, last = package.layers[0], package.all_layers[-1]
    first_m2, last_m2 = (
        layer.side_m**2 if layer.side_m else die_area_m2 for layer in (first, last)
    )
    capacity_j_per_k = package.heat_sink.convection_j_per_k if package.heat_sink else 0.0
    resistance = package.convection_k_per_w * last_m2 + package.film_k_m2_per_w
    primary = FaceCooling(resistance, capacity_j_per_k / last_m2)
    if (secondary := package.secondary) is None:
        return FaceCooling(np.inf, 0.0), primary
    resistance = secondary.convection_k_per_w * first_m2 + secondary.film_k_m2_per_w
    return FaceCooling(resistance, secondary.convection_j_per_k / first_m2), primary


def build_overhang(package: Package, die_m: tuple[float, float]) -> list[OverhangSide]:
    """Return the west or east side, then the north or south side. Empty without plates."""
    if not any(layer.side_m for layer in package.all_layers):
        return []
    return [_build_side(package, die_m, axis) for axis in (0, 1)]


def _build_side(package: Package, die_m: tuple[float, float], axis: int) -> OverhangSide:
    layers = package.all_layers
    secondary, primary = compute_face_cooling(package, die_m[0] * die_m[1])
    sink_k_m2_per_w = layers[-1].thickness_m / layers[-1].conductivity_w_mk
    primary = primary._replace(resistance_k_m2_per_w=primary[0] + sink_k_m2_per_w)
    builder = _SideBuilder(package, die_m, axis)
    builder.add_plates(list(range(len(package.layers), len(layers))), primary)
    builder.add_plates(list(reversed(range(len(package.board_layers)))), secondary)
    return builder.build_side()


class _SideBuilder:
    def __init__(self, package: Package, die_m: tuple[float, float], axis: int) -> None:
        self._layers, self._axis = package.all_layers, axis
        self._span_m, self._edge_m = die_m[axis], die_m[1 - axis]
        self._capacities: list[float] = []
        self._ambient_w_per_k: list[float] = []
        self._links: list[tuple[int, int, float]] = []
        self._plates: dict[int, tuple[int, float]] = {}

    def add_plates(self, indices: list[int], cooling: FaceCooling) -> None:
        """Add a node for each layer, from the die outward, and a second node for the last."""
        if not indices:
            return
        sides_m = [self._layers[index].side_m or 0.0 for index in indices]
        # The last plate's inner node reaches as far as the plate before it.
        inner_sides_m = [*sides_m[:-1], sides_m[-2:][0]]
        first_node, vertical_w_per_k = len(self._capacities), {}
        for index, side_m in zip(indices, inner_sides_m, strict=True):
            layer, overhang_m = self._layers[index], max(side_m - self._span_m, _MIN_OVERHANG_M)
            sheet_w_per_k = layer.lateral_w_mk[self._axis] * layer.thickness_m
            area_m2 = (side_m + self._edge_m) * overhang_m / 4
            vertical_w_per_k[index] = layer.conductivity_w_mk * area_m2 / layer.thickness_m
            node = self._add_node(index, area_m2, cooling if index == indices[-1] else None)
            self._plates[index] = node, overhang_m / (side_m + 3 * self._edge_m) / sheet_w_per_k
            if node > first_node:
                previous_index = indices[node - first_node - 1]
                self._links.append((node - 1, node, vertical_w_per_k[min(index, previous_index)]))
        outer_m = max(sides_m[-1], side_m + _MIN_OVERHANG_M)
        squares = overhang_m / (3 * side_m + self._edge_m)
        squares += (outer_m - side_m) / (outer_m + 3 * side_m)
        outer_node = self._add_node(indices[-1], (outer_m**2 - side_m**2) / 4, cooling)
        self._links.append((node, outer_node, sheet_w_per_k / squares))

    def build_side(self) -> OverhangSide:
        conductance = np.diag(self._ambient_w_per_k)
        for first, second, link_w_per_k in self._links:
            pair = np.ix_([first, second], [first, second])
            conductance[pair] += link_w_per_k * np.array([[1, -1], [-1, 1]])
        nodes, resistances = zip(
            *(self._plates[index] for index in sorted(self._plates)), strict=True
        )
        capacities = LUMPED_CAPACITY_FACTOR * np.array(self._capacities)
        return OverhangSide(list(nodes), np.array(resistances), conductance, capacities)

    def _add_node(self, index: int, area_m2: float, cooling: FaceCooling | None) -> int:
        layer, (resistance, capacity) = self._layers[index], cooling or (np.inf, 0.0)
        capacity += layer.heat_capacity_j_m3k * layer.thickness_m
        self._capacities.append(capacity * area_m2)
        self._ambient_w_per_k.append(area_m2 / resistance)
        return len(self._capacities) - 1

"""The division of each layer's thickness into sheets of nodes, for the resolved model.

A layer's first node lies on the face where its power enters, and its last node half a step before
the opposite face. Steps grow geometrically with the distance from the nearest heat source. Nodes
and cell boundaries alternate on one smooth mapping, which keeps few nodes accurate (Ingerman,
Druskin and Knizhnerman, Communications on Pure and Applied Mathematics 53(8), 2000).
"""

import math
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.thermal.model.package import Layer, Package

# A step is `_GROWTH_RATE * hypot(_SOURCE_SCALE_M, distance from the source)`.
_GROWTH_RATE = 0.6
_SOURCE_SCALE_M = 30e-6
_MIN_SHEET_COUNT = 2
_MAX_ANISOTROPY = 25


class Subdivision(NamedTuple):
    """Each sheet of one layer."""

    thickness_m: Floats
    spacing_m: Floats
    """From its node to the next node."""


def subdivide_layers(package: Package) -> list[Subdivision]:
    """Return the sheets of each of `package.all_layers`."""
    layers = package.all_layers
    depths_m = np.cumsum([0, *(layer.thickness_m for layer in layers)])
    sources_m = depths_m[package.powered]
    return [
        _subdivide_layer(layer, sources_m - depth_m)
        for layer, depth_m in zip(layers, depths_m, strict=False)
    ]


def _subdivide_layer(layer: Layer, sources_m: Floats) -> Subdivision:
    """`sources_m` are the depths of the heat sources, from the layer's first face."""
    thickness_m = layer.thickness_m
    before_m = -sources_m[sources_m <= 0].max(initial=-np.inf)
    after_m = sources_m[sources_m > 0].min(initial=np.inf)
    # Samples cluster at both faces, where the step can be shortest.
    depth_m = thickness_m * (1 - np.cos(np.linspace(0, math.pi, 129))) / 2
    middle_m = (depth_m[1:] + depth_m[:-1]) / 2
    distance_m = np.minimum(before_m + middle_m, after_m - middle_m)
    step_m = _GROWTH_RATE * np.hypot(_SOURCE_SCALE_M, distance_m)
    # Temperature varies faster with depth where in-plane conduction dominates.
    step_m /= math.sqrt(
        np.clip(max(layer.lateral_w_mk) / layer.conductivity_w_mk, 1, _MAX_ANISOTROPY)
    )
    step_counts = np.cumsum([0, *np.diff(depth_m) / step_m])
    sheet_count = max(math.ceil(step_counts[-1] + 0.5), _MIN_SHEET_COUNT)
    points_m = np.interp(np.linspace(0, step_counts[-1], 2 * sheet_count), step_counts, depth_m)
    nodes_m, boundaries_m = points_m[::2], points_m[1::2]
    return Subdivision(np.diff([0, *boundaries_m]), np.diff([*nodes_m, thickness_m]))

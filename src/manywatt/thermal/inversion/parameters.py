"""The values of a package that calibration adjusts, and their uncertainty.

An offset of `ambient` is in kelvin. Every other offset is the logarithm of a factor.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.thermal.model.package import Layer, Package, Uncertainty

COVERAGE_DEVIATIONS = 1.645
"""The half width of a 90% interval, in standard deviations."""
DEFAULT_PACKAGE_TOLERANCE = 0.2
"""The relative error that an uncalibrated value stays within, nine times in ten."""
AMBIENT_DEVIATION_K = 0.3

# A layer that spreads less than this fraction of the die's heat acts only as a resistance.
_MIN_SHEET_RATIO = 0.05
_LINEARISATION_STEP = 0.1


def list_parameters(package: Package) -> list[str]:
    """Return `cooling`, `ambient`, and the layers' values as `conductivity.N`, `thickness.N`."""
    names = ["cooling", "ambient"]
    for index, layer in enumerate(package.all_layers):
        names.append(f"conductivity.{index}")
        if layer.sheet_w_per_k > _MIN_SHEET_RATIO * package.die.sheet_w_per_k:
            names.append(f"thickness.{index}")
    return names + ["spreader_side"] * (package.heat_sink is not None)


def offset_package(package: Package, names: Sequence[str], offsets: Floats) -> Package:
    """Return `package` with each named parameter moved by its offset."""
    values = dict(zip(names, offsets.tolist(), strict=True))
    ambient_k = package.ambient_k + values.pop("ambient", 0.0)

    def pop_factor(name: str) -> float:
        return math.exp(values.pop(name, 0.0))

    layers = [
        _scale_layer(layer, pop_factor(f"conductivity.{index}"), pop_factor(f"thickness.{index}"))
        for index, layer in enumerate(package.all_layers)
    ]
    if heat_sink := package.heat_sink:
        side_m = heat_sink.spreader_side_m * pop_factor("spreader_side")
        side_m = min(max(side_m, *package.die_m or (0,)), heat_sink.sink_side_m)
        heat_sink = replace(heat_sink, spreader=layers[-2], sink=layers[-1], spreader_side_m=side_m)
    cooling = pop_factor("cooling")
    if values:
        raise InputError(
            f"The package's uncertainty names {next(iter(values)):.40}, which the package does not "
            "have. Remove [uncertainty], or calibrate again."
        )
    return replace(
        package,
        layers=tuple(layers[: len(package.layers)]),
        heat_sink=heat_sink,
        convection_k_per_w=package.convection_k_per_w * cooling,
        film_k_m2_per_w=package.film_k_m2_per_w * cooling,
        ambient_k=ambient_k,
    )


def list_perturbations(package: Package, tolerance: float | None) -> list[tuple[Package, float]]:
    """Return nearby packages, each with the factor from its effect to one standard deviation.

    Args:
        package: Its calibrated uncertainty is used, unless `tolerance` is given.
        tolerance: The relative error of each value. 0 means that the package is exact.
    """
    if tolerance is not None and not 0 <= tolerance <= 1:
        raise InputError(f"The package's tolerance is {tolerance:.0%}, but it must be 0 to 100%.")
    uncertainty = package.uncertainty
    if tolerance is not None or uncertainty is None:
        names = list_parameters(package)
        deviation = (
            DEFAULT_PACKAGE_TOLERANCE if tolerance is None else tolerance
        ) / COVERAGE_DEVIATIONS
        deviations = [AMBIENT_DEVIATION_K if name == "ambient" else deviation for name in names]
        uncertainty = build_uncertainty(names, np.diag(deviations) * (deviation > 0))
    return [
        (offset_package(package, uncertainty.parameters, step * np.array(row)), 1 / step)
        for row in uncertainty.deviations
        if any(row)
        for step in [_LINEARISATION_STEP * min(1, 0.1 / np.abs(row).max())]
    ]


def build_uncertainty(names: Sequence[str], deviations: Floats) -> Uncertainty:
    return Uncertainty(tuple(names), tuple(map(tuple, deviations.tolist())))


def _scale_layer(layer: Layer, conductivity: float, thickness: float) -> Layer:
    x_w_mk, y_w_mk = layer.lateral_w_mk
    return replace(
        layer,
        conductivity_w_mk=layer.conductivity_w_mk * conductivity,
        in_plane_w_mk=layer.in_plane_w_mk and (x_w_mk * conductivity, y_w_mk * conductivity),
        thickness_m=min(layer.thickness_m * thickness, 0.1),
    )

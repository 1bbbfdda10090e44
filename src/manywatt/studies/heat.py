"""The steady temperature of each die of a mapped design under its average power."""

import math
from dataclasses import dataclass, replace

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.mapping import Design
from manywatt.mapping.thermal_model import ThermalModel, fit_package
from manywatt.thermal import Package, Solution


@dataclass(frozen=True)
class DesignHeat:
    """Arrays of cores are [z, y, x] on a mesh, where the highest z is next to the cooling.

    On clusters they have an entry for each core, cluster by cluster.
    """

    solution: Solution
    site_power_w: Floats
    model: ThermalModel

    @property
    def temperature_k(self) -> Floats:
        """Each die at [row, column]; on a mesh, with a whole number of cells to a core."""
        return self.solution.temperature_k[self.solution.package.powered]

    @property
    def core_k(self) -> Floats:
        """The hottest cell of each core."""
        return self.model.reduce_tiles(self.temperature_k, "max").reshape(self.site_power_w.shape)

    @property
    def hottest_core(self) -> tuple[int, ...]:
        """Its x, y and z on a mesh. On clusters, only its index."""
        return tuple(map(int, np.unravel_index(np.argmax(self.core_k), self.site_power_w.shape)))[
            ::-1
        ]

    @property
    def peak_k(self) -> float:
        return self.solution.peak_k

    @property
    def leakage_note(self) -> str:
        """What was assumed about leakage."""
        return self.model.chip.describe_leakage()


def design_heat(
    design: Design,
    package: Package | None = None,
    *,
    pitch_m: float | None = None,
    ambient_k: float | None = None,
) -> DesignHeat:
    """The steady temperatures of `design` when it runs repeatedly.

    Leakage rises with temperature if the design's chip has a `[thermal]` section.

    Args:
        design: A valid design.
        package: The default is the design's own, or else HotSpot's, widened where the die needs
            it. Clusters need one with a floorplan.
        pitch_m: The distance between the cores of a mesh. By default they fill the package's die,
            or else are 1 mm apart.
        ambient_k: Replaces the package's ambient temperature.
    """
    if package is None and pitch_m is not None and design.package:
        package = replace(design.package, die_m=None)
    package = fit_package(design.chip, package or design.package, pitch_m)
    package = replace(package, ambient_k=ambient_k or package.ambient_k)
    evaluation = replace(design, package=package).evaluation
    state, model = evaluation.thermal_state, evaluation.problem.thermal
    assert state is not None
    assert model is not None
    if math.isinf(state.peak_k):
        raise InputError(
            "the design is in thermal runaway in this package: leakage has no fixed point."
        )
    site_w = state.power.core_w + state.power.uniform_w / design.chip.core_count
    shape = design.chip.mesh.shape if design.chip.is_mesh else site_w.shape
    return DesignHeat(model.solve_layers(*state.power), site_w.reshape(shape), model)

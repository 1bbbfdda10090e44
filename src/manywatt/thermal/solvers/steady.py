"""From power to steady temperature."""

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError, ManywattError
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.model.package import Package
from manywatt.thermal.solvers.discretisation import (
    Discretisation,
    GridDiscretisation,
    discretise_package,
)
from manywatt.thermal.solvers.solution import Solution
from manywatt.threads import limit_blas_threads

_MAX_IMBALANCE = 1e-3
_RUNAWAY_K = 1000.0
_LEAKAGE_TOLERANCE_K = 1e-5
_MAX_LEAKAGE_ITERATIONS = 2000


class ThermalRunawayError(ManywattError):
    """Leakage raises the temperature without limit."""


class Solver:
    """A package on a grid, factorised once for any number of power maps. Threads may share it.

    Args:
        package: The layers, the cooling and the model. `block` is solved as `hotspot`.
        grid: The cells over the die.
    """

    def __init__(self, package: Package, grid: Grid) -> None:
        self.package, self.grid = package, grid
        # Without blocks, each cell leaks by its own temperature.
        has_blocks = len(package.powered_floorplans) == len(package.powered)
        with limit_blas_threads():
            self._model = GridDiscretisation(package, grid, None if has_blocks else grid.shape)
            self._solve_system = self._model.solve_steady

    def solve(self, power_mw_mm2: Floats) -> Solution:
        """Return every layer's temperature, with the package's leakage added to the power.

        Args:
            power_mw_mm2: [row, column] or [powered layer, row, column].
        """
        power = self._validate_power(power_mw_mm2)
        power = power[None] if power.ndim == 2 else power
        if power.shape[:-2] != (len(self.package.powered),):
            raise InputError(
                f"The power has shape {power.shape}, but it needs one map for each of the "
                f"{len(self.package.powered)} layers that dissipate power."
            )
        return build_solution(self._model, self._model.build_map_source_w(power), power)

    def surface_k(self, power_mw_mm2: Floats) -> Floats:
        """Return the temperature of the first layer, which a camera sees.

        Args:
            power_mw_mm2: Maps of the die's whole power, leakage included: [..., row, column].
        """
        power = self._validate_power(power_mw_mm2)
        surface = np.empty(power.shape)
        for index in np.ndindex(power.shape[:-2]):
            rise_k = self._solve_system(self._model.build_map_source_w(power[index][None]))
            surface[index] = self._model.read_layers_k(rise_k, [0])[0]
        surface += self.package.ambient_k
        return surface

    def _validate_power(self, power_mw_mm2: Floats) -> Floats:
        power = np.asarray(power_mw_mm2)
        if power.shape[-2:] != self.grid.shape:
            raise InputError(
                f"The power has shape {power.shape}, but the grid is "
                f"{self.grid.rows}x{self.grid.columns}."
            )
        if not np.isfinite(power).all():
            raise InputError("The power map has values that are not finite numbers.")
        return power


def compute_block_responses(
    package: Package, *, shape: tuple[int, int] | None = None, tiles: tuple[int, int] | None = None
) -> Floats:
    """Return [heated block, dissipating block]: the steady rise in K/W, without leakage.

    Args:
        package: Its blocks are those of the powered layers, in order. Its `block_mode` must be
            `avg` or `center` for the responses to add up.
        shape: The grid's rows and columns. By default `tiles`, or else the package's.
        tiles: Rows and columns of equal tiles that replace the blocks of each powered layer.
    """
    with limit_blas_threads():
        model = discretise_package(package, shape, tiles)
        sources_w = map(model.build_source_w, np.eye(len(model.block_area_m2)))
        return np.transpose(
            [model.read_blocks_k(model.solve_steady(source_w)) for source_w in sources_w]
        )


def solve_with_leakage(model: Discretisation, source_w: Floats) -> tuple[Floats, Floats | None]:
    """Return the steady rise, and each block's leakage if the package has any."""
    rise_k = dynamic_k = model.solve_steady(source_w)
    if model.package.leakage is None:
        return rise_k, None
    # The iterates increase, so they converge to the stable solution if there is one.
    blocks_k = model.read_blocks_k(rise_k)
    for _ in range(_MAX_LEAKAGE_ITERATIONS):
        leakage_w = compute_leakage_w(model, blocks_k)
        rise_k = dynamic_k + model.solve_steady(model.build_source_w(leakage_w))
        previous_k, blocks_k = blocks_k, model.read_blocks_k(rise_k)
        if np.abs(blocks_k - previous_k).max() < _LEAKAGE_TOLERANCE_K:
            return rise_k, leakage_w
    raise ThermalRunawayError(
        f"Thermal runaway: leakage still raises the temperature after {_MAX_LEAKAGE_ITERATIONS} "
        "iterations. Lower the power or improve the cooling."
    )


def compute_leakage_w(model: Discretisation, rise_k: Floats) -> Floats:
    """Return each block's leakage at `rise_k`, or raise `ThermalRunawayError`."""
    assert model.package.leakage is not None
    temperature_k = rise_k + model.package.ambient_k
    if not temperature_k.max() < _RUNAWAY_K:
        raise ThermalRunawayError(
            f"Thermal runaway: with leakage, the temperature passes {_RUNAWAY_K:g} K. Lower the "
            "power or improve the cooling."
        )
    return model.package.leakage.compute_power_w(model.block_area_m2, temperature_k)


def build_solution(model: Discretisation, source_w: Floats, power_mw_mm2: Floats) -> Solution:
    """Solve for `source_w`, which is the right-hand side of the maps `power_mw_mm2`."""
    package, grid, system = model.package, model.grid, model.system
    rise_k, leakage_w = solve_with_leakage(model, source_w)
    if leakage_w is not None:
        power_mw_mm2 = power_mw_mm2 + model.paint_power_mw_mm2(leakage_w)
    heat_out_w = float(system.apply_conductance(system.build_uniform_rise()) @ rise_k)
    imbalance_w = abs(grid.integrate_power_w(power_mw_mm2) - heat_out_w)
    # Rounding errors exceed the heat flow where the plates are almost insulated.
    if not imbalance_w <= _MAX_IMBALANCE * grid.integrate_power_w(np.abs(power_mw_mm2)) + 1e-15:
        raise InputError(
            "The cooling is too weak, relative to the layers' conduction, for the heat to balance. "
            "Check the convection resistance and the sizes."
        )
    nodes_k = model.read_block_nodes_k(rise_k)
    return Solution(
        package,
        model.name,
        grid,
        power_mw_mm2,
        model.read_layers_k(rise_k, list(range(len(package.all_layers)))) + package.ambient_k,
        model.read_overhang_k(rise_k) + package.ambient_k,
        heat_out_w,
        0.0 if leakage_w is None else float(leakage_w.sum()),
        None if nodes_k is None else nodes_k + package.ambient_k,
    )

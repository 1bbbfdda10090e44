"""The ripple of each core's temperature under a periodic power trace: solved, or estimated."""

import math
from dataclasses import replace
from functools import cached_property
from threading import Lock

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.chip import Mesh
from manywatt.mapping.thermal_response import ResponseTable, build_response_table
from manywatt.thermal import Floorplan, Package, Stepper

_MESH_STEPS, _CLUSTER_STEPS = 64, 4096  # Clusters have a reduced model, whose steps are cheap.
_MESH_CELLS_PER_SIDE, _MAX_CELLS_PER_CORE = 40, 4
_TOLERANCE = 3e-3


class TransientModel:
    """The cores are the tiles of `mesh`, or else `core_blocks` on a grid of `grid_shape`."""

    def __init__(
        self,
        mesh: Mesh,
        package: Package,
        core_blocks: Floorplan | None,
        grid_shape: tuple[int, int],
    ) -> None:
        self._mesh, self._core_blocks, self._grid_shape = mesh, core_blocks, grid_shape
        self._package = replace(package, block_mode="center")
        self.step_count = _CLUSTER_STEPS if core_blocks else _MESH_STEPS
        self._step_responses: dict[int, ResponseTable] = {}
        self._stepper_lock = Lock()

    @cached_property
    def time_constant_s(self) -> float:
        """The first die's heat capacity times its resistance to the next layer or the coolant."""
        package = self._package
        die, *below = package.all_layers[package.powered[0] : package.powered[0] + 2]
        resistance = sum(layer.thickness_m / layer.conductivity_w_mk for layer in (die, *below))
        if not below and package.die_m:
            area_m2 = math.prod(package.die_m)
            resistance += package.convection_k_per_w * area_m2 + package.film_k_m2_per_w
        return die.heat_capacity_j_m3k * die.thickness_m * resistance

    def solve_ripple(self, power_w: Floats, interval_s: float) -> Floats:
        """Kelvins above the steady state at the end of each step of the periodic `power_w`.

        Both arrays are `[step, core]`, for all cores of the chip.
        """
        with self._stepper_lock:
            stepper = self._stepper
            stepper.set_steady_state(power_w.mean(axis=0))
            mean_k = stepper.block_k
            stepper.set_periodic_state(power_w, interval_s)
            return stepper.run_trace(power_w, interval_s) - mean_k

    def estimate_ripple(self, sites: Ints, power_w: Floats, interval_s: float) -> Floats:
        """`solve_ripple` for the `sites` of a mesh, as a convolution with their step responses.

        The responses are sampled at powers of two seconds, and interpolated linearly. Each
        increment then multiplies the mean power over its range of delays.
        """
        step_count, first = len(power_w), math.floor(math.log2(interval_s))
        exponents = range(first, math.ceil(math.log2(interval_s * step_count)) + 2)
        delays = np.append(0.0, np.exp2(exponents) / interval_s)
        # The steps of each delay, modulo the period, that lie below each of `delays`.
        period_count, remainder = np.divmod(delays[:, None], step_count)
        overlap = period_count + np.clip(remainder - np.arange(step_count), 0, 1)
        weights = np.diff(overlap, axis=0) / np.diff(delays)[:, None] - 1 / step_count
        step_delay = np.subtract.outer(np.arange(step_count), np.arange(step_count)) % step_count
        ripple_k = np.zeros(power_w.shape)
        for exponent, weight in zip(exponents, -np.diff(weights, axis=0, append=0), strict=True):
            matrix = self._get_step_response(exponent).gather_matrix(sites)
            ripple_k += weight[step_delay] @ power_w @ matrix
        return ripple_k

    def _get_step_response(self, exponent: int) -> ResponseTable:
        """The rises `2 ** exponent` seconds after the power is switched on."""

        def solve_tiles(core_w: Floats) -> tuple[Floats, float]:
            self._stepper.set_uniform_state(self._package.ambient_k)
            core_k = self._stepper.advance_time(core_w, 2.0**exponent)
            return core_k, float(core_k.max())

        with self._stepper_lock:
            if exponent not in self._step_responses:
                self._step_responses[exponent] = build_response_table(self._mesh, solve_tiles)
            return self._step_responses[exponent]

    @cached_property
    def _stepper(self) -> Stepper:
        package, mesh = self._package, self._mesh
        if self._core_blocks is None:
            cells = _MESH_CELLS_PER_SIDE // max(mesh.rows, mesh.columns)
            cells = min(max(cells, 1), _MAX_CELLS_PER_CORE)
            shape, tiles = (mesh.rows * cells, mesh.columns * cells), (mesh.rows, mesh.columns)
            return Stepper(
                package, shape=shape, tiles=tiles, tolerance=_TOLERANCE, step_count=2 * _MESH_STEPS
            )
        layers = tuple(
            replace(layer, floorplan=self._core_blocks) if layer.powered else layer
            for layer in package.layers
        )
        return Stepper(
            replace(package, layers=layers), shape=self._grid_shape, tolerance=_TOLERANCE
        )

"""Transient temperatures, one step at a time."""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.thermal.model.package import Package, validate_range
from manywatt.thermal.model.power import MAX_BLOCK_W, compute_mean_power_w, match_block_names
from manywatt.thermal.solvers.discretisation import Discretisation, discretise_package
from manywatt.thermal.solvers.full_order import FullOrderIntegrator
from manywatt.thermal.solvers.reduced_order import (
    MAX_BASIS_ENTRIES,
    TYPICAL_MODES_PER_BLOCK,
    ReducedOrderIntegrator,
    StateSpace,
    reduce_model,
)
from manywatt.thermal.solvers.steady import (
    ThermalRunawayError,
    compute_leakage_w,
    solve_with_leakage,
)

DEFAULT_TOLERANCE = 2e-4

_MAX_REDUCED_BLOCKS = 512
# A reduction whose excitations have fewer entries than this takes under a second.
_CHEAP_REDUCTION_ENTRIES = 2**20
_MAX_STEP_HALVINGS = 30
_MAX_PERIODIC_ITERATIONS = 200

type BlockPower = Mapping[str, float] | ArrayLike


@dataclass(frozen=True, eq=False)
class ThermalState:
    """The temperature of every node, at one time."""

    time_s: float
    rise_k: Floats
    """Above `ambient_k`, in the coordinates of the network."""
    ambient_k: float
    layout: str
    """Identifies those coordinates: the model, the grid and the package's dimensions."""
    amplitudes: Floats
    """The same state in the reduced model, which restores it bit for bit. Empty without one."""
    reduction: str
    """Identifies that reduced model."""


class Stepper:
    """A package's temperatures over time, under power that is constant within each step.

    It starts at ambient. The result does not depend on how a span of constant power is divided.

    Args:
        package: Its blocks are those of the powered layers, in order. Its leakage is added.
        shape: The grid's rows and columns. By default `tiles`, or else the package's.
        tiles: Rows and columns of equal tiles that replace the blocks of each powered layer.
        tolerance: The largest error of a temperature, as a fraction of the largest rise.
        method: `reduced` builds a model of a few modes, whose steps take microseconds. `full`
            needs no such set-up. `auto` reduces where the model fits and repays its cost.
        step_count: The expected number of steps, for `auto`.
    """

    def __init__(
        self,
        package: Package,
        *,
        shape: tuple[int, int] | None = None,
        tiles: tuple[int, int] | None = None,
        tolerance: float = DEFAULT_TOLERANCE,
        method: Literal["auto", "reduced", "full"] = "auto",
        step_count: float = math.inf,
    ) -> None:
        if not 1e-5 <= tolerance <= 0.01:
            raise InputError(f"The tolerance is {tolerance:g}, but it must be 1e-5 to 0.01.")
        if method not in ("auto", "reduced", "full"):
            raise InputError(f"The method is {method!r}, but it must be auto, reduced or full.")
        self.model = discretise_package(package, shape, tiles)
        self.package, self.grid, self.time_s = package, self.model.grid, 0.0
        self.block_names = self.model.block_names
        self._tolerance = tolerance
        self._is_reduced = method == "reduced" or (
            method == "auto" and _should_reduce(self.model, step_count)
        )
        # Reduction is deferred, so that it can include the initial state.
        self._integrator: FullOrderIntegrator | ReducedOrderIntegrator
        self._integrator = FullOrderIntegrator(self.model, tolerance / 2)
        self._state = np.zeros(self.model.system.size)
        self._is_prepared = False

    @property
    def block_k(self) -> Floats:
        """Each block's temperature."""
        return self._integrator.read_blocks_k(self._state) + self.package.ambient_k

    @property
    def temperature_k(self) -> Floats:
        """[layer, row, column], including the spreader and the sink."""
        layers = list(range(len(self.package.all_layers)))
        return self._integrator.read_layers_k(self._state, layers) + self.package.ambient_k

    def advance_time(self, power_w: BlockPower, step_s: float) -> Floats:
        """Apply `power_w` for `step_s` seconds, and return each block's temperature.

        Args:
            power_w: Watts by name, or in the order of `block_names`.
            step_s: Any length, which may change from step to step.
        """
        blocks_k: Floats = self.run_trace(self._order_power(power_w), step_s)[0]
        return blocks_k

    def run_trace(self, power_w: ArrayLike, interval_s: float) -> Floats:
        """Apply each row for `interval_s` seconds, and return the temperatures at its end.

        Args:
            power_w: [row, block], as is the result.
            interval_s: The duration of one row.
        """
        rows_w = self._validate_power(power_w)
        validate_range("The time step", interval_s, 1e-15, 1e9, "s")
        self._prepare_integrator()
        if self.package.leakage is None:
            self._state, rise_k = self._integrator.advance_state(self._state, rows_w, interval_s)
        else:
            state, rise_k = self._state, np.empty(rows_w.shape)
            for row, row_w in enumerate(rows_w):
                state, rise_k[row] = self._advance_with_leakage(state, row_w, interval_s, 0)
            self._state = state
        self.time_s += len(rows_w) * interval_s
        return rise_k + self.package.ambient_k

    def set_steady_state(self, power_w: BlockPower) -> None:
        """Set the temperatures that `power_w`, by name or in block order, would reach."""
        (total_w,) = self._validate_power(self._order_power(power_w))
        if self.package.leakage:
            _, leakage_w = solve_with_leakage(self.model, self.model.build_source_w(total_w))
            total_w = total_w + leakage_w
        if not self._is_prepared:
            self._state = np.zeros(self.model.system.size)
        self._prepare_integrator()
        self._state = self._integrator.solve_steady(total_w)

    def set_periodic_state(
        self, power_w: ArrayLike | Callable[[], Iterable[Floats]], interval_s: float
    ) -> None:
        """Set the temperatures at the start of a trace that has repeated for ever.

        Args:
            power_w: One period as [row, block], or a function that returns it in batches of rows.
            interval_s: The duration of one row.
        """
        read_batches = power_w if callable(power_w) else lambda: [self._validate_power(power_w)]
        (mean_w, row_count), time_s = compute_mean_power_w(read_batches()), self.time_s
        self.set_steady_state(mean_w)
        for _ in range(_MAX_PERIODIC_ITERATIONS):
            start = self._state
            for batch in read_batches():
                self.run_trace(batch, interval_s)
            change = self._integrator.accumulate_drift(self._state - start, row_count * interval_s)
            self._state, self.time_s = start + change, time_s
            # Without leakage the problem is linear, and one correction is exact.
            if self.package.leakage is None or self._is_negligible(change, self._state):
                return
        raise ThermalRunawayError("Thermal runaway: with leakage, the trace has no periodic state.")

    def set_uniform_state(self, temperature_k: float) -> None:
        """Set every node to `temperature_k`."""
        validate_range("The initial temperature", temperature_k, 1, 1000, "K")
        rise_k = temperature_k - self.package.ambient_k
        self.set_node_rise(rise_k * self.model.system.build_uniform_rise())

    def set_node_rise(self, rise_k: Floats) -> None:
        """Set the network's vector. A reduced model is built again, to include its decay."""
        if self._is_prepared and not rise_k.any():
            self._state = np.zeros_like(self._state)
            return
        if isinstance(self._integrator, ReducedOrderIntegrator):
            self._integrator = FullOrderIntegrator(self.model, self._tolerance / 2)
        self._state, self._is_prepared = rise_k, False

    def save_state(self) -> ThermalState:
        """Return the present state, for `restore_state` on any stepper of the same geometry."""
        self._prepare_integrator()
        reduction = self._identify_reduction()
        return ThermalState(
            self.time_s,
            self._integrator.expand_state(self._state),
            self.package.ambient_k,
            self._describe_layout(),
            self._state.copy() if reduction else np.zeros(0),
            reduction,
        )

    def restore_state(self, state: ThermalState) -> None:
        """Continue from `state`: exactly as the stepper that saved it, if the package is equal."""
        if state.layout != self._describe_layout() or state.rise_k.size != self.model.system.size:
            raise InputError(
                f"The state belongs to another network ({state.layout:.200}), not to this one "
                f"({self._describe_layout()})."
            )
        offset_k = state.ambient_k - self.package.ambient_k
        if state.reduction and not self._is_prepared and not self._state.any():
            self._prepare_integrator()
        if state.reduction and state.reduction == self._identify_reduction() and not offset_k:
            self._state = state.amplitudes.copy()
        else:
            self.set_node_rise(state.rise_k + offset_k * self.model.system.build_uniform_rise())
        self.time_s = state.time_s

    def export_state_space(self) -> StateSpace:
        """Return the reduced linear model. Its inputs are whole powers, so it has no leakage."""
        self._prepare_integrator()
        reduced = self._integrator
        if not isinstance(reduced, ReducedOrderIntegrator):
            reduced = reduce_model(self.model, self._tolerance) or reduced
        if not (isinstance(reduced, ReducedOrderIntegrator) and self.model.has_linear_output):
            raise InputError(
                "A state-space model needs block temperatures by avg or center, and a tolerance "
                f"that reduction reaches, not {self.package.block_mode} and {self._tolerance:g}."
            )
        rates = reduced.rates_per_s
        matrices = np.diag(-rates), rates[:, None] * reduced.steady_gain, reduced.output_matrix
        return StateSpace(*matrices, self.package.ambient_k, self.block_names)

    def _prepare_integrator(self) -> None:
        if self._is_reduced and not self._is_prepared:
            initial_k = self._state if self._state.any() else None
            if reduced := reduce_model(self.model, self._tolerance, initial_k):
                self._integrator, self._state = reduced, reduced.project_state(self._state)
        self._is_prepared = True

    def _advance_with_leakage(
        self, state: Floats, power_w: Floats, step_s: float, depth: int
    ) -> tuple[Floats, Floats]:
        """Integrate leakage by the trapezoidal rule, halving steps until Euler's rule agrees."""
        integrator = self._integrator
        start_w = compute_leakage_w(self.model, integrator.read_blocks_k(state))
        euler, (euler_k,) = integrator.advance_state(state, (power_w + start_w)[None], step_s)
        mean_w = (start_w + compute_leakage_w(self.model, euler_k)) / 2
        corrected, (rise_k,) = integrator.advance_state(state, (power_w + mean_w)[None], step_s)
        if depth == _MAX_STEP_HALVINGS or self._is_negligible(corrected - euler, corrected):
            return corrected, rise_k
        state, _ = self._advance_with_leakage(state, power_w, step_s / 2, depth + 1)
        return self._advance_with_leakage(state, power_w, step_s / 2, depth + 1)

    def _is_negligible(self, change: Floats, state: Floats) -> bool:
        change_k, rise_k = (
            np.abs(self._integrator.read_blocks_k(vector)).max() for vector in (change, state)
        )
        return bool(change_k <= self._tolerance * max(rise_k, 1.0))

    def _order_power(self, power_w: BlockPower) -> Floats:
        if not isinstance(power_w, Mapping):
            return np.reshape(np.asarray(power_w, float), (1, -1))
        order = match_block_names(list(power_w), list(self.block_names))
        return np.array([list(power_w.values())], float)[:, order]

    def _validate_power(self, power_w: ArrayLike) -> Floats:
        rows_w = np.asarray(power_w, float)
        if rows_w.ndim != 2 or rows_w.shape[1] != len(self.block_names) or not len(rows_w):
            raise InputError(
                f"The power has shape {rows_w.shape}, not [row, {len(self.block_names)} blocks]."
            )
        if not (rows_w.min() >= 0 and rows_w.max() <= MAX_BLOCK_W):
            raise InputError(f"Each block's power must be 0 to {MAX_BLOCK_W:g} W.")
        return rows_w

    def _identify_reduction(self) -> str:
        if not isinstance(self._integrator, ReducedOrderIntegrator):
            return ""
        return hashlib.sha256(self._integrator.steady_gain.tobytes()).hexdigest()

    def _describe_layout(self) -> str:
        grid, layers = self.grid, self.package.all_layers
        sizes_m = [grid.width_m, grid.height_m]
        sizes_m += [size for layer in layers for size in (layer.thickness_m, layer.side_m) if size]
        sizes_mm = " ".join(f"{size_m * 1e3:.6g}" for size_m in sizes_m)
        return f"{self.package.model} model, {grid.rows}x{grid.columns}, sizes in mm {sizes_mm}"


def _should_reduce(model: Discretisation, step_count: float) -> bool:
    block_count = len(model.block_area_m2)
    entries = block_count * model.system.size
    if block_count > _MAX_REDUCED_BLOCKS or TYPICAL_MODES_PER_BLOCK * entries > MAX_BASIS_ENTRIES:
        return False
    # Reducing for one block costs about as much as two full-order steps.
    is_cheap = entries < _CHEAP_REDUCTION_ENTRIES and not model.package.mixed
    return is_cheap or step_count > 2 * block_count

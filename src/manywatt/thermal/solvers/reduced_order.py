"""A few decoupled modes in place of the whole network, each of which is stepped exactly.

The network is projected on its responses to each block at real shifts that span its time
constants (a rational Krylov basis). The result is checked against the full-order integrator.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from manywatt.arrays import AnyFloats, Floats
from manywatt.thermal.solvers.discretisation import Discretisation
from manywatt.thermal.solvers.full_order import FullOrderIntegrator
from manywatt.thermal.solvers.system import LinearSystem

MAX_BASIS_ENTRIES = 2**28
TYPICAL_MODES_PER_BLOCK = 10

_FIRST_SHIFT_RATIO = 4.0
_SHIFT_RATIO = 6.0
_MAX_SHIFT_COUNT = 20
# Responses whose own rates are below this fraction of the shift only repeat the sources.
_MIN_RELATIVE_RATE = 0.5
_PROBE_TIME_CONSTANTS = 2.0
_MAX_REFINEMENTS = 4
# An early rise counts as at least this fraction of the steady rise.
_MIN_STEADY_FRACTION = 0.2
# Directions with less of the normalised basis's energy than this are rounding errors.
_MIN_ENERGY = 1e-12
_CELLS_PER_BATCH = 2**21


@dataclass(frozen=True)
class StateSpace:
    """`dx/dt = a x + b u` and `y = c x + ambient_k`, for watts `u` and kelvin `y` by block."""

    a: Floats
    """[state, state], diagonal."""
    b: Floats
    c: Floats
    ambient_k: float
    block_names: tuple[str, ...]


class _KrylovBasis:
    """Vectors of the network, and its matrices projected on them.

    The vectors are never orthogonalised, which would cost several times the projection.
    """

    def __init__(self, system: LinearSystem) -> None:
        self._system = system
        self.batches: list[Floats] = []
        self.conductance, self.capacitance = np.zeros((2, 0, 0))

    def add_vectors(self, vectors: Floats) -> Floats:
        """Add the rows of `vectors`, and return the Rayleigh quotient of each, in 1/s."""
        self.batches.append(vectors)
        system, count = self._system, len(vectors)
        self.conductance = self._extend_matrix(self.conductance, system.apply_conductance)
        self.capacitance = self._extend_matrix(self.capacitance, system.apply_capacitance)
        return self.conductance.diagonal()[-count:] / self.capacitance.diagonal()[-count:]

    def compute_products(self, vectors: Floats) -> Floats:
        """Return the dot product of each basis vector with each row of `vectors`."""
        return np.concatenate([batch @ vectors.T for batch in self.batches])

    def _extend_matrix(self, matrix: Floats, apply_matrix: Callable[[Floats], Floats]) -> Floats:
        columns = self.compute_products(np.array([*map(apply_matrix, self.batches[-1])]))
        return np.hstack([np.vstack([matrix, columns[: len(matrix)].T]), columns])


class ReducedOrderIntegrator:
    """Its state holds the amplitude of each mode.

    Args:
        model: The network.
        basis: The vectors that span the modes.
        sources_w: The right-hand side for one watt in each block, as rows.
    """

    def __init__(self, model: Discretisation, basis: _KrylovBasis, sources_w: Floats) -> None:
        self._model, self._basis = model, basis
        # Modes are orthonormal in the conductance, which stays definite where capacities vanish.
        scale = basis.conductance.diagonal() ** -0.5
        energies, directions = np.linalg.eigh(basis.conductance * np.outer(scale, scale))
        kept = energies > _MIN_ENERGY
        whitening = (directions[:, kept] / np.sqrt(energies[kept])).T * scale
        time_constants_s, rotation = np.linalg.eigh(whitening @ basis.capacitance @ whitening.T)
        self.rates_per_s: Floats = 1 / np.maximum(time_constants_s, 1e-15 * time_constants_s[-1])
        self._modes = rotation.T @ whitening
        self.steady_gain: Floats = self._modes @ basis.compute_products(sources_w)

    @cached_property
    def output_matrix(self) -> Floats:
        """[block, mode]. It exists only if `model.has_linear_output`."""
        vectors = chain.from_iterable(self._basis.batches)
        return np.transpose([*map(self._model.read_blocks_k, vectors)]) @ self._modes.T

    def expand_state(self, state: Floats) -> Floats:
        batches = self._basis.batches
        weights = np.split(state @ self._modes, np.cumsum([len(batch) for batch in batches[:-1]]))
        rise_k: Floats = np.sum([*map(np.matmul, weights, batches, strict=True)], axis=0)
        return rise_k

    def project_state(self, rise_k: Floats) -> Floats:
        outflow_w = self._model.system.apply_conductance(rise_k)
        return self._modes @ self._basis.compute_products(outflow_w)

    def solve_steady(self, power_w: Floats) -> Floats:
        return self.steady_gain @ power_w

    def advance_state(self, state: Floats, power_w: Floats, step_s: float) -> tuple[Floats, Floats]:
        """Return the state after the rows of `power_w`, and the blocks' rise after each row."""
        change = np.expm1(-step_s * self.rates_per_s)
        states, decay = power_w @ self.steady_gain.T * -change, 1 + change
        for row in states:
            row += decay * state
            state = row
        return state.copy(), self.read_blocks_k(states)

    def accumulate_drift(self, drift_k: Floats, period_s: float) -> Floats:
        """Return the sum of the state's change over one period and all its later decays."""
        return drift_k / -np.expm1(-period_s * self.rates_per_s)

    def read_blocks_k(self, states: Floats) -> Floats:
        """Convert [..., mode] to [..., block]."""
        model = self._model
        if model.has_linear_output:
            return states @ self.output_matrix.T
        rows = states.reshape(-1, states.shape[-1])
        batch_size = _CELLS_PER_BATCH // (model.grid.rows * model.grid.columns) + 1
        blocks_k = [
            model.sample_blocks(self.read_layers_k(batch, model.package.powered))
            for batch in np.split(rows, range(batch_size, len(rows), batch_size))
        ]
        return np.vstack(blocks_k).reshape(*states.shape[:-1], -1)

    def read_layers_k(self, states: Floats, layers: list[int]) -> Floats:
        """Convert [..., mode] to [..., layer, row, column]."""
        amplitudes = states.astype(np.float32)
        maps = np.stack([amplitudes @ self._layer_maps[layer] for layer in layers], -2)
        return maps.astype(float).reshape(*maps.shape[:-1], *self._model.grid.shape)

    @cached_property
    def _layer_maps(self) -> list[AnyFloats]:
        """[mode, cell] for each layer. Single precision halves the time of a full-grid step."""
        maps = []
        for layer in range(len(self._model.package.all_layers)):
            vectors = chain.from_iterable(self._basis.batches)
            cells = np.array(
                [self._model.read_layers_k(vector, [layer]).ravel() for vector in vectors]
            )
            maps.append((self._modes @ cells).astype(np.float32))
        return maps


def reduce_model(
    model: Discretisation, tolerance: float, initial_k: Floats | None = None
) -> ReducedOrderIntegrator | None:
    """Return a reduced model that is within `tolerance`, or None if refinement does not reach it.

    Args:
        model: The network.
        tolerance: The largest error in a cell's temperature, as a fraction of the largest rise.
        initial_k: A vector whose free decay the reduced model must also follow.
    """
    system = model.system
    sources_w = np.array([*map(model.build_source_w, np.eye(len(model.block_area_m2)))])
    excitations, basis = list(sources_w), _KrylovBasis(system)
    if initial_k is not None:
        excitations.append(system.apply_capacitance(initial_k))
        basis.add_vectors(initial_k[None].copy())

    def add_responses(shift_per_s: float) -> Floats:
        solve_system = system.factorise_matrix(shift_per_s) if shift_per_s else model.solve_steady
        return basis.add_vectors(np.array([*map(solve_system, excitations)]))

    add_responses(0.0)
    shifts_per_s = [_FIRST_SHIFT_RATIO * _estimate_slowest_rate(model, sources_w.sum(axis=0))]
    while (
        add_responses(shifts_per_s[-1]).max() > _MIN_RELATIVE_RATE * shifts_per_s[-1]
        and len(shifts_per_s) < _MAX_SHIFT_COUNT
    ):
        shifts_per_s.append(shifts_per_s[-1] * _SHIFT_RATIO)
    for _ in range(_MAX_REFINEMENTS):
        reduced = ReducedOrderIntegrator(model, basis, sources_w)
        errors = _measure_errors(model, reduced, shifts_per_s, initial_k)
        if max(errors.values()) <= tolerance:
            return reduced
        if len(basis.conductance) * system.size > MAX_BASIS_ENTRIES:
            break
        for shift_per_s, error in errors.items():
            if error > tolerance:
                add_responses(shift_per_s)
                shifts_per_s.append(shift_per_s)
    return None


def _estimate_slowest_rate(model: Discretisation, source_w: Floats) -> float:
    """Return the Rayleigh quotient after one inverse iteration."""
    heat_j = model.system.apply_capacitance(model.solve_steady(source_w))
    rise_k = model.solve_steady(heat_j)
    return float(rise_k @ heat_j / (rise_k @ model.system.apply_capacitance(rise_k)))


def _measure_errors(
    model: Discretisation,
    reduced: ReducedOrderIntegrator,
    shifts_per_s: list[float],
    initial_k: Floats | None,
) -> dict[float, float]:
    """Return the relative error of a step response, by the shift half way between each pair."""
    reference, powered = FullOrderIntegrator(model, 1e-6), model.package.powered
    density = np.random.default_rng(0).exponential(size=(1, len(model.block_area_m2)))
    trials = [(np.zeros(model.system.size), density * np.sqrt(model.block_area_m2))]
    if initial_k is not None:
        trials.append((initial_k, 0 * density))
    steady_k = model.read_layers_k(reference.solve_steady(trials[0][1][0]), powered).max()
    errors: dict[float, float] = {}
    for low, high in pairwise([min(shifts_per_s) / _SHIFT_RATIO, *sorted(shifts_per_s)]):
        shift_per_s = math.sqrt(low * high)
        for start_k, power_w in trials:
            step = power_w, _PROBE_TIME_CONSTANTS / shift_per_s
            expected_k, _ = reference.advance_state(start_k, *step)
            state, _ = reduced.advance_state(reduced.project_state(start_k), *step)
            vectors = reduced.expand_state(state) - expected_k, expected_k, start_k
            error_k, *scales_k = (
                np.abs(model.read_layers_k(vector, powered)).max() for vector in vectors
            )
            min_scale_k = _MIN_STEADY_FRACTION * steady_k if power_w.any() else np.finfo(float).tiny
            error = error_k / max(*scales_k, min_scale_k)
            errors[shift_per_s] = max(errors.get(shift_per_s, 0.0), error)
    return errors

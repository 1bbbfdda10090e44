"""The exact relation between a die's power and the temperature of the face that a camera sees."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.model.network import ThermalNetwork, build_network, compute_lateral_outflow_w
from manywatt.thermal.model.package import Package
from manywatt.thermal.solvers.axes import build_die_axis
from manywatt.thermal.solvers.mixed import build_grid_system
from manywatt.thermal.solvers.spectral import (
    ModalStack,
    TridiagonalSolver,
    average_sheets,
    transform_to_cells,
    transform_to_modes,
)


class SurfaceModel:
    def __init__(self, package: Package, grid: Grid) -> None:
        if len(package.powered) > 1:
            names = " and ".join(package.layers[index].name for index in package.powered)
            raise InputError(
                f"{names} each dissipate power, and one image cannot tell layers apart. "
                "Mark only one layer as powered."
            )
        if package.board_layers:
            raise InputError(
                "The package's first layer is a board, but a camera must see the die. Remove the "
                "secondary heat path."
            )
        self._grid = grid
        self._network = build_network(package, grid)
        self._source_sheet = self._network.layer_sheets[package.powered[0]]
        self._downstream = self._network.truncate_at(self._source_sheet)
        if self._downstream.sheets:
            self._system = build_grid_system(self._downstream)
            self._solve_downstream = self._system.factorise_matrix()

    @cached_property
    def gain_k_per_mw_mm2(self) -> Floats:
        """Each cosine mode's rise for a unit of power, if layers were uniform and had no overhang.

        The modes of `compute_exact_power` times this are the image that such a stack would give,
        with almost the same noise. The inverse problem is therefore diagonal for every package.
        """
        return compute_surface_gain(self._network, self._source_sheet)

    @cached_property
    def link_mw_mm2_per_k(self) -> float:
        """The power density that a cell gives to a neighbour that is 1 K colder."""
        admittance = 1 / self.gain_k_per_mw_mm2
        spectra = admittance.mean(axis=1), admittance.mean(axis=0)
        cosines = (
            np.cos(np.linspace(0, np.pi, len(spectrum), endpoint=False)) for spectrum in spectra
        )
        return max(
            -float(np.cov(*pair, bias=True)[0, 1]) for pair in zip(spectra, cosines, strict=True)
        )

    def compute_exact_power(self, rise_k: Floats) -> Floats:
        """Return the map, in mW/mm2, that gives exactly `rise_k`, including its noise."""
        source_k, upstream_w = self._propagate_to_source(rise_k)
        links_w_per_k = self._network.sheets[self._source_sheet].links_w_per_k
        cell_w = compute_lateral_outflow_w(links_w_per_k, source_k) + upstream_w
        return (cell_w + self._compute_downstream_w(source_k)) / self._grid.cell_w_per_mw_mm2

    def compute_totals_w(self, rises_k: Iterable[Floats]) -> Floats:
        """Return the total of each exact map. The network is symmetric, so one solve is enough."""
        w_per_k = self._compute_downstream_w(np.ones(self._grid.shape))
        pairs = map(self._propagate_to_source, rises_k)
        return np.array([np.vdot(w_per_k, source_k) + flow_w.sum() for source_k, flow_w in pairs])

    def _propagate_to_source(self, rise_k: Floats) -> tuple[Floats, Floats]:
        """Return the powered sheet's rise, and the heat that it gives towards the camera."""
        upstream_w = self._network.front_w_per_k * rise_k
        for sheet in self._network.sheets[: self._source_sheet]:
            # A passive sheet takes from the next one all the heat that it spreads laterally.
            upstream_w += compute_lateral_outflow_w(sheet.links_w_per_k, rise_k)
            rise_k = rise_k + upstream_w / sheet.vertical_w_per_k
        return rise_k, upstream_w

    def _compute_downstream_w(self, source_k: Floats) -> Floats:
        """Return the heat that each cell of the powered sheet gives towards the heat sink."""
        link_w_per_k = self._downstream.front_w_per_k
        if not self._downstream.sheets:
            return link_w_per_k * source_k
        source_w = self._system.scatter_sheets(
            transform_to_modes(link_w_per_k * source_k)[None], [0]
        )
        next_modes_k = self._system.gather_sheets(self._solve_downstream(source_w), [0])
        return link_w_per_k * (source_k - transform_to_cells(next_modes_k[0]))


def compute_surface_gain(network: ThermalNetwork, source_sheet: int) -> Floats:
    """Return the first sheet's rise by mode, for 1 mW/mm2 in the averaged, insulated stack."""
    rows, columns = (build_die_axis(count).eigenvalues for count in network.grid.shape)
    stack = ModalStack(average_sheets(network), (rows, columns))
    response = TridiagonalSolver(stack, 0.0).compute_response(source_sheet)
    gain: Floats = response[0] * network.grid.cell_w_per_mw_mm2
    return gain

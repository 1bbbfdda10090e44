import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import spsolve

from manywatt.errors import InputError
from manywatt.thermal import (
    BlockRaster,
    Floorplan,
    Grid,
    HeatSink,
    Layer,
    Package,
    Solver,
    read_package,
    solve,
)
from manywatt.thermal.formats.steady import list_node_temperatures

EXAMPLES = Path(__file__).parents[2] / "examples"
DIE = Layer("die", 300e-6, 130.0, powered=True)
BARE = Package(
    (DIE,), heat_sink=None, convection_k_per_w=0.0, film_k_m2_per_w=1e-4, model="hotspot"
)
INSULATED = Package(heat_sink=HeatSink(sink_side_m=1.0), convection_k_per_w=1e8, model="hotspot")


def compute_cell_conductivity(layer, grid):
    cells = np.full(grid.shape, layer.conductivity_w_mk)
    floorplan = layer.floorplan
    if floorplan is None or floorplan.conductivity_w_mk is None:
        return cells
    x_edges = np.linspace(0, grid.width_m, grid.columns + 1)
    y_edges = np.linspace(grid.height_m, 0, grid.rows + 1)
    for x, y, width, height, conductivity in zip(
        floorplan.left_m,
        floorplan.bottom_m,
        floorplan.width_m,
        floorplan.height_m,
        floorplan.conductivity_w_mk,
        strict=True,
    ):
        if not math.isnan(conductivity):
            widths = np.maximum(np.minimum(x_edges[1:], x + width) - np.maximum(x_edges[:-1], x), 0)
            heights = np.maximum(
                np.minimum(y_edges[:-1], y + height) - np.maximum(y_edges[1:], y), 0
            )
            cells += (
                np.outer(heights, widths)
                / grid.cell_area_m2
                * (conductivity - layer.conductivity_w_mk)
            )
    return cells


def solve_directly(package, grid, power_mw_mm2):
    """Solve the network resistor by resistor, sharing no code with the solver."""
    layers, dx, dy = package.all_layers, grid.cell_width_m, grid.cell_height_m
    node = np.arange(len(layers) * grid.rows * grid.columns).reshape(-1, *grid.shape)
    ground = node.size + 12
    resistors = []

    def add_resistors(sources, targets, resistance):
        resistors.append(
            [part.ravel() for part in np.broadcast_arrays(sources, targets, resistance)]
        )

    conductivities = [compute_cell_conductivity(layer, grid) for layer in layers]
    vertical = [
        layer.thickness_m / conductivities[index] / (dx * dy) for index, layer in enumerate(layers)
    ]
    for index, layer in enumerate(layers):
        if layer.lateral:
            resistivity = 1 / (conductivities[index] * layer.thickness_m)
            add_resistors(
                node[index, :, 1:],
                node[index, :, :-1],
                (resistivity[:, 1:] + resistivity[:, :-1]) / 2 * dx / dy,
            )
            add_resistors(
                node[index, 1:],
                node[index, :-1],
                (resistivity[1:] + resistivity[:-1]) / 2 * dy / dx,
            )
        if index + 1 < len(layers):
            centred = vertical[index] / (2 if index else 1) + vertical[index + 1] / 2
            add_resistors(
                node[index], node[index + 1], centred if package.centred_nodes else vertical[index]
            )
    plates = package.heat_sink
    face = plates.sink_side_m**2 if plates else grid.width_m * grid.height_m
    cooling = package.convection_k_per_w * face + package.film_k_m2_per_w
    add_resistors(node[-1], ground, vertical[-1] + cooling / (dx * dy))
    if plates:
        spreader_side, sink_side, spreader, sink = (
            plates.spreader_side_m,
            plates.sink_side_m,
            *layers[-2:],
        )
        sink_resistance = sink.thickness_m / sink.conductivity_w_mk + cooling
        edges = (node[-2:, :, 0], node[-2:, :, -1], node[-2:, 0], node[-2:, -1])
        for side, edge in enumerate(edges):
            span, breadth = (
                (grid.width_m, grid.height_m) if side < 2 else (grid.height_m, grid.width_m)
            )
            rim, inner, outer = node.size + side + np.array([0, 4, 8])
            area = (spreader_side + breadth) * (spreader_side - span) / 4
            squares = (dx / dy if side < 2 else dy / dx) / 2 + len(edge[0]) * (
                spreader_side - span
            ) / (spreader_side + 3 * breadth)
            add_resistors(edge[0], rim, squares / spreader.sheet_w_per_k)
            add_resistors(edge[1], inner, squares / sink.sheet_w_per_k)
            add_resistors(rim, inner, spreader.thickness_m / (spreader.conductivity_w_mk * area))
            squares = (spreader_side - span) / (3 * spreader_side + breadth) + (
                sink_side - spreader_side
            ) / (sink_side + 3 * spreader_side)
            add_resistors(inner, outer, squares / sink.sheet_w_per_k)
            add_resistors(inner, ground, sink_resistance / area)
            add_resistors(outer, ground, 4 * sink_resistance / (sink_side**2 - spreader_side**2))
    sources, targets, resistance = map(np.concatenate, zip(*resistors, strict=True))
    links = sparse.coo_array((1 / resistance, (sources, targets)), (ground + 1, ground + 1))
    matrix = sparse.diags_array((links + links.T).sum(axis=0)) - links - links.T
    size = ground if plates else node.size
    power_w = np.zeros(size)
    power_w[node[package.powered]] = power_mw_mm2 * 1e3 * dx * dy
    rise = spsolve(matrix.tocsc()[:size, :size], power_w, permc_spec="MMD_AT_PLUS_A")
    return np.split(rise + package.ambient_k, [node.size])


def assert_matches_direct_solve(solution, tolerance_k):
    cells_k, overhang_k = solve_directly(solution.package, solution.grid, solution.power_mw_mm2)
    assert np.abs(solution.temperature_k.ravel() - cells_k).max() < tolerance_k
    np.testing.assert_allclose(solution.overhang_k, overhang_k, atol=tolerance_k, rtol=0)
    assert solution.heat_out_w == pytest.approx(solution.power_w, rel=1e-5)


def solve_case(directory, shape):
    stack = next(directory.glob("*.lcf"), None)
    floorplan = None if stack else next(directory.glob("*.flp"))
    package = read_package(directory / "case.config", floorplan=floorplan, layers=stack)
    return solve(package, next(directory.glob("*.ptrace")), shape=shape)


@pytest.mark.parametrize(
    "case", ["bare_ev6_oil", "ev6_gcc", "rand_rect_2to1", "single_hotspot", "stack2_plain"]
)
def test_grids_and_blocks_match_hotspot(reference_data, case):
    directory = reference_data / "thermal/hotspot" / case
    results = sorted(directory.glob("grid_*.npz"))
    assert results
    for path in results:
        expected_k = np.load(path)["T_K"]
        solution = solve_case(directory, expected_k.shape[1:])
        assert np.abs(solution.temperature_k - expected_k).max() < 0.01
        steady = directory / path.name.replace("grid", "blocks").replace(".npz", ".steady")
        expected = [line.split() for line in steady.read_text().splitlines()]
        names, blocks_k = zip(*list_node_temperatures(solution), strict=True)
        assert list(names) == [name for name, _ in expected]
        np.testing.assert_allclose(
            blocks_k, [float(value_k) for _, value_k in expected], atol=0.01, rtol=0
        )


def test_the_detailed_stack_matches_a_direct_solve(reference_data):
    solution = solve_case(reference_data / "thermal/hotspot/ev6_3d_detailed", (64, 64))
    assert solution.package.centred_nodes
    assert_matches_direct_solve(solution, 1e-3)


def test_centre_cells_are_picked_as_hotspot_does(reference_data):
    directory = reference_data / "thermal/hotspot/ev6_3d_detailed"
    hotspot_k = np.load(directory / "grid_64x64_superlu.npz")["T_K"]
    rows = list_node_temperatures(replace(solve_case(directory, (64, 64)), temperature_k=hotspot_k))
    expected = np.loadtxt(directory / "blocks_64x64_superlu.steady", usecols=1)
    np.testing.assert_allclose(
        [value_k for _, value_k in rows[:-12]], expected[:-12], atol=1e-4, rtol=0
    )


@given(st.integers(0, 10_000), st.integers(1, 9), st.integers(1, 9), st.booleans(), st.booleans())
def test_any_stack_matches_a_direct_solve(seed, rows, columns, has_sink, mixed):
    rng = np.random.default_rng(seed)
    grid = Grid(rows, columns, *rng.uniform(2e-3, 20e-3, 2))
    box = np.array([0.2, 0.1, 0.5, 0.6])[:, None] * ([[grid.width_m], [grid.height_m]] * 2)
    floorplan = Floorplan(("via",), *box, np.array([10 ** rng.uniform(-1, 2.6)]))
    layers = tuple(
        Layer(
            str(index),
            10 ** rng.uniform(-5, -3),
            10 ** rng.uniform(0, 2.5),
            powered=index % 2 == 0,
            lateral=rng.random() < 0.8,
            floorplan=floorplan if mixed else None,
        )
        for index in range(rng.integers(1, 5))
    )
    sink = HeatSink() if has_sink else None
    package = Package(
        layers, sink, rng.uniform(0.1, 3), centred_nodes=rng.random() < 0.5, model="hotspot"
    )
    power = rng.uniform(0, 100, (len(package.powered), rows, columns))
    assert_matches_direct_solve(Solver(package, grid).solve(power), 1e-3)


def test_a_half_heated_fin_has_its_analytic_profile():
    grid = Grid(3, 400, 10e-3, 2e-3)
    x = (np.arange(400) + 0.5) * grid.cell_width_m
    power = np.tile(np.where(x < 5e-3, 200.0, 0), (3, 1))
    resistance = 1e-4 + DIE.thickness_m / DIE.conductivity_w_mk
    length = math.sqrt(DIE.sheet_w_per_k * resistance)
    tail = np.cosh(np.minimum(x, 10e-3 - x) / length) / (2 * math.cosh(5e-3 / length))
    expected_k = 200e3 * resistance * np.where(x < 5e-3, 1 - tail, tail) + BARE.ambient_k
    assert np.abs(Solver(BARE, grid).surface_k(power) - expected_k).max() < 1e-3


@pytest.mark.parametrize("model", ["hotspot", "resolved"])
def test_plates_without_overhang_are_resistors_in_series(model):
    grid = Grid(8, 8, 0.01, 0.01)
    package = Package(heat_sink=HeatSink(spreader_side_m=0.01, sink_side_m=0.01), model=model)
    resistance = sum(layer.thickness_m / layer.conductivity_w_mk for layer in package.all_layers)
    peak_k = Solver(package, grid).solve(np.full((8, 8), 100.0)).peak_k
    assert peak_k - package.ambient_k == pytest.approx(10 * (resistance / 1e-4 + 0.1), rel=1e-6)


def test_a_stack_of_maps_gives_each_its_own_surface():
    solver = Solver(Package(), Grid(6, 10, 0.01, 0.006))
    power = np.random.default_rng(0).uniform(0, 500, (3, 6, 10)).astype(np.float32)
    expected = [solver.solve(power_map).temperature_k[0] for power_map in power]
    np.testing.assert_allclose(solver.surface_k(power), expected)


def test_blocks_keep_their_watts_on_any_grid():
    package = read_package(EXAMPLES / "quad.config", floorplan=EXAMPLES / "quad.flp")
    for shape in (1, 1), (7, 13), (23, 31):
        solution = solve(package, EXAMPLES / "quad.ptrace", shape=shape)
        assert solution.power_w == pytest.approx(36.8)
    power_w = BlockRaster(package.die.floorplan, solution.grid).integrate_power_w(
        solution.power_mw_mm2[0]
    )
    np.testing.assert_allclose(power_w, [13, 7, 2, 10, 3, 1.1, 0.7], rtol=1e-5)
    assert solution.power_mw_mm2[0, 0, 0] == pytest.approx(13e3 / 16)  # core0 is at the top left


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Grid(0, 4, 0.01, 0.01), "1 to 4096"),
        (lambda: Grid(4, 4, 16, 16), "Check the unit"),
        (lambda: Solver(Package(), Grid(4, 4, 0.04, 0.01)), "larger than the spreader"),
        (lambda: Solver(Package((DIE,) * 9), Grid(4096, 4096, 0.01, 0.01)), "coarser grid"),
        (lambda: Solver(BARE, Grid(4, 4, 0.01, 0.01)).solve(np.ones((4, 5))), "the grid is 4x4"),
        (lambda: Solver(BARE, Grid(1, 1, 0.01, 0.01)).solve(np.array([[np.nan]])), "not finite"),
        (lambda: Package((Layer("glue", 1e-5, 1),)), "No layer dissipates"),
        (lambda: Solver(INSULATED, Grid(4, 5, 4e-3, 4e-3)).solve(np.ones((4, 5))), "too weak"),
    ],
)
def test_impossible_problems_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


@pytest.mark.parametrize("model", ["hotspot", "resolved"])
def test_threads_may_share_a_solver(model):
    solver = Solver(Package(model=model), Grid(48, 48, 0.012, 0.012))
    maps = np.random.default_rng(0).uniform(0, 500, (100, 48, 48))
    with ThreadPoolExecutor(4) as pool:
        actual_k = list(pool.map(solver.surface_k, maps))
    np.testing.assert_array_equal(actual_k, solver.surface_k(maps))

"""The resolved model against a finite-volume solve, an analytic series and 3D-ICE.

    python -m benchmarks.accuracy.thermal_resolved THERMAL_REFERENCE_DATA

The directory holds `hotspot/`, with HotSpot's cases, and `3d-ice/`, with 3D-ICE's test outputs.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.accuracy.thermal_finite_volume import FiniteVolumeSolver
from benchmarks.harness import Table
from manywatt import thermal
from manywatt.thermal import Floorplan, HeatSink, Layer, Package, SecondaryCooling
from manywatt.thermal.simulation import read_block_power_w


def build_floorplan(*blocks):
    """Each block is left, bottom, width and height in mm, then watts."""
    *boxes_mm, power_w = np.array(blocks, float).T
    names = tuple(f"block{len(blocks)}_{index}" for index in range(len(blocks)))
    return Floorplan(names, *np.array(boxes_mm) * 1e-3, power_w=power_w)


def build_test_packages():
    """Return made-up packages on a 16 by 12 mm die, by name."""
    cores = build_floorplan((0, 9, 3, 3, 8), (5, 2, 6, 5, 14), (12, 0, 4, 12, 5))
    chiplets = build_floorplan((1, 1, 7, 10, 20), (10, 4, 4, 4, 9))
    die, interface = Package().layers
    die = replace(die, floorplan=cores)
    graphite = Layer("graphite", 100e-6, 10.0, in_plane_w_mk=(1500.0, 600.0))
    board = Layer("pcb", 1.6e-3, 20.0, side_m=0.05), Layer("substrate", 6e-4, 15.0, side_m=0.025)
    gaps = {"chiplets": chiplets, "fill_w_mk": 0.8}
    stacks = {
        "single": (die, interface),
        "stack": (replace(die, floorplan=chiplets), interface, die, interface),
        "anisotropic": (die, graphite, interface),
        "chiplets": (
            Layer("interposer", 100e-6, 130.0),
            interface,
            replace(die, floorplan=chiplets, **gaps),
            replace(interface, **gaps),
        ),
        "board": (*board, Layer("bumps", 1e-4, 3.0), die, interface),
    }
    packages = {name: Package(layers, die_m=(0.016, 0.012)) for name, layers in stacks.items()}
    secondary = SecondaryCooling(2.0)
    packages["board"] = replace(packages["board"], secondary=secondary, convection_k_per_w=1.0)
    return packages


def compare_with_spreading_series():
    """Return the mean rise of a uniform source on a cooled plate: computed, then analytic.

    The series is the double cosine expansion for a rectangular plate with insulated sides.
    """
    width, height, side, thickness, conductivity, film, power_w = (
        8e-3,
        4e-3,
        0.04,
        4e-3,
        200,
        2e-4,
        10,
    )
    frequency = 2 * np.pi * np.arange(600) / side
    x_weights, y_weights = (
        np.where(frequency > 0, 2, 1) * np.sinc(frequency * extent / 2 / np.pi) ** 2
        for extent in (width, height)
    )
    beta = np.maximum(np.hypot(frequency[:, None], frequency), 1e-9)
    tanh, slope = np.tanh(beta * thickness), conductivity * beta
    impedance = (film + tanh / slope) / (1 + film * slope * tanh)
    expected_k = power_w / side**2 * x_weights @ impedance @ y_weights
    plate = Layer("plate", thickness / 2, conductivity)
    source = Layer("source", 1e-8, conductivity, powered=True)
    package = Package(
        (source,), HeatSink(plate, plate, side, side), 0.0, film, die_m=(width, height)
    )
    grid = package.grid((32, 64))
    power = np.full(grid.shape, power_w / width / height / 1e3)
    return thermal.Solver(package, grid).surface_k(power).mean() - package.ambient_k, expected_k


def build_3d_ice_case(sinks):
    """Return the two probed temperatures of 3D-ICE's steady test with these heat sinks."""
    bottom = Layer("bottom", 2e-6, 130.0, True, floorplan=build_floorplan((0, 0, 10, 10, 50)))
    top = replace(bottom, floorplan=build_floorplan((0, 0, 5, 5, 12.5), (5, 5, 5, 5, 12.5)))
    bulk, film = Layer("bulk", 48e-6, 130.0), 1e-5
    # 3D-ICE lists layers from the top. Both sources lie on the outer faces.
    package = Package(
        (top, bulk, bulk, bottom),
        None,
        convection_k_per_w=1e9 if sinks == "top" else 0.0,
        film_k_m2_per_w=film,
        ambient_k=300.0,
        die_m=(0.01, 0.01),
        secondary=None if sinks == "bottom" else SecondaryCooling(film_k_m2_per_w=film),
    )
    temperature_k = thermal.solve(package, shape=(50, 200)).temperature_k
    return np.array([temperature_k[3, -1 - 24, 100], temperature_k[0, -1, 0]])


def compare_with_finite_volumes(directory):
    rows = []
    for name in "ev6_gcc", "single_hotspot", "stack2_plain", "ev6_3d_detailed":
        case = directory / "hotspot" / name
        layers, trace = next(case.glob("*.lcf"), None), next(case.glob("*.ptrace"))
        floorplan = None if layers else next(case.glob("*.flp"))
        package = thermal.read_package(case / "case.config", floorplan=floorplan, layers=layers)
        ends = np.cumsum([len(plan.names) for plan in package.powered_floorplans])
        solver = FiniteVolumeSolver(package, (64, 64), density=2.5)
        expected_k = solver.solve_faces_k(np.split(read_block_power_w(package, trace), ends[:-1]))
        rise_k, powered = expected_k.max() - package.ambient_k, package.powered
        row = [name, solver.matrix.shape[0], rise_k]
        for changes in {"model": "resolved"}, {}, {"reproduce_hotspot": True}:
            solution = thermal.solve(replace(package, **changes), trace, shape=(64, 64))
            row.append(f"{(solution.peak_k - expected_k.max()) / rise_k:+.1%}")
            if "model" in changes:
                error_k = np.abs(solution.temperature_k - expected_k)[powered].max()
                row.append(f"{error_k / rise_k:.1%}")
        rows.append(row)
    header = [
        "Case",
        "Cells",
        "Rise, K",
        "Resolved",
        "Its worst cell",
        "HotSpot's network",
        "HotSpot",
    ]
    return Table("Error in the peak, against finite volumes at 64x64", header, rows)


if __name__ == "__main__":
    reference = Path(sys.argv[1])
    print(compare_with_finite_volumes(reference).format_markdown(), end="\n\n")
    print("Spreading series: {:.3f} K against {:.3f} K".format(*compare_with_spreading_series()))
    for sinks in "top", "bottom", "both":
        text = (reference / f"3d-ice/solid/steady/output_{sinks}.txt").read_text()
        print(f"3D-ICE, {sinks}: {build_3d_ice_case(sinks).round(3)} K against {text.split()[1:]}")

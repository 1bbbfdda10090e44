"""Thermal solves, transients and inversions. `thermal_hotspot` compares them with HotSpot."""

from functools import partial

import numpy as np

from benchmarks.accuracy.thermal_inversion import PACKAGED, add_noise, generate_floorplan
from benchmarks.harness import Case
from manywatt import thermal
from manywatt.chip import Chip, Mesh
from manywatt.graphs import samepred
from manywatt.mapping import map_graph, pose, read_design, write_design
from manywatt.studies.heat import design_heat

DIE_M = (0.012, 0.012)
INPUTS = ["--floorplan", "chip.flp", "--power", "chip.ptrace"]


def generate_cases(directory):
    rng = np.random.default_rng(7)
    yield from generate_steady_cases(directory, rng)
    yield from generate_transient_cases(directory)
    yield from generate_camera_cases(directory, rng)
    for side, task_count in (40, 1000), (128, 10_000):
        chip = Chip(mesh=Mesh(columns=side, rows=side))
        problem = pose(samepred(task_count, 3, seed=1), chip=chip)
        write_design(map_graph(problem, config="nominal").design, directory / "design.json")
        call = partial(design_heat, read_design(directory / "design.json"))
        command = ["thermal", "design", "design.json"]
        yield Case("thermal design", f"{side}x{side}x2 cores", call, command)


def generate_steady_cases(directory, rng):
    for side, block_count in (256, 100), (810, 1000):
        write_chip(directory, block_count, 100, rng)
        command = ["thermal", "solve", *INPUTS, "--grid", f"{side}x{side}", "--out", "T.npy"]
        size = f"{side}x{side}, {block_count:,} blocks"
        yield Case("thermal solve, resolved", size, partial(solve_chip, directory, side), command)


def generate_transient_cases(directory):
    sizes = [("hotspot", 64, 20_000), ("hotspot", 64, 200_000), ("hotspot", 202, 20_000)]
    for model, side, row_count in [*sizes, ("resolved", 32, 20_000), ("resolved", 101, 20_000)]:
        write_chip(directory, 30, row_count, np.random.default_rng(0))
        options = [
            "--model",
            model,
            "--grid",
            f"{side}x{side}",
            "--interval",
            1e-3,
            "--out",
            "T.csv",
        ]
        size = f"{side}x{side}, 30 blocks, {row_count:,} rows"
        yield Case(
            f"thermal transient, {model}", size, None, ["thermal", "transient", *INPUTS, *options]
        )


def generate_camera_cases(directory, rng):
    thermal.write_package(PACKAGED, directory / "package.toml")
    inputs = ["image.npy", "--package", "package.toml", "--die-mm", "12x12", "--unit", "K"]
    for side in 256, 800:
        write_chip(directory, 40, 100, rng)
        solution = solve_chip(directory, side)
        np.save(directory / "image.npy", add_noise(solution.temperature_k[0], rng))
        size, invert = f"{side}x{side}", ["thermal", "invert", *inputs, "--out", "P.npy"]
        yield Case("thermal invert, published", size, None, [*invert, "--method", "laplacian"])
        yield Case("thermal invert, default", size, None, invert)
        command = ["thermal", "calibrate", *inputs, "--watts", solution.power_w]
        yield Case("thermal calibrate", size, None, command)


def write_chip(directory, block_count, row_count, rng):
    floorplan = generate_floorplan(*DIE_M, block_count, rng)
    boxes = zip(
        floorplan.names,
        floorplan.width_m,
        floorplan.height_m,
        floorplan.left_m,
        floorplan.bottom_m,
        strict=True,
    )
    (directory / "chip.flp").write_text("".join("\t".join(map(str, box)) + "\n" for box in boxes))
    power_w = rng.lognormal(0, 1, block_count) * floorplan.area_m2
    power_w = power_w * rng.uniform(1e5, 3e5, (row_count, block_count))
    header = "\t".join(floorplan.names)
    np.savetxt(directory / "chip.ptrace", power_w, "%.5g", header=header, comments="")


def solve_chip(directory, side):
    package = thermal.read_package(floorplan=directory / "chip.flp")
    return thermal.solve(package, directory / "chip.ptrace", shape=(side, side))

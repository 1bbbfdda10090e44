"""How close each inversion comes to the true power, on simulated images.

    python -m benchmarks.accuracy.thermal_inversion [HOTSPOT_RESULTS]

The directory holds HotSpot's cases, each with its `case.config`, `grid_*.npz` and `power_*.npz`.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.harness import Table
from manywatt import thermal
from manywatt.thermal import BlockRaster, Floorplan, Grid, Inverter, Layer, Package, Solver
from manywatt.thermal.formats.ptrace import read_mean_power

NOISE_K = 0.02
BARE = Package((Layer("die", 500e-6, 130.0, powered=True),), None, 1.0, ambient_k=298.15)
PACKAGED = Package((Layer("die", 150e-6, 130.0, powered=True), Layer("interface", 20e-6, 4.0)))
HEADER = ["Published RMSE", "Default RMSE", "Ratio", "Worst ratio", "Worst total"]


def compute_rmse(estimate, true_power):
    return float(np.sqrt(np.mean((estimate - true_power) ** 2)))


def compute_best_published_rmse(package, grid, image_k, true_power):
    """Return the published method's error at the cutoff that minimises it."""
    cutoffs = np.unique(np.geomspace(2, max(grid.shape), 50).astype(int))
    sheet = package.die.sheet_w_per_k
    return min(
        compute_rmse(
            thermal.compute_laplacian_power(image_k, grid, sheet, cutoff=cutoff), true_power
        )
        for cutoff in cutoffs
    )


def generate_floorplan(width_m, height_m, count, rng):
    """Return a slicing floorplan: each cut divides a block across its longer side."""
    boxes = [(0, 0, width_m, height_m)]
    while len(boxes) < count:
        areas = np.array([width * height for _, _, width, height in boxes])
        x, y, width, height = boxes.pop(rng.choice(len(boxes), p=areas / areas.sum()))
        cut = rng.uniform(0.25, 0.75)
        if width > height:
            boxes += [(x, y, width * cut, height), (x + width * cut, y, width * (1 - cut), height)]
        else:
            boxes += [(x, y, width, height * cut), (x, y + height * cut, width, height * (1 - cut))]
    return Floorplan(tuple(f"block{index}" for index in range(count)), *np.array(boxes).T)


def generate_block_power(grid, count, total_w, rng):
    floorplan = generate_floorplan(grid.width_m, grid.height_m, count, rng)
    power = BlockRaster(floorplan, grid).paint_values(rng.lognormal(0, 1, count))
    return power * total_w / grid.integrate_power_w(power)


def generate_smooth_power(grid, total_w, rng):
    y, x = np.meshgrid(*(np.linspace(0, 1, cells) for cells in grid.shape), indexing="ij")
    bumps = zip(rng.random(8), rng.random(8), rng.uniform(0.03, 0.12, 8), strict=True)
    power = 0.1 + sum(
        np.exp(-((x - centre_x) ** 2 + (y - centre_y) ** 2) / (2 * sigma**2))
        for centre_x, centre_y, sigma in bumps
    )
    return power * total_w / grid.integrate_power_w(power)


def load_hotspot_case(directory, max_rows):
    """The package, grid, true power and HotSpot's temperatures, on its finest grid that fits."""
    rows = {int(path.stem[6:].split("x")[0]): path for path in directory.glob("power_*.npz")}
    path = rows[max(count for count in rows if count <= max_rows)]
    true_power = np.load(path)
    image_k = np.load(directory / f"grid_{path.stem[6:]}_superlu.npz")["T_K"][0]
    grid = Grid(*image_k.shape, float(true_power["width_m"]), float(true_power["height_m"]))
    return (
        thermal.read_package(directory / "case.config"),
        grid,
        true_power["p_W_per_m2"] / 1e3,
        image_k,
    )


def add_noise(image_k, rng):
    return image_k + rng.normal(0, NOISE_K, image_k.shape)


def quantise_image(image_k):
    step_k = np.ptp(image_k) / 255
    return image_k.min() + np.round((image_k - image_k.min()) / step_k) * step_k


def scale_package(package, *, cooling=1.0, conductivity=1.0):
    """Return `package` with its cooling and its conductivities multiplied by these factors."""
    layers = tuple(
        replace(layer, conductivity_w_mk=layer.conductivity_w_mk * conductivity)
        for layer in package.layers
    )
    return replace(package, layers=layers, convection_k_per_w=package.convection_k_per_w * cooling)


def score_trials(trials):
    """`trials` are (inverter, image, truth). RMSEs are means, in mW/mm2."""
    published, default, totals = [], [], []
    for inverter, image_k, true_power in trials:
        power = inverter.invert_image(image_k).power_mw_mm2
        published.append(
            compute_best_published_rmse(inverter.package, inverter.grid, image_k, true_power)
        )
        default.append(compute_rmse(power, true_power))
        totals.append(power.sum() / true_power.sum() - 1)
    ratios = np.divide(published, default)
    means = np.mean(published), np.mean(default)
    return [*means, means[0] / means[1], ratios.min(), f"{max(totals, key=abs):+.2%}"]


def measure_hotspot_maps(directory):
    rows = []
    cases = [("bare_ev6_oil", 64), ("bare_ev6_oil", 128), ("ev6_gcc", 64), ("ev6_gcc", 128)]
    for name, cells in [*cases, ("ev6_gcc", 256), ("rand_rect_2to1", 32), ("single_hotspot", 64)]:
        package, grid, true_power, image_k = load_hotspot_case(directory / name, cells)
        rng, inverter = np.random.default_rng(0), Inverter(package, grid)
        trials = ((inverter, add_noise(image_k, rng), true_power) for _ in range(5))
        rows.append([f"{name}, {grid.rows}x{grid.columns}", *score_trials(trials)])
    return Table("HotSpot's maps, five draws of noise each", ["Case", *HEADER], rows)


def measure_random_maps():
    def generate_trials(package, smooth):
        rng = np.random.default_rng(2024)
        for _ in range(20):
            width_m = rng.uniform(5e-3, 20e-3)
            grid = Grid(128, 128, width_m, width_m * rng.uniform(0.6, 1))
            total_w = grid.width_m * grid.height_m * rng.uniform(0.1e6, 0.5e6)
            count = rng.integers(10, 60)
            true_power = (
                generate_smooth_power(grid, total_w, rng)
                if smooth
                else generate_block_power(grid, count, total_w, rng)
            )
            yield (
                Inverter(package, grid),
                add_noise(Solver(package, grid).surface_k(true_power), rng),
                true_power,
            )

    rows = [
        [
            f"{'Smooth power' if smooth else '10 to 60 blocks'}, {name}",
            *score_trials(generate_trials(package, smooth)),
        ]
        for smooth in (False, True)
        for name, package in (("bare", BARE), ("packaged", PACKAGED))
    ]
    return Table("Random maps, twenty each, 128x128", ["Case", *HEADER], rows)


def measure_faint_maps():
    def generate_trials(package, total_w):
        rng, grid = np.random.default_rng(2025), Grid(96, 96, 5e-3, 5e-3)
        for _ in range(10):
            true_power = generate_block_power(grid, 30, total_w, rng)
            yield (
                Inverter(package, grid),
                add_noise(Solver(package, grid).surface_k(true_power), rng),
                true_power,
            )

    rows = [
        [f"{total_w:g} W, {name}", *score_trials(generate_trials(package, total_w))]
        for total_w in (2, 0.5)
        for name, package in (("bare", BARE), ("packaged", PACKAGED))
    ]
    return Table("Faint maps: 30 blocks on 5x5 mm, ten each, 96x96", ["Case", *HEADER], rows)


def measure_block_errors(directory):
    rows = []
    for name in "bare_ev6_oil", "ev6_gcc":
        _, grid, _, image_k = load_hotspot_case(directory / name, 128)
        case = directory / name
        package = thermal.read_package(case / "case.config", floorplan=case / "ev6.flp")
        true_w = dict(zip(*read_mean_power(case / "gcc.ptrace"), strict=True))
        row = [name]
        for method in "laplacian", "regularised":
            estimate = Inverter(package, grid, method).invert_image(
                add_noise(image_k, np.random.default_rng(0))
            )
            errors_w = [
                abs(watts - true_w[block]) for block, watts in estimate.block_power_w.items()
            ]
            row += [np.mean(errors_w), max(errors_w)]
        rows.append(row)
    header = ["Case", "Published, mean", "Published, worst", "Default, mean", "Default, worst"]
    return Table("Error in a block's power, W, for 30 blocks and 40 W, 128x128", header, rows)


def measure_faults(directory):
    rows = []
    for name in "bare_ev6_oil", "ev6_gcc":
        package, grid, true_power, clean_k = load_hotspot_case(directory / name, 128)
        rng, inverter = np.random.default_rng(0), Inverter(package, grid)
        image_k, blurred_k = (
            add_noise(clean_k, rng),
            add_noise(ndimage.gaussian_filter(clean_k, 1.5), rng),
        )
        dead_k = image_k + (rng.random(grid.shape) < 0.01) * rng.choice([-5, 5], grid.shape)
        miscalibrated = replace(
            scale_package(package, cooling=1.2), die_m=(grid.width_m, grid.height_m)
        )
        fitted = thermal.calibrate_package(
            [image_k], [grid.integrate_power_w(true_power)], miscalibrated
        ).package
        faults = {
            "blur of 1.5 pixels": (inverter, blurred_k),
            "that blur, given as --blur-um": (
                replace(inverter, blur_m=1.5 * grid.cell_width_m),
                blurred_k,
            ),
            "8 bits": (inverter, quantise_image(image_k)),
            "8 bits and no noise": (inverter, quantise_image(clean_k)),
            "1% of pixels stuck 5 K off": (inverter, dead_k),
            "cooling 20% low": (Inverter(scale_package(package, cooling=0.8), grid), image_k),
            "cooling 20% high": (Inverter(miscalibrated, grid), image_k),
            "that, then calibrated": (Inverter(fitted, grid), image_k),
            "conductivities 20% low": (
                Inverter(scale_package(package, conductivity=0.8), grid),
                image_k,
            ),
            "conductivities 20% high": (
                Inverter(scale_package(package, conductivity=1.2), grid),
                image_k,
            ),
        }
        for fault, (inverter, image) in faults.items():
            published, default, ratio, _, total = score_trials([(inverter, image, true_power)])
            rows.append([f"{name}: {fault}", published, default, ratio, total])
    return Table("Imperfect images and packages, 128x128", ["Case", *HEADER[:3], "Total"], rows)


if __name__ == "__main__":
    print(measure_random_maps().format_markdown(), end="\n\n")
    print(measure_faint_maps().format_markdown(), end="\n\n")
    for results in map(Path, sys.argv[1:2]):
        for study in measure_hotspot_maps, measure_block_errors, measure_faults:
            print(study(results).format_markdown(), end="\n\n")

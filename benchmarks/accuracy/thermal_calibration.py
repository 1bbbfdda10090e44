"""Block powers from images and sensors, when the package is not exactly known.

    python -m benchmarks.accuracy.thermal_calibration [CHIP_COUNT [FIRST_SEED]]

Images are simulated by the independent finite-volume solver, on a finer mesh than their pixels.
"""

import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.thermal_finite_volume import FiniteVolumeSolver
from benchmarks.accuracy.thermal_inversion import (
    BARE,
    PACKAGED,
    add_noise,
    compute_best_published_rmse,
    compute_rmse,
    generate_floorplan,
)
from benchmarks.harness import Table
from manywatt import thermal
from manywatt.thermal.inversion.parameters import list_parameters, offset_package

MEAN_DENSITY_W_M2 = 0.3e6


class Score(NamedTuple):
    """By block, relative to its true power."""

    errors: np.ndarray
    half_widths: np.ndarray
    is_covered: np.ndarray
    rmse_ratio: float = np.nan
    """The map's RMSE over that of the published method at its best cutoff."""


def build_chip(package, block_count, rng):
    width_m = rng.uniform(8e-3, 16e-3)
    die_m = width_m, width_m * rng.uniform(0.7, 1)
    die = replace(package.die, floorplan=generate_floorplan(*die_m, block_count, rng))
    return replace(package, layers=(die, *package.layers[1:]), die_m=die_m, block_mode="avg")


def disturb_package(package, rng):
    """Return `package` with its cooling and each conductivity and thickness 20% high or low."""
    layers = range(len(package.all_layers))
    names = sorted(
        {*list_parameters(package), *(f"thickness.{index}" for index in layers)} - {"ambient"}
    )
    return offset_package(package, names, np.log(rng.choice([0.8, 1.2], len(names))))


def replace_floorplan(package, floorplan):
    return replace(package, layers=(replace(package.die, floorplan=floorplan), *package.layers[1:]))


class Scene:
    """A chip under a camera."""

    def __init__(self, package, shape, refinement=2):
        self.package = package
        self.solver = FiniteVolumeSolver(package, shape, refinement=refinement, density=1.5)

    def draw_temperatures(self, load, rng):
        """Return the surface and the block powers of a new random workload."""
        area_m2 = self.package.die.floorplan.area_m2
        power_w = area_m2 * rng.lognormal(0, 0.7, len(area_m2))
        power_w *= load * MEAN_DENSITY_W_M2 * area_m2.sum() / power_w.sum()
        return self.solver.solve_faces_k([power_w])[0], power_w

    def draw_image(self, load, rng):
        surface_k, power_w = self.draw_temperatures(load, rng)
        return add_noise(surface_k, rng), power_w

    def calibrate_package(self, start, rng, *, use_floorplan, images=None, **options):
        """Calibrate on two workloads, at full and at half load, with the ambient unknown."""
        images_k, powers_w = zip(
            *images or [self.draw_image(load, rng) for load in (1, 0.5)], strict=True
        )
        floorplan = self.package.die.floorplan
        start = replace_floorplan(start, floorplan if use_floorplan else None)
        totals_w = np.sum(powers_w, axis=1)
        fit = thermal.calibrate_package(images_k, totals_w, start, fit_ambient=True, **options)
        return replace_floorplan(fit.package, floorplan)


def score_estimate(estimate, true_w):
    low_w, high_w = np.transpose(list(estimate.block_interval_w.values()))
    errors = np.abs(list(estimate.block_power_w.values()) / true_w - 1)
    return Score(errors, (high_w - low_w) / 2 / true_w, (low_w <= true_w) & (true_w <= high_w))


def score_blocks(package, image_k, true_w):
    grid = package.grid(image_k.shape)
    inversion = thermal.Inverter(package, grid).invert_image(image_k)
    true_power = thermal.BlockRaster(package.die.floorplan, grid).paint_power_mw_mm2(true_w)
    ratio = compute_rmse(inversion.power_mw_mm2, true_power)
    ratio /= compute_best_published_rmse(package, grid, image_k, true_power)
    return score_estimate(inversion, true_w)._replace(rmse_ratio=ratio)


def score_sensors(package, surface_k, true_w, rng):
    """Score six sensors at random cells, with 0.5 K of noise."""
    grid, readings = package.grid(surface_k.shape), []
    for row, column in rng.integers(surface_k.shape, size=(6, 2)):
        position_m = (
            (column + 0.5) * grid.cell_width_m,
            grid.height_m - (row + 0.5) * grid.cell_height_m,
        )
        readings.append(
            thermal.SensorReading("", surface_k[row, column] + rng.normal(0, 0.5), position_m)
        )
    return score_estimate(thermal.invert_sensors(package, readings), true_w)


def score_chip(package, seed):
    rng = np.random.default_rng(seed)
    scene = Scene(build_chip(package, 20, rng), (64, 64))
    start = disturb_package(scene.package, rng)
    unknown = replace(thermal.BARE_DIE, die_m=start.die_m)
    images = [scene.draw_image(load, rng) for load in (1, 0.5)]

    def calibrate_from(origin, **options):
        return scene.calibrate_package(origin, rng, images=images, **options)

    packages = {
        "20% off, uncalibrated": start,
        "20% off, cooling alone fitted": calibrate_from(
            start, use_floorplan=False, fit_layers=False
        ),
        "20% off, calibrated": calibrate_from(start, use_floorplan=False),
        "20% off, calibrated with the floorplan": calibrate_from(start, use_floorplan=True),
        "unknown, calibrated": calibrate_from(unknown, use_floorplan=False, is_unknown=True),
        "unknown, calibrated with the floorplan": calibrate_from(
            unknown, use_floorplan=True, is_unknown=True
        ),
    }
    surface_k, true_w = scene.draw_temperatures(0.8, rng)
    image_k = add_noise(surface_k, rng)
    scores = {
        name: score_blocks(candidate, image_k, true_w) for name, candidate in packages.items()
    }
    return scores | {"20% off, six sensors": score_sensors(start, surface_k, true_w, rng)}


def tabulate_scores(chips):
    """`chips` has the scores of each chip, by the name of its kind of package."""
    rows = []
    for kind, results in chips.items():
        for name in results[0]:
            errors, widths, is_covered, ratios = map(
                np.array, zip(*(result[name] for result in results), strict=True)
            )
            fractions = np.median(errors), errors.max(), is_covered.mean(), np.median(widths)
            ratio = None if np.isnan(ratios).any() else float(np.median(ratios))
            rows.append([f"{kind}: {name}", *(f"{value:.1%}" for value in fractions), ratio])
    header = ["Package", "Median error", "Worst", "Covered", "Half width", "RMSE over published"]
    return Table("Block powers of an unseen workload", header, rows)


if __name__ == "__main__":
    count, first_seed = [*map(int, sys.argv[1:]), *(4, 100)[len(sys.argv) - 1 :]]
    seeds = range(first_seed, first_seed + count)
    kinds = {"Bare": BARE, "Heat sink": PACKAGED}
    chips = {kind: [score_chip(each, seed) for seed in seeds] for kind, each in kinds.items()}
    print(tabulate_scores(chips).format_markdown())

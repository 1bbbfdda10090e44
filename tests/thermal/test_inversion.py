from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.fft import dctn, idctn

from benchmarks.accuracy.thermal_inversion import (
    BARE,
    PACKAGED,
    compute_best_published_rmse,
    compute_rmse,
    generate_block_power,
    generate_smooth_power,
    load_hotspot_case,
)
from manywatt.errors import InputError
from manywatt.thermal import (
    Floorplan,
    Grid,
    Inverter,
    Layer,
    Package,
    Solver,
    compute_laplacian_power,
)
from manywatt.thermal.inversion.surface import SurfaceModel

GRID = Grid(48, 64, 12e-3, 9e-3)
VIAS = Floorplan(("via",), *np.array([[2e-3], [1e-3], [3e-3], [4e-3]]), np.array([60.0]))
COVERED = replace(PACKAGED, layers=(Layer("bulk", 2e-4, 130), *PACKAGED.layers))
MIXED = replace(PACKAGED, layers=(PACKAGED.die, replace(PACKAGED.layers[1], floorplan=VIAS)))


def simulate_image(package, power, grid=GRID, noise_k=0.02, seed=0):
    noise = np.random.default_rng(seed).normal(0, noise_k, grid.shape)
    return Solver(package, grid).surface_k(power) + noise


@pytest.fixture
def blocks():
    return generate_block_power(GRID, 12, 25.0, np.random.default_rng(3))


def test_the_published_method_follows_its_three_steps():
    grid = Grid(20, 30, 6e-3, 5e-3)
    image = 330 + np.random.default_rng(0).random((2, 20, 30))
    modes = dctn(image[1], norm="ortho")
    modes[8:] = modes[:, 8:] = 0
    filtered = idctn(modes, norm="ortho")
    laplacian = sum(
        ndimage.correlate1d(filtered, [1, -2, 1], axis, mode="reflect") / pitch**2
        for axis, pitch in enumerate([grid.cell_height_m, grid.cell_width_m])
    )
    expected = np.maximum(-0.04 * laplacian, 0) / 1e3
    np.testing.assert_allclose(
        compute_laplacian_power(image, grid, 0.04, cutoff=7)[1], expected, atol=1e-6
    )


@pytest.mark.parametrize("package", [BARE, PACKAGED, COVERED, MIXED])
def test_the_exact_inverse_undoes_the_solver(package, blocks):
    rise_k = simulate_image(package, blocks, noise_k=0) - package.ambient_k
    actual = SurfaceModel(package, GRID).compute_exact_power(rise_k)
    np.testing.assert_allclose(actual, blocks, atol=0.1)
    assert SurfaceModel(package, GRID).compute_totals_w([rise_k, 2 * rise_k]) == pytest.approx(
        [25, 50], 1e-5
    )


@pytest.mark.parametrize("case", ["bare_ev6_oil", "ev6_gcc", "rand_rect_2to1", "single_hotspot"])
def test_the_default_has_a_fifth_of_the_published_error(reference_data, case):
    package, grid, power, image = load_hotspot_case(reference_data / "thermal/hotspot" / case, 128)
    image = image + np.random.default_rng(0).normal(0, 0.02, image.shape)
    actual = Inverter(package, grid).invert_image(image)
    assert (
        compute_rmse(actual.power_mw_mm2, power)
        < compute_best_published_rmse(package, grid, image, power) / 5
    )
    assert actual.total_w == pytest.approx(grid.integrate_power_w(power), rel=0.02)
    assert actual.dead_pixels <= 2


@pytest.mark.parametrize("package", [BARE, PACKAGED, COVERED, MIXED])
@pytest.mark.parametrize("shape", ["blocks", "smooth"])
def test_other_maps_and_packages_are_recovered(package, shape, blocks):
    power = (
        blocks if shape == "blocks" else generate_smooth_power(GRID, 25.0, np.random.default_rng(1))
    )
    image = simulate_image(package, power)
    actual = Inverter(package, GRID).invert_image(image)
    assert (
        compute_rmse(actual.power_mw_mm2, power)
        < compute_best_published_rmse(package, GRID, image, power) / 5
    )
    assert actual.total_w == pytest.approx(25, rel=0.002)
    assert actual.noise_k == pytest.approx(0.02, rel=0.3)
    assert actual.residual_rms_k == pytest.approx(0.02, rel=0.3)
    assert actual.power_mw_mm2.min() >= 0
    assert not actual.open_border


@pytest.mark.parametrize("package", [BARE, PACKAGED])
def test_a_noiseless_image_recovers_its_power(package, blocks):
    for power in blocks, np.full(GRID.shape, 80.0):
        actual = Inverter(package, GRID).invert_image(simulate_image(package, power, noise_k=0))
        assert compute_rmse(actual.power_mw_mm2, power) < 0.01 * power.mean()
        assert actual.dead_pixels == 0


def test_a_known_blur_is_deconvolved(blocks):
    sharp = simulate_image(PACKAGED, blocks, noise_k=0)
    image = ndimage.gaussian_filter(sharp, 1.5) + np.random.default_rng(0).normal(0, 0.02, (48, 64))
    plain = Inverter(PACKAGED, GRID).invert_image(image)
    deblurred = Inverter(PACKAGED, GRID, blur_m=1.5 * GRID.cell_width_m).invert_image(image)
    assert (
        compute_rmse(deblurred.power_mw_mm2, blocks) < compute_rmse(plain.power_mw_mm2, blocks) / 2
    )
    assert deblurred.residual_rms_k < 0.025


def test_dead_pixels_rows_and_clusters_are_repaired(blocks):
    image = simulate_image(BARE, blocks)
    inverter = Inverter(BARE, GRID)
    clean = inverter.invert_image(image)
    image[3, 4] = image[0, 0] = image[30:33, 50:53] = np.nan
    image[10, 10] += 2
    image[47, 20] -= 20
    image[20:22, 30:32] += 5
    image[40] -= 3
    actual = inverter.invert_image(image)
    assert 81 <= actual.dead_pixels < 160
    assert compute_rmse(actual.power_mw_mm2, blocks) < 1.3 * compute_rmse(
        clean.power_mw_mm2, blocks
    )


def test_a_true_hot_spot_of_one_pixel_is_kept():
    grid = Grid(16, 16, 16e-3, 16e-3)
    power = np.full(grid.shape, 20.0)
    power[4, 11] = 2000
    actual = Inverter(PACKAGED, grid).invert_image(simulate_image(PACKAGED, power, grid))
    assert actual.dead_pixels == 0
    (spot,) = actual.hot_spots
    assert (spot.x_mm, spot.y_mm, spot.power_w) == pytest.approx((11.5, 11.5, 2), rel=0.02)


def test_power_that_changes_with_every_coarse_pixel_is_not_smoothed():
    grid = Grid(24, 24, 24e-3, 24e-3)
    power = np.random.default_rng(1).uniform(0, 400, grid.shape)
    actual = Inverter(PACKAGED, grid).invert_image(simulate_image(PACKAGED, power, grid))
    assert compute_rmse(actual.power_mw_mm2, power) < 0.1 * power.std()


def test_a_crop_inside_the_die_gets_no_bright_border():
    power = np.full(GRID.shape, 100.0)
    power[:8, 20:40] = power[40:, :] = 900
    power[12:36, 58:] = 0
    image = simulate_image(BARE, power)[9:39, :56]
    grid = Grid(30, 56, 56 * GRID.cell_width_m, 30 * GRID.cell_height_m)
    actual = Inverter(BARE, grid, border="open").invert_image(image)
    insulated = Inverter(BARE, grid, border="insulated").invert_image(image)
    # Heat that leaves the crop would need negative power, so it is detected.
    outflow = simulate_image(BARE, np.where(power > 100, 0, 400.0))[9:39, :56]
    assert Inverter(BARE, grid).invert_image(outflow).open_border
    assert actual.power_mw_mm2.max() < 1.5 * actual.power_mw_mm2.mean()
    assert insulated.power_mw_mm2.max() > 5 * insulated.power_mw_mm2.mean()


@pytest.mark.parametrize("chip", ["Google_Edge", "i5_3337U", "i7_8650U"])
def test_real_images_give_no_ripples_and_no_bright_border(reference_data, chip):
    level = np.load(reference_data / f"thermal/infrared/ucr_{chip}_relative.npz")["level"]
    grid = Grid(*level.shape, 10e-3, 10e-3 * level.shape[0] / level.shape[1])
    image = BARE.ambient_k + 20 + level * (10 / 255)
    power = Inverter(BARE, grid).invert_image(image).power_mw_mm2
    published = compute_laplacian_power(image, grid, BARE.die.sheet_w_per_k)

    def measure_variation(values):
        return sum(np.abs(np.diff(values, axis=axis)).mean() for axis in (0, 1)) / values.mean()

    assert measure_variation(power) < measure_variation(published) / 3
    border = np.concatenate([power[0], power[-1], power[:, 0], power[:, -1]])
    assert border.mean() < 1.1 * power.mean()
    assert border.max() < power.max()


def test_a_batch_is_the_same_on_any_number_of_threads(blocks):
    images = [simulate_image(PACKAGED, blocks, seed=seed) for seed in range(3)]
    serial, parallel = (
        Inverter(PACKAGED, GRID).invert_each(images, workers=worker_count)
        for worker_count in (1, 2)
    )
    np.testing.assert_array_equal(
        [result.power_mw_mm2 for result in serial], [result.power_mw_mm2 for result in parallel]
    )


@pytest.mark.parametrize(
    ("package", "value", "message"),
    [
        (BARE, 60.0, "not Celsius"),
        (BARE, BARE.ambient_k - 1, "gives off no heat"),
        (BARE, np.nan, "missing or dead"),
        (Package((BARE.die, BARE.die)), 330.0, "cannot tell layers apart"),
    ],
)
def test_non_invertible_images_are_rejected(package, value, message):
    with pytest.raises(InputError, match=message):
        Inverter(package, GRID).invert_image(np.full(GRID.shape, value))

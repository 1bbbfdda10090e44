"""Score every power-map model on simulated data, and print Markdown.

    python -m benchmarks.accuracy.powermap DIRECTORY

DIRECTORY takes about 8 GB. Data, models and the GAN's checkpoints stay in it, so a second run
resumes the first. The GANs need PyTorch: half an hour of one core at the default `--gan-width`, and
a GPU at `--gan-width 1`.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Table
from manywatt import powermap
from manywatt.files.npy import write_npy_batches
from manywatt.powermap.maps import compute_map_rmse, open_stack
from manywatt.powermap.simulation import FAMILIES, PACKAGE, simulate_dataset
from manywatt.thermal import Camera, Solver, compute_laplacian_power

SPLITS = {"random": (), "families": ("mobilenet_v3", "densenet", "resnet")}
PARTS = (*SPLITS, "margin", "images")
IMAGE_WORKLOADS = 222  # of which 200 are for training
MARGIN_MAP_SIDE = 48
MARGIN_TEST_WORKLOADS = 2200
LABELS = {
    "mean": "Mean map",
    "nearest": "Nearest neighbour",
    "linear": "Linear",
    "gan": "GAN",
    "basis": "**Default**",
}
HEADER = [
    "Model",
    "RMSE",
    "Deviation",
    "Median RMSE",
    "% of full scale",
    "Total power error, %",
    "RMSE against noise-free inversions",
    "RMSE against true power",
]
REFERENCES = ("test-clean-maps.npy", "test-true-maps.npy")


def load_or_train_model(directory, name, maps, **options):
    path = directory / f"{name}.model"
    if not path.exists():
        model = powermap.train_model(directory / "train-features.csv", maps, **options)
        powermap.save_model(model, path)
    return powermap.load_model(path)


def evaluate_test_set(model, directory, maps_name):
    features = directory / "test-features.csv"
    return powermap.evaluate_model(model, features, directory / maps_name)


def write_noise_free_maps(directory):
    """Write what the published inversion would give if the camera had no noise."""
    true_maps = open_stack(directory / "test-true-maps.npy")
    grid = PACKAGE.grid(true_maps.shape)
    solver, sheet_w_per_k = Solver(PACKAGE, grid), PACKAGE.die.sheet_w_per_k
    batches = (
        compute_laplacian_power(solver.surface_k(power), grid, sheet_w_per_k)
        for _, power in true_maps.iterate_chunks()
    )
    shape = len(true_maps), *true_maps.shape
    write_npy_batches(batches, directory / "test-clean-maps.npy", shape=shape, dtype="f4")


def compute_inversion_rmse(directory, reference_name):
    measured = open_stack(directory / "test-maps.npy")
    chunks = open_stack(directory / reference_name).iterate_chunks()
    rmse = [compute_map_rmse(reference, measured.read_maps(rows)) for rows, reference in chunks]
    return np.concatenate(rmse).mean()


def compare_models(directory, split, arguments):
    if not (directory / "test-features.csv").exists():
        simulate_dataset(directory, hold_out=SPLITS[split], overwrite=True)
    write_noise_free_maps(directory)
    rows, notes = [], []
    for name in arguments.models:
        label, file_name, gan = LABELS[name], name, None
        if name == "gan":
            width, epochs = arguments.gan_width, arguments.gan_epochs
            label, file_name = f"GAN, width {width:g}, {epochs} epochs", f"gan-{width:g}-{epochs}"
            checkpoint = directory / f"{file_name}.checkpoint"
            gan = powermap.GanOptions(width=width, epochs=epochs, checkpoint=checkpoint)
        maps = directory / "train-maps.npy"
        model = load_or_train_model(directory, file_name, maps, model=name, gan=gan)
        evaluation = evaluate_test_set(model, directory, "test-maps.npy")
        scores = evaluation.scores
        rows.append(
            [
                label,
                scores.rmse_mw_per_mm2,
                scores.rmse_deviation_mw_per_mm2,
                evaluation.table["rmse_mw_per_mm2"].median(),
                scores.rmse_percent_of_full_scale,
                scores.total_power_error_percent,
                *(
                    evaluate_test_set(model, directory, reference).scores.rmse_mw_per_mm2
                    for reference in REFERENCES
                ),
            ]
        )
        if name == "gan":
            curve = ", ".join(f"{rmse:.2f}" for rmse in model.record.validation_curve)
            notes.append(f"The GAN's validation RMSE after each epoch: {curve}.")
        if name == "basis":
            notes.append(
                f"The default flags {scores.outside_training_range:,} of {scores.workloads:,} test "
                f"workloads; {scores.interval_coverage_percent:.0f}% of the totals lie in its 90% "
                f"interval, and {scores.covered_or_flagged_percent:.1f}% do so or are flagged."
            )
    noise, bias = (compute_inversion_rmse(directory, reference) for reference in REFERENCES)
    notes.append(
        f"Full scale is {scores.full_scale_mw_per_mm2:.1f}. Camera noise alone gives an RMSE of "
        f"{noise:.2f}, and the inverted maps are themselves {bias:.1f} from the true power."
    )
    held_out = ", ".join(SPLITS[split]) or "a random tenth"
    return Table(f"Simulated power maps, {held_out} held out", HEADER, rows, " ".join(notes))


def measure_margin(directory, workload_count, seed):
    """Train without each family in turn, and test on new workloads of every family."""
    count = workload_count + MARGIN_TEST_WORKLOADS
    directory = directory / f"{workload_count}-{seed}"
    simulate_dataset(directory, count=count, side=MARGIN_MAP_SIDE, overwrite=True, seed=seed)
    splits = "train", "test"
    table = pl.concat(pl.read_csv(directory / f"{split}-features.csv") for split in splits)
    maps = np.concatenate([np.load(directory / f"{split}-maps.npy") for split in splits])
    is_test = np.arange(count) >= workload_count
    rows = []
    for family in FAMILIES:
        is_family = table["model"].str.starts_with(f"{family}-").to_numpy()
        is_training = ~is_test & ~is_family
        model = powermap.train_model(table.filter(is_training), maps[is_training])
        unseen, known = (
            powermap.evaluate_model(model, table.filter(mask), maps[mask]).scores
            for mask in (is_test & is_family, is_test & ~is_family)
        )
        rows.append(
            [
                family,
                unseen.interval_coverage_percent,
                100 * unseen.outside_training_range / unseen.workloads,
                unseen.covered_or_flagged_percent,
                known.interval_coverage_percent,
                100 * known.outside_training_range / known.workloads,
            ]
        )
    header = ["Held out", "In the margin", "Flagged", "Either", "Known: in the margin", "Flagged"]
    return Table(f"The margin on an unseen family, {workload_count:,} workloads, %", header, rows)


def compare_inversions(directory, test_directory):
    if not (directory / "package.toml").exists():
        simulate_dataset(directory, count=IMAGE_WORKLOADS, keep_images=True, overwrite=True)
    rows = []
    for method in ("laplacian", "regularised"):
        images = powermap.ThermalImages(
            directory / "train-images.npy", PACKAGE, Camera("K"), method, workers=1
        )
        model = load_or_train_model(directory, method, images)
        scores = evaluate_test_set(model, test_directory, "test-true-maps.npy").scores
        rows.append([method, scores.rmse_mw_per_mm2, scores.total_power_error_percent])
    header = ["Inversion", "RMSE against true power", "Error in true total power, %"]
    return Table("The default, trained on 200 simulated thermal images", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--models", nargs="+", choices=LABELS, default=list(LABELS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--gan-width", type=float, default=0.125)
    parser.add_argument("--gan-epochs", type=int, default=30)
    parser.add_argument("--margin-workloads", type=int, default=600)
    parser.add_argument("--margin-seed", type=int, default=1)
    arguments = parser.parse_args()
    for part in arguments.parts:
        directory = arguments.directory / part
        if part == "images":
            table = compare_inversions(directory, arguments.directory / "random")
        elif part == "margin":
            table = measure_margin(directory, arguments.margin_workloads, arguments.margin_seed)
        else:
            table = compare_models(directory, part, arguments)
        print(table.format_markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()

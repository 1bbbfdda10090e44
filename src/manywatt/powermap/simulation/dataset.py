"""The simulated data set: network -> features and block power -> heat -> camera -> inversion."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.files.atomic import replace_atomically
from manywatt.files.npy import write_npy_batches
from manywatt.files.tables import write_table
from manywatt.powermap.maps import split_into_chunks
from manywatt.powermap.simulation.accelerator import Execution, simulate_inference
from manywatt.powermap.simulation.die import DIE_MM, compute_block_masks, compute_block_power
from manywatt.powermap.simulation.families import FAMILIES, Workload, sample_workload
from manywatt.progress import Progress, ignore_progress
from manywatt.thermal import Layer, Package, Solver, compute_laplacian_power, write_package
from manywatt.workloads.features import PUBLISHED_FEATURES, PUBLISHED_OPERATORS, FeatureValue

PUBLISHED_COUNT = 7066
PACKAGE = Package(
    layers=(Layer("die", 3e-4, 130.0, powered=True),),
    heat_sink=None,
    convection_k_per_w=20.0,
    ambient_k=298.15,
    die_m=(DIE_MM / 1e3, DIE_MM / 1e3),
    model="hotspot",
)
_CAMERA_NOISE_K = 0.05 / 3600**0.5  # a minute of frames at 60 Hz, each with 50 mK of noise
_CAMERA_SIDE = 256
_TIMER_NOISE = 0.01
_BYTES_PER_OPERATOR = 400


class OutputExistsError(InputError):
    """The directory already holds a file of the data set."""


@dataclass(frozen=True)
class _Sample:
    family: str
    features: dict[str, FeatureValue]
    block_mw_per_mm2: Floats
    noise_rng: np.random.Generator


def simulate_dataset(
    directory: str | Path,
    *,
    count: int = PUBLISHED_COUNT,
    side: int = 256,
    hold_out: Collection[str] = (),
    keep_images: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> dict[str, int]:
    """Write simulated training and test sets, and return the workload count of each.

    Args:
        directory: Receives the `train-*` and `test-*` files.
        count: The number of workloads in both sets together.
        side: The rows and columns of a map.
        hold_out: The families that form the test set. The default is the last tenth of `count`.
        keep_images: Also write the thermal images and `package.toml`.
        overwrite: Replace existing files of the same names.
        seed: The seed of the workloads and of the noise.
        progress: Called with a stage's name, its completed steps and its total.
    """
    if not 10 <= count <= 100_000 or not 16 <= side <= 512:
        raise InputError(
            "The simulation takes 10 to 100,000 workloads, and maps of 16 to 512 a side."
        )
    if unknown := sorted(set(hold_out) - set(FAMILIES)):
        raise InputError(f"There is no family {unknown[0]!r}. There are {', '.join(FAMILIES)}.")
    paths = {name: Path(directory, name) for name in _list_file_names(keep_images)}
    # Measured data may have these names too.
    if not overwrite and (existing_path := next(filter(Path.exists, paths.values()), None)):
        raise OutputExistsError(f"{existing_path}: exists.")
    splits: dict[str, list[_Sample]] = {"train": [], "test": []}
    for index in range(count):
        sample = _simulate_workload(index, seed)
        is_test = sample.family in hold_out if hold_out else index >= count - round(count / 10)
        splits["test" if is_test else "train"].append(sample)
        progress("Running workloads", index + 1, count)
    if not all(splits.values()):
        raise InputError("Holding those families out leaves the training or the test set empty.")
    try:
        Path(directory).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{directory}: cannot be created as a directory: {error.strerror}."
        ) from error
    # Rows pair with maps by order alone, so no file is replaced until all are written.
    with ExitStack() as stack:
        temporary_paths = {
            name: stack.enter_context(replace_atomically(path)) for name, path in paths.items()
        }
        for split, samples in splits.items():
            _write_maps(split, samples, side, temporary_paths, progress)
            features = pl.DataFrame(
                [sample.features for sample in samples], infer_schema_length=None
            )
            write_table(features, temporary_paths[f"{split}-features.csv"])
        if keep_images:
            write_package(PACKAGE, temporary_paths["package.toml"])
    return {split: len(samples) for split, samples in splits.items()}


def _list_file_names(keep_images: bool) -> list[str]:
    kinds = ["features.csv", "maps.npy", "true-maps.npy", *["images.npy"] * keep_images]
    names = [f"{split}-{kind}" for split in ("train", "test") for kind in kinds]
    return names + ["package.toml"] * keep_images


def _simulate_workload(index: int, seed: int) -> _Sample:
    rng = np.random.default_rng([seed, index])
    workload = sample_workload(rng)
    execution = simulate_inference(workload.layers)
    power, speed = compute_block_power(execution, rng)
    time_ms = 1e3 * execution.time_s / speed * (1 + _TIMER_NOISE * rng.standard_normal())
    features = {
        "model": f"{workload.family}-{index}",
        **_extract_features(workload, execution, time_ms),
    }
    return _Sample(workload.family, features, power, rng)


def _extract_features(
    workload: Workload, execution: Execution, time_ms: float
) -> dict[str, FeatureValue]:
    layers = workload.layers
    operators = Counter(layer.operator for layer in layers)
    values: tuple[FeatureValue, ...] = (
        workload.image_side,
        workload.width_multiplier,
        workload.depth_multiplier,
        workload.pooling_mode,
        sum(layer.weight_bytes + _BYTES_PER_OPERATOR for layer in layers),
        execution.cached_bytes,
        execution.cache_bytes - execution.cached_bytes,
        execution.streamed_bytes,
        len(layers),
        execution.tpu_ops,
        len(layers) - execution.tpu_ops,
        round(time_ms, 4),
        *(operators[name] for name in PUBLISHED_OPERATORS),
    )
    return dict(zip(PUBLISHED_FEATURES, values, strict=True))


def _write_maps(
    split: str, samples: list[_Sample], side: int, paths: dict[str, Path], progress: Progress
) -> None:
    grid, masks = PACKAGE.grid((side, side)), compute_block_masks(side)
    # Heat flow is linear, so one solve a block serves every workload.
    rises_k = Solver(PACKAGE, grid).surface_k(masks) - PACKAGE.ambient_k
    noise_k = _CAMERA_NOISE_K * side / _CAMERA_SIDE  # a larger cell averages more of the pixels

    def compute_true_maps(chunk: list[_Sample]) -> Floats:
        return np.tensordot([sample.block_mw_per_mm2 for sample in chunk], masks, 1)

    def compute_images(chunk: list[_Sample]) -> Floats:
        clean_k = np.tensordot([sample.block_mw_per_mm2 for sample in chunk], rises_k, 1)
        noise = [
            deepcopy(sample.noise_rng).standard_normal((side, side), np.float32) for sample in chunk
        ]
        return PACKAGE.ambient_k + clean_k + noise_k * np.array(noise)

    def compute_inverted_maps(chunk: list[_Sample]) -> Floats:
        return compute_laplacian_power(compute_images(chunk), grid, PACKAGE.die.sheet_w_per_k)

    def generate_batches(
        name: str, compute_maps: Callable[[list[_Sample]], Floats]
    ) -> Iterator[Floats]:
        for rows in split_into_chunks(len(samples), (side, side)):
            yield compute_maps(samples[rows])
            progress(f"Writing {name}", rows.stop, len(samples))

    generators = {
        "maps": compute_inverted_maps,
        "true-maps": compute_true_maps,
        "images": compute_images,
    }
    shape = len(samples), side, side
    for kind, compute_maps in generators.items():
        if (name := f"{split}-{kind}.npy") in paths:
            write_npy_batches(
                generate_batches(name, compute_maps), paths[name], shape=shape, dtype=np.float32
            )

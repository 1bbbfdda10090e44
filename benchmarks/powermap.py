"""Reading compiler reports, and training and using power-map models on simulated data."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

import polars as pl
lazy import torch

from benchmarks.harness import Case, Table, format_duration, measure_seconds
from manywatt.powermap import evaluate_model, load_model
from manywatt.powermap.simulation import simulate_dataset
from manywatt.workloads import read_workloads
lazy from manywatt.powermap.gan.networks import NOISE_SIZE, Generator

EXAMPLES = Path(__file__).parents[1] / "examples/edgetpu"
SIZES = {"small": 140, "large": 7066}


def generate_cases(directory):
    for count in (100, 1000):
        files = write_reports(directory, count)
        yield Case(
            "Workload features",
            f"{count:,} models, console and log",
            call=partial(read_workloads, files),
            command=["workload", "features", *files, "--out", "features.csv"],
        )
    for name, count in SIZES.items():
        counts, data = simulate_dataset(directory / name, count=count), directory / name
        pairs = ["--features", data / "train-features.csv", "--maps", data / "train-maps.npy"]
        command = ["powermap", "train", *pairs, "--out", "default.model"]
        yield Case("Train the default", _describe_maps(counts["train"]), command=command)
        model = load_model(directory / "default.model")
        table, maps = data / "test-features.csv", data / "test-maps.npy"
        yield Case(
            "Predict to a file",
            _describe_maps(counts["test"]),
            call=partial(model.predict_to_file, table, directory / "out.npy"),
            command=["powermap", "predict", "default.model", "--features", table, "--out", "o.npy"],
        )
        yield Case(
            "Evaluate",
            _describe_maps(counts["test"]),
            call=partial(evaluate_model, model, table, maps),
            command=["powermap", "evaluate", "default.model", "--features", table, "--maps", maps],
        )


def compare_peers(directory):
    model = load_model(directory / "default.model")
    row = pl.read_csv(directory / "large/test-features.csv").row(0, named=True)
    default_s = measure_seconds(lambda: model.predict_one(row))
    rows = [["Default, `predict_one`", format_duration(default_s), 1]]
    note = "PyTorch is not installed, so the generator was not timed."
    if find_spec("torch"):
        generator_s = _measure_generator_seconds(model.input_encoder.encode_row(row))
        rows.append(["Published generator", format_duration(generator_s), generator_s / default_s])
        note = (
            "The default's time includes encoding the features, the total, the uncertainty and the "
            "range check. The generator's is its forward pass alone, at full width, on every core "
            "that PyTorch takes; its weights are untrained, which does not change the time."
        )
    yield Table("One 256x256 power map", ["Model", "Median time", "Times as long"], rows, note)


def _measure_generator_seconds(inputs):
    generator = Generator(inputs.shape[1]).to(memory_format=torch.channels_last)
    with torch.inference_mode():
        return measure_seconds(lambda: generator(torch.tensor(inputs), torch.zeros(1, NOISE_SIZE)))


def _describe_maps(count):
    return f"{count:,} simulated maps of 256x256"


def write_reports(directory, count):
    """Write one console file for all the models, and a log for each."""
    console = (EXAMPLES / "compile.txt").read_text().split("$ ")[2]
    log = (EXAMPLES / "detector_edgetpu.log").read_text()
    texts = {f"{index}.log": log.replace("detector", f"net{index}") for index in range(count)}
    texts["console.txt"] = "".join(
        console.replace("detector", f"net{index}") for index in range(count)
    )
    for name, text in texts.items():
        (directory / name).write_text(text)
    return [directory / name for name in texts]

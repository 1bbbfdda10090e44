"""The measured design spaces that the surrogate and the search are scored on."""

import json
import os
from pathlib import Path

import polars as pl


def load_table(name):
    """A reference table and the names of its parameters."""
    directory = Path(os.environ["MANYWATT_REFERENCE_DATA"]) / "design-spaces"
    frame = pl.read_csv(directory / f"{name}.csv", infer_schema_length=None)
    parameters = [
        column
        for column in frame.columns
        if not column.endswith(("_lo", "_hi")) and not column.startswith("aux_")
    ]
    return frame, parameters


def compute_ranks(frame, parameters):
    """Each parameter as the index of its value among that parameter's sorted values."""
    return frame.select(pl.col(parameters).rank("dense") - 1).to_numpy().astype(int)


def load_or_compute(cache_directory, key, compute):
    """The JSON result of `compute()`, cached under `key` so that a benchmark can be resumed."""
    path = Path(cache_directory) / f"{key}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())

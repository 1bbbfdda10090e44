"""Directories that hold a whole set of sweeps: a built data set or an ASlib scenario."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from manywatt.advisor.aslib import SCENARIO, read_aslib
from manywatt.advisor.sweeps import Loss, Sweeps, read_features, read_sweeps, select_instance_rows
from manywatt.errors import InputError
from manywatt.files.documents import read_json

FEATURES = "features.parquet"
COSTS = "costs.parquet"
WORK = "work.parquet"
INSTANCES = "instances.parquet"
MANIFEST = "dataset.json"
SPLIT = "split"
FORMAT = 1


def read_sweep_directory(directory: str | Path, *, loss: Loss | None = None) -> Sweeps:
    """Read the sweeps in `directory`, with its own folds or training and test split."""
    directory = Path(directory)
    if not directory.is_dir():
        raise InputError(f"{directory}: there is no such directory.")
    if (directory / SCENARIO).exists():
        if loss == "relative":
            raise InputError(f"{directory}: ASlib scenarios are scored by the absolute loss.")
        return read_aslib(directory)
    if not (directory / COSTS).exists():
        raise InputError(
            f"{directory}: is neither an ASlib scenario, which has {SCENARIO}, nor a finished data "
            f"set, which has {COSTS}."
        )
    sweeps = read_sweeps(
        directory / FEATURES, directory / COSTS, work=directory / WORK, loss=loss or "relative"
    )
    if (directory / MANIFEST).exists():
        sweeps = replace(sweeps, origin=read_dataset_settings(directory))
    instances, source, _ = read_features(directory / INSTANCES)
    if SPLIT not in instances.columns:
        return sweeps
    is_test = (
        select_instance_rows(instances, sweeps.instances, source)[SPLIT].cast(str) == "test"
    ).to_numpy()
    return replace(sweeps, folds=np.where(is_test, 0, -1)) if 0 < is_test.mean() < 1 else sweeps


def read_dataset_settings(directory: str | Path) -> dict[str, Any]:
    """Read the settings with which a finished data set was built."""
    path = Path(directory) / MANIFEST
    match read_json(path):
        case {"format": int(format), "settings": dict(settings)} if format <= FORMAT:
            return settings
    raise InputError(f"{path}: does not describe a data set of format {FORMAT}.")

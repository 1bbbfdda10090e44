from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from manywatt.powermap import save_model, train_model

SHAPE = (12, 20)


def generate_pairs(count, seed):
    """Two blocks whose power is a known, far from linear, function of three features."""
    rng = np.random.default_rng(seed)
    load, clock = rng.uniform(0, 1, (2, count))
    mode = rng.choice(["fast", "slow"], count)
    maps = np.full((count, *SHAPE), 5.0)
    maps[:, 1:5, 2:9] += (100 * load * clock * np.where(mode == "fast", 1, 0.3))[:, None, None]
    maps[:, 7:11, 12:19] += (200 * np.maximum(load - 0.5, 0))[:, None, None]
    names = [f"run{index}" for index in range(count)]
    table = pl.DataFrame({"label": names, "load": load, "clock": clock, "mode": mode})
    return table, maps + 0.2 * rng.standard_normal(maps.shape)


@pytest.fixture(scope="session", name="toy")
def train_toy_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("toy")
    table, maps = generate_pairs(300, seed=1)
    table.write_csv(directory / "features.csv")
    np.save(directory / "maps.npy", maps)
    model = train_model(directory / "features.csv", directory / "maps.npy", die_mm=(4, 2.5))
    save_model(model, directory / "toy.model")
    return SimpleNamespace(
        directory=directory, table=table, maps=maps, model=model, generate_pairs=generate_pairs
    )

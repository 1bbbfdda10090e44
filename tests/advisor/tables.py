"""Synthetic sweeps with a known best configuration."""

from itertools import product

import numpy as np
import polars as pl

CONFIGS = [*map("-".join, product(["small", "large"], ["cold", "mild", "hot"])), "plain"]


def generate_tables(row_count, seed=0, noise=0.02):
    """`size` decides the first option and `heat` the second; `unrelated` decides nothing."""
    rng = np.random.default_rng(seed)
    size, heat = rng.lognormal(3, 1, row_count), rng.uniform(0, 3, row_count)
    size_penalty = 0.3 * (np.arange(2) != (size > np.e**3)[:, None])
    heat_penalty = 0.2 * np.abs(np.arange(3) + 0.5 - heat[:, None])
    excess = (size_penalty[:, :, None] + heat_penalty[:, None, :]).reshape(row_count, 6)
    excess = np.column_stack([excess, np.ones(row_count)]) + rng.uniform(0, noise, (row_count, 7))
    instance = pl.DataFrame({"instance": [f"i{seed}_{row}" for row in range(row_count)]})
    features = pl.DataFrame({"size": size, "heat": heat, "unrelated": rng.normal(size=row_count)})
    costs = pl.DataFrame(size[:, None] * (1 + excess), CONFIGS, orient="row")
    return instance.hstack(features), instance.hstack(costs)

import itertools

import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def designs():
    """A simulated table in random order, with a rough effect that only the fast runs reveal."""
    grid = itertools.product(
        [1, 2, 4, 8, 16], range(1, 9), ["sram", "dram", "hbm"], [0.6, 0.8, 1.1]
    )
    frame = pl.DataFrame(list(grid), ["unroll", "banks", "memory", "volts"], orient="row")
    rng = np.random.default_rng(0)
    latency = frame["memory"].replace_strict({"sram": 1.0, "dram": 3.0, "hbm": 1.8})
    fast = (1e3 * latency / frame["unroll"] + 200 / frame["banks"]) / frame["volts"]
    fast *= rng.lognormal(0, 0.2, len(frame))
    slow = 7e-3 * fast**1.1 * (1 + 0.03 * frame["unroll"]) * rng.lognormal(0, 0.02, len(frame))
    return frame.with_columns(fast=fast, slow=slow)[rng.permutation(len(frame))]


@pytest.fixture(scope="session")
def hide_results(designs):
    """The table with only its first rows simulated."""

    def hide_rows(slow_rows, fast_rows=10**9, frame=designs):
        row = pl.int_range(pl.len())
        return frame.with_columns(
            pl.when(row < slow_rows).then("slow"), pl.when(row < fast_rows).then("fast")
        )

    return hide_rows

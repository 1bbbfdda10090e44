"""Reading and writing tables, and starting the command."""

import numpy as np
import polars as pl

from benchmarks.harness import Case
from manywatt.files.tables import read_table, write_table


def generate_cases(directory):
    yield Case("Start", "`--help`", command=["--help"])
    dialects = {
        "Read CSV": {},
        "Read CSV, quoted text": {"quote_style": "non_numeric"},
        "Read CSV, decimal commas": {"separator": ";", "decimal_comma": True},
    }
    frames = {f"{row_count:,} x 30": _generate_costs(row_count) for row_count in (10_000, 100_000)}
    path = directory / "costs.csv"
    for feature, options in dialects.items():
        for size, frame in frames.items():
            frame.write_csv(path, **options)
            yield Case(feature, size, call=lambda: read_table(path))
    for size, frame in frames.items():
        yield Case("Write CSV", size, call=lambda frame=frame: write_table(frame, path))


def _generate_costs(row_count):
    costs = pl.DataFrame(np.random.default_rng(0).lognormal(size=(row_count, 29)).round(6))
    return costs.select(pl.format("app{}", pl.int_range(row_count)).alias("instance"), pl.all())

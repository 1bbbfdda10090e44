"""Measured runs: `mapping`, `makespan_s` and `energy_j`."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from manywatt.errors import InputError
from manywatt.files.tables import read_annotated_table

OUTPUTS = ("makespan_s", "energy_j")


def read_measurements(
    table: str | Path | pl.DataFrame, mapping_names: Collection[str]
) -> pl.DataFrame:
    """A row for each measured mapping, with null for an output that was not measured.

    Args:
        table: A file or a data frame. Repeated runs of a mapping give their median.
        mapping_names: The known mappings. A row that names another one is refused.
    """
    if isinstance(table, pl.DataFrame):
        frame, source, lines = table, "the measurements, row", pl.Series(range(1, len(table) + 1))
    else:
        frame, _, _, lines = read_annotated_table(
            table, required=["mapping"], text_columns=["mapping"], numeric_columns=OUTPUTS
        )
        source = f"{table}, line"
    name = source.rpartition(",")[0]
    if "mapping" not in frame.columns or not set(OUTPUTS) & set(frame.columns):
        raise InputError(f"{name}: needs the column mapping, and makespan_s or energy_j.")
    for column in frame.columns:
        # A second output under another name would otherwise be left out of the fit unnoticed.
        if column not in ("mapping", *OUTPUTS) and frame[column].dtype.is_numeric():
            for missing in (output for output in OUTPUTS if output not in frame.columns):
                raise InputError(
                    f"{name}: has no column {missing}. If {column!r} holds it, rename that "
                    f"column; if it was not measured, add an empty column {missing}."
                )
    frame = frame.select(
        pl.col("mapping").cast(pl.String),
        *(
            (pl.col(key) if key in frame.columns else pl.lit(None)).cast(pl.Float64).alias(key)
            for key in OUTPUTS
        ),
    ).fill_nan(None)
    whole = pl.col("mapping").str.strip_suffix(".0")  # A spreadsheet may save 1 as 1.0.
    is_exact = pl.col("mapping").is_in(list(mapping_names))
    frame = frame.with_columns(mapping=pl.when(is_exact).then("mapping").otherwise(whole))
    is_known = frame["mapping"].is_in(list(mapping_names)).fill_null(False)
    checks = [("mapping", ~is_known, "but the mappings have none of that name")]
    checks += [
        (key, ~frame[key].is_between(1e-30, 1e30), "but must be above 0 and finite")
        for key in OUTPUTS
    ]
    for key, is_invalid, cause in checks:
        for row in is_invalid.arg_true().head(1):
            cell = "empty" if frame[key][row] is None else repr(frame[key][row])
            raise InputError(f"{source} {lines[row]}: {key} is {cell}, {cause}.")
    frame = frame.filter(pl.any_horizontal(pl.col(OUTPUTS).is_not_null()))
    return frame.group_by("mapping").median().sort("mapping")

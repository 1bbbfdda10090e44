"""A table of simulations as arrays: one row a design, and NaN where it was not simulated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from manywatt.arrays import Bools, Floats, Ints
from manywatt.encoding import Encoder
from manywatt.errors import InputError
from manywatt.files.stated_units import StatedUnits
from manywatt.files.tables import match_columns, read_annotated_table
from manywatt.surrogate.failure_markers import find_negative_markers, mask_failure_markers
from manywatt.surrogate.inputs import fit_encoder, refuse_units_row

Table = pl.DataFrame | str | Path
Names = str | Sequence[str]

INPUT_LIMIT = 1000
MIN_DESIGNS = 2

_FAILED_STATUS = r"(?i)fail|time[ds]?.?out|error|crash|invalid"
_MAX_DEVIATIONS = 1e6  # deviations; an extreme query must not overflow
_DECIMALS = 9  # so that a design is recognised whatever the last bit of a logarithm


@dataclass(frozen=True)
class Columns:
    """Which columns hold the parameters, the fast results and the slow results."""

    parameters: tuple[str, ...]
    low: tuple[str, ...]
    high: tuple[str, ...]

    @classmethod
    def from_names(cls, parameters: Names, low: Names, high: Names) -> Self:
        groups = [(g,) if isinstance(g, str) else tuple(g) for g in (parameters, low, high)]
        if not groups[0] or not groups[2]:
            raise InputError("name at least one parameter and one column of slow results.")
        names = [name for group in groups for name in group]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"the column {name!r} is named twice.")
        return cls(*groups)


@dataclass(frozen=True)
class Samples:
    """Distinct designs in random order, with the mean of any repeated runs."""

    source: str
    columns: Columns
    encoder: Encoder
    points: Floats
    low: Floats
    high: Floats
    high_by_row: Floats  # as the table has them, before averaging
    design_of_row: Ints
    failed: Bools  # the designs with a failed slow run and no slow result

    @classmethod
    def from_table(
        cls,
        table: Table,
        columns: Columns,
        *,
        categorical: Sequence[str] = (),
        ordered: Mapping[str, Sequence[str]] | None = None,
        status: str | None = None,
        seed: int = 0,
    ) -> Self:
        text_names = [*categorical, *(ordered or ())]
        for name in text_names:
            if name not in columns.parameters:
                raise InputError(f"{name!r} is called categorical or ordered, but is no parameter.")
        metrics = [*columns.low, *columns.high]
        required_columns = [*columns.parameters, *metrics]
        frame, source, units = open_table(
            table,
            [*required_columns, *filter(None, [status])],
            [*text_names, status or "status"],
            metrics,
        )
        values = extract_numbers(frame, metrics, source)
        refuse_units_row(pl.DataFrame([frame[name] for name in required_columns]), source)
        low_count = len(columns.low)
        failed = _mask_failed_runs(frame, status or "status", values[:, low_count:])
        # Where a slow result can be 0 or less, so can a fast one.
        if not (values[:, low_count:] <= 0).any(axis=0).all():
            values[:, :low_count] = mask_failure_markers(values[:, :low_count])
        # A row with neither a result nor a whole design is dropped.
        is_design = pl.DataFrame([frame[name].is_not_null() for name in columns.parameters])
        keep_mask = ~np.isnan(values).all(axis=1) | is_design.to_numpy().all(axis=1)
        frame, values, failed = (
            frame.filter(np.asarray(keep_mask)),
            values[keep_mask],
            failed[keep_mask],
        )
        designs = pl.DataFrame([frame[name] for name in columns.parameters])
        encoder = fit_encoder(designs, categorical=categorical, ordered=ordered, source=source)
        encoder = encoder.model_copy(update={"units": units})
        if len(encoder.outputs) > INPUT_LIMIT:
            raise InputError(
                f"{source}: the parameters and their categories make {len(encoder.outputs):,} "
                f"inputs, but the limit is {INPUT_LIMIT:,}."
            )
        points = encode_rows(encoder, frame, source)
        keys = pl.DataFrame(points, orient="row")
        # Ranking the designs before shuffling them makes the table's order irrelevant.
        rank = keys.select(pl.struct(pl.all()).rank("dense") - 1).to_series().to_numpy()
        design = np.random.default_rng(seed).permutation(rank.max() + 1)[rank]
        means = np.column_stack([_compute_group_means(design, column) for column in values.T])
        for name, count in zip(metrics, (~np.isnan(means)).sum(axis=0), strict=True):
            if count < MIN_DESIGNS:
                raise InputError(
                    f"{source}: {name} has a value for {'one' if count else 'no'} design, "
                    f"but at least {MIN_DESIGNS} are needed."
                )
        distinct_points = np.empty((len(means), points.shape[1]))
        distinct_points[design] = points
        return cls(
            source,
            columns,
            encoder,
            distinct_points,
            means[:, :low_count],
            means[:, low_count:],
            values[:, low_count:],
            design,
            (np.bincount(design, failed) > 0) & np.isnan(means[:, low_count:]).all(axis=1),
        )


def open_table(
    table: Table, required: Sequence[str], text: Sequence[str], numeric: Sequence[str]
) -> tuple[pl.DataFrame, str, StatedUnits]:
    """Return `table` with its columns under the requested names, its source name and its units."""
    if isinstance(table, pl.DataFrame):
        frame = match_columns(table, [*text, *numeric], required=required, source="the table")
        return frame, "the table", StatedUnits()
    annotated = read_annotated_table(
        table, required=required, text_columns=text, numeric_columns=numeric
    )
    return annotated.frame, str(table), StatedUnits.from_table(annotated)


def encode_rows(encoder: Encoder, frame: pl.DataFrame, source: str) -> Floats:
    points = np.clip(encoder.transform(frame, source=source), -_MAX_DEVIATIONS, _MAX_DEVIATIONS)
    return np.round(points, _DECIMALS) + 0.0


def extract_numbers(frame: pl.DataFrame, names: Sequence[str], source: str) -> Floats:
    """Return the columns `names` of `frame` as floats, with NaN if missing or infinite."""
    values = np.full((frame.height, len(names)), np.nan)
    for index, name in enumerate(names):
        if name in frame.columns:
            try:
                values[:, index] = frame[name].cast(pl.Float64).to_numpy()
            except pl.exceptions.PolarsError as error:
                raise InputError(f"{source}: the column {name} must hold numbers.") from error
    return np.where(np.abs(values) <= 1e300, values, np.nan)


def _mask_failed_runs(frame: pl.DataFrame, status: str, high: Floats) -> Bools:
    """Return a mask of the rows that failed by `status` or marker; set them to NaN in `high`."""
    failed = np.zeros(frame.height, dtype=bool)
    if status in frame:
        failed |= (
            frame[status].cast(pl.String).str.contains(_FAILED_STATUS).fill_null(False).to_numpy()
        )
    high[failed] = np.nan
    markers = np.column_stack([find_negative_markers(column) for column in high.T])
    high[markers] = np.nan
    return np.asarray(failed | markers.any(axis=1))


def _compute_group_means(groups: Ints, values: Floats) -> Floats:
    present = ~np.isnan(values)
    counts = np.bincount(groups, present)
    totals = np.bincount(groups, np.where(present, values, 0))
    return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)

"""Past sweeps: each instance's features, and the cost of each configuration on it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
import polars as pl

from manywatt.advisor.cost_tables import (
    drop_leading_counters,
    find_failure_markers,
    refuse_counter_column,
    unify_units,
)
from manywatt.arrays import AnyFloats, Bools, Ints
from manywatt.errors import InputError
from manywatt.files.stated_units import StatedUnits
from manywatt.files.table_trimming import drop_row_numbers
from manywatt.files.tables import match_columns, read_annotated_table
from manywatt.files.units import parse_unit_suffix

INSTANCE = "instance"
CONFIG_LIMIT = 5000

Loss = Literal["relative", "absolute"]
Table = pl.DataFrame | str | Path

MAX_COST = 1e100

_OPTIONAL_ROW_ARRAYS = ("work", "feature_costs", "is_presolved", "folds")


@dataclass(frozen=True, eq=False)
class Sweeps:
    """Rows are instances and columns configurations. Lower is better, and NaN is a failed run."""

    instances: pl.Series
    features: pl.DataFrame
    configs: tuple[str, ...]
    costs: AnyFloats
    loss: Loss
    work: AnyFloats | None = None  # the effort of running each configuration
    cutoff: float | None = None  # set where the costs are run times under this limit
    feature_costs: AnyFloats | None = None  # the time that each instance's features take
    is_presolved: Bools | None = None  # whether computing its features solves each instance
    folds: Ints | None = None  # the fold that tests each row; a negative one always trains
    source: str = "the features"
    origin: dict[str, Any] | None = None  # the settings of a built data set; models keep them
    feature_units: StatedUnits = field(default_factory=StatedUnits)

    def __len__(self) -> int:
        return len(self.instances)

    def select_rows(self, rows: Ints | Bools) -> Self:
        """Return the sweeps of `rows`, given as indices or as a mask."""
        rows = np.arange(len(self))[rows]
        optional = {name: getattr(self, name) for name in _OPTIONAL_ROW_ARRAYS}
        return replace(
            self,
            instances=self.instances[rows],
            features=self.features[rows],
            costs=self.costs[rows],
            **{name: values[rows] for name, values in optional.items() if values is not None},
        )

    def drop_features(self, features: Sequence[str]) -> Self:
        """Return the sweeps without the columns named in `features`."""
        table = match_columns(self.features, (), required=features, source=self.source)
        remaining_columns = [column for column in table if column.name not in features]
        if not remaining_columns:
            raise InputError(f"{self.source}: no feature is left.")
        return replace(self, features=pl.DataFrame(remaining_columns))

    def select_training_rows(self) -> Self:
        """Return the training side of a fixed split, or else all rows."""
        return self if self._is_training is None else self.select_rows(self._is_training)

    def select_test_rows(self) -> Self:
        """Return the test side of a fixed split, or else all rows."""
        return self if self._is_training is None else self.select_rows(~self._is_training)

    @property
    def _is_training(self) -> Bools | None:
        return None if self.folds is None or self.folds.min() >= 0 else self.folds < 0

    def compute_fingerprints(self) -> Ints:
        """Hash each row's name and best cost, so that a model can identify its training rows."""
        rows = zip(self.instances, np.fmin.reduce(self.costs, axis=1).tolist(), strict=True)
        digests = (hashlib.blake2b(ascii(row).encode(), digest_size=8).digest() for row in rows)
        return np.frombuffer(b"".join(digests), "<i8")

    def compute_advised_costs(self, picks: Ints) -> AnyFloats:
        """Return each instance's cost with its configuration in `picks`, plus its feature cost."""
        costs: AnyFloats = self.costs[np.arange(len(self)), picks]
        if self.is_presolved is not None:
            costs = np.where(self.is_presolved, 0.0, costs)
        return costs if self.feature_costs is None else costs + self.feature_costs

    @cached_property
    def losses(self) -> AnyFloats:
        """Each run's excess over its instance's best, as a fraction if the loss is relative.

        A failed run loses twice as much as the worst in its row, or as the table's 99th percentile
        if that is more. Where every run failed, no choice loses anything.
        """
        losses = compute_excess(self.costs, self.loss)
        failed = np.isnan(losses)
        if not failed.any():
            return losses
        positive = losses[losses > 0]
        high_loss = np.quantile(positive, 0.99) if positive.size else 1.0
        penalty = 2 * np.fmax(np.fmax.reduce(losses, axis=1), high_loss) * ~failed.all(axis=1)
        return np.where(failed, penalty[:, None], losses)


def read_sweeps(
    features: Table,
    costs: Table,
    *,
    work: Table | None = None,
    loss: Loss | None = None,
    cutoff: float | None = None,
    detect_markers: bool = True,
) -> Sweeps:
    """Join tables, given as files or frames, on their `instance` column.

    Args:
        features: A column for each feature.
        costs: A column for each configuration. An empty or infinite cost is a failed run, and so
            is a marker such as -1 among positive costs.
        work: Like `costs`: the effort of each run.
        loss: By default, the loss under which the instances weigh more evenly. "absolute" also
            confirms that costs of 0 or -1 which could be failure markers are real.
        cutoff: If given, the costs are run times under this limit.
        detect_markers: Whether to look for failure markers and row numbers among the costs.
    """
    cost_table, source, _ = _read_instance_table(costs, "the costs", is_numeric=True)
    instances = cost_table[INSTANCE]
    configs = tuple(cost_table.drop(INSTANCE).columns)
    if not 2 <= len(configs) <= CONFIG_LIMIT:
        raise InputError(
            f"{source}: needs a column for each of 2 to {CONFIG_LIMIT:,} configurations beside "
            f"{INSTANCE!r}, but has {len(configs):,}."
        )
    values = _extract_costs(cost_table, configs, source)
    if detect_markers:
        refuse_counter_column(cost_table.drop(INSTANCE), values, source)
        values[
            find_failure_markers(values, configs, source, trust_ambiguous=loss == "absolute")
        ] = np.nan
    if cutoff is not None:
        _check_cutoff(values, cutoff)
        values, loss = apply_par10(values, cutoff), loss or "absolute"
    feature_table, feature_source, feature_units = read_features(features)
    return Sweeps(
        instances=instances,
        features=select_instance_rows(feature_table, instances, feature_source).drop(INSTANCE),
        configs=configs,
        costs=values,
        loss=_choose_loss(values, loss, source),
        work=None if work is None else _read_work(work, instances, configs),
        cutoff=cutoff,
        source=feature_source,
        feature_units=feature_units,
    )


def read_features(
    table: Table, *, text_columns: Sequence[str] = (), numeric_columns: Sequence[str] = ()
) -> tuple[pl.DataFrame, str, StatedUnits]:
    """Return the table with its `instance` column as text, its name for messages and its units."""
    frame, source, units = _read_instance_table(
        table, "the features", text_columns=text_columns, numeric_columns=numeric_columns
    )
    if frame.width < 2:
        raise InputError(f"{source}: has no column beside {INSTANCE!r}.")
    return frame, source, units


def select_instance_rows(table: pl.DataFrame, instances: pl.Series, source: str) -> pl.DataFrame:
    """Return the row of `table` for each of `instances`, in their order."""
    missing = instances.filter(~instances.is_in(table[INSTANCE].implode()))
    if len(missing):
        others = f", nor for {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise InputError(f"{source}: has no row for instance {missing[0]!r}{others}.")
    return instances.to_frame(INSTANCE).join(table, on=INSTANCE, how="left", maintain_order="left")


def apply_par10(times: AnyFloats, cutoff: float) -> AnyFloats:
    """Return `times`, with NaN and values of at least `cutoff` replaced by `10 * cutoff`."""
    return np.where(times < cutoff, times, 10 * cutoff)


def _check_cutoff(times: AnyFloats, cutoff: float) -> None:
    if not 0 < cutoff < MAX_COST:
        raise InputError(f"The cutoff must be a positive time, but is {cutoff}.")
    if not (times < cutoff).any():
        raise InputError(
            f"No run ends within the cutoff of {cutoff:g}. Give it in the costs' unit."
        )


def _read_instance_table(
    table: Table,
    name: str,
    *,
    is_numeric: bool = False,
    text_columns: Sequence[str] = (),
    numeric_columns: Sequence[str] = (),
) -> tuple[pl.DataFrame, str, StatedUnits]:
    units = StatedUnits()
    if isinstance(table, pl.DataFrame):
        frame, source = match_columns(table, (), required=[INSTANCE], source=name), name
        frame = drop_row_numbers(frame, keep=[*text_columns, *numeric_columns])
    else:
        annotated = read_annotated_table(
            table,
            required=[INSTANCE],
            text_columns=[INSTANCE, *text_columns],
            numeric_columns=numeric_columns,
            rest_numeric=is_numeric,
            get_unit=(lambda name: None) if is_numeric else parse_unit_suffix,
            label_column=INSTANCE,
        )
        frame, source, units = annotated.frame, str(table), StatedUnits.from_table(annotated)
    if is_numeric:
        frame = unify_units(drop_leading_counters(frame, INSTANCE), units.columns, source)
    names = frame[INSTANCE].cast(pl.String)
    if names.has_nulls():
        raise InputError(
            f"{source}, data row {names.is_null().arg_true()[0] + 1}: has no instance."
        )
    if len(duplicate_rows := (~names.is_first_distinct()).arg_true()):
        raise InputError(
            f"{source}, data row {duplicate_rows[0] + 1}: instance {names[duplicate_rows[0]]!r} "
            "already has a row."
        )
    return frame.with_columns(names), source, units


def extract_matrix(table: pl.DataFrame, names: Sequence[str], source: str) -> AnyFloats:
    """Return the columns in `names` as a matrix, with NaN for an empty cell."""
    columns = [table.get_column(name) for name in names]
    for column in columns:
        if not column.dtype.is_numeric() and column.null_count() < len(column):
            raise InputError(f"{source}: column {column.name!r} needs numbers.")
    return np.column_stack([column.cast(pl.Float64).to_numpy() for column in columns])


def _extract_costs(table: pl.DataFrame, configs: Sequence[str], source: str) -> AnyFloats:
    values = extract_matrix(table, configs, source)
    values[values >= MAX_COST] = np.nan
    _refuse_cells(values <= -MAX_COST, "the cost is -1e100 or less", configs, source)
    if np.isnan(values).all():
        raise InputError(f"{source}: holds no run that succeeded.")
    return values


def _read_work(work: Table, instances: pl.Series, configs: Sequence[str]) -> AnyFloats:
    table, source, _ = _read_instance_table(work, "the work", is_numeric=True)
    table = match_columns(table, (), required=configs, source=source)
    values = extract_matrix(table, configs, source)
    is_valid = (values > 0) & (values < MAX_COST)
    _refuse_cells(~is_valid, "work must be a positive number", configs, source)
    return extract_matrix(select_instance_rows(table, instances, source), configs, source)


def _refuse_cells(invalid: Bools, cause: str, configs: Sequence[str], source: str) -> None:
    if invalid.any():
        row, column = np.argwhere(invalid)[0]
        raise InputError(f"{source}, data row {row + 1}, column {configs[column]!r}: {cause}.")


def _choose_loss(costs: AnyFloats, requested: Loss | None, source: str) -> Loss:
    """Return `requested`, or else the loss that weights the rows of `costs` more evenly."""
    if requested not in (None, *get_args(Loss)):
        raise InputError(f"The loss must be 'relative' or 'absolute', but is {requested!r}.")
    positive = np.nanmin(costs) > 1 / MAX_COST
    if requested == "relative" and not positive:
        raise InputError(f"{source}: a relative loss needs positive costs. Use the absolute loss.")
    if requested or not positive:
        return requested or "absolute"

    def compute_evenness(loss: Loss) -> float:
        """Return the fraction of the total loss that is outside the top decile of rows."""
        # The median, so that a very poor configuration or an outlier does not decide.
        losses = compute_excess(costs[~np.isnan(costs).all(axis=1)], loss)
        row_losses = np.sort(np.nanmedian(losses, axis=1))
        return float(row_losses[: len(row_losses) * 9 // 10].sum() / (row_losses.sum() or 1))

    return (
        "absolute"
        if compute_evenness("absolute") > 1.5 * compute_evenness("relative")
        else "relative"
    )


def compute_excess(costs: AnyFloats, loss: Loss) -> AnyFloats:
    """Return each cost's excess over the minimum of its row."""
    best = np.fmin.reduce(costs, axis=1, keepdims=True)
    excess: AnyFloats = (costs - best) / best if loss == "relative" else costs - best
    return excess

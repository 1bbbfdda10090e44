"""ASlib scenarios (Bischl et al., Artificial Intelligence 237, 2016)."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
import polars as pl
import yaml
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from manywatt.advisor.arff import read_arff
from manywatt.advisor.sweeps import (
    CONFIG_LIMIT,
    INSTANCE,
    Sweeps,
    apply_par10,
    extract_matrix,
    read_sweeps,
    select_instance_rows,
)
from manywatt.arrays import AnyFloats, Ints
from manywatt.errors import InputError
from manywatt.files.settings import validate_settings
from manywatt.files.tables import match_columns
from manywatt.files.text import MEGABYTE, read_text

SCENARIO = "description.txt"

_ID = "instance_id"
_KEYS = (_ID, "repetition")
_Item = TypeVar("_Item")


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value] if value not in (None, "") else []


_OneOrMore = Annotated[list[_Item], BeforeValidator(_wrap_in_list)]


class _Section(BaseModel):
    """A YAML mapping whose keys match in any letter case. Unknown keys are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _lowercase_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            raise ValueError("must be a mapping of keys to values")
        return {str(key).lower(): value for key, value in values.items()}


class _FeatureStep(_Section):
    provides: _OneOrMore[str] = []
    requires: _OneOrMore[str] = []


class _Description(_Section):
    """The keys of `description.txt` that are used. Of several measures, the first is used."""

    performance_measures: _OneOrMore[str] = Field(min_length=1)
    performance_type: _OneOrMore[str] = Field(min_length=1)
    maximize: _OneOrMore[bool] = Field(min_length=1)
    algorithm_cutoff_time: float | str | None = Field(None, union_mode="left_to_right")
    features_cutoff_time: float | str | None = Field(None, union_mode="left_to_right")
    default_steps: _OneOrMore[str]
    feature_steps: dict[str, _FeatureStep]


def read_aslib(directory: str | Path) -> Sweeps:
    """Read a scenario with its default feature steps, their costs and its own folds.

    Run times become PAR10, a measure to be maximised is negated, and repetitions are averaged.
    """
    directory = Path(directory)
    description = _read_description(directory / SCENARIO)
    cutoff = _get_cutoff(description, directory / SCENARIO)
    steps = _resolve_default_steps(description, directory / SCENARIO)
    costs = _read_runs(directory / "algorithm_runs.arff", description, cutoff)
    features_path = directory / "feature_values.arff"
    features = select_instance_rows(
        _read_features(features_path, description, steps), costs[INSTANCE], str(features_path)
    )
    sweeps = read_sweeps(features, costs, loss="absolute", detect_markers=False)
    folds = _read_folds(directory / "cv.arff", sweeps.instances)
    sweeps = replace(sweeps, cutoff=cutoff, folds=folds, source=str(features_path))
    if cutoff is None:
        return sweeps
    statuses = _read_step_statuses(directory / "feature_runstatus.arff", steps, sweeps.instances)
    costs_path = directory / "feature_costs.arff"
    if costs_path.exists():
        step_costs = _read_step_costs(costs_path, steps, sweeps.instances)
        if isinstance(description.features_cutoff_time, float):
            is_cut_off = np.isnan(step_costs) & (statuses == "timeout")
            step_costs[is_cut_off] = description.features_cutoff_time
        sweeps = replace(sweeps, feature_costs=np.nansum(step_costs, axis=1))
    return replace(sweeps, is_presolved=(statuses == "presolved").any(axis=1))


def _resolve_default_steps(description: _Description, path: Path) -> list[str]:
    """Return the default steps, and all that they require directly or indirectly."""
    steps = list(dict.fromkeys(description.default_steps))
    for step in steps:
        if step not in description.feature_steps:
            raise InputError(f"{path}: the step {step!r} is used, but is not in feature_steps.")
        steps += sorted(set(description.feature_steps[step].requires).difference(steps))
    return steps


def _read_description(path: Path) -> _Description:
    try:
        values = yaml.safe_load(read_text(path, limit_bytes=4 * MEGABYTE))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from error
    return validate_settings(values, _Description, source=str(path))


def _get_cutoff(description: _Description, path: Path) -> float | None:
    if description.performance_type[0].lower() != "runtime":
        return None
    cutoff = description.algorithm_cutoff_time
    if not isinstance(cutoff, float) or not 0 < cutoff < 1e99:
        raise InputError(f"{path}: algorithm_cutoff_time must be positive, but is {cutoff!r}.")
    return cutoff


def _read_runs(path: Path, description: _Description, cutoff: float | None) -> pl.DataFrame:
    measure = description.performance_measures[0]
    names = [_ID, "algorithm", "runstatus"]
    if measure.casefold() in names:
        raise InputError(f"{path}: {measure!r} cannot be the performance measure.")
    runs = read_arff(path, required=[*names, measure], text=names)
    cost = -pl.col(measure) if description.maximize[0] else pl.col(measure)
    if cutoff is not None:
        cost = pl.when(pl.col("runstatus").str.to_lowercase() == "ok").then(cost)
    runs = runs.select(pl.col(_ID).alias(INSTANCE), "algorithm", cost=cost)
    algorithm_count = runs["algorithm"].n_unique()
    if not 2 <= algorithm_count <= CONFIG_LIMIT or INSTANCE in runs["algorithm"]:
        raise InputError(
            f"{path}: needs 2 to {CONFIG_LIMIT:,} algorithms, none called {INSTANCE!r}, "
            f"but has {algorithm_count:,}."
        )
    _refuse_case_variants(runs, path)
    if cutoff is not None:
        runs = runs.with_columns(cost=apply_par10(runs["cost"].to_numpy(), cutoff))
    costs = runs.pivot("algorithm", index=INSTANCE, aggregate_function="mean", sort_columns=True)
    return (
        costs if cutoff is None else costs.fill_null(float(apply_par10(np.array(np.inf), cutoff)))
    )


def _refuse_case_variants(runs: pl.DataFrame, path: Path) -> None:
    """Refuse two spellings of one algorithm, each of which would lack the other's runs."""
    groups = runs.group_by(pl.col("algorithm").str.to_lowercase().alias("key")).agg(
        pl.col("algorithm").unique().sort(),
        pair_count=pl.struct(INSTANCE, "algorithm").n_unique(),
        instance_count=pl.col(INSTANCE).n_unique(),
    )
    for _, names, pair_count, instance_count in groups.sort("key").iter_rows():
        if pair_count < len(names) * instance_count:
            raise InputError(
                f"{path}: {names[0]!r} and {names[1]!r} may be one algorithm. Use one spelling."
            )


def _read_features(path: Path, description: _Description, steps: list[str]) -> pl.DataFrame:
    provided = {*description.feature_steps[step].provides for step in steps}
    table = match_columns(_read_instance_values(path), provided, source=str(path))
    names = [name for name in table.columns[1:] if name in provided]
    if not names:
        raise InputError(f"{path}: has none of the features that the default steps provide.")
    return table[[INSTANCE, *names]]


def _read_step_costs(path: Path, steps: list[str], instances: pl.Series) -> AnyFloats:
    """Return `[instance, step]`, with NaN where a step did not finish."""
    table = select_instance_rows(_read_instance_values(path), instances, str(path))
    return extract_matrix(
        match_columns(table, (), required=steps, source=str(path)), steps, str(path)
    )


def _read_step_statuses(path: Path, steps: list[str], instances: pl.Series) -> NDArray[np.str_]:
    """Return `[instance, step]`, with "ok" for a step that has no status."""
    statuses = np.full((len(instances), len(steps)), "ok", dtype="U16")
    if path.exists():
        table = select_instance_rows(_read_instance_values(path), instances, str(path))
        table = match_columns(table, steps, source=str(path))
        for index, step in enumerate(steps):
            if step in table.columns:
                statuses[:, index] = table[step].cast(pl.String).fill_null("ok").str.to_lowercase()
    return statuses


def _read_folds(path: Path, instances: pl.Series) -> Ints | None:
    if not path.exists():
        return None
    rows = read_arff(path, required=[_ID, "fold"], text=[_ID])
    rows = match_columns(rows, ["repetition"], source=str(path))
    if "repetition" in rows.columns:
        rows = rows.sort("repetition", maintain_order=True)
    first_repetition = rows.unique(_ID, keep="first")
    table = first_repetition.select(pl.col(_ID).alias(INSTANCE), "fold")
    folds = select_instance_rows(table, instances, str(path))["fold"]
    if folds.has_nulls():
        raise InputError(f"{path}: instance {instances.filter(folds.is_null())[0]!r} has no fold.")
    return np.unique(folds.to_numpy(), return_inverse=True)[1]


def _read_instance_values(path: Path) -> pl.DataFrame:
    """Return a row for each instance, with the mean or the mode of its repetitions."""
    table = read_arff(path, required=_KEYS, text=_KEYS).drop("repetition", INSTANCE, strict=False)
    groups = table.rename({_ID: INSTANCE}).group_by(INSTANCE, maintain_order=True)
    return groups.agg(
        pl.selectors.numeric().mean(), pl.selectors.string().drop_nulls().mode().sort().first()
    )[[INSTANCE, *table.drop(_ID).columns]]

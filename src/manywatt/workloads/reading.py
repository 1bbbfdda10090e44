"""From compiler reports, models and side tables to one table of features."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from manywatt.errors import InputError
from manywatt.files.text import MEGABYTE, read_bytes, read_text
from manywatt.progress import Progress, ignore_progress
from manywatt.workloads.compiler_output import CompilerOutput, parse_compiler_output
from manywatt.workloads.features import (
    METADATA_COLUMNS,
    PUBLISHED_FEATURES,
    PUBLISHED_OPERATORS,
    FeatureValue,
    format_count_column,
)
from manywatt.workloads.joining import join_reports
from manywatt.workloads.report import ModelReport, ReportKind
from manywatt.workloads.side_table import read_side_table, validate_features
from manywatt.workloads.tflite_model import parse_tflite

_MODEL_LIMIT_BYTES = 2048 * MEGABYTE
_TEXT_LIMIT_BYTES = 64 * MEGABYTE
_MAX_OPERATORS = 1000
_EXTRA_FEATURES = ("compiled_size_bytes", "tpu_subgraphs")
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq")
_TABLE_HEADER = re.compile(r"^ *model[ \t,;]+inference_time", re.IGNORECASE | re.MULTILINE)

_Row = dict[str, FeatureValue]


@dataclass(frozen=True)
class WorkloadTable:
    table: pl.DataFrame
    """A row for each model. A feature that is not known is null."""
    problems: list[str]
    """Failed compilations, and rows of side tables that were not used."""


def read_workloads(
    files: Iterable[str | Path],
    *,
    given: Mapping[str, FeatureValue] | None = None,
    skip_failed: bool = False,
    progress: Progress = ignore_progress,
) -> WorkloadTable:
    """Join console output, `.log` files, `.tflite` files and side tables by model.

    Args:
        files: The paths to read. Rows follow the first side table that lists every model, or
            else the order of these paths.
        given: Feature values for every model that lacks them.
        skip_failed: List a file that shows only failed compilations in `problems`, instead of
            raising `InputError`.
        progress: Called with the stage's name, the count of files read and their total.
    """
    defaults = validate_features(dict(given or {}), "the options")
    paths = list(dict.fromkeys(map(Path, files)))
    reports: list[ModelReport] = []
    problems: list[str] = []
    tables: list[Path] = []
    for file_count, path in enumerate(paths, start=1):
        if (output := _read_reports(path)) is None:
            tables.append(path)
        elif output.reports or skip_failed:
            reports += output.reports
            problems += output.failures
        else:
            raise InputError(output.failures[-1])
        progress("Reading reports", file_count, len(paths))

    rows = _build_rows(join_reports(reports))
    table_orders = []
    for path in tables:
        names = _merge_side_table(rows, path, adds_models=not reports)
        table_orders.append(list(dict.fromkeys(name for name in names if name in rows)))
        if unmatched := [name for name in names if name not in rows]:
            problems.append(_describe_unmatched_rows(path, unmatched))
    if not rows:
        raise InputError(" ".join(["No compiled model was found.", *problems[:1]]))
    # A side table lists the measurements, so an unnamed stack of maps has its order.
    order = next((names for names in table_orders if len(names) == len(rows)), list(rows))
    return WorkloadTable(_build_frame([defaults | rows[name] for name in order]), problems)


def _read_reports(path: Path) -> CompilerOutput | None:
    """Parse the reports in `path`, or return None if it is a side table."""
    if path.is_dir():
        raise InputError(f"{path}: is a directory. Name the files in it, as in {path / '*'}.")
    if path.suffix.lower() in (".tflite", ".lite"):
        data = read_bytes(path, limit_bytes=_MODEL_LIMIT_BYTES)
        return CompilerOutput([parse_tflite(data, path)], [])
    if path.suffix.lower() in _TABLE_SUFFIXES:
        return None
    text = read_text(path, limit_bytes=_TEXT_LIMIT_BYTES)
    output = parse_compiler_output(text, path)
    if output.reports or output.failures:
        return output
    if _TABLE_HEADER.search(text):
        return None
    if "edge tpu compiler version" in text.lower():
        raise InputError(f"{path}: the compiler's output is truncated before any model's report.")
    raise InputError(f"{path}: holds neither edgetpu_compiler's output nor an operator table.")


def _build_rows(groups: list[list[ModelReport]]) -> dict[str, _Row]:
    """Key each row by its model's name, plus its file if different models share that name."""
    operators = {operator for group in groups for report in group for operator in report.operators}
    if len(operators) > _MAX_OPERATORS:
        raise InputError(f"The files name over {_MAX_OPERATORS:,} kinds of operator.")
    operators.update(PUBLISHED_OPERATORS)
    name_counts, location_counts, rows = (
        Counter(group[0].model for group in groups),
        Counter[str](),
        {},
    )
    for group in groups:
        name, location = group[0].model, f"{group[0].model} ({group[0].path}"
        location_counts[location] += 1
        if name_counts[name] > 1:
            name = (
                f"{location})"
                if location_counts[location] == 1
                else f"{location}, {location_counts[location]})"
            )
        rows[name] = {"model": name} | _merge_reports(group, operators)
    return rows


def _merge_reports(group: list[ModelReport], operators: set[str]) -> _Row:
    row: _Row = {}
    for report in sorted(group, key=lambda report: report.kind):
        row |= report.values
    operator_report = max(
        group, key=lambda report: (report.lists_every_operator, sum(report.operators.values()))
    )
    for operator in (
        operators if operator_report.lists_every_operator else operator_report.operators
    ):
        row[format_count_column(operator)] = operator_report.operators.get(operator, 0)
    total, cpu_count = row.get("total_ops"), row.get("cpu_ops")
    if isinstance(total, int) and isinstance(cpu_count, int) and cpu_count <= total:
        row.setdefault("tpu_ops", total - cpu_count)
    truncations = [
        f"{report.path} is truncated: {report.truncation}" for report in group if report.truncation
    ]
    hides_operators = not operator_report.operators and group[-1].kind is ReportKind.COMPILED_MODEL
    hints = [
        f"{group[-1].path}: a compiled model hides its operators; add its .log"
    ] * hides_operators
    hints += [
        f"{group[0].path}: a later compilation overwrote {path}, so it is not used for this row"
        for path in group[0].overwritten_files
    ]
    return row | {
        "report_status": "truncated" if truncations else "complete",
        "report_note": "; ".join(truncations + hints) or None,
        "report_files": "; ".join(str(report.path) for report in group),
    }


def _merge_side_table(rows: dict[str, _Row], path: Path, *, adds_models: bool) -> list[str]:
    """Add the table's features to `rows`, and return its model names as `rows` spells them."""
    names, spellings = [], {name.casefold(): name for name in rows}
    if len(spellings) < len(rows):  # some names differ only in letter case
        spellings = {}
    for table_name, values in read_side_table(path).items():
        name = spellings.get(table_name.casefold(), table_name)
        names.append(name)
        if adds_models:
            metadata: _Row = {"report_status": "none", "report_files": str(path)}
            rows.setdefault(name, {"model": name} | metadata)
        if name not in rows:
            continue
        for feature, value in values.items():
            if (existing := rows[name].setdefault(feature, value)) != value:
                raise InputError(
                    f"{path}: gives {name} the {feature} {value}, but it is {existing} in "
                    f"{rows[name]['report_files']}."
                )
    return names


def _describe_unmatched_rows(path: Path, names: list[str]) -> str:
    suffix = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"{path}: these rows match no model, or several: {', '.join(names[:3])}{suffix}."


def _build_frame(rows: list[_Row]) -> pl.DataFrame:
    leading_columns = ["model", *PUBLISHED_FEATURES, *_EXTRA_FEATURES]
    extra_columns = sorted(
        {name for row in rows for name in row} - {*leading_columns, *METADATA_COLUMNS}
    )
    columns = (
        pl.Series(name, [row.get(name) for row in rows], strict=False)
        for name in (*leading_columns, *extra_columns, *METADATA_COLUMNS)
    )
    frame = pl.DataFrame(list(columns)).cast(
        dict.fromkeys(("pooling_mode", *METADATA_COLUMNS), pl.String)
    )
    return frame.cast({pl.Null: pl.Float64})

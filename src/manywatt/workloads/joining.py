"""Grouping of the reports that describe the same model.

Names are ambiguous, since many models are called `model.tflite`: the reports must also agree on
every value that both contain, and reports in the same directory are matched first.
"""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from manywatt.workloads.report import ModelReport, ReportKind, parse_model_name

_SIZE_TOLERANCE = 0.006  # the compiler prints sizes to two decimals, so 1.005 MiB as 1.00
_MTIME_TOLERANCE_S = 2.0  # a copy or a checkout writes its files in no meaningful order
_JOIN_ORDER = (ReportKind.CONSOLE, ReportKind.LOG, ReportKind.MODEL, ReportKind.COMPILED_MODEL)

ReportGroup = list[ModelReport]


def join_reports(reports: Iterable[ModelReport]) -> list[ReportGroup]:
    """Return a group of reports for each compiled model, in the order of their first files."""
    reports = list({repr(report): report for report in reports}.values())
    groups: list[ReportGroup] = []
    for kind in _JOIN_ORDER:
        unmatched = _join_by_directory(
            [report for report in reports if report.kind is kind], groups
        )
        groups += [[report] for report in _join_by_name(unmatched, groups)]
    path_index = {report.path: index for index, report in reversed(list(enumerate(reports)))}

    def find_first_index(group: ReportGroup) -> int:
        paths = *group[0].overwritten_files, *(report.path for report in group)
        return min(path_index[path] for path in paths)

    return sorted(groups, key=find_first_index)


def _join_by_directory(reports: list[ModelReport], groups: list[ReportGroup]) -> list[ModelReport]:
    """Add `reports`, all of one kind, to groups in their directory. Return the unmatched ones."""
    groups_by_location = defaultdict(list)
    for group in groups:
        for location in _list_locations(group):
            groups_by_location[location].append(group)
    unmatched = []
    for report in reports:
        candidates = groups_by_location[report.model, _get_directory(report.path)]
        if report.kind is ReportKind.LOG and len(candidates) == 1:
            report = _detect_truncation(report, candidates[0][0])
        matches = [group for group in candidates if _is_compatible(report, group)]
        if not matches:
            unmatched.append(report)
            continue
        latest = _find_latest_compilation(matches)
        for group in matches:
            if _has_same_file(report.kind, group[0], latest):
                group.append(report)
            else:
                group[0].overwritten_files.append(report.path)
    return unmatched


def _join_by_name(reports: list[ModelReport], groups: list[ReportGroup]) -> list[ModelReport]:
    """Add `reports`, all of one kind, where the match is one to one. Return the unmatched ones."""
    groups_by_name = defaultdict(list)
    for group in groups:
        if reports and group[-1].kind is not reports[0].kind:
            for name in {name for name, _ in _list_locations(group)}:
                groups_by_name[name].append(group)
    matches = [
        [group for group in groups_by_name[report.model] if _is_compatible(report, group)]
        for report in reports
    ]
    match_counts = Counter(id(group) for candidates in matches for group in candidates)
    unmatched = []
    for report, candidates in zip(reports, matches, strict=True):
        if len(candidates) == 1 and match_counts[id(candidates[0])] == 1:
            candidates[0].append(report)
        else:
            unmatched.append(report)
    return unmatched


def _find_latest_compilation(groups: list[ReportGroup]) -> ModelReport:
    """Order by the files' modification times, and equal times by the order of `groups`."""
    mtimes_s = [group[0].path.stat().st_mtime for group in groups]
    cutoff_s = max(mtimes_s) - _MTIME_TOLERANCE_S
    return [
        group[0] for group, mtime_s in zip(groups, mtimes_s, strict=True) if mtime_s >= cutoff_s
    ][-1]


def _has_same_file(kind: ReportKind, compilation: ModelReport, latest: ModelReport) -> bool:
    """Whether the file of this `kind` that `latest` left also describes `compilation`.

    Operator counts follow from the input model. The image shape does not change that model's size.
    """
    if kind is ReportKind.LOG and "model_size_bytes" in latest.values:
        return compilation.values.get("model_size_bytes") == latest.values["model_size_bytes"]
    return compilation.values == latest.values


def _get_directory(path: Path) -> str:
    return os.path.abspath(path.parent)  # noqa: PTH100 - normalises ".." without file system calls


def _list_locations(group: ReportGroup) -> set[tuple[str, str]]:
    """Return each of the model's names, with each directory that its files may be in."""
    referenced = [*report.referenced_files for report in group]
    names = {group[0].model, *(parse_model_name(file.name) for file in referenced)}
    directories = {
        _get_directory(file) for file in (*referenced, *(member.path for member in group))
    }
    return {(name, directory) for name in names for directory in directories}


def _detect_truncation(log: ModelReport, console: ModelReport) -> ModelReport:
    """Return `log`, marked as truncated if it lists fewer operations than `console` counts."""
    listed_count, total = sum(log.operators.values()), int(console.values.get("total_ops") or 0)
    if listed_count >= total or log.compiler_version != console.compiler_version:
        return log
    truncation = f"the operator table stops after {listed_count} of {total} operations"
    return replace(log, values={}, lists_every_operator=False, truncation=truncation)


def _is_compatible(report: ModelReport, group: ReportGroup) -> bool:
    return all(other.kind is not report.kind and _are_consistent(report, other) for other in group)


def _are_consistent(first: ModelReport, second: ModelReport) -> bool:
    if len({first.compiler_version, second.compiler_version} - {""}) > 1:
        return False
    for name in first.values.keys() & second.values.keys():
        tolerance = _SIZE_TOLERANCE if name.endswith("_bytes") else 0
        if not math.isclose(first.values[name], second.values[name], rel_tol=tolerance):
            return False
    return _includes_operators(first, second) and _includes_operators(second, first)


def _includes_operators(superset: ModelReport, subset: ModelReport) -> bool:
    return not superset.lists_every_operator or all(
        count <= superset.operators.get(operator, 0) for operator, count in subset.operators.items()
    )

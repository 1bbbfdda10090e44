"""Read a run's metrics, or the cause of its failure, from what it printed and wrote."""

import contextlib
import json
import mmap
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from manywatt.errors import InputError
from manywatt.explore.outcomes import Outcome
from manywatt.explore.parameters import Value
from manywatt.explore.study import STREAM_FILES, MetricRule
from manywatt.files.tables import read_table
from manywatt.files.text import read_text

TAIL_BYTES = 2**20

_ERROR_LINE = re.compile(r"(?i)(?<!\b0 )(?<!no )(error|fatal|panic|abort|exception|fail|assert)")
_JSON_STEP = re.compile(r"""\[["']([^"']*)["']\]|([^.\[\]]+)""")
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3}){2,}(\.\d*)?|[-+]?\d{1,3}(,\d{3})+\.\d*")


def find_failure_cause(run_directory: Path) -> str:
    """Return the last error lines of the logs in `run_directory`, or else their last lines."""
    streams = [
        _read_last_lines(run_directory / STREAM_FILES[stream_name])
        for stream_name in ("stderr", "stdout")
    ]
    errors = [list(filter(_ERROR_LINE.search, lines)) for lines in streams]
    # Standard error's last line may be a cause without any of the usual words.
    selected_lines = [errors[0] or streams[0], errors[1] or ([] if errors[0] else streams[1])]
    return " | ".join(f"{lines[-1].strip():.200}" for lines in selected_lines if lines)


def parse_last_line(run_directory: Path) -> Outcome:
    """Parse the last line of standard output in `run_directory` as a JSON object of metrics."""
    line = "".join(_read_last_lines(run_directory / STREAM_FILES["stdout"])[-1:])
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(metrics := json.loads(line), dict):
            return Outcome.from_metrics(metrics)
    detail = f"the last line is no JSON object of at most 1 MB: {line!r:.200}"
    cause = find_failure_cause(run_directory)
    return Outcome(
        failure="failed", detail=detail if cause in line else f"{detail}. Output: {cause}"
    )


def extract_metrics(
    rules: Mapping[str, MetricRule], paths: Mapping[str, Path | None], run_directory: Path
) -> Outcome:
    """Apply each rule to its file in `paths`, where None means that the run did not write it."""
    metrics: dict[str, Any] = dict(parse_last_line(run_directory).metrics)
    causes = []
    for name, rule in rules.items():
        try:
            metrics[name] = _extract_value(rule, paths[name])
        except InputError as error:
            metrics[name] = None
            causes.append(str(error).replace(f"{run_directory}{os.sep}", "").rstrip("."))
    if causes and (cause := find_failure_cause(run_directory)):
        causes = [*causes[:3], f"output: {cause}"]
    outcome = Outcome.from_metrics(metrics)
    return Outcome(outcome.metrics, None, "; ".join(dict.fromkeys(causes)), outcome.unusable)


def parse_value(text: str) -> Value:
    """Parse `text` as a number or a Boolean, or else return it. An ambiguous `1,500` is text."""
    text = text.strip()
    for convert in (int, float):
        with contextlib.suppress(ValueError):
            return convert(text.replace(",", "") if _GROUPED_NUMBER.fullmatch(text) else text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _extract_value(rule: MetricRule, path: Path | None) -> Any:
    if path is None or not path.is_file():
        raise InputError(f"the run did not write {rule.file}")
    if rule.regex is not None:
        return _search_file(rule.regex, path)
    if rule.column is not None:
        cells = read_table(path, required=[rule.column])[rule.column]
        if abs(rule.row) > len(cells):
            raise InputError(f"{path} has {len(cells)} rows, and so no row {rule.row}")
        value = cells[rule.row - (rule.row > 0)]
    else:
        value = _follow_json_path(rule.json_path or "", path)
    return parse_value(value) if isinstance(value, str) else value


def _search_file(pattern: str, path: Path) -> Value:
    """Return the value of the last match of `pattern` in `path`, which is memory-mapped."""
    text = None
    if path.stat().st_size:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            for match in re.finditer(pattern.encode(), data, re.MULTILINE):
                text = match[1]
    if text is None:
        raise InputError(f"nothing in {path} matches '{pattern}'")
    return parse_value(text.decode(errors="replace"))


def _follow_json_path(json_path: str, path: Path) -> Any:
    """Return the value at `json_path` in the JSON in `path`, or in its last line."""
    text = read_text(path)
    for document in (text, text.strip().rpartition("\n")[2]):
        with contextlib.suppress(ValueError, RecursionError):
            node = json.loads(document)
            break
    else:
        raise InputError(f"neither {path} nor its last line is JSON")
    if isinstance(node, dict) and json_path in node:
        return node[json_path]
    for quoted, plain in _JSON_STEP.findall(json_path.removeprefix("$")):
        try:
            node = node[int(plain)] if isinstance(node, list) else node[quoted or plain]
        except LookupError, TypeError, ValueError:
            raise InputError(f"{path} has no {quoted or plain!r} on the path {json_path}") from None
    if isinstance(node, dict | list):
        raise InputError(f"{json_path} in {path} is an object or a list, not a value")
    return node


def _read_last_lines(path: Path) -> list[str]:
    """Return the non-empty lines in the last `TAIL_BYTES` of `path`; none if it is missing."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
        lines = file.read(TAIL_BYTES).splitlines()
        return [
            line.decode("utf-8-sig", errors="replace") for line in lines[-1000:] if line.strip()
        ]
    return []

"""The console output and the `.log` of `edgetpu_compiler` 1.0 to 16, including pasted copies."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from manywatt.errors import InputError
from manywatt.workloads.report import ModelReport, ReportKind, parse_model_name

_SIZE_LABELS = {
    "input size": "model_size_bytes",
    "output size": "compiled_size_bytes",
    "on-chip memory used for caching model parameters": "onchip_mem_used_bytes",
    "on-chip memory remaining for caching model parameters": "onchip_mem_remain_bytes",
    "on-chip memory available for caching model parameters": "available_bytes",
    "off-chip memory used for streaming uncached model parameters": "offchip_mem_used_bytes",
}
_COUNT_LABELS = {
    "number of edge tpu subgraphs": "tpu_subgraphs",
    "total number of operations": "total_ops",
    "number of operations that will run on edge tpu": "tpu_ops",
    "number of operations that will run on cpu": "cpu_ops",
}
_REQUIRED_FIELDS = {*_SIZE_LABELS.values(), "tpu_subgraphs", "total_ops"} - {"available_bytes"}
_UNIT_BYTES = {"b": 1, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_MAPPED = "mapped to edge tpu"
_MAX_LINE_LENGTH = 4096

_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_COMMAND = re.compile(r"edgetpu_compiler .*\.tflite")
_VERSION = re.compile(r"edge tpu compiler version ?(\S*)", re.IGNORECASE)
_SIZE = re.compile(r"([0-9]{1,12}(?:[.,][0-9]{1,6})?) ?([kmg]ib|b)", re.IGNORECASE)
_ROW = re.compile(r"([A-Z][A-Z0-9_]*) ([0-9]{1,9}) ([A-Za-z].*)")
_KNOWN_STATUS = re.compile(r"mapped to|operation |more than one|tensor |filter, ", re.IGNORECASE)
_FAILURE = re.compile(r"compilation failed|internal compiler error|invalid model", re.IGNORECASE)


@dataclass(frozen=True)
class CompilerOutput:
    reports: list[ModelReport]
    failures: list[str]
    """Compilations that failed and were not retried successfully later in the file."""


@dataclass
class _ReportState:
    """The state of one model's report during parsing."""

    report: ModelReport
    line_number: int
    numbers: dict[str, int] = field(default_factory=dict)
    operators: Counter[str] = field(default_factory=Counter)
    mapped_count: int = 0
    has_table: bool = False
    has_fallback_notice: bool = False
    has_closing_line: bool = False
    has_partial_line: bool = False


def parse_compiler_output(text: str, path: Path) -> CompilerOutput:
    parser = _OutputParser(path)
    *lines, last_line = (_normalize_line(line) for line in text.split("\n"))
    for parser.line_number, line in enumerate(lines, start=1):
        parser.parse_line(line)
    parser.line_number += 1
    parser.parse_last_line(last_line)
    reports = [_build_report(state) for state in parser.states]
    if parser.awaits_exit_status and reports and not reports[-1].truncation:
        reports[-1].truncation = "the output stops before the compiler's last line"
    return CompilerOutput(reports, list(parser.failures.values()))


def _normalize_line(line: str) -> str:
    return " ".join(_ANSI_ESCAPE.sub("", line[:_MAX_LINE_LENGTH]).split()).lstrip("> ")


class _OutputParser:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.line_number = 0
        self.states: list[_ReportState] = []
        self.failures: dict[str, str] = {}
        """By model, or by run where the output names no model."""
        self.awaits_exit_status = False
        self._current: _ReportState | None = None
        self._version = ""
        self._next_model = ""
        self._model = ""
        self._run_line = 0

    def parse_line(self, line: str) -> None:
        label, _, value = (part.strip() for part in line.lower().partition(":"))
        if version := _VERSION.search(line):
            self._current, self._version, self._run_line = None, version[1], self.line_number
            self._model, self._next_model = self._next_model, ""
        elif _COMMAND.search(line):
            self._next_model = parse_model_name(line[: line.rindex(".tflite")].split()[-1])
        elif _FAILURE.match(line) or label == "model not quantized":
            self._record_failure(line)
        elif label.startswith(("started a compilation", "compilation succeeded")):
            self._current, self.awaits_exit_status = None, label.startswith("started")
        elif label == "input model" or (label == "input" and self._version and not self._current):
            self._begin_report(
                ReportKind.LOG if label == "input" else ReportKind.CONSOLE, line.partition(":")[2]
            )
        elif label in _SIZE_LABELS or label in _COUNT_LABELS:
            self._parse_number(label, value)
        elif label == "operator count status":
            if not self._current or self._current.has_table:
                self._begin_report(ReportKind.LOG, "")
            self.states[-1].has_table = True
        elif (row := _ROW.fullmatch(line)) and self._is_status(row[3]):
            state = self._current or self._begin_report(ReportKind.LOG, "")
            state.operators[row[1]] += int(row[2])
            state.mapped_count += int(row[2]) if row[3].lower().startswith(_MAPPED) else 0
        elif self._current:
            self._parse_notice(self._current, label, line)

    def parse_last_line(self, line: str) -> None:
        """Parse the unterminated final `line`, whose number, size or status may be truncated."""
        label = line.lower().partition(":")[0]
        partial_row = re.fullmatch(r"[A-Z][A-Z0-9_]*(?: [0-9]+(?: (.*))?)?", line)
        if self._current and (
            (label in _COUNT_LABELS and label != "number of operations that will run on cpu")
            or (label in _SIZE_LABELS and not _SIZE.search(line))
            or (partial_row and _MAPPED[:-1].startswith((partial_row[1] or "").lower()))
        ):
            self._current.has_partial_line = True
        elif label not in _COUNT_LABELS:  # the CPU's count follows from the two before it
            self.parse_line(line)

    def _is_status(self, text: str) -> bool:
        """Whether `text` is an operator status. An unknown one is accepted only inside a table."""
        is_in_table = self._current is not None and self._current.has_table
        return bool(_KNOWN_STATUS.match(text)) or (is_in_table and text[0].isupper())

    def _begin_report(self, kind: ReportKind, input_file: str) -> _ReportState:
        model = parse_model_name(input_file) or self._model or parse_model_name(self.path.name)
        report = ModelReport(kind, self.path, model, compiler_version=self._version)
        if kind is ReportKind.CONSOLE and input_file:
            report.referenced_files.append(self.path.parent / input_file.strip())
        self._current = _ReportState(report, self.line_number)
        self.states.append(self._current)
        # With -d, and when a user tries again, failures lead up to a success.
        for attempt in (model, self._model, f"run {self._run_line}"):
            self.failures.pop(attempt, None)
        return self._current

    def _record_failure(self, line: str) -> None:
        self._current, self.awaits_exit_status = None, False
        if line.lower().startswith("invalid model:"):
            self._model = parse_model_name(line.partition(":")[2])
        cause = re.sub(r"(?i)^(compilation failed[:!]* ?)+", "", line).removesuffix(" Aborting!")
        attempt = self._model or f"run {self._run_line}"
        if cause or attempt not in self.failures:
            self.failures[attempt] = (
                f"{self.path}, line {self.line_number}: the compiler failed"
                f"{f' on {self._model}' if self._model else ''}: "
                f"{cause.rstrip('.') or 'it gives no cause'}."
            )

    def _parse_number(self, label: str, value: str) -> None:
        if label in _SIZE_LABELS and (size := _SIZE.fullmatch(value)):
            name = _SIZE_LABELS[label]
            number = round(float(size[1].replace(",", ".")) * _UNIT_BYTES[size[2]])
        elif label in _COUNT_LABELS and re.fullmatch(r"[0-9]{1,9}", value):
            name, number = _COUNT_LABELS[label], int(value)
        else:
            example = "a size such as 6.86MiB" if label in _SIZE_LABELS else "a whole number"
            raise InputError(
                f"{self.path}, line {self.line_number}: {value[:40]!r} is not {example}."
            )
        state = self._current
        if not state or name in state.numbers or state.operators:
            state = self._begin_report(ReportKind.CONSOLE, "")
        state.numbers[name] = number

    def _parse_notice(self, state: _ReportState, label: str, line: str) -> None:
        if label == "output model":
            state.report.referenced_files.append(self.path.parent / line.partition(":")[2].strip())
        state.has_fallback_notice |= label.startswith("model successfully compiled but")
        state.has_closing_line |= label.startswith("see the operation log")


def _build_report(state: _ReportState) -> ModelReport:
    report, numbers = state.report, state.numbers
    listed_count = state.operators.total()
    if "available_bytes" in numbers and "onchip_mem_used_bytes" in numbers:
        remaining = numbers["available_bytes"] - numbers["onchip_mem_used_bytes"]
        numbers["onchip_mem_remain_bytes"] = max(remaining, 0)
    numbers.pop("available_bytes", None)
    if (
        report.kind is ReportKind.LOG
        and state.has_table
        and listed_count
        and not state.has_partial_line
    ):
        numbers["total_ops"] = listed_count
    total = numbers.get("total_ops")
    if total is not None:
        _split_operations(state, total)
    report.values = dict(numbers)
    report.operators = dict(state.operators)
    report.lists_every_operator = listed_count == total
    report.truncation = _describe_truncation(state)
    return report


def _split_operations(state: _ReportState, total: int) -> None:
    """Derive `tpu_ops` and `cpu_ops` from `total`; the compiler omits them if `cpu_ops` is 0."""
    numbers, listed_count = state.numbers, state.operators.total()
    if listed_count == total:
        numbers.setdefault("tpu_ops", state.mapped_count)
    elif (state.has_closing_line or state.has_table) and not state.has_fallback_notice:
        numbers.setdefault("tpu_ops", total - numbers.get("cpu_ops", 0))
    if "tpu_ops" in numbers:
        numbers.setdefault("cpu_ops", max(total - numbers["tpu_ops"], 0))
    if listed_count > total or numbers.get("tpu_ops", total) + numbers.get("cpu_ops", 0) > total:
        raise InputError(
            f"{state.report.path}, line {state.line_number}: the report counts more operations "
            f"than its total of {total}. Are two reports mixed?"
        )


def _describe_truncation(state: _ReportState) -> str:
    report, listed_count = state.report, state.operators.total()
    missing = sorted(_REQUIRED_FIELDS - set(state.numbers))
    if report.kind is ReportKind.CONSOLE and missing:
        return f"the report lacks {', '.join(missing)}"
    if report.lists_every_operator or (state.has_closing_line and not listed_count):
        return ""
    if not listed_count:
        return "the report stops before its operator table"
    if "total_ops" in state.numbers:
        total = state.numbers["total_ops"]
        return f"the operator table stops after {listed_count} of {total} operations"
    if state.has_table:
        return "the operator table stops in the middle of a row"
    return "the operator table has no header, so rows may be missing"

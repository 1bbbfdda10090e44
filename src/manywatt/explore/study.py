"""The schema of a study file."""

import dataclasses
import math
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator
from pydantic.json_schema import SkipJsonSchema

from manywatt.explore.parameters import ListParameter, Parameter, RangeParameter, normalize_value
from manywatt.files.settings import Settings

PARAMETER_LIMIT = 200
ALL_CATEGORIES_LIMIT = 5000
OBJECTIVE_LIMIT = 10
RESERVED_NAMES = ("status", "pareto", "detail")
DIRECTORY_COLUMN = "run_directory"
STREAM_FILES = {"stdout": "stdout.txt", "stderr": "stderr.txt"}
REPORTED_PREFIX = "reported_"  # before a metric whose name is reserved, or a parameter's

_MAX_MAGNITUDE = 2**53  # beyond it, a float cannot hold every whole number
_Seconds = Annotated[float, Field(gt=0, le=1e8)]
_RunCount = Annotated[int, Field(ge=0, le=10**6, strict=True)]


def is_reserved(name: str) -> bool:
    """Return whether `name` is a reserved result column, or a Polars column pattern."""
    return name in (*RESERVED_NAMES, DIRECTORY_COLUMN, "", "*") or (
        name.startswith("^") and name.endswith("$")
    )


def _validate_function(value: Any) -> Any:
    if value is None or callable(value) or (isinstance(value, str) and value.count(":") == 1):
        return value
    raise ValueError('must be like "module:function"')


def _parse_parameter(value: Any) -> Parameter:
    match value:
        case ListParameter() | RangeParameter():
            return value
        case {"active_if": str(condition), **rest}:
            return dataclasses.replace(_parse_parameter(rest), active_if=condition)
        case {"values": [*values], **rest} if not rest:
            return _parse_list(values, ordered=False)
        case [*values]:
            return _parse_list(values, ordered=False)
        case {"ordered": [*values], **rest} if not rest:
            return _parse_list(values, ordered=True)
        case {"min": minimum, "max": maximum, **rest} if rest.keys() <= {"step", "log"}:
            return _parse_range(minimum, maximum, rest.get("step"), rest.get("log", False))
    raise ValueError(
        "must be a list of values, {values = [...]}, {ordered = [...]}, or {min = ..., max = ...} "
        'with optional step and log. A table may add active_if = "CONDITION"'
    )


def _parse_list(values: list[Any], *, ordered: bool) -> ListParameter:
    if not values:
        raise ValueError("lists no value")
    for value in values:
        if not (isinstance(value, bool | str) or _is_number(value)):
            raise ValueError(f"{value!r:.40} is not text, true, false, or a number within ±2^53")
    if len({normalize_value(value) for value in values}) < len(values):
        raise ValueError("lists a value twice")
    return ListParameter(tuple(values), ordered)


def _parse_range(minimum: Any, maximum: Any, step: Any, logarithmic: Any) -> RangeParameter:
    if not (_is_number(minimum) and _is_number(maximum) and maximum - minimum > 1e-100):
        raise ValueError("min and max must be numbers within ±2^53, and min must be the smaller")
    if step is None and isinstance(minimum, int) and isinstance(maximum, int):
        step = 1
    if step is not None and not (_is_number(step) and step > (maximum - minimum) / _MAX_MAGNITUDE):
        raise ValueError("step must be a number above 0 that gives fewer than 2^53 values")
    if not isinstance(logarithmic, bool) or (logarithmic and minimum <= 0):
        raise ValueError("log must be true or false, and true needs a min above 0")
    return RangeParameter(minimum, maximum, step, logarithmic)


def _is_number(value: Any) -> bool:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return is_number and abs(value) <= _MAX_MAGNITUDE and math.isfinite(value)


_Function = SkipJsonSchema[
    Annotated[str | Callable[..., Any] | None, PlainValidator(_validate_function)]
]
_Parameter = SkipJsonSchema[Annotated[Parameter, PlainValidator(_parse_parameter)]]


class MetricRule(Settings):
    """The location of one metric in a command's output: `file` or `stream`, and a locator."""

    file: str | None = None
    stream: Literal["stdout", "stderr"] | None = None
    regex: str | None = None
    column: str | None = None
    json_path: str | None = Field(default=None, alias="json")
    row: int = Field(default=-1, strict=True)

    @model_validator(mode="after")
    def _check_locator(self) -> Self:
        if sum(value is not None for value in (self.regex, self.column, self.json_path)) != 1:
            raise ValueError("give exactly one of regex, column and json")
        if self.file is not None and self.stream is not None:
            raise ValueError("give file or stream, not both")
        if self.row != -1 and (self.column is None or self.row == 0):
            raise ValueError("row needs column, and counts from 1, or from -1 for the last row")
        try:
            if self.regex is not None and re.compile(self.regex.encode()).groups != 1:
                raise ValueError("regex must have one group, (...), around the value")
        except re.PatternError as error:
            raise ValueError(f"regex is not a regular expression: {error}") from error
        return self


class Simulator(Settings):
    """One fidelity: a `command`, a Python `function`, or a `table` to replay.

    The slow simulator needs none of them if its results come through ask and tell.
    """

    command: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    function: _Function = None
    table: str | None = None
    start: str | None = None
    columns: dict[str, str] | None = None  # of `table` and `start`, by metric
    budget: _RunCount | None = None
    timeout_s: _Seconds | None = None
    templates: dict[str, str] | None = None  # by the name of the file that each one becomes
    metrics: dict[str, MetricRule] = Field(default_factory=dict)
    failure_values: tuple[float, ...] | None = None

    @property
    def is_external(self) -> bool:
        return self.command is None and self.function is None and self.table is None

    @model_validator(mode="before")
    @classmethod
    def _check_command(cls, values: Any) -> Any:
        match values:
            case {"command": str()}:
                raise ValueError(
                    'command must be a list of arguments, such as ["./simulate", "{unroll}"], '
                    "since no shell reads it"
                )
            case {"command": [*arguments]}:
                return values | {
                    "command": [
                        str(argument) if _is_number(argument) else argument
                        for argument in arguments
                    ]
                }
        return values

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if sum(value is not None for value in (self.command, self.function, self.table)) > 1:
            raise ValueError("give exactly one of command, function and table")
        if self.command is None and (self.templates is not None or self.metrics):
            raise ValueError("templates and metrics need a command")
        for path in map(PurePath, self.templates or ()):
            if (
                path.is_absolute()
                or ".." in path.parts
                or str(path) in (".", *STREAM_FILES.values())
            ):
                raise ValueError(
                    f"templates cannot write {str(path)!r}. Name a file in the run's directory, "
                    f"other than {' and '.join(STREAM_FILES.values())}"
                )
        return self


class Study(Settings):
    """What to optimise, over which designs, with which simulators."""

    minimize: tuple[str, ...] = ()
    maximize: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    parameters: dict[str, _Parameter] = Field(default_factory=dict)
    candidates: str | None = None
    candidate_columns: tuple[str, ...] = ()
    low: Simulator | None = None
    high: Simulator
    time_budget_s: _Seconds | None = None
    workers: Annotated[int, Field(ge=1, le=4096, strict=True)] = 1

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        objectives = self.minimize + self.maximize
        if not 1 <= len(objectives) <= OBJECTIVE_LIMIT:
            raise ValueError(f"minimize and maximize must name 1 to {OBJECTIVE_LIMIT} metrics")
        if len(set(objectives)) < len(objectives):
            raise ValueError("minimize and maximize name a metric twice")
        if bool(self.parameters) == (self.candidates is not None):
            raise ValueError("give either [parameters] or candidates")
        if self.low is not None and self.low.is_external:
            raise ValueError("give exactly one of command, function and table under [low]")
        if self.low is not None and self.low.failure_values is not None:
            raise ValueError("failure_values belongs under [high]")
        if self.high.budget is None and self.time_budget_s is None:
            raise ValueError("give high.budget, the number of slow runs, or time_budget_s")
        return self

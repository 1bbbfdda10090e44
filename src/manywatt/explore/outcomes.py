"""What a simulator reported for a design."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from manywatt.arrays import Floats
from manywatt.explore.parameters import Design, Value

Fidelity = Literal["low", "high"]

_TEXT_LIMIT = 500


@dataclass(frozen=True)
class Outcome:
    """A simulator's result. `unusable` names the metrics that were NaN, infinite or null."""

    metrics: Mapping[str, Value] = field(default_factory=dict)
    failure: Literal["failed", "timeout"] | None = None
    detail: str = ""  # the cause of a failure, or of an absent metric
    unusable: tuple[str, ...] = ()
    directory: str | None = None  # the name of the run's directory, if it is kept

    @classmethod
    def from_metrics(cls, reported: Mapping[Any, Any]) -> Self:
        """Build an outcome from `reported`, keeping finite numbers, Booleans and truncated text."""
        values = {sanitize_text(name): _sanitize_value(value) for name, value in reported.items()}
        metrics = {name: value for name, value in values.items() if value is not None}
        return cls(metrics, unusable=tuple(name for name in values if name not in metrics))


@dataclass(frozen=True, eq=False)
class SimulationRun:
    """A finished run. `point` has NaN for each value that the current study cannot encode."""

    design: Design
    point: Floats
    outcome: Outcome
    seconds: float | None  # None for a row of a start table
    exclusion: str = ""  # why the study does not allow the design, if it does not

    @cached_property
    def is_encoded(self) -> bool:
        return not np.isnan(self.point).any()

    def get_value(self, name: str) -> Value | None:
        """Return the parameter `name`, or else the metric `name`, or else None."""
        return self.design.get(name, self.outcome.metrics.get(name))

    def get_number(self, name: str) -> float:
        value = self.get_value(name)
        return math.nan if value is None or isinstance(value, str) else float(value)


def collect_numbers(runs: list[SimulationRun], name: str) -> Floats:
    """Return the value of `name` in each of `runs`, with NaN for text or a missing value."""
    return np.array([run.get_number(name) for run in runs])


def sanitize_text(value: Any) -> str:
    """Return `value` as truncated text, with lone surrogates (valid in JSON) replaced."""
    return str(value)[:_TEXT_LIMIT].encode(errors="replace").decode()


def _sanitize_value(value: Any) -> Value | None:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str):
        return sanitize_text(value)
    if isinstance(value, int | float) and abs(value) <= 1e300:
        return value if isinstance(value, int) and abs(value) < 2**63 else float(value)
    return None

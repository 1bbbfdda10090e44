"""The values that one parameter can take.

Inside the search a design is a point, with a float code for each parameter: a number is its own
code, and a category's is its index in the list.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from manywatt.arrays import Bools, Floats
from manywatt.encoding import normalize_label

Value = bool | int | float | str
Design = dict[str, Value]

_REAL_DIGITS = 8


def format_value(value: Value) -> str:
    """Format `value` as a command argument, with Booleans in lower case."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def normalize_value(value: Value) -> str:
    """Return canonical text for `value`, so that 1 equals 1.0 and TRUE equals true."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = format_value(value)
    return text.lower() if text.lower() in ("true", "false") else text


@dataclass(frozen=True)
class ListParameter:
    """A parameter with a list of values. Text has no order unless it is `ordered`."""

    values: tuple[Value, ...]
    ordered: bool = False
    active_if: str | None = None

    @cached_property
    def numeric(self) -> bool:
        return not self.ordered and all(type(value) in (int, float) for value in self.values)

    @property
    def categorical(self) -> bool:
        return not (self.numeric or self.ordered)

    @cached_property
    def mixed(self) -> bool:
        """Whether it has text beside other values, as in ["auto", 1, 2]."""
        return len({isinstance(value, str) for value in self.values}) == 2

    @cached_property
    def levels(self) -> Floats:
        if self.numeric:
            return np.sort(np.array(self.values, dtype=np.float64)) + 0.0
        return np.arange(len(self.values), dtype=np.float64)

    @property
    def count(self) -> float:
        return len(self.values)

    @property
    def first_code(self) -> float:
        return self.encode_value(self.values[0])

    def contains_codes(self, codes: Floats) -> Bools:
        return np.isin(codes, self.levels)

    def encode_value(self, value: Value) -> float:
        """Return the code of `value`, or NaN if it is not comparable with `values`."""
        if self.numeric:
            return _convert_to_number(value)
        exact = self._indices.get(normalize_value(value))
        return (
            self._indices_by_label.get(_normalize_as_label(value), math.nan)
            if exact is None
            else exact
        )

    def decode_value(self, code: float) -> Value:
        return self._values_by_number.get(code, code) if self.numeric else self.values[int(code)]

    def decode_column(self, codes: Floats) -> NDArray[Any]:
        """Return the values of `codes` as an array, for evaluating constraints."""
        if self.numeric:
            return codes
        return np.asarray(np.array(self.values, object if self.mixed else None)[codes.astype(int)])

    def compute_quantiles(self, fractions: Floats) -> Floats:
        """Return the codes at the quantiles `fractions`, each from 0 to 1."""
        return np.asarray(
            self.levels[np.minimum(fractions * self.count, self.count - 1).astype(int)]
        )

    def compute_fractions(self, codes: Floats) -> Floats:
        return np.asarray((np.searchsorted(self.levels, codes) + 0.5) / self.count)

    @cached_property
    def _indices(self) -> dict[str, float]:
        return {normalize_value(value): float(index) for index, value in enumerate(self.values)}

    @cached_property
    def _indices_by_label(self) -> dict[str, float]:
        return {_normalize_as_label(value): float(index) for index, value in enumerate(self.values)}

    @cached_property
    def _values_by_number(self) -> dict[float, Value]:
        return {float(value): value for value in self.values}


@dataclass(frozen=True)
class RangeParameter:
    """Numbers from `minimum` to `maximum`: a `step` apart or, without a step, all real ones."""

    minimum: float
    maximum: float
    step: float | None
    logarithmic: bool = False
    active_if: str | None = None
    numeric: ClassVar[bool] = True
    categorical: ClassVar[bool] = False
    mixed: ClassVar[bool] = False

    @property
    def count(self) -> float:
        if self.step is None:
            return math.inf
        return math.floor((self.maximum - self.minimum) / self.step + 1e-9) + 1

    @property
    def levels(self) -> Floats:
        return self._round_to_legal(self.minimum + np.arange(self.count) * (self.step or 0))

    @property
    def first_code(self) -> float:
        return float(self.minimum) + 0.0

    def contains_codes(self, codes: Floats) -> Bools:
        if self.step is None:
            return np.asarray((self.minimum <= codes) & (codes <= self.maximum))
        return np.asarray(np.abs(self._round_to_legal(codes) - codes) <= 1e-6 * self.step)

    def encode_value(self, value: Value) -> float:
        return _convert_to_number(value)

    def decode_value(self, code: float) -> Value:
        return int(code) if self._is_integer and code.is_integer() else code

    def decode_column(self, codes: Floats) -> Floats:
        return codes

    def compute_quantiles(self, fractions: Floats) -> Floats:
        start, end = self.bounds
        scaled = start + fractions * (end - start)
        return self._round_to_legal(np.exp(scaled) if self.logarithmic else scaled)

    def compute_fractions(self, codes: Floats) -> Floats:
        start, end = self.bounds
        return (self._apply_scale(codes) - start) / (end - start)

    @property
    def _is_integer(self) -> bool:
        return isinstance(self.minimum, int) and isinstance(self.step, int)

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The scaled range, widened by half a `step` so that the end values are unbiased."""
        margin = (self.step or 0) / 2
        minimum = (
            max(self.minimum - margin, self.minimum / 2)
            if self.logarithmic
            else self.minimum - margin
        )
        start, end = self._apply_scale(np.array([minimum, self.maximum + margin]))
        return float(start), float(end)

    def _apply_scale(self, codes: Floats) -> Floats:
        return np.log(np.maximum(codes, 1e-300)) if self.logarithmic else codes

    def _round_to_legal(self, numbers: Floats) -> Floats:
        """Round `numbers` to the nearest legal values, removing floating-point error."""
        if self.step is not None:
            steps = np.clip(np.round((numbers - self.minimum) / self.step), 0, self.count - 1)
            numbers = self.minimum + steps * self.step
            if not self._is_integer:
                numbers = np.round(numbers, _count_decimals(self.step) + 4)
        elif self.logarithmic:
            numbers = np.array([float(f"{number:.{_REAL_DIGITS}g}") for number in numbers.tolist()])
        else:
            numbers = np.round(numbers, _count_decimals(self.maximum - self.minimum))
        return np.asarray(numbers.clip(self.minimum, self.maximum) + 0.0)


Parameter = ListParameter | RangeParameter


def _normalize_as_label(value: Value) -> str:
    return normalize_label(normalize_value(value))


def _count_decimals(size: float) -> int:
    return _REAL_DIGITS - 1 - math.floor(math.log10(size))


def _convert_to_number(value: Value) -> float:
    return math.nan if isinstance(value, str) else float(value) + 0.0

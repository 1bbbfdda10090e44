"""Formatting of quantities, fractions and counts. It has no slow imports."""

import math

_PREFIXES = dict(zip(range(-15, 13, 3), [*"fpnµm", "", *"kMGT"], strict=True))


def choose_unit_scale(value: float, unit: str) -> tuple[float, str]:
    """Return the factor that scales `value` to 1..1000, and `unit` with that prefix."""
    magnitude = abs(float(f"{value:.4g}"))
    exponent = 3 * math.floor(math.log10(magnitude) / 3) if 0 < magnitude < math.inf else 0
    exponent = exponent if exponent in _PREFIXES else 0
    return 10.0**-exponent, _PREFIXES[exponent] + unit


def format_quantity(value: float, unit: str) -> str:
    """`format_quantity(2.6e-4, "J")` is "260 µJ"."""
    factor, prefixed = choose_unit_scale(value, unit)
    return f"{value * factor:.4g} {prefixed}"


def format_percent(fraction: float) -> str:
    """Use one decimal, and more if a `fraction` below 1 would round to "100.0%"."""
    nines = math.floor(-math.log10(1 - fraction)) if fraction < 1 else 0
    return f"{fraction:.{max(nines - 1, 1)}%}"


def format_count(count: int, noun: str) -> str:
    """`format_count(1200, "task")` is "1,200 tasks"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_celsius(temperature_k: float) -> str:
    """`format_celsius(358.15)` is "85.0 °C"."""
    return f"{temperature_k - 273.15:.1f} °C"

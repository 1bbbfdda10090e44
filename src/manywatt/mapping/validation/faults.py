"""Helpers that the checker's rules share."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.mapping.evaluation.design import Design

VALUE_TOLERANCE = 1e-9
_TIME_TOLERANCE = 1e-12  # of the makespan


class Succession(NamedTuple):
    """Use `after[i]` of a resource directly follows use `before[i]`, with `gap_s[i]` between."""

    before: Ints
    after: Ints
    gap_s: Floats


def report_first(invalid: Bools, describe: Callable[[int], str]) -> Iterator[str]:
    """One message for the first true entry, with the number of further ones."""
    if count := int(invalid.sum()):
        suffix = f" ({count - 1:,} more like it)" if count > 1 else ""
        yield f"{describe(int(invalid.argmax()))}{suffix}"


def get_time_tolerance(design: Design) -> float:
    return _TIME_TOLERANCE * max(abs(design.makespan_s), design.horizon_s)


def list_successions(
    design: Design, resource: Ints, start_s: Floats, duration_s: Floats
) -> Succession:
    """With a period, the first use of each resource also follows its last."""
    middle_s = start_s + duration_s / 2
    if design.period_s:
        middle_s %= design.horizon_s
        start_s = middle_s - duration_s / 2
    # A design has millions of link uses, so the temporaries are kept few and narrow.
    order = np.lexsort((middle_s, resource)).astype(np.int32)
    del middle_s
    is_same = resource[order[:-1]] == resource[order[1:]]
    before, after = order[:-1][is_same], order[1:][is_same]
    gap_s = start_s[after]
    gap_s -= start_s[before]
    gap_s -= duration_s[before]
    if not (design.period_s and len(order)):
        return Succession(before, after, gap_s)
    first, last = order[np.append(True, ~is_same)], order[np.append(~is_same, True)]
    wrap_s = start_s[first] + design.horizon_s - start_s[last] - duration_s[last]
    return Succession(np.append(before, last), np.append(after, first), np.append(gap_s, wrap_s))

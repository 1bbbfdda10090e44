"""Sets of designs, and how a set is split into smaller ones that cover it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from manywatt.mapping.bound.certificate import Relaxation
from manywatt.mapping.bound.modes import Modes
from manywatt.mapping.bound.precedence import Precedence, compute_windows

# The best designs end close to the deadline, so the later half of a split is kept narrow.
_LATER_FRACTION = 0.3


@dataclass(frozen=True)
class Case:
    """Designs whose `i`th voltage is from `lowest[i]` to `highest[i]`, and that end in a range.

    A design with fewer voltages than the limit counts as having unused ones.
    """

    lowest: tuple[int, ...]
    highest: tuple[int, ...]
    earliest_end: float = 0.0
    latest_end: float = 1.0

    @classmethod
    def cover_all_designs(
        cls, voltage_count: int, max_voltages: int, min_top_voltage: int = 0
    ) -> Self:
        """No design's highest voltage is below `min_top_voltage`."""
        used_count = min(voltage_count, max_voltages)
        lowest = (*range(used_count - 1), max(used_count - 1, min_top_voltage))
        return cls(lowest, tuple(range(voltage_count - used_count, voltage_count)))

    @property
    def voltages_are_fixed(self) -> bool:
        return self.lowest == self.highest

    def split_voltages(self) -> tuple[Self, Self]:
        """Halve the widest range, and narrow the others so that the voltages stay ascending."""
        _, widest_index = max(
            (max_index - self.lowest[index], index) for index, max_index in enumerate(self.highest)
        )
        middle = (self.lowest[widest_index] + self.highest[widest_index]) // 2
        highest = tuple(
            min(max_index, middle - (widest_index - index)) if index <= widest_index else max_index
            for index, max_index in enumerate(self.highest)
        )
        lowest = tuple(
            max(min_index, middle + 1 + (index - widest_index))
            if index >= widest_index
            else min_index
            for index, min_index in enumerate(self.lowest)
        )
        return replace(self, highest=highest), replace(self, lowest=lowest)

    def split_makespan(self, earliest_end: float) -> tuple[Self, Self]:
        """`earliest_end` is the least makespan that the case's fastest core allows."""
        middle = self.latest_end * (earliest_end / self.latest_end) ** _LATER_FRACTION
        return replace(self, latest_end=middle), replace(self, earliest_end=middle)

    def build_relaxation(self, graph: Precedence, modes: Modes) -> Relaxation | None:
        """None if even the case's fastest core is too slow for the critical path."""
        ranges = [
            np.arange(min_index, self.highest[index] + 1)
            for index, min_index in enumerate(self.lowest)
        ]
        voltages = np.unique(np.concatenate(ranges))
        fastest = modes.first[voltages]
        fastest_mode = int(fastest[modes.inverse_speed[fastest].argmin()])
        inverse_speed = float(modes.inverse_speed[fastest_mode])
        min_makespan = float((graph.head_work + graph.work).max()) * inverse_speed
        if min_makespan > self.latest_end:
            return None
        windows = compute_windows(graph, inverse_speed, self.latest_end)
        earliest_end = max(self.earliest_end, min_makespan)
        return Relaxation(
            graph, modes, windows, voltages, fastest_mode, earliest_end, self.latest_end
        )

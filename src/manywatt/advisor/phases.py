"""The phases and options that configurations' names spell out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from manywatt.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class Phases:
    """`labels[config, phase]` indexes `options[phase]`.

    A configuration that is a class of its own, such as `nominal`, has in every phase a label of its
    own, past the end of the phase's options.
    """

    options: tuple[tuple[str, ...], ...]
    labels: Ints
    is_standalone: Bools

    @classmethod
    def from_names(cls, configs: Sequence[str]) -> Self:
        """Split `configs` at `-` into phases. Unequal part counts give a single phase."""
        parts = [name.split("-") for name in configs]
        if len({len(name_parts) for name_parts in parts} - {1}) != 1:
            parts = [[name] for name in configs]
        phase_count = max(map(len, parts))
        is_standalone = np.array([len(name_parts) < phase_count for name_parts in parts])
        split = [name_parts for name_parts in parts if len(name_parts) == phase_count]
        options = tuple(tuple(dict.fromkeys(column)) for column in zip(*split, strict=True))
        labels = np.empty((len(configs), phase_count), dtype=np.int64)
        for phase, names in enumerate(options):
            index = {name: position for position, name in enumerate(names)}
            labels[~is_standalone, phase] = [index[name_parts[phase]] for name_parts in split]
            labels[is_standalone, phase] = len(names) + np.arange(is_standalone.sum())
        return cls(options, labels, is_standalone)

    @property
    def codes(self) -> Bools:
        """`[config, output]`: an output for each option, then for each class of its own."""
        outputs = [
            self.labels[:, [phase]] == np.arange(len(names))
            for phase, names in enumerate(self.options)
        ]
        standalone_outputs = np.arange(len(self.labels))[:, None] == np.flatnonzero(
            self.is_standalone
        )
        return np.hstack([*outputs, standalone_outputs])

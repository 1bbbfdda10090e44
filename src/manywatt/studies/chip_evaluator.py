"""The built-in simulator as a fast and a slow evaluator for `explore`."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from manywatt.chip import Chip, Core, Islands, Levels, Mesh, Noc, Variation
from manywatt.errors import InputError
from manywatt.files.settings import Settings, validate_settings
from manywatt.graphs import TaskGraph
from manywatt.mapping import map_graph, pose
from manywatt.mapping.mapper import Method
from manywatt.mapping.model.problem import Network, require_mesh

_SECTIONS: dict[str, type[Settings]] = {
    "islands": Islands,
    "mesh": Mesh,
    "levels": Levels,
    "core": Core,
    "variation": Variation,
    "noc": Noc,
}
# The section and the keys that each parameter sets. `columns` and `rows` are the mesh's.
_PARAMETERS = {
    key: (section, [key]) for section, model in _SECTIONS.items() for key in model.model_fields
} | {
    "island_columns": ("islands", ["columns"]),
    "island_rows": ("islands", ["rows"]),
    "island_side": ("islands", ["columns", "rows"]),
    "base_power_w": ("", ["base_power_w"]),
}


@dataclass(frozen=True)
class ChipEvaluator:
    """Maps `graph` on variants of `chip`. A design is `deadline_s` and any keys of `chip.toml`.

    Keys are given without their section, as in `columns` or `rail_w`. An island's size is
    `island_columns` and `island_rows`, or `island_side` for both.

    Args:
        graph: The application.
        chip: A mesh, which supplies every key that a design omits.
        dies: The number of dies that `slow` maps.
        method: As for `map_graph`.
        effort: As for `map_graph`.
    """

    graph: TaskGraph
    chip: Chip = field(default_factory=Chip)
    dies: int = 20
    method: Method = "sweep"
    effort: float = 1.0

    def fast(self, *, deadline_s: float, **keys: Any) -> dict[str, float]:
        """The ideal network, on one die."""
        return self._map_dies(self._build_chip(keys), deadline_s, "ideal", die_count=1)

    def slow(self, *, deadline_s: float, **keys: Any) -> dict[str, float]:
        """Contention, with a separate mapping for each of the dies."""
        return self._map_dies(self._build_chip(keys), deadline_s, "contention", self.dies)

    def _build_chip(self, parameters: dict[str, Any]) -> Chip:
        require_mesh(self.chip, "ChipEvaluator")
        settings = self.chip.model_dump()
        for name, value in parameters.items():
            if name not in _PARAMETERS:
                raise InputError(f"a chip has no key {name!r}. It has {', '.join(_PARAMETERS)}.")
            section, keys = _PARAMETERS[name]
            table = settings.setdefault(section, {}) if section else settings
            table.update(dict.fromkeys(keys, value))
        return validate_settings(settings, Chip, source="the design")

    def _map_dies(
        self, chip: Chip, deadline_s: float, noc: Network, die_count: int
    ) -> dict[str, float]:
        problems = (
            pose(self.graph, chip=chip, deadline_s=deadline_s, noc=noc, single_die=True, seed=die)
            for die in range(die_count)
        )
        designs = [
            map_graph(problem, method=self.method, effort=self.effort, dies=0, workers=1).design
            for problem in problems
        ]
        return {
            "energy_j": fmean(design.energy_j for design in designs),
            "makespan_s": max(design.makespan_s for design in designs),
            "peak_power_w": max(design.peak_power_w for design in designs),
            "timing_yield": fmean(design.meets_deadline for design in designs),
            "cores": chip.mesh.core_count,
            "voltages": fmean(len(set(design.voltage)) for design in designs),
        }

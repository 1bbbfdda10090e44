"""The processor tables of a TGFF file, as clusters of one core."""

from pathlib import Path

import numpy as np

from manywatt.chip.formats.partial_chip import PartialChip, PartialCluster
from manywatt.errors import InputError
from manywatt.graphs import ReadOptions, read_graph


def read_tgff_processors(path: str | Path) -> PartialChip:
    """Read a cluster per processor table in `path`. Task costs remain in the graph's profile."""
    options = ReadOptions(format="tgff", ignore_timing=True, ignore_resources=True)
    profile = read_graph(path, options=options).profile
    if profile is None:
        raise InputError(f"{path}: has no processor table.")
    clusters = []
    for index, name in enumerate(profile.core_types):
        properties = profile.core_type_facts.get(name, {})
        point = {
            "name": profile.core_type_descriptions.get(name, "")[:200] or None,
            "frequency_hz": properties.get("frequency_hz") or None,
            "idle_w": properties.get("idle_w"),
        }
        has_powers = not np.isnan(profile.power_w[profile.core_type == index]).any()
        clusters.append(PartialCluster(name, [point], speed_per_hz=1.0, has_task_powers=has_powers))
    limits = [
        "Task times and powers come from a graph file with the same tables, or from a profile.",
        "A processor without tasks draws no power. Prices and links are not read.",
    ]
    return PartialChip(clusters, f"The processor tables of {Path(path).name}", limits=limits)

"""A design's messages as a traffic table for the Noxim network simulator."""

import math
from pathlib import Path

import numpy as np

from manywatt.errors import InputError
from manywatt.files.atomic import write_text
from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.model.problem import require_mesh

_PACKET_FLITS = 8


def write_noxim(design: Design, path: str | Path) -> None:
    """A row for each pair of cores, with its mean rate in packets per cycle over the horizon.

    Noxim's mesh is flat, so the layers of a stack are interleaved along x. The mesh is cropped to
    the powered cores.
    """
    require_mesh(design.chip, "a Noxim traffic table")
    x, y, z = design.chip.mesh.get_position(design.sites)
    column, row = (x - x.min()) * design.chip.mesh.layers + z, y - y.min()
    columns, rows = max(int(column.max()) + 1, 2), max(int(row.max()) + 1, 2)
    node = (row.astype(np.int64) * columns + column)[design.task_core]
    source, target = node[design.edges.source], node[design.edges.target]
    flits = design.evaluation.costs.edges.transfer_time[: len(source)]
    is_sent = (source != target) & (flits > 0)
    pairs, pair = np.unique(np.column_stack([source, target])[is_sent], axis=0, return_inverse=True)
    cycles = design.horizon_s * design.chip.core.nominal_hz
    rate = np.bincount(pair, flits[is_sent], len(pairs)) / _PACKET_FLITS / cycles
    if len(pairs) and np.bincount(pairs[:, 0], rate).max() > 1:
        raise InputError(
            "a core injects more than one packet a cycle, which Noxim cannot represent."
        )
    lines = [
        f"% noxim -dimx {columns} -dimy {rows} -size {_PACKET_FLITS} {_PACKET_FLITS} "
        f"-sim {math.ceil(cycles)} -traffic table THIS_FILE",
        f"% node = (y - {y.min()}) * {columns} + (x - {x.min()}) * {design.chip.mesh.layers} + z",
        "% source target packets_per_cycle",
        *(
            f"{source_node} {target_node} {packet_rate:.9g}"
            for (source_node, target_node), packet_rate in zip(
                pairs.tolist(), rate.tolist(), strict=True
            )
        ),
    ]
    write_text(path, "\n".join(lines) + "\n")

"""The task graphs of real algorithms, at one cycle a floating-point operation.

`jitter` is the standard deviation of a task's work, as a fraction of its operation count.
Work is rounded to whole STG time units.
"""

import numpy as np
from numpy.typing import ArrayLike

from manywatt.arrays import Floats, Ints
from manywatt.errors import InputError
from manywatt.graphs.graph import TaskGraph
from manywatt.graphs.limits import check_size
from manywatt.graphs.options import STG_CYCLES_PER_UNIT

_REAL_BYTES = 4
_FFT_BLOCK_POINTS = 1024
_CHOLESKY_TILE_SIDE = 32
_STENCIL_TILE_SIDE = 64


def fft(blocks: int, *, jitter: float = 0.1, seed: int = 0) -> TaskGraph:
    """A radix-2 FFT of `blocks` times 1,024 points: local transforms, then butterfly stages.

    `jitter` is the relative standard deviation of each task's work, drawn with `seed`.
    """
    if blocks < 1 or blocks & (blocks - 1):
        raise InputError(f"blocks must be a power of two, not {blocks}.")
    stage_count = blocks.bit_length()
    check_size(blocks * stage_count)
    stage, block = np.divmod(np.arange(blocks * stage_count), blocks)
    local_stages = np.log2(_FFT_BLOCK_POINTS)
    operations = 5.0 * _FFT_BLOCK_POINTS * np.where(stage == 0, local_stages, 1)
    butterfly_tasks = np.arange(blocks, blocks * stage_count)
    partner = (butterfly_tasks - blocks) ^ (1 << (stage[butterfly_tasks] - 1))
    return TaskGraph.from_arrays(
        _draw_work(operations, jitter, seed),
        np.concatenate([butterfly_tasks - blocks, partner]),
        np.tile(butterfly_tasks, 2),
        2 * _REAL_BYTES * _FFT_BLOCK_POINTS,
        _format_names("fft", stage, block),
    )


def cholesky(tiles: int, *, jitter: float = 0.1, seed: int = 0) -> TaskGraph:
    """The right-looking Cholesky factorisation of `tiles` by `tiles` tiles of 32 by 32.

    Task `<routine>_k_i_j` updates tile (i, j) in step k, for k <= j <= i. `jitter` and `seed` are
    as for `fft`.
    """
    _require_positive(tiles=tiles)
    check_size(tiles * (tiles + 1) * (tiles + 2) // 6)
    upper_triangle = np.triu(np.ones((tiles, tiles), bool))
    k, j, i = np.nonzero(upper_triangle[:, :, None] & upper_triangle[None, :, :])
    task = np.arange(len(k))
    keys = np.ravel_multi_index((k, j, i), (tiles,) * 3)
    inputs = (
        (k > 0, (k - 1, j, i)),  # the same tile after the previous step
        ((j == k) & (i > k), (k, k, k)),  # the factorised diagonal tile
        (j > k, (k, k, i)),  # the panel's tile in this row
        ((j > k) & (i > j), (k, k, j)),  # and the one for this column
    )
    source_keys = [
        np.ravel_multi_index(tuple(axis[mask] for axis in coordinates), (tiles,) * 3)
        for mask, coordinates in inputs
    ]
    routine = 2 * (j > k) + (i > j)
    operations = np.array([1 / 3, 1, 1, 2])[routine] * _CHOLESKY_TILE_SIDE**3
    return TaskGraph.from_arrays(
        _draw_work(operations, jitter, seed),
        np.searchsorted(keys, np.concatenate(source_keys)),
        np.concatenate([task[mask] for mask, _ in inputs]),
        _REAL_BYTES * _CHOLESKY_TILE_SIDE**2,
        _format_names(np.array(["potrf", "trsm", "syrk", "gemm"])[routine], k, i, j),
    )


def stencil(
    rows: int, columns: int, steps: int, *, jitter: float = 0.1, seed: int = 0
) -> TaskGraph:
    """Steps of a five-point stencil on `rows` by `columns` tiles of 64 by 64.

    A task reads its own tile from the previous step, and one border from each neighbour. There
    are `steps` steps; `jitter` and `seed` are as for `fft`.
    """
    _require_positive(rows=rows, columns=columns, steps=steps)
    check_size(rows * columns * steps)
    task: Ints = np.arange(steps * rows * columns).reshape(steps, rows, columns)
    before, after = task[:-1], task[1:]
    pairs = [
        (before, after),
        (before[:, 1:], after[:, :-1]),
        (before[:, :-1], after[:, 1:]),
        (before[:, :, 1:], after[:, :, :-1]),
        (before[:, :, :-1], after[:, :, 1:]),
    ]
    sources, targets = (
        np.concatenate(endpoints, axis=None) for endpoints in zip(*pairs, strict=True)
    )
    edge_bytes = np.full(len(sources), _REAL_BYTES * _STENCIL_TILE_SIDE)
    edge_bytes[: before.size] *= _STENCIL_TILE_SIDE
    return TaskGraph.from_arrays(
        _draw_work(np.full(task.size, 5.0 * _STENCIL_TILE_SIDE**2), jitter, seed),
        sources,
        targets,
        edge_bytes,
        _format_names("step", *np.unravel_index(task.ravel(), task.shape)),
    )


def _require_positive(**counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise InputError(f"{name} must be at least 1, not {count}.")


def _draw_work(operations: Floats, jitter: float, seed: int) -> Floats:
    if not 0 <= jitter <= 1:
        raise InputError(f"jitter must be from 0 to 1, not {jitter:g}.")
    cycles = operations * np.random.default_rng(seed).normal(1, jitter, len(operations))
    return np.maximum(1.0, np.rint(cycles / STG_CYCLES_PER_UNIT)) * STG_CYCLES_PER_UNIT


def _format_names(*parts: ArrayLike) -> list[str]:
    columns = (column.tolist() for column in np.broadcast_arrays(*parts))
    return list(map("_".join(["{}"] * len(parts)).format, *columns, strict=False))

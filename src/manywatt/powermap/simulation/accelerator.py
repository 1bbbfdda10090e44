"""The cache use, latency and block activity of a network on an invented accelerator.

It has 4x4 tiles of 256 multipliers at 500 MHz and 8 MiB of memory, which is the scale of an
Edge TPU. Tile rows partition a layer's output rows, and tile columns its output channels.
"""

from dataclasses import dataclass

import numpy as np

from manywatt.arrays import Floats
from manywatt.powermap.simulation.network import NetworkLayer

TILES_PER_SIDE = 4
MEMORY_BYTES = 8 * 2**20
_CLOCK_HZ = 500e6
_LANES = 32  # output channels that a tile computes in parallel
_LANE_INPUTS = 8  # products that a lane sums in a cycle
_TILE_BYTES_PER_CYCLE = 16
_SCALAR_BYTES_PER_CYCLE = 16
_LAYER_START_CYCLES = 1500
_LINK_BYTES_PER_SECOND = 800e6
_HOST_OPERATIONS_PER_SECOND = 20e9
_HOST_CALL_S = 150e-6
_SCALAR_OPERATORS = (
    "MEAN",
    "REDUCE_MAX",
    "SOFTMAX",
    "L2_NORMALIZATION",
    "QUANTIZE",
    "STRIDED_SLICE",
    "RESHAPE",
)


@dataclass(frozen=True)
class Execution:
    """One inference at the full clock. Activities are fractions of its duration, from 0 to 1."""

    tpu_ops: int
    cache_bytes: int
    cached_bytes: int
    streamed_bytes: int
    time_s: float
    multipliers: Floats
    """This and the two memories are [tile row, tile column]."""
    weight_memory: Floats
    activation_memory: Floats
    scalar_core: float
    link: float
    clock: float


def _distribute_units(units: Floats) -> Floats:
    """Return `[layer, tile]`: each layer's `units`, assigned to tiles in round-robin order."""
    remaining: Floats = np.maximum(units[:, None] - np.arange(TILES_PER_SIDE), 0)
    return np.ceil(remaining / TILES_PER_SIDE)


def _compute_host_time_s(layers: list[NetworkLayer]) -> float:
    operations = sum(layer.side**2 * layer.channels * max(layer.fan_in, 4) for layer in layers)
    return _HOST_CALL_S + operations / _HOST_OPERATIONS_PER_SECOND


def _compute_bank_occupancy(cached_bytes: int) -> Floats:
    """Return the fraction of each tile's memory that `cached_bytes` fill, in tile order."""
    tile_count = TILES_PER_SIDE**2
    occupancy: Floats = np.clip(
        cached_bytes * tile_count / MEMORY_BYTES - np.arange(tile_count), 0, 1
    )
    return occupancy.reshape(TILES_PER_SIDE, TILES_PER_SIDE)


def simulate_inference(layers: list[NetworkLayer]) -> Execution:
    # As with the Edge TPU's compiler, all that follows an unsupported operator runs on the host.
    operators = [layer.operator for layer in layers]
    tpu_ops = operators.index("DEQUANTIZE") if "DEQUANTIZE" in operators else len(layers)
    properties = np.array([layer[1:] for layer in layers[:tpu_ops]], dtype=float)
    side, channels, input_bytes, weight_bytes, fan_in = properties.T
    moved_bytes = input_bytes + side**2 * channels
    is_scalar = np.isin(operators[:tpu_ops], _SCALAR_OPERATORS)
    is_depthwise = np.isin(operators[:tpu_ops], "DEPTHWISE_CONV_2D")

    # Activations take memory first; weights that do not fit the rest cross the link every time.
    cache_bytes = int(MEMORY_BYTES - min(moved_bytes.max() / 2, MEMORY_BYTES * 0.75))
    streamed = np.diff(np.maximum(weight_bytes.cumsum() - cache_bytes, 0), prepend=0)
    cached_bytes = int(weight_bytes.sum() - streamed.sum())

    rows, columns = _distribute_units(side), _distribute_units(np.ceil(channels / _LANES))
    tile_fractions = rows[:, :, None] * columns[:, None, :]
    tile_fractions /= tile_fractions.sum(axis=(1, 2), keepdims=True)
    steps = np.where(is_depthwise, fan_in, np.ceil(fan_in / _LANE_INPUTS))
    multiply_cycles = rows[:, 0] * side * columns[:, 0] * steps
    access_cycles = np.where(is_scalar, 0, moved_bytes / _TILE_BYTES_PER_CYCLE)
    scalar_cycles = _LAYER_START_CYCLES + is_scalar * input_bytes / _SCALAR_BYTES_PER_CYCLE
    work_cycles = (
        np.maximum(multiply_cycles, access_cycles * tile_fractions[:, 0, 0]) + scalar_cycles
    )
    stream_cycles = streamed / _LINK_BYTES_PER_SECOND * _CLOCK_HZ
    transfer_s = (input_bytes[0] + moved_bytes[-1] - input_bytes[-1]) / _LINK_BYTES_PER_SECOND
    running_s = np.maximum(work_cycles, stream_cycles).sum() / _CLOCK_HZ
    time_s = float(running_s + transfer_s + _compute_host_time_s(layers[tpu_ops:]))

    cycles = time_s * _CLOCK_HZ
    full_multiply_cycles = side**2 * channels * fan_in / (_LANES * _LANE_INPUTS)
    read_activity = multiply_cycles.sum() / cycles
    return Execution(
        tpu_ops=tpu_ops,
        cache_bytes=cache_bytes,
        cached_bytes=cached_bytes,
        streamed_bytes=int(streamed.sum()),
        time_s=time_s,
        multipliers=np.tensordot(full_multiply_cycles, tile_fractions, 1) / cycles,
        weight_memory=_compute_bank_occupancy(cached_bytes) * (0.3 + 0.7 * read_activity),
        activation_memory=np.tensordot(access_cycles, tile_fractions, 1) / cycles,
        scalar_core=float(scalar_cycles.sum() / cycles),
        link=float((stream_cycles.sum() / _CLOCK_HZ + transfer_s) / time_s),
        clock=float(work_cycles.sum() / cycles),
    )

"""Families of image networks, each sampled with a random size, head and kernel.

They follow the outlines of the well-known architectures, not any released model exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from manywatt.powermap.simulation.network import NetworkBuilder, NetworkLayer

# Channels, repeats and the first repeat's stride.
_INVERTED_STAGES = ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))
_RESIDUAL_STAGES = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))
_CPU_FALLBACK_PROBABILITY = 0.12


@dataclass(frozen=True)
class Workload:
    family: str
    image_side: int
    width_multiplier: float
    depth_multiplier: float
    pooling_mode: str
    layers: list[NetworkLayer]


def _build_mobilenet_v1(builder: NetworkBuilder, kernel: int) -> None:
    builder.add_convolution(builder.scale_width(32), 3, 2)
    for channels, repeats, stride in ((64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2)):
        for repeat in builder.scale_depth(repeats):
            builder.add_depthwise(kernel, 1 if repeat else stride)
            builder.add_convolution(builder.scale_width(channels))
    builder.add_depthwise(kernel, 2)
    builder.add_convolution(builder.scale_width(1024))


def _add_squeeze_excitation(builder: NetworkBuilder, gate: str) -> None:
    side, channels = builder.side, builder.channels
    builder.add_pooling("MEAN", side)
    builder.add_convolution(max(8, channels // 8))
    builder.add_convolution(channels)
    builder.add_operators(gate)
    builder.side = side
    builder.add_operators("MUL")


def _build_inverted_residuals(
    builder: NetworkBuilder,
    kernel: int,
    *,
    expansion: int,
    activation: tuple[str, ...] = (),
    gate: str = "",
) -> None:
    builder.add_convolution(builder.scale_width(16), 3, 2)
    for channels, repeats, stride in _INVERTED_STAGES:
        for repeat in builder.scale_depth(repeats):
            builder.add_convolution(builder.channels * expansion)
            builder.add_operators(*activation)
            builder.add_depthwise(kernel, 1 if repeat else stride)
            if gate:
                _add_squeeze_excitation(builder, gate)
            builder.add_convolution(builder.scale_width(channels))
            if repeat:
                builder.add_operators("ADD")
    builder.add_convolution(builder.scale_width(1280))


def _add_stem(builder: NetworkBuilder) -> None:
    builder.add_operators("PAD")
    builder.add_convolution(builder.scale_width(64), 7, 2)
    builder.add_pooling("MAX_POOL_2D")


def _build_resnet(
    builder: NetworkBuilder, kernel: int, *, pre_activation: tuple[str, ...] = ()
) -> None:
    _add_stem(builder)
    for channels, repeats, stride in _RESIDUAL_STAGES:
        for repeat in builder.scale_depth(repeats):
            builder.add_operators(*pre_activation)
            builder.add_convolution(builder.scale_width(channels // 2))
            builder.add_convolution(builder.channels, kernel, 1 if repeat else stride)
            builder.add_convolution(builder.scale_width(channels * 2))
            builder.add_operators("ADD")


def _build_densenet(builder: NetworkBuilder, kernel: int) -> None:
    _add_stem(builder)
    growth = builder.scale_width(24)
    for repeats in (4, 8, 12, 8):
        for _ in builder.scale_depth(repeats):
            input_channels = builder.channels
            builder.add_operators("MUL", "ADD")
            builder.add_convolution(4 * growth)
            builder.add_convolution(growth, kernel)
            builder.add_concatenation(input_channels + growth)
        builder.add_convolution(builder.channels // 2)
        builder.add_pooling("AVERAGE_POOL_2D")


def _build_inception(builder: NetworkBuilder, kernel: int) -> None:
    _add_stem(builder)
    for channels, repeats in ((64, 2), (128, 5), (208, 2)):
        builder.add_pooling("MAX_POOL_2D")
        for _ in builder.scale_depth(repeats):
            input_channels, branch_channels = builder.channels, builder.scale_width(channels)
            for size in (3, kernel):
                builder.add_convolution(branch_channels // 2)
                builder.add_convolution(branch_channels, size)
                builder.channels = input_channels
            builder.add_operators("AVERAGE_POOL_2D")
            builder.add_convolution(2 * branch_channels)
            builder.add_concatenation(4 * branch_channels)


def _build_xception(builder: NetworkBuilder, kernel: int) -> None:
    builder.add_convolution(builder.scale_width(32), 3, 2)
    for channels, repeats in ((128, 1), (256, 1), (512, 6), (1024, 1)):
        builder.add_pooling("MAX_POOL_2D")
        for _ in builder.scale_depth(repeats):
            for _ in range(2):
                builder.add_operators("RELU")
                builder.add_depthwise(kernel)
                builder.add_convolution(builder.scale_width(channels))
            builder.add_operators("ADD")


def _build_vgg(builder: NetworkBuilder, kernel: int) -> None:
    for channels, repeats in ((32, 1), (64, 2), (128, 3), (256, 3), (256, 3)):
        for _ in builder.scale_depth(repeats):
            builder.add_convolution(builder.scale_width(channels), kernel)
        builder.add_pooling("MAX_POOL_2D")


def _build_shufflenet(builder: NetworkBuilder, kernel: int) -> None:
    """Add ShuffleNet layers to `builder`. Half of the channels bypass each block."""
    _add_stem(builder)
    for channels, repeats in ((116, 4), (232, 8), (464, 4)):
        builder.add_depthwise(kernel, 2)
        half_channels = builder.scale_width(channels // 2)
        for _ in builder.scale_depth(repeats):
            builder.add_operators("STRIDED_SLICE")
            builder.add_convolution(half_channels)
            builder.add_depthwise(kernel)
            builder.add_convolution(half_channels)
            builder.add_concatenation(2 * half_channels)
            builder.add_operators("RESHAPE")


FAMILIES: dict[str, Callable[[NetworkBuilder, int], None]] = {
    "mobilenet_v1": _build_mobilenet_v1,
    "mobilenet_v2": partial(_build_inverted_residuals, expansion=6),
    "mobilenet_v3": partial(
        _build_inverted_residuals, expansion=4, activation=("HARD_SWISH",), gate="RELU"
    ),
    "efficientnet": partial(
        _build_inverted_residuals, expansion=6, activation=("LOGISTIC", "MUL"), gate="LOGISTIC"
    ),
    "resnet": _build_resnet,
    "resnet_v2": partial(_build_resnet, pre_activation=("MUL", "ADD", "RELU")),
    "densenet": _build_densenet,
    "inception": _build_inception,
    "xception": _build_xception,
    "vgg": _build_vgg,
    "shufflenet": _build_shufflenet,
}


def _add_head(builder: NetworkBuilder, pooling_mode: str, rng: np.random.Generator) -> None:
    if pooling_mode == "none":
        builder.add_operators("RESHAPE")
    else:
        builder.add_pooling("MEAN" if pooling_mode == "avg" else "REDUCE_MAX", builder.side)
    is_embedding = rng.random() < 0.2
    builder.add_dense(128 if is_embedding else int(rng.choice((10, 100, 1000))))
    builder.add_operators("L2_NORMALIZATION" if is_embedding else "SOFTMAX", "QUANTIZE")


def sample_workload(rng: np.random.Generator) -> Workload:
    family = list(FAMILIES)[rng.integers(len(FAMILIES))]
    image_side = 16 * int(rng.integers(6, 25))
    pooling_mode = str(rng.choice(("avg", "max", "none"), p=(0.45, 0.35, 0.2)))
    builder = NetworkBuilder(
        image_side,
        width_multiplier=int(rng.integers(5, 31)) / 20,
        depth_multiplier=int(rng.integers(5, 16)) / 10,
    )
    builder.add_operators("QUANTIZE", *(("SUB", "MUL") if rng.random() < 0.5 else ()))
    # No feature gives the kernel's size: it shows only through the model's size and time.
    FAMILIES[family](builder, 5 if rng.random() < 0.3 else 3)
    _add_head(builder, pooling_mode, rng)
    if rng.random() < _CPU_FALLBACK_PROBABILITY:
        index = int(rng.integers(len(builder.layers) // 3, len(builder.layers)))
        dequantize = builder.layers[index]._replace(operator="DEQUANTIZE", weight_bytes=0, fan_in=0)
        builder.layers.insert(index, dequantize)
    return Workload(
        family,
        image_side,
        builder.width_multiplier,
        builder.depth_multiplier,
        pooling_mode,
        builder.layers,
    )

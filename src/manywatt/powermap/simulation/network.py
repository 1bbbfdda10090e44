"""An image network as a list of 8-bit layers, with the properties that determine their cost."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple


class NetworkLayer(NamedTuple):
    operator: str
    side: int
    """Of the output, in pixels."""
    channels: int
    input_bytes: int
    weight_bytes: int
    fan_in: int
    """Multiply-accumulates for each output value; 0 in a layer without weights."""


@dataclass
class NetworkBuilder:
    """Appends layers, and tracks the shape of the last tensor."""

    side: int
    width_multiplier: float
    depth_multiplier: float
    channels: int = 3
    layers: list[NetworkLayer] = field(default_factory=list)

    def scale_width(self, channels: int) -> int:
        return max(8, 8 * round(channels * self.width_multiplier / 8))

    def scale_depth(self, repeats: int) -> range:
        return range(math.ceil(repeats * self.depth_multiplier))

    def add_convolution(self, channels: int, kernel: int = 1, stride: int = 1) -> None:
        self._append_layer("CONV_2D", channels, stride, kernel**2 * self.channels)

    def add_depthwise(self, kernel: int = 3, stride: int = 1) -> None:
        if stride > 1:
            self.add_operators("PAD")
        self._append_layer("DEPTHWISE_CONV_2D", self.channels, stride, kernel**2)

    def add_dense(self, channels: int) -> None:
        self._append_layer("FULLY_CONNECTED", channels, self.side, self.side**2 * self.channels)

    def add_pooling(self, operator: str, stride: int = 2) -> None:
        self._append_layer(operator, self.channels, stride, 0)

    def add_concatenation(self, channels: int) -> None:
        self.channels = channels
        self.add_operators("CONCATENATION")

    def add_operators(self, *operators: str) -> None:
        """Add layers that keep the shape."""
        for operator in operators:
            self._append_layer(operator, self.channels, 1, 0)

    def _append_layer(self, operator: str, channels: int, stride: int, fan_in: int) -> None:
        input_bytes = self.side**2 * self.channels
        self.side, self.channels = math.ceil(self.side / stride), channels
        self.layers.append(
            NetworkLayer(operator, self.side, channels, input_bytes, fan_in * channels, fan_in)
        )

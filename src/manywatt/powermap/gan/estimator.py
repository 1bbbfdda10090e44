"""Power maps from a generator."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from manywatt.arrays import AnyFloats
from manywatt.powermap.gan.networks import NOISE_SIZE, Generator
from manywatt.powermap.map_statistics import MapStatistics
from manywatt.powermap.maps import split_into_chunks
from manywatt.powermap.options import MAX_GAN_WIDTH

_BATCH_SHAPE = (512, 512)  # gives chunks of 16 maps


def select_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def move_to_device(network: nn.Module) -> None:
    network.to(select_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]


def resize_maps(maps: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Resize `maps` to `shape` by antialiased bilinear interpolation."""
    if maps.shape[2:] == shape:
        return maps
    return nn.functional.interpolate(maps, shape, mode="bilinear", antialias=True)


@dataclass(frozen=True)
class GanEstimator:
    """The generator outputs a map's difference from the mean map, in units of the deviation."""

    generator: Generator
    width: float
    statistics: MapStatistics

    @classmethod
    def import_arrays(
        cls, arrays: Mapping[str, NDArray[Any]], feature_count: int, statistics: MapStatistics
    ) -> Self:
        width = float(arrays["width"])
        if not 0 < width <= MAX_GAN_WIDTH:
            raise ValueError(f"the generator's width is {width:g}")
        with torch.device("meta"):
            generator = Generator(feature_count, width)
        state = {name: torch.tensor(arrays[f"generator.{name}"]) for name in generator.state_dict()}
        try:
            generator.load_state_dict(state, assign=True)
        except RuntimeError as error:
            raise ValueError("the generator's layers have the wrong shapes") from error
        move_to_device(generator.float())
        return cls(generator, width, statistics)

    def export_arrays(self) -> dict[str, NDArray[Any]]:
        state = self.generator.state_dict().items()
        weights = {f"generator.{name}": value.cpu().numpy() for name, value in state}
        return {"width": np.array(self.width), **weights}

    @torch.no_grad()
    def estimate_maps(self, inputs: AnyFloats) -> tuple[AnyFloats, AnyFloats]:
        """Generate a map for each row of `inputs`, with zero noise so that it is deterministic."""
        shape = self.statistics.mean_map.shape
        maps = np.empty((len(inputs), *shape), dtype=np.float32)
        for rows in split_into_chunks(len(inputs), _BATCH_SHAPE):
            features = torch.tensor(inputs[rows], device=select_device())
            generated = self.generator(features, features.new_zeros(len(features), NOISE_SIZE))
            maps[rows] = resize_maps(generated, shape)[:, 0].cpu().numpy()
        maps = maps * self.statistics.deviation + self.statistics.mean_map
        return np.maximum(maps, self.statistics.lower_limit), np.zeros(len(inputs))

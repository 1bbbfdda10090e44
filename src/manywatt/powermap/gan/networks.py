"""The generator and discriminator of Lu et al., doi:10.1145/3566097.3568347, layer for layer.

`width` scales every hidden layer's channels; 1 is the published size. The publication's slides give
neither the size of the noise nor the slope of the leaky ReLU. The modules' attribute names are keys
in saved models and checkpoints.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

MAP_SIDE = 256
NOISE_SIZE = 8
_NEGATIVE_SLOPE = 0.2
_GENERATOR_CHANNELS = (512, 512, 512, 256, 128, 64)
_DISCRIMINATOR_CHANNELS = (64, 128, 256, 512, 512, 512, 512)


def _scale_channels(channels: tuple[int, ...], width: float) -> list[int]:
    return [max(1, round(count * width)) for count in channels]


def _add_activations(layers: list[nn.Module]) -> list[nn.Module]:
    return [
        module
        for layer in layers
        for module in (layer, nn.LeakyReLU(_NEGATIVE_SLOPE, inplace=True))
    ]


def _initialize_weights(network: nn.Module) -> None:
    """Apply He initialisation to `network`, which has no normalisation layers."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            fan_in = layer.weight[0].numel()
            if isinstance(layer, nn.ConvTranspose2d):
                fan_in = layer.weight[:, 0].numel() // 4  # a stride of 2 uses a quarter of the taps
            nn.init.normal_(layer.weight, std=(2 / fan_in) ** 0.5)


class Generator(nn.Module):
    """Features and noise -> [sample, 1, 256, 256]."""

    def __init__(self, feature_count: int, width: float = 1.0) -> None:
        super().__init__()
        channels = _scale_channels(_GENERATOR_CHANNELS, width)
        self.dense = nn.Sequential(
            *_add_activations([nn.Linear(feature_count + NOISE_SIZE, 4 * 4 * channels[0])])
        )
        upsampling: list[nn.Module] = [
            nn.ConvTranspose2d(in_channels, out_channels, 5, stride=2, padding=2, output_padding=1)
            for in_channels, out_channels in pairwise([*channels, 1])
        ]
        self.upward = nn.Sequential(*_add_activations(upsampling[:-1]), upsampling[-1])
        _initialize_weights(self)

    def forward(self, features: Tensor, noise: Tensor) -> Tensor:
        latent = self.dense(torch.cat([features, noise], dim=1))
        maps: Tensor = self.upward(latent.view(len(latent), 4, 4, -1).permute(0, 3, 1, 2))
        return maps


class Discriminator(nn.Module):
    """A map and its workload's features -> a score, high if the map looks measured."""

    def __init__(self, feature_count: int, width: float = 1.0) -> None:
        super().__init__()
        channels = _scale_channels(_DISCRIMINATOR_CHANNELS, width)
        embedding_size, hidden_size = _scale_channels((512, 256), width)
        downsampling: list[nn.Module] = [
            nn.Conv2d(in_channels, out_channels, 5, stride=2, padding=2)
            for in_channels, out_channels in pairwise([1, *channels])
        ]
        self.downward = nn.Sequential(
            *_add_activations(downsampling),
            nn.Flatten(),
            *_add_activations([nn.Linear(2 * 2 * channels[-1], embedding_size)]),
        )
        self.verdict = nn.Sequential(
            *_add_activations([nn.Linear(embedding_size + feature_count, hidden_size)]),
            nn.Linear(hidden_size, 1),
        )
        _initialize_weights(self)

    def forward(self, maps: Tensor, features: Tensor) -> Tensor:
        scores: Tensor = self.verdict(torch.cat([self.downward(maps), features], dim=1))
        return scores

"""Select a few configurations so that the expected loss of the best of them is low."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from manywatt.arrays import AnyFloats, Ints

SHORTLIST_LENGTH = 10

_NEIGHBOURS = 256
_QUANTISATION_LEVELS = 255


def select_shortlist(losses: AnyFloats, scores: AnyFloats, length: int) -> Ints:
    """Return `[instance, position]`: the best score, then greedily the best complement.

    `losses[instance, case, config]` are samples of each instance's possible losses. A second
    choice that is good exactly where the first is good would be a wasted run.
    """
    rows = np.arange(len(scores))
    shortlist = np.empty((len(scores), length), dtype=np.int64)
    shortlist[:, 0] = scores.argmin(axis=1)
    min_losses = losses[rows, :, shortlist[:, 0]]
    for position in range(1, length):
        expected = np.minimum(losses, min_losses[:, :, None]).mean(axis=1)
        expected[rows[:, None], shortlist[:, :position]] = np.inf
        is_lowest = expected == expected.min(axis=1, keepdims=True)
        shortlist[:, position] = np.where(is_lowest, scores, np.inf).argmin(axis=1)
        min_losses = np.minimum(min_losses, losses[rows, :, shortlist[:, position]])
    return shortlist


@dataclass(frozen=True, eq=False)
class NeighbourIndex:
    """The score profiles and losses of training instances, quantised to keep a model small."""

    profiles: Ints
    losses: Ints

    def __post_init__(self) -> None:
        if self.profiles.shape != self.losses.shape or not self.losses.size:
            raise ValueError("its neighbour index is incomplete")

    @classmethod
    def build(cls, scores: AnyFloats, normalised: AnyFloats) -> Self:
        """Quantise `scores`, and the `normalised` losses less the part that estimates predict."""
        # The square root keeps small losses apart.
        roots = np.sign(normalised) * np.sqrt(np.minimum(np.abs(normalised), 1))
        profiles, roots = np.round(
            _QUANTISATION_LEVELS * np.array([_compute_profile(scores), roots])
        )
        return cls(profiles.astype(np.uint8), roots.astype(np.int16))

    def find_neighbour_losses(self, scores: AnyFloats) -> AnyFloats:
        """Return `[instance, case, config]`: the losses of the nearest neighbours by score."""
        profiles, norms = self._profiles_and_norms
        distances = norms - 2 * _compute_profile(scores) @ profiles.T
        neighbour_count = min(_NEIGHBOURS, max(len(profiles) // 4, 1))
        nearest = np.argpartition(distances, neighbour_count - 1, axis=1)[:, :neighbour_count]
        return self._normalised_losses[nearest]

    @cached_property
    def _normalised_losses(self) -> AnyFloats:
        roots = self.losses.astype(np.float32) / _QUANTISATION_LEVELS
        normalised: AnyFloats = roots * np.abs(roots)
        return normalised

    @cached_property
    def _profiles_and_norms(self) -> tuple[AnyFloats, AnyFloats]:
        profiles = self.profiles / _QUANTISATION_LEVELS
        return profiles, (profiles**2).sum(axis=1)


def normalise_losses(losses: AnyFloats) -> AnyFloats:
    """Scale `losses` to 0..1, clipped at the 99th percentile so that no outlier dominates."""
    normalised: AnyFloats = np.minimum(losses / (np.quantile(losses, 0.99) or losses.max() or 1), 1)
    return normalised


def _compute_profile(scores: AnyFloats) -> AnyFloats:
    """Return weights that decay exponentially with each score's excess over its row minimum."""
    excess = scores - scores.min(axis=1, keepdims=True)
    profile: AnyFloats = np.exp(-2 * excess / (excess.mean(axis=1, keepdims=True) + 1e-12))
    return profile

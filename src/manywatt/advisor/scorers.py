"""Trained predictors as plain arrays. Each scores every configuration; lower is better."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
lazy from scipy.spatial.distance import cdist

from manywatt.arrays import AnyFloats, Ints


@dataclass(frozen=True, eq=False)
class FixedScores:
    """The same scores for every instance."""

    kind: ClassVar[str] = "fixed"
    scores: AnyFloats

    def score(self, inputs: AnyFloats) -> AnyFloats:
        return np.tile(self.scores, (len(inputs), 1))


@dataclass(frozen=True, eq=False)
class Forest:
    """Regression trees. A negative child `c` is the leaf with the scores `leaves[~c]`."""

    kind: ClassVar[str] = "forest"
    roots: Ints
    features: Ints
    thresholds: AnyFloats
    children: Ints  # [node, whether the feature is above the threshold]
    leaves: AnyFloats

    def __post_init__(self) -> None:
        if ((self.children >= 0) & (self.children <= np.arange(len(self.children))[:, None])).any():
            raise ValueError("a tree has a cycle")
        links = np.append(self.children, self.roots)
        node_count = min(len(self.features), len(self.thresholds), len(self.children))
        if links.dtype.kind != "i" or not len(self.roots):
            raise ValueError("the forest has no trees")
        if links.max() >= node_count or ~links.min() >= len(self.leaves):
            raise ValueError("a tree leads to a node that does not exist")

    def score(self, inputs: AnyFloats) -> AnyFloats:
        nodes = np.tile(self.roots, len(inputs))
        active = np.flatnonzero(nodes >= 0)
        while len(active):
            current = nodes[active]
            above = (
                inputs[active // len(self.roots), self.features[current]] > self.thresholds[current]
            )
            nodes[active] = self.children[current, above.view(np.uint8)]
            active = active[nodes[active] >= 0]
        scores = np.empty((len(inputs), self.leaves.shape[1]), dtype=np.float32)
        for row, leaf_indices in enumerate(~nodes.reshape(len(inputs), -1)):
            scores[row] = self.leaves[leaf_indices].sum(axis=0)
        return scores / len(self.roots)


@dataclass(frozen=True, eq=False)
class KernelRidge:
    """The mean of a Gaussian process with an exponential kernel on weighted Manhattan distance."""

    kind: ClassVar[str] = "kernel-ridge"
    feature_weights: AnyFloats
    centres: AnyFloats
    coefficients: AnyFloats

    def score(self, inputs: AnyFloats) -> AnyFloats:
        return compute_kernel(inputs, self.centres, self.feature_weights) @ self.coefficients


@dataclass(frozen=True, eq=False)
class Network:
    """Dense layers with tanh between them. `sizes` cuts the flat weights and biases into layers."""

    kind: ClassVar[str] = "network"
    sizes: Ints
    weights: AnyFloats
    biases: AnyFloats

    @classmethod
    def from_layers(cls, weights: list[AnyFloats], biases: list[AnyFloats]) -> Network:
        return cls(
            sizes=np.array([len(weights[0]), *map(len, biases)]),
            weights=np.concatenate([layer.ravel() for layer in weights], dtype=np.float32),
            biases=np.concatenate(biases, dtype=np.float32),
        )

    def score(self, inputs: AnyFloats) -> AnyFloats:
        weights = np.split(self.weights, np.cumsum(self.sizes[:-1] * self.sizes[1:])[:-1])
        biases = np.split(self.biases, np.cumsum(self.sizes[1:])[:-1])
        values = inputs
        for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            values = (np.tanh(values) if depth else values) @ weight.reshape(-1, len(bias)) + bias
        return values


Scorer = FixedScores | Forest | KernelRidge | Network
SCORERS: dict[str, type[Scorer]] = {s.kind: s for s in (FixedScores, Forest, KernelRidge, Network)}


def compute_mean_score(scorers: Sequence[Scorer], inputs: AnyFloats) -> AnyFloats:
    """Return `[row, config]`: the mean score of `scorers`."""
    scores: AnyFloats = np.stack([scorer.score(inputs) for scorer in scorers]).mean(axis=0)
    return scores


def compute_kernel(inputs: AnyFloats, centres: AnyFloats, feature_weights: AnyFloats) -> AnyFloats:
    """Return the kernel matrix. Its constant term gives each configuration its own mean."""
    distances = cdist(inputs * feature_weights, centres * feature_weights, "cityblock")
    kernel: AnyFloats = np.exp(-distances) + 1
    return kernel

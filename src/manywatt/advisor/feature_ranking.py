"""Infinite Latent Feature Selection (Roffo et al., ICCV 2017) and the correlation matrix."""

import numpy as np

from manywatt.arrays import AnyFloats, Ints

_TOKENS = 6
_ITERATIONS = 15
_DAMPING = 0.9  # of the largest factor for which the sum over paths converges
_REDUNDANCY_THRESHOLD = 0.9


def score_latent_features(features: AnyFloats, labels: Ints) -> AnyFloats:
    """Return a score for each column. A higher one separates `labels` better."""
    relevance = _estimate_relevance(_count_tokens(features, labels))
    graph = np.outer(relevance, relevance)
    identity = np.eye(len(graph))
    spectral_radius = relevance @ relevance
    paths = np.linalg.inv(identity - _DAMPING / (spectral_radius or 1.0) * graph) - identity
    scores: AnyFloats = paths.sum(axis=1)
    return scores


def rank_features(features: AnyFloats, labels: Ints) -> Ints:
    """Return `[feature, phase]`: each feature's rank, from 1, for the labels `[sample, phase]`."""
    scores = np.column_stack([score_latent_features(features, phase) for phase in labels.T])
    return np.argsort(np.argsort(-scores, axis=0, kind="stable"), axis=0) + 1


def compute_correlations(features: AnyFloats) -> AnyFloats:
    """Return Pearson's coefficients, which are 0 for a constant column."""
    centred = features - features.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    unit = centred / np.where(norms > 0, norms, 1)
    matrix: AnyFloats = unit.T @ unit
    return matrix


def select_features(ranks: Ints, correlation: AnyFloats, count: int) -> Ints:
    """Return the `count` best-ranked columns. One that correlates with a better one goes last."""
    selected: list[int] = []
    redundant: list[int] = []
    for feature in np.argsort(ranks.mean(axis=1), kind="stable"):
        is_redundant = (np.abs(correlation[feature, selected]) > _REDUNDANCY_THRESHOLD).any()
        (redundant if is_redundant else selected).append(int(feature))
    return np.sort((selected + redundant)[:count])


def _count_tokens(features: AnyFloats, labels: Ints) -> AnyFloats:
    """Return `[feature, token]`. Token 0 is a sample at its class's mean, far from others."""
    classes, class_indices = np.unique(labels, return_inverse=True)
    means = np.array(
        [features[class_indices == index].mean(axis=0) for index in range(len(classes))]
    )
    own_class_distances = (features - means[class_indices]) ** 2
    mean_class_distances = (features - means.mean(axis=0)) ** 2 + means.var(axis=0)
    # An uninformative feature puts a sample as near its own class as any: the middle token.
    ratio = np.divide(
        own_class_distances,
        2 * mean_class_distances,
        out=np.full_like(own_class_distances, 0.5),
        where=mean_class_distances > 1e-24,
    )
    tokens = np.minimum(ratio * _TOKENS, _TOKENS - 1).astype(np.int64)
    return np.array([np.bincount(column, minlength=_TOKENS) for column in tokens.T], dtype=float)


def _estimate_relevance(counts: AnyFloats) -> AnyFloats:
    """Return each feature's relevance probability, by two-topic PLSA of the token `counts`."""
    slope = np.linspace(1, 1e-3, _TOKENS)
    token_given_topic: AnyFloats = np.array([slope, slope[::-1]]) / slope.sum()
    prior = np.clip(counts[:, 0] / counts.sum(axis=1), 1e-6, 1 - 1e-6)
    topic_given_feature: AnyFloats = np.column_stack([prior, 1 - prior])
    for _ in range(_ITERATIONS):
        joint = topic_given_feature[:, :, None] * token_given_topic
        expected = counts[:, None] * _normalise_sums(joint, axis=1)
        topic_given_feature = _normalise_sums(expected.sum(axis=2), axis=1)
        token_given_topic = _normalise_sums(expected.sum(axis=0), axis=1)
    return topic_given_feature[:, 0]


def _normalise_sums(values: AnyFloats, axis: int) -> AnyFloats:
    fractions: AnyFloats = values / np.maximum(values.sum(axis=axis, keepdims=True), 1e-300)
    return fractions

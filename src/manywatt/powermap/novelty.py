"""Detection of workloads whose features are each in range, but in a new combination.

A family of networks keeps near-linear relations among its features, such as one depthwise
convolution for each pointwise one. Another family breaks them, so its Mahalanobis distance from
every cluster of the training workloads is large.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from sklearn.cluster import KMeans

from manywatt.arrays import AnyFloats, Floats
from manywatt.powermap.regressors import NamedArrays

_MAX_CLUSTERS = 12
_MIN_MEAN_CLUSTER_SIZE = 150
_MIN_WORKLOADS_PER_INPUT = 4  # in an average cluster
# Added in every direction, to inputs with a variance near 1. Saved detectors depend on its value.
_VARIANCE_FLOOR = 1e-4
_THRESHOLD_QUANTILE = 0.97
_THRESHOLD_FACTOR = 1.1  # keeps the corners of a uniformly sampled box below the threshold


@dataclass(frozen=True)
class NoveltyDetector:
    centroids: Floats
    """[cluster, 1, input]"""
    projections: Floats
    """[cluster, input, component]: the low-rank term of each inverse covariance matrix."""
    threshold: float

    @classmethod
    def import_arrays(cls, arrays: NamedArrays) -> Self:
        threshold = float(arrays["novelty.threshold"])
        return cls(arrays["novelty.centroids"], arrays["novelty.projections"], threshold)

    def export_arrays(self) -> NamedArrays:
        return {f"novelty.{name}": np.asarray(value) for name, value in vars(self).items()}

    def detect_outliers(self, inputs: AnyFloats) -> list[bool]:
        """Return, for each row of `inputs`, whether it is far from every cluster."""
        distances = _compute_distances(inputs, self.centroids, self.projections)
        is_outlier: list[bool] = (distances.min(axis=0) > self.threshold).tolist()
        return is_outlier


def fit_novelty_detector(inputs: AnyFloats, seed: int) -> NoveltyDetector | None:
    """Fit a detector to `inputs[workload, input]`, or return None if all rows are equal.

    The threshold is a quantile of the rows' leave-one-out distances.
    """
    points = np.unique(inputs, axis=0).astype(float)
    point_count, input_count = points.shape
    if point_count < 2:
        return None
    cluster_size = max(_MIN_MEAN_CLUSTER_SIZE, _MIN_WORKLOADS_PER_INPUT * input_count)
    cluster_count = min(max(point_count // cluster_size, 1), _MAX_CLUSTERS)
    labels = KMeans(cluster_count, n_init=1, random_state=seed).fit_predict(points)

    centroids = np.zeros((cluster_count, 1, input_count))
    projections = np.zeros((cluster_count, input_count, min(point_count, input_count)))
    for cluster in range(cluster_count):
        members = points[labels == cluster]
        centroids[cluster] = members.mean(axis=0)
        svd = np.linalg.svd(members - centroids[cluster], full_matrices=False)
        variances = svd.S**2 / len(members)
        shrinkage = np.sqrt(variances / (variances + _VARIANCE_FLOOR))
        projections[cluster, :, : len(variances)] = svd.Vh.T * shrinkage

    distances = _compute_distances(points, centroids, projections)
    own_cluster = labels, np.arange(point_count)
    leverages = distances[own_cluster] / np.bincount(labels)[labels]
    distances[own_cluster] /= np.maximum(1 - leverages, 1e-9)
    rank = min(math.ceil(_THRESHOLD_QUANTILE * (point_count + 1)), point_count)
    threshold = _THRESHOLD_FACTOR * float(np.sort(distances.min(axis=0))[rank - 1])
    return NoveltyDetector(centroids, projections, threshold)


def _compute_distances(inputs: AnyFloats, centroids: Floats, projections: Floats) -> Floats:
    """Return [cluster, row]: 1 plus the squared Mahalanobis distance (Woodbury identity)."""
    offsets = inputs - centroids
    projected = offsets @ projections
    squares = np.vecdot(offsets, offsets) - np.vecdot(projected, projected)
    distances: Floats = 1 + squares / _VARIANCE_FLOOR
    return distances

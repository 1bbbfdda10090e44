"""The default: regress every configuration's loss, in place of classifying the best one."""

import warnings
from typing import Any

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from manywatt.advisor.scorers import Forest, KernelRidge, Network, Scorer, compute_kernel
from manywatt.advisor.sweeps import Sweeps
from manywatt.arrays import AnyFloats
from manywatt.threads import limit_blas_threads

_KERNEL_ROWS = 3000  # the exact solve grows with the cube of the rows
_TREES = 150
_LEAF_VALUES = 4_000_000  # in the whole forest
_SPLIT_TARGETS = 16
_LENGTH_SCALE = 0.7  # of the median distance
_NOISE = 0.8
_NETWORKS = 5
_HIDDEN_LAYERS = (96, 48)
_DECAYS = (0.01, 0.1, 0.5)
_BATCH_ROWS = 512
_STEPS = 2500
_MAX_EPOCHS = 200


def fit_blend(
    inputs: AnyFloats, targets: AnyFloats, sweeps: Sweeps, seed: int
) -> tuple[Scorer, ...]:
    """Fit a forest to `targets`, plus kernel ridge regression or, for many rows, networks."""
    forest, importances = _fit_forest(inputs, _compute_split_targets(sweeps), targets, seed)
    if len(inputs) <= _KERNEL_ROWS:
        return forest, _fit_kernel_ridge(inputs, targets, importances)
    return forest, *fit_networks(inputs, targets, seed)


def fit_networks(inputs: AnyFloats, targets: AnyFloats, seed: int) -> tuple[Scorer, ...]:
    """Fit an ensemble of networks, with the weight decay of least validation error."""
    targets = targets.astype(np.float32)
    rng = np.random.default_rng(seed)
    validation, training = np.split(rng.permutation(len(inputs)), [max(len(inputs) // 6, 1)])

    def compute_validation_error(decay: float) -> float:
        network = _fit_network(inputs[training], targets[training], decay, rng)
        return float(np.mean((network.score(inputs[validation]) - targets[validation]) ** 2))

    decay = min(_DECAYS, key=compute_validation_error)
    return tuple(_fit_network(inputs, targets, decay, rng) for _ in range(_NETWORKS))


def _fit_network(
    inputs: AnyFloats, targets: AnyFloats, decay: float, rng: np.random.Generator
) -> Network:
    batch_size = min(_BATCH_ROWS, len(inputs))
    regressor = MLPRegressor(
        hidden_layer_sizes=_HIDDEN_LAYERS,
        activation="tanh",
        # As a prior, the decay must weigh less the more rows there are.
        alpha=decay * targets.shape[1] * batch_size / len(inputs),
        batch_size=batch_size,
        learning_rate_init=0.002,
        max_iter=int(np.clip(_STEPS * batch_size // len(inputs), 5, _MAX_EPOCHS)),
        random_state=int(rng.integers(2**32)),
    )
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        limit_blas_threads(),
    ):
        regressor.fit(inputs, targets)
    return Network.from_layers(regressor.coefs_, regressor.intercepts_)


def compute_learning_targets(losses: AnyFloats) -> AnyFloats:
    """Average the loss with three robust transforms of it, since a few rows dominate the loss."""
    max_losses = losses.max(axis=1, keepdims=True)
    transforms = [
        losses,
        np.sqrt(losses),
        losses / np.where(max_losses > 0, max_losses, 1),
        rankdata(losses, axis=1),
    ]
    targets: AnyFloats = np.mean(
        [_compute_contrasts(transform) for transform in transforms], axis=0
    )
    return targets


def _compute_split_targets(sweeps: Sweeps) -> AnyFloats:
    """Return the leading principal components of the costs' ranks and the losses' roots."""
    costs = np.nan_to_num(sweeps.costs, nan=np.inf) if sweeps.loss == "absolute" else sweeps.losses
    cost_ranks = rankdata(costs).reshape(costs.shape)
    stacked = np.hstack(
        [_standardise_values(cost_ranks), _compute_contrasts(np.sqrt(sweeps.losses))]
    )
    stacked -= stacked.mean(axis=0)
    if len(stacked) < stacked.shape[1]:  # far quicker on tables with thousands of configurations
        left, singular_values, _ = np.linalg.svd(stacked, full_matrices=False)
        return np.asarray(left * singular_values)[:, :_SPLIT_TARGETS]
    directions = np.linalg.eigh(stacked.T @ stacked)[1][:, -_SPLIT_TARGETS:]
    leading: AnyFloats = stacked @ directions
    return leading


def _compute_contrasts(values: AnyFloats) -> AnyFloats:
    return _standardise_values(values - values.mean(axis=1, keepdims=True))


def _standardise_values(values: AnyFloats) -> AnyFloats:
    scaled: AnyFloats = (values - values.mean()) / (values.std() or 1)
    return scaled


def _fit_forest(
    inputs: AnyFloats, split_targets: AnyFloats, targets: AnyFloats, seed: int
) -> tuple[Forest, AnyFloats]:
    """Return the forest, with the mean targets in its leaves, and each input's importance."""
    min_leaf_size = max(2, round(_TREES * targets.size / _LEAF_VALUES / 2))
    trees = ExtraTreesRegressor(
        _TREES, max_features=1 / 3, min_samples_leaf=min_leaf_size, random_state=seed
    ).fit(inputs, split_targets)
    return _flatten_trees(
        [tree.tree_ for tree in trees], inputs, targets
    ), trees.feature_importances_


def _flatten_trees(trees: list[Any], inputs: AnyFloats, targets: AnyFloats) -> Forest:
    roots, features, thresholds, children, leaves = [], [], [], [], []
    node_offset = leaf_offset = 0
    for tree in trees:
        is_split = tree.children_left >= 0
        leaf_number = np.cumsum(~is_split) - 1
        node_ids = np.where(
            is_split, node_offset + np.cumsum(is_split) - 1, ~(leaf_offset + leaf_number)
        )
        roots.append(node_ids[0])
        features.append(tree.feature[is_split])
        thresholds.append(tree.threshold[is_split])
        children.append(
            node_ids[np.column_stack([tree.children_left, tree.children_right])[is_split]]
        )
        leaf_of_row = leaf_number[tree.apply(inputs)]
        members = csr_array((np.ones(len(inputs)), (leaf_of_row, np.arange(len(inputs)))))
        leaves.append(members @ targets / members.sum(axis=1)[:, None])
        node_offset, leaf_offset = node_offset + is_split.sum(), leaf_offset + len(leaves[-1])
    return Forest(
        roots=np.array(roots, dtype=np.int32),
        features=np.concatenate(features, dtype=np.int32),
        thresholds=np.concatenate(thresholds),
        children=np.concatenate(children, dtype=np.int32),
        leaves=np.concatenate(leaves, dtype=np.float32),
    )


def _fit_kernel_ridge(inputs: AnyFloats, targets: AnyFloats, importances: AnyFloats) -> KernelRidge:
    """Fit kernel ridge regression to `targets`, with `inputs` weighted by `importances`."""
    distances = pdist(inputs[:: len(inputs) // 500 + 1] * importances, "cityblock")
    median_distance = np.median(distances[distances > 0]) if distances.any() else 1.0
    weights = importances / (_LENGTH_SCALE * median_distance)
    covariance = compute_kernel(inputs, inputs, weights) + _NOISE * np.eye(len(inputs))
    return KernelRidge(weights, inputs, solve(covariance, targets, assume_a="pos"))

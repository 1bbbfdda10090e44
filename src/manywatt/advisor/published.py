"""The published method: cluster, coerce, then train a classifier on the labels.

Majzoub et al., IEEE Access 10, 2022, sections IV and V.
"""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import precision_recall_fscore_support
from sklearn.neural_network import MLPClassifier

from manywatt.advisor.clustering import cluster_in_passes
from manywatt.advisor.coercion import Coercion, coerce
from manywatt.advisor.feature_ranking import compute_correlations, rank_features, select_features
from manywatt.advisor.options import PAPER_FEATURES, PublishedOptions, Terms
from manywatt.advisor.phases import Phases
from manywatt.advisor.scorers import Network
from manywatt.advisor.sweeps import Sweeps
from manywatt.arrays import AnyFloats, Ints
from manywatt.threads import limit_blas_threads

HIDDEN_LAYERS = (50, 30, 15)

_VALIDATION_FRACTION = 0.2
_BATCH_ROWS = 256
_STEPS = 6000
_MAX_EPOCHS = 300
_UNIFORMITY_FRACTIONS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


def fit_classifier(
    inputs: AnyFloats,
    feature_names: Sequence[str],
    sweeps: Sweeps,
    *,
    coerced: bool,
    options: PublishedOptions,
    seed: int,
) -> tuple[Network, dict[str, Any]]:
    """Return the network, and the diagnostics of each step."""
    phases = Phases.from_names(sweeps.configs)
    labels = find_best_labels(sweeps)
    ranks, correlation = rank_features(inputs, phases.labels[labels]), compute_correlations(inputs)
    if options.inputs is None and set(PAPER_FEATURES) <= set(feature_names):
        selected = np.sort([feature_names.index(name) for name in PAPER_FEATURES])
    else:
        selected = select_features(ranks, correlation, options.inputs or len(PAPER_FEATURES))
    details: dict[str, Any] = {
        "phases": [list(names) for names in phases.options],
        "feature_ranks": ranks.tolist(),
        "correlations": correlation.round(4).tolist(),
        "selected_features": selected.tolist(),
    }
    selected_inputs = inputs[:, selected]
    if coerced:
        labels, details["coercion"] = _coerce_labels(selected_inputs, sweeps, options, seed)
    weights, biases = _fit_layers(selected_inputs, labels, phases, seed)
    weights[0] = np.eye(inputs.shape[1])[:, selected] @ weights[0]
    network = Network.from_layers(weights, biases)
    details["layers"] = [len(selected), *HIDDEN_LAYERS, phases.codes.shape[1]]
    details["fit"] = _compute_fit_metrics(network.score(inputs).argmin(axis=1), labels, phases)
    return network, details


def find_best_labels(sweeps: Sweeps) -> Ints:
    """Return each row's best configuration. Ties go to the one that is best on average."""
    losses = sweeps.losses
    labels: Ints = np.where(losses == 0, losses.mean(axis=0), np.inf).argmin(axis=1)
    return labels


def coerce_in_passes(sweeps: Sweeps, clusterings: Sequence[Ints], weights: Terms) -> list[Coercion]:
    """Coerce within each clustering in turn, each time from the labels of the last."""
    phases, costs = Phases.from_names(sweeps.configs), 1 + _normalise_losses(sweeps)
    passes: list[Coercion] = []
    for clusters in clusterings:
        labels = passes[-1].labels if passes else find_best_labels(sweeps)
        passes.append(
            coerce(
                costs, clusters, phases=phases, times=sweeps.work, labels=labels, weights=weights
            )
        )
    return passes


def _normalise_losses(sweeps: Sweeps) -> AnyFloats:
    return sweeps.losses / (1 if sweeps.loss == "relative" else sweeps.losses.mean() or 1)


def _coerce_labels(
    inputs: AnyFloats, sweeps: Sweeps, options: PublishedOptions, seed: int
) -> tuple[Ints, dict[str, Any]]:
    side = options.map_side or int(np.clip(round((len(inputs) / 100) ** 0.5), 2, 20))
    results = cluster_in_passes(inputs, side=side, passes=options.passes, seed=seed)
    clusterings = [result.clusters for result in results]
    weights = options.weights or _calibrate_weights(inputs, sweeps, clusterings, seed)
    passes = coerce_in_passes(sweeps, clusterings, weights)
    labels = passes[-1].labels
    return labels, {
        "samples": len(labels),
        "clusters": len(np.unique(clusterings[-1])),
        "passes": len(passes),
        "weights": asdict(weights),
        "outliers": int((passes[0].mutable_outliers | passes[0].true_outliers).sum()),
        "true_outliers": int(passes[-1].true_outliers.sum()),
        "relabelled": int((labels != find_best_labels(sweeps)).sum()),
        "label_loss": float(sweeps.losses[np.arange(len(labels)), labels].mean()),
    }


def _calibrate_weights(
    inputs: AnyFloats, sweeps: Sweeps, clusterings: Sequence[Ints], seed: int
) -> Terms:
    """Choose the weights, one term at a time, by the network's loss on rows held out of training.

    One move changes equation 3 by about 1 / (cluster size x phases) and equation 4 by about
    1 / samples, so the weights are sought in those units, times the single best loss.
    """
    order = np.random.default_rng(seed).permutation(len(inputs))
    validation, training = np.split(order, [max(1, round(_VALIDATION_FRACTION * len(order)))])
    phases, subset = Phases.from_names(sweeps.configs), sweeps.select_rows(training)
    losses_by_weights: dict[Terms, float] = {}

    def compute_validation_loss(weights: Terms) -> float:
        if weights not in losses_by_weights:
            labels = coerce_in_passes(
                subset, [clusters[training] for clusters in clusterings], weights
            )[-1].labels
            network = Network.from_layers(*_fit_layers(inputs[training], labels, phases, seed))
            picks = network.score(inputs[validation]).argmin(axis=1)
            losses_by_weights[weights] = float(sweeps.losses[validation, picks].mean())
        return losses_by_weights[weights]

    loss_scale = float(_normalise_losses(subset).mean(axis=0).min())
    per_move = len(inputs) / len(np.unique(clusterings[-1])) * len(phases.options)
    uniformity_candidates = [
        Terms(1, 0, fraction * loss_scale * per_move, 0) for fraction in _UNIFORMITY_FRACTIONS
    ]
    weights = min(uniformity_candidates, key=compute_validation_loss)
    skewness_candidates = [
        replace(weights, skewness=s * loss_scale * len(inputs)) for s in (0.01, 0.3)
    ]
    weights = min([*skewness_candidates, weights], key=compute_validation_loss)
    if sweeps.work is None:
        return weights
    return min([replace(weights, time=0.1 * loss_scale), weights], key=compute_validation_loss)


def _fit_layers(
    inputs: AnyFloats, labels: Ints, phases: Phases, seed: int
) -> tuple[list[AnyFloats], list[AnyFloats]]:
    """Train on the binary codes; the last layer returned scores whole configurations instead.

    The most likely valid code is the one whose set bits have the highest sum of logits.
    """
    batch_size = min(_BATCH_ROWS, len(inputs))
    classifier = MLPClassifier(
        hidden_layer_sizes=HIDDEN_LAYERS,
        activation="tanh",
        batch_size=batch_size,
        learning_rate_init=0.005,
        max_iter=int(np.clip(_STEPS * batch_size // len(inputs), 10, _MAX_EPOCHS)),
        random_state=seed,
    )
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        limit_blas_threads(),
    ):
        classifier.fit(inputs, phases.codes[labels])
    decode = -phases.codes.T.astype(np.float32)
    weights, biases = classifier.coefs_, classifier.intercepts_
    return [*weights[:-1], weights[-1] @ decode], [*biases[:-1], biases[-1] @ decode]


def _compute_fit_metrics(picks: Ints, labels: Ints, phases: Phases) -> dict[str, Any]:
    """Return Table 4's metrics on the training set: multi-class, and averaged over the phases."""
    by_phase = [
        (
            np.mean(expected == predicted),
            *precision_recall_fscore_support(expected, predicted, average="macro", zero_division=0)[
                :3
            ],
        )
        for expected, predicted in zip(phases.labels[labels].T, phases.labels[picks].T, strict=True)
    ]
    names = ("accuracy", "precision", "recall", "f1")
    metrics = dict(zip(names, np.mean(by_phase, axis=0).tolist(), strict=True))
    return metrics | {
        "phase_accuracies": [float(phase[0]) for phase in by_phase],
        "all_phases_right": float(np.mean(picks == labels)),
    }

"""Data coercion: relabel an outlier as its cluster's majority where that costs little.

Majzoub et al., IEEE Access 10, 2022, section IV. The equations' numbers are theirs.
"""

from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manywatt.advisor.options import Terms
from manywatt.advisor.phases import Phases
from manywatt.arrays import AnyFloats, Bools, Ints
from manywatt.compiled import kernel
from manywatt.errors import InputError

_EQUAL_WEIGHTS = Terms()
_MIN_GAIN = 1e-12


@dataclass(frozen=True, eq=False)
class Coercion:
    """Each sample's new label, as a column of the costs, and what became of the outliers.

    An outlier differs from its cluster's majority in at least one phase. A mutable one now agrees
    in all of them, and a true one does not.
    """

    labels: Ints
    mutable_outliers: Bools
    true_outliers: Bools
    cost_before: Terms
    cost_after: Terms


@dataclass(frozen=True, eq=False)
class _Samples:
    power: AnyFloats  # [sample, config], 1 for the best
    time: AnyFloats
    clusters: Ints  # numbered from 0
    labels: Ints
    phases: Phases


class _SearchState(NamedTuple):
    label_costs: AnyFloats  # [sample, config]: the power and time terms, weighted
    options: Ints  # [config, phase]
    totals: Ints  # [phase, option]: the samples that have it
    balanced: Bools  # [phase, option]: whether equation 4 counts it
    uniformity: float
    skewness: float


def coerce(
    costs: ArrayLike,
    clusters: ArrayLike,
    *,
    phases: Phases | None = None,
    times: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    weights: Terms = _EQUAL_WEIGHTS,
) -> Coercion:
    """Make the clusters more uniform, one best move at a time, while equation 5 falls.

    Args:
        costs: `[sample, label]`, positive.
        clusters: Each sample's cluster.
        phases: If given, a move takes the majority's option in one phase or in all of them.
        times: Like `costs`: the run times.
        labels: The initial labels. By default, each sample's cheapest.
        weights: The weights of the four terms.
    """
    samples = _validate_samples(costs, clusters, phases, times, labels)
    if not all(0 <= weight < np.inf for weight in astuple(weights)):
        raise InputError(f"The weights must be finite and not negative, but are {weights}.")
    counts = _count_options(samples, samples.labels)
    search = _SearchState(
        label_costs=weights.power * samples.power + weights.time * samples.time,
        options=samples.phases.labels,
        totals=counts.sum(axis=0),
        balanced=_find_balanced_options(samples.phases, counts),
        uniformity=float(weights.uniformity),
        skewness=float(weights.skewness),
    )
    # Moves only strengthen a majority, so it stays the same throughout.
    majorities = counts.argmax(axis=2)
    order = np.argsort(samples.clusters, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(samples.clusters))[:-1])
    moves = [_list_moves(majority, search.options) for majority in majorities]
    coerced = samples.labels.copy()
    # The skewness couples the clusters: a move in one can enable a move in another.
    while sum(
        _coerce_cluster(search, coerced, *cluster)
        for cluster in zip(members, counts, moves, strict=True)
    ):
        pass

    def find_outliers(chosen: Ints) -> Bools:
        differs: Bools = (search.options[chosen] != majorities[samples.clusters]).any(axis=1)
        return differs

    return Coercion(
        labels=coerced,
        mutable_outliers=find_outliers(samples.labels) & ~find_outliers(coerced),
        true_outliers=find_outliers(coerced),
        cost_before=_compute_cost(samples, samples.labels, weights),
        cost_after=_compute_cost(samples, coerced, weights),
    )


def compute_coercion_cost(
    costs: ArrayLike,
    clusters: ArrayLike,
    *,
    phases: Phases | None = None,
    times: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    weights: Terms = _EQUAL_WEIGHTS,
) -> Terms:
    """Evaluate equations 1 to 5 for `labels`. The arguments are those of `coerce`."""
    samples = _validate_samples(costs, clusters, phases, times, labels)
    return _compute_cost(samples, samples.labels, weights)


def _validate_samples(
    costs: ArrayLike,
    clusters: ArrayLike,
    phases: Phases | None,
    times: ArrayLike | None,
    labels: ArrayLike | None,
) -> _Samples:
    power = _normalise_rows(costs, "costs")
    sample_count, config_count = power.shape
    time = np.zeros_like(power) if times is None else _normalise_rows(times, "times")
    phases = phases or Phases.from_names([str(label) for label in range(config_count)])
    initial_labels = power.argmin(axis=1) if labels is None else np.asarray(labels)
    for name, shape, expected in (
        ("clusters", np.shape(clusters), (sample_count,)),
        ("labels", initial_labels.shape, (sample_count,)),
        ("times", time.shape, power.shape),
        ("phases", phases.is_standalone.shape, (config_count,)),
    ):
        if shape != expected:
            raise InputError(f"The {name} have shape {shape}, but the costs require {expected}.")
    if not np.isin(initial_labels, np.arange(config_count)).all():
        raise InputError(f"The labels must be columns of the costs, from 0 to {config_count - 1}.")
    cluster_indices = np.unique(np.asarray(clusters), return_inverse=True)[1]
    return _Samples(power, time, cluster_indices, initial_labels.astype(np.int64), phases)


def _normalise_rows(values: ArrayLike, name: str) -> AnyFloats:
    table = np.asarray(values, dtype=np.float64)
    if table.ndim != 2 or not table.size or not ((table > 0) & (table < np.inf)).all():
        raise InputError(f"The {name} must be a table [sample, label] of positive, finite numbers.")
    return np.ascontiguousarray(table / table.min(axis=1, keepdims=True))


def _count_options(samples: _Samples, labels: Ints) -> Ints:
    """Return the sample counts by `[cluster, phase, option]`."""
    options = samples.phases.labels
    counts = np.zeros((samples.clusters.max() + 1, options.shape[1], options.max() + 1), np.int64)
    np.add.at(counts, (samples.clusters[:, None], np.arange(options.shape[1]), options[labels]), 1)
    return counts


def _find_balanced_options(phases: Phases, counts: Ints) -> Bools:
    """Return a mask of the options with nonzero `counts`, for which equation 4 is finite."""
    sizes = np.array([len(names) for names in phases.options])
    balanced: Bools = (np.arange(counts.shape[2]) < sizes[:, None]) & (counts.sum(axis=0) > 0)
    return balanced


def _compute_cost(samples: _Samples, labels: Ints, weights: Terms) -> Terms:
    rows = np.arange(len(labels))
    counts = _count_options(samples, labels)
    totals, balanced = counts.sum(axis=0), _find_balanced_options(samples.phases, counts)
    uniformity = (counts.sum(axis=2) / counts.max(axis=2)).mean(axis=1).sum()
    skewness = np.mean([_compute_skewness(*phase) for phase in zip(totals, balanced, strict=True)])
    return Terms(
        power=weights.power * float(samples.power[rows, labels].sum()),
        time=weights.time * float(samples.time[rows, labels].sum()),
        uniformity=weights.uniformity * float(uniformity),
        skewness=weights.skewness * float(skewness),
    )


def _list_moves(majority: Ints, options: Ints) -> Ints:
    """Return `[config, move]`: `config` with one phase, or all, set to `majority`, or -1."""
    index = {tuple(row): config for config, row in enumerate(options.tolist())}
    targets = np.repeat(options[:, None], len(majority) + 1, axis=1)
    targets[:, np.arange(len(majority)), np.arange(len(majority))] = majority
    targets[:, -1] = majority
    moves = np.array([[index.get(tuple(row), -1) for row in rows] for rows in targets.tolist()])
    return np.where(moves == np.arange(len(options))[:, None], -1, moves)


@kernel
def _compute_skewness(totals: Ints, balanced: Bools) -> float:
    """Return one phase's term of equation 4."""
    option_count, min_count, sample_count = 0, np.inf, 0
    for option in range(len(totals)):
        sample_count += totals[option]
        if balanced[option]:
            option_count += 1
            min_count = min(min_count, totals[option])
    return sample_count / (option_count * min_count) if option_count else 0.0


@kernel
def _compute_move_deltas(search: _SearchState, counts: Ints, deltas: AnyFloats) -> None:
    """Set `deltas[phase, option]` to the change in equations 3 and 4 for a move to the majority."""
    for phase in range(len(counts)):
        totals, balanced = search.totals[phase], search.balanced[phase]
        majority = np.argmax(counts[phase])
        size, majority_count = counts[phase].sum(), counts[phase, majority]
        uniformity = search.uniformity * (size / (majority_count + 1) - size / majority_count)
        initial_skewness = _compute_skewness(totals, balanced)
        for option in range(len(totals)):
            deltas[phase, option] = uniformity / len(counts)
            if search.skewness > 0 and counts[phase, option] > 0:
                totals[option] -= 1
                totals[majority] += 1
                skewness = _compute_skewness(totals, balanced) - initial_skewness
                deltas[phase, option] += search.skewness * skewness / len(counts)
                totals[option] += 1
                totals[majority] -= 1


@kernel
def _find_best_move(
    search: _SearchState, labels: Ints, members: Ints, moves: Ints, deltas: AnyFloats
) -> tuple[int, int]:
    """Return the sample and the label that lower equation 5 most, or (-1, -1)."""
    best_delta, best_sample, best_label = -_MIN_GAIN, -1, -1
    for sample in members:
        label = labels[sample]
        for move in range(moves.shape[1]):
            target = moves[label, move]
            if target < 0:
                continue
            total_delta = search.label_costs[sample, target] - search.label_costs[sample, label]
            for phase in range(len(deltas)):
                if search.options[label, phase] != search.options[target, phase]:
                    total_delta += deltas[phase, search.options[label, phase]]
            if total_delta < best_delta:
                best_delta, best_sample, best_label = total_delta, sample, target
    return best_sample, best_label


@kernel
def _coerce_cluster(
    search: _SearchState, labels: Ints, members: Ints, counts: Ints, moves: Ints
) -> int:
    """Make the cluster's best move until none is left, and count the moves."""
    deltas = np.empty(counts.shape)
    move_count = 0
    while True:
        _compute_move_deltas(search, counts, deltas)
        sample, target = _find_best_move(search, labels, members, moves, deltas)
        if sample < 0:
            return move_count
        for phase in range(len(counts)):
            for label, step in ((labels[sample], -1), (target, 1)):
                counts[phase, search.options[label, phase]] += step
                search.totals[phase, search.options[label, phase]] += step
        labels[sample] = target
        move_count += 1

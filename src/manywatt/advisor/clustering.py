"""Clusters from a self-organising map, shaped by real and synthetic samples (section IV-E)."""

from typing import NamedTuple

import numpy as np
from minisom import MiniSom

from manywatt.arrays import AnyFloats, Ints

_STEPS_PER_UNIT = 150
_STABLE_FRACTION = 0.98


class Clustering(NamedTuple):
    """One pass of the map: its units, its synthetic samples and each real sample's unit."""

    units: AnyFloats
    synthetic: AnyFloats
    clusters: Ints


def generate_synthetic_samples(real: AnyFloats, count: int, rng: np.random.Generator) -> AnyFloats:
    """Draw `count` points uniformly from the bounding box of `real`."""
    return rng.uniform(real.min(axis=0), real.max(axis=0), (count, real.shape[1]))


def find_nearest_units(samples: AnyFloats, units: AnyFloats) -> Ints:
    """Return the index of each sample's nearest unit."""
    nearest: Ints = ((units**2).sum(axis=1) - 2 * samples @ units.T).argmin(axis=1)
    return nearest


def cluster_in_passes(
    samples: AnyFloats,
    *,
    side: int,
    passes: int = 2,
    synthetic_fraction: float = 0.25,
    seed: int = 0,
) -> list[Clustering]:
    """Train a `side` x `side` map, and return its state after each pass.

    A later pass continues with a narrower neighbourhood and new synthetic samples. Passes end
    early once the clusters are stable.
    """
    rng = np.random.default_rng(seed)
    units = samples[rng.integers(len(samples), size=side * side)]
    results: list[Clustering] = []
    for index in range(passes):
        count = round(synthetic_fraction * len(samples))
        synthetic = generate_synthetic_samples(samples, count, rng)
        units = _train_map(units, np.vstack([samples, synthetic]), 0.3**index, rng)
        results.append(Clustering(units, synthetic, find_nearest_units(samples, units)))
        if index and np.mean(results[-1].clusters == results[-2].clusters) >= _STABLE_FRACTION:
            break
    return results


def _train_map(
    units: AnyFloats, training_samples: AnyFloats, rate_scale: float, rng: np.random.Generator
) -> AnyFloats:
    side = round(len(units) ** 0.5)
    som = MiniSom(
        side,
        side,
        training_samples.shape[1],
        sigma=rate_scale * side / 5,
        learning_rate=0.5 * rate_scale,
    )
    som.get_weights()[:] = units.reshape(side, side, -1)
    step_count = _STEPS_PER_UNIT * len(units)
    som.train(training_samples[rng.integers(len(training_samples), size=step_count)], step_count)
    trained: AnyFloats = som.get_weights().reshape(len(units), -1)
    return trained

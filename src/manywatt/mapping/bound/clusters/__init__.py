"""A lower bound on energy for chips of clusters. docs/models/clusters.md holds the proof."""

from manywatt.mapping.bound.clusters.branching import (
    bound_cluster_energy,
    generate_relaxed_settings,
)

__all__ = ["bound_cluster_energy", "generate_relaxed_settings"]

"""The optimiser for chips of clusters. docs/models/clusters.md describes it."""

from manywatt.mapping.solvers.clusters.solver import solve_clusters

__all__ = ["solve_clusters"]

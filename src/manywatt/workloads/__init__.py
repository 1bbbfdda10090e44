"""Features of compiled neural networks, from compiler reports, models and side tables."""

from manywatt.workloads.features import PUBLISHED_FEATURES, PUBLISHED_OPERATORS
from manywatt.workloads.reading import WorkloadTable, read_workloads

__all__ = ["PUBLISHED_FEATURES", "PUBLISHED_OPERATORS", "WorkloadTable", "read_workloads"]

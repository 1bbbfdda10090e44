"""A lower bound on the energy of the messages between cores, from the graph's Laplacian."""

import numpy as np

from manywatt.arrays import Floats
from manywatt.graphs import TaskGraph
from manywatt.threads import limit_blas_threads

_MAX_TASKS = 1500  # The eigenvalues take cubic time.


def compute_cut_bound(graph: TaskGraph, hop_j: Floats, core_cycles: float) -> float:
    """A lower bound on the sum of `hop_j` between cores that each run at most `core_cycles`.

    This is the bound of Donath and Hoffman (doi:10.1147/rd.175.0420), weighted by work.
    Tasks without work are left out, and the result is 0 for more than `_MAX_TASKS` tasks.
    """
    if graph.task_count > _MAX_TASKS:
        return 0.0
    adjacency = np.zeros((graph.task_count, graph.task_count))
    np.add.at(adjacency, (graph.edge_source, graph.edge_target), hop_j)
    has_work = graph.work_cycles > 0
    adjacency = (adjacency + adjacency.T)[np.ix_(has_work, has_work)]
    work = graph.work_cycles[has_work]
    laplacian = (np.diag(adjacency.sum(axis=1)) - adjacency) / np.sqrt(np.outer(work, work))
    with limit_blas_threads():
        eigenvalues = np.linalg.eigvalsh(laplacian)
    rounding_error = len(work) * np.finfo(float).eps * eigenvalues[-1]
    core_work = np.clip(work.sum() - core_cycles * np.arange(len(work)), 0, core_cycles)
    return float(core_work @ np.maximum(eigenvalues - rounding_error, 0)) / 2

"""Phase 4: fit the domains to the chip, and give each of their cores a site."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.mapping.model.cost_model import gather_core_costs
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.task_arrays import TaskArrays
from manywatt.mapping.model.topology import Topology
from manywatt.mapping.solvers.five_phase.domains import Domains
from manywatt.mapping.solvers.five_phase.paths import compute_work_durations
from manywatt.mapping.solvers.heft import find_fastest_points

SPARE = -1


class CoreAllocation(NamedTuple):
    """Domains from the highest level down: each one's row in the level table and core count."""

    level: Ints
    core_count: Ints
    task_domain: Ints


def order_sites_compactly(problem: Problem) -> Ints:
    """The working sites in growing squares from a corner, so that any first few form a block."""
    x, y, z = problem.costs.topology[:3]
    sites = np.lexsort((z, x, y, np.maximum(x, y)))
    return sites[
        gather_core_costs(problem.costs, sites, find_fastest_points(problem.costs)).speed > 0
    ]


def allocate_cores(domains: Domains, site_count: int) -> CoreAllocation:
    """Divide an insufficient `site_count` by busy time. Empty domains merge into the fastest."""
    level_core_count = np.bincount(domains.core_level)
    level = np.flatnonzero(level_core_count)
    core_count = level_core_count[level]
    task_domain = ((level_core_count > 0).cumsum() - 1)[domains.task_level]
    if core_count.sum() > site_count:
        speed = domains.levels.speed[level]
        busy_time = compute_work_durations(np.bincount(task_domain, domains.work), speed)
        quota = ((site_count - 1) * busy_time / busy_time.sum()).astype(np.int64)
        core_count, fastest = np.minimum(core_count, quota), speed.argmax()
        core_count[fastest] += site_count - core_count.sum()
        has_cores = core_count > 0
        task_domain = np.where(has_cores[task_domain], task_domain, fastest)
        task_domain = (has_cores.cumsum() - 1)[task_domain]
        level, core_count = level[has_cores], core_count[has_cores]
    return CoreAllocation(level[::-1], core_count[::-1], len(level) - 1 - task_domain)


def order_domains(allocation: CoreAllocation, tasks: TaskArrays, option: str) -> Ints:
    """NOVFL descends by level. TOVFL chains domains so that neighbours exchange most flits."""
    domain_count = len(allocation.level)
    if option == "NOVFL" or domain_count <= 2:
        return np.arange(domain_count)
    pair = (
        allocation.task_domain[tasks.source] * domain_count + allocation.task_domain[tasks.target]
    )
    flit_counts = np.bincount(pair, tasks.transfer_time, domain_count * domain_count).reshape(
        domain_count, domain_count
    )
    return _chain_domains(flit_counts + flit_counts.T - np.diag(np.full(domain_count, np.inf)))


def _chain_domains(traffic: Floats) -> Ints:
    """Order the domains greedily: extend either end by the domain with the most `traffic`."""
    chain = list(divmod(int(traffic.argmax()), len(traffic)))
    while len(chain) < len(traffic):
        traffic[:, chain] = -np.inf
        at_front, domain = divmod(int(traffic[[chain[-1], chain[0]]].argmax()), len(traffic))
        chain.insert(0 if at_front else len(chain), domain)
    return np.array(chain)


def build_layout(
    core_count: Ints, order: Ints, topology: Topology, shape: str, square: int
) -> Ints:
    """The domain of each site of `topology`, or `SPARE`. The domains fill the first sites.

    SDL stacks them in bands of rows. ADL interleaves them core by core, and SQDL square by square,
    each spread evenly over the block.
    """
    counts = core_count[order]
    total_core_count = counts.sum()
    domain = np.repeat(order, counts)
    side = square if shape == "SQDL" else 1
    if shape != "SDL":
        tile = (
            np.arange(total_core_count) - np.repeat(counts.cumsum() - counts, counts)
        ) // side**2
        tile_count = np.repeat(counts // side**2, counts)
        # The remainder after a domain's whole squares goes last, so that it shifts no square.
        position = np.where(tile < tile_count, (tile + 0.5) / np.maximum(tile_count, 1), 1.0)
        domain = domain[np.argsort(position, kind="stable")]
    layout = np.full(len(topology.x), SPARE)
    layout[
        _sort_by_tile(
            topology.x[:total_core_count],
            topology.y[:total_core_count],
            topology.z[:total_core_count],
            side,
        )
    ] = domain
    return layout


def _sort_by_tile(x: Ints, y: Ints, z: Ints, side: int) -> Ints:
    """Site indices by tile of width `side`, in row-major order, with partial tiles last."""
    tile = ((y // side).astype(np.int64) * (z.max() + 1) + z) * (x.max() + 1) + x // side
    is_partial = np.bincount(tile)[tile] < side**2
    return np.lexsort((tile, is_partial))

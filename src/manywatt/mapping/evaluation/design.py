"""A finished design: the powered cores, their operating points, and every start time."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.chip import Chip, Die, create_uniform_die
from manywatt.graphs import TaskGraph
from manywatt.mapping.evaluation.energy import Energy
from manywatt.mapping.evaluation.evaluator import Evaluation, evaluate_solution
from manywatt.mapping.evaluation.noc import Traffic, reorder_routes
from manywatt.mapping.evaluation.routing import find_links, get_link_endpoints
from manywatt.mapping.evaluation.timing import Timing, select_powered_cores
from manywatt.mapping.evaluation.transient_peak import compute_peak_temperature
from manywatt.mapping.model.problem import Dvfs, Network, Problem, compute_lateness
from manywatt.mapping.model.solution import Solution, create_solution
from manywatt.mapping.model.task_arrays import index_edge_messages

if TYPE_CHECKING:  # A dataclass evaluates its annotations, which would resolve a lazy import.
    from manywatt.thermal import Package

_EDGES_PER_CHUNK = 2**15  # Limits the temporary arrays by hop, which dominate the memory.


class Messages(NamedTuple):
    """Edge `e` takes the hops `hop_start[e]:hop_start[e + 1]`. With a period, delay edges follow.

    A hop goes from one site to the next, and starts to hold that link at `start_s`. On clusters
    the one link is the bus, and both sites are 0.
    """

    hop_start: Ints
    from_site: Ints
    to_site: Ints
    start_s: Floats


class Edges(NamedTuple):
    """The graph's edges, then its delay edges if the design has a period."""

    source: Ints
    target: Ints
    bytes: Floats
    delay: Ints


class Domain(NamedTuple):
    """The cores of a mesh that are at one level."""

    voltage: float
    frequency: float
    cores: int
    tasks: int
    utilization: float


class LinkLoads(NamedTuple):
    """The links of a mesh that carry traffic, by descending flit count."""

    from_site: Ints
    to_site: Ints
    flits: Floats
    utilization: Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Design:
    """`sites` holds the chip's index of each powered core, and `task_core` indexes `sites`.

    On a mesh each powered core has a `voltage`, a `frequency` and a `threshold_v`. On clusters
    those are empty, and each task has an `operating_point`, an index into its cluster's list.
    An ideal network has no `messages`. Of tasks that start and finish at one instant, the lowest
    `turn` runs first. A schedule that misses `period_s` repeats every `period_s + overrun_s`.
    A design with a `package` has a `peak_temperature_k`, which is inf in thermal runaway.

    """

    graph: TaskGraph
    chip: Chip
    noc: Network
    method: str
    deadline_s: float
    sites: Ints
    voltage: Floats = field(default_factory=lambda: np.empty(0))
    frequency: Floats = field(default_factory=lambda: np.empty(0))
    threshold_v: Floats = field(default_factory=lambda: np.empty(0))
    task_core: Ints
    operating_point: Ints | None = None
    start_s: Floats
    finish_s: Floats
    messages: Messages | None
    energy: Energy
    lower_bound_j: float | None = None
    timing_yield: float | None = None
    turn: Ints | None = None
    period_s: float | None = None
    overrun_s: float = 0.0
    dvfs: Dvfs = "static"
    package: Package | None = None
    peak_temperature_k: float | None = None

    @property
    def energy_j(self) -> float:
        return self.energy.total_j

    @property
    def order(self) -> Ints:
        """The task indices sorted by start time, then finish time, then `turn`."""
        ties = () if self.turn is None else (self.turn,)
        return np.lexsort((*ties, self.finish_s, self.start_s))

    @property
    def makespan_s(self) -> float:
        """With a period, the latency of one iteration."""
        return float(self.finish_s.max())

    @property
    def horizon_s(self) -> float:
        """The time over which `energy` is spent."""
        return self.period_s + self.overrun_s if self.period_s else self.makespan_s

    @property
    def lateness_s(self) -> float:
        task_deadline_s = math.inf if self.graph.deadline_s is None else self.graph.deadline_s
        deadline_s = np.minimum(self.deadline_s, task_deadline_s)
        return compute_lateness(self.finish_s, deadline_s) + self.overrun_s

    @property
    def meets_deadline(self) -> bool:
        """Whether every hard deadline and the period are met."""
        return not self.lateness_s

    @property
    def average_power_w(self) -> float:
        return self.energy_j / self.horizon_s

    @property
    def edp_js(self) -> float:
        """The energy-delay product."""
        return self.energy_j * self.makespan_s

    @property
    def peak_power_w(self) -> float:
        return self.evaluation.peak_power_w

    @cached_property
    def evaluation(self) -> Evaluation:
        """The design's own times under the cost model. The design must be valid."""
        threshold_v = create_uniform_die(self.chip).threshold_v
        if self.chip.is_mesh:
            threshold_v[self.sites] = self.threshold_v
        die = Die(self.chip, threshold_v)
        problem = Problem(
            self.graph,
            die,
            self.deadline_s,
            self.noc,
            0,
            period_s=self.period_s,
            dvfs=self.dvfs,
            package=self.package,
        )
        solution, ticks_per_s = self._recover_solution(problem), problem.costs.ticks_per_s
        start, duration = self.start_s * ticks_per_s, (self.finish_s - self.start_s) * ticks_per_s
        times = Timing(
            start,
            duration,
            self._recover_traffic(problem) if self.package else None,
            self.overrun_s * ticks_per_s,
        )
        return Evaluation(problem, solution, select_powered_cores(problem.costs, solution), times)

    def _recover_traffic(self, problem: Problem) -> Traffic | None:
        if self.messages is None or not self.chip.is_mesh:
            return None
        hop_start, from_site, to_site, _ = self.messages
        order = np.append(
            problem.tasks.succ_edge, np.arange(self.graph.edge_count, len(hop_start) - 1)
        )
        hop_start, links = reorder_routes(
            hop_start, order.astype(np.int32), find_links(self.chip.mesh, from_site, to_site)
        )
        return Traffic(hop_start, links, np.empty(0), np.zeros(len(order)))

    def _recover_solution(self, problem: Problem) -> Solution:
        costs = problem.costs
        if self.operating_point is None:
            levels = np.column_stack([self.voltage, self.frequency])
            levels, core_level = np.unique(levels, axis=0, return_inverse=True)
            table = np.column_stack([costs.points.voltage, costs.points.frequency])
            point = (
                abs(levels[:, None] - table).sum(axis=2).argmin(axis=1)[core_level[self.task_core]]
            )
        else:
            cluster = costs.cores.cluster[self.sites[self.task_core]]
            point = costs.clusters.point_start[cluster] + self.operating_point
        return create_solution(self.task_core, point, self.order, cores=self.sites)

    @cached_property
    def edges(self) -> Edges:
        graph = self.graph
        edges = Edges(
            graph.edge_source,
            graph.edge_target,
            graph.edge_bytes,
            np.zeros(graph.edge_count, np.int32),
        )
        if self.period_s and graph.delay_edges:
            return Edges._make(map(np.append, edges, graph.delay_edges, strict=True))
        return edges

    @property
    def buffer_bytes(self) -> Floats:
        """For each of `edges`. A message is stored from its source's start to its target's end."""
        source, target, size, delay = self.edges
        lifetime = (self.finish_s[target] - self.start_s[source]) / self.horizon_s + delay
        return np.asarray(size * np.maximum(np.ceil(lifetime - 1e-9), 1))

    @property
    def arrival_s(self) -> Floats:
        """When each of `edges` arrives, if it has a route; NaN otherwise."""
        costs, (source, target, _, _) = self.evaluation.costs, self.edges
        arrival_s = np.full(len(source), np.nan)
        if self.messages:
            topology, core = costs.topology, self.evaluation.solution.task_core
            sent_edges = np.flatnonzero(np.diff(self.messages.hop_start))
            is_crossing = (
                topology.point[core[source[sent_edges]]] != topology.point[core[target[sent_edges]]]
            )
            last_hop_time = (
                topology.hop_time
                + costs.edges.transfer_time[sent_edges]
                + is_crossing * topology.crossing_time
            )
            arrival_s[sent_edges] = (
                self.messages.start_s[self.messages.hop_start[sent_edges + 1] - 1]
                + last_hop_time / costs.ticks_per_s
            )
        return arrival_s

    @property
    def core_power_w(self) -> Floats:
        """Each core's average power, without the network's and the chip's base power."""
        return self.evaluation.breakdown.core_j / self.horizon_s

    @cached_property
    def busy_s(self) -> Floats:
        """How long each core runs tasks."""
        duration_s = self.finish_s - self.start_s
        return np.bincount(self.task_core, duration_s, len(self.sites)).astype(float)

    @cached_property
    def core_domain(self) -> Ints:
        """Each core's index in `domains`."""
        levels = np.column_stack([self.voltage, self.frequency])
        return np.unique(-levels, axis=0, return_inverse=True)[1]

    @property
    def core_groups(self) -> tuple[Ints, list[str]]:
        """Each core's cluster or voltage domain, and the names of those."""
        if not self.chip.is_mesh:
            return self.chip.locate_cores(self.sites)[0], [
                cluster.name for cluster in self.chip.clusters
            ]
        hz = self.chip.core.nominal_hz
        return self.core_domain, [
            f"{domain.voltage:g} V, {domain.frequency * hz / 1e6:g} MHz" for domain in self.domains
        ]

    @property
    def core_names(self) -> list[str]:
        """`big 0` for a core of a cluster, and `x, y, z` for one of a mesh."""
        if self.chip.is_mesh:
            return [
                f"{x}, {y}, {z}"
                for x, y, z in np.column_stack(self.chip.mesh.get_position(self.sites)).tolist()
            ]
        locations = np.column_stack(self.chip.locate_cores(self.sites)).tolist()
        return [f"{self.chip.clusters[cluster].name} {index}" for cluster, index in locations]

    @property
    def domains(self) -> list[Domain]:
        """From the highest level down. Empty on clusters."""
        if not self.chip.is_mesh:
            return []
        domain = self.core_domain
        _, first, core_count = np.unique(domain, return_index=True, return_counts=True)
        task_count = np.bincount(domain[self.task_core])
        utilization = np.bincount(domain, self.busy_s) / core_count / self.horizon_s
        columns = self.voltage[first], self.frequency[first], core_count, task_count, utilization
        return [Domain(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]

    @cached_property
    def link_loads(self) -> LinkLoads | None:
        """None on clusters, and on an ideal network, which has no routes."""
        if self.messages is None or not self.chip.is_mesh:
            return None
        mesh, (hop_start, from_site, to_site, _) = self.chip.mesh, self.messages
        edge_flits, flits = self.evaluation.costs.edges.transfer_time, np.zeros(6 * mesh.core_count)
        for first in range(0, len(hop_start) - 1, _EDGES_PER_CHUNK):
            offsets = hop_start[first : first + _EDGES_PER_CHUNK + 1]
            hops, hop_count = slice(offsets[0], offsets[-1]), np.diff(offsets)
            hop_flits = np.repeat(edge_flits[first : first + len(hop_count)], hop_count)
            hop_link = find_links(mesh, from_site[hops], to_site[hops])
            flits += np.bincount(hop_link, hop_flits, len(flits))
        links = np.argsort(-flits, kind="stable")[: np.count_nonzero(flits)]
        cycles = self.horizon_s * self.chip.core.nominal_hz
        return LinkLoads(*get_link_endpoints(mesh, links), flits[links], flits[links] / cycles)


def build_design(problem: Problem, solution: Solution, method: str) -> Design:
    """The solution with all its times and routes, on the problem's die."""
    evaluation = evaluate_solution(problem, solution, link_times=True)
    design = _build_unrouted_design(evaluation, method)
    if evaluation.timing.traffic is None:
        return design
    hop_start, links, start, _ = evaluation.timing.traffic
    del evaluation  # Each array by hop is then freed as soon as it has been reordered.
    order = index_edge_messages(problem.tasks)
    order = np.append(order, np.arange(len(order), len(hop_start) - 1, dtype=order.dtype))
    _, start = reorder_routes(hop_start, order, start)
    hop_start, links = reorder_routes(hop_start, order, links)
    start /= problem.costs.ticks_per_s
    sites = get_link_endpoints(problem.chip.mesh, links) if problem.chip.is_mesh else (links, links)
    return replace(design, messages=Messages(hop_start, *sites, start))


def _build_unrouted_design(evaluation: Evaluation, method: str) -> Design:
    problem, solution = evaluation.problem, evaluation.solution
    costs, timing, is_mesh = evaluation.costs, evaluation.timing, problem.chip.is_mesh
    first_point = costs.clusters.point_start[costs.cores.cluster[solution.task_core]]
    return Design(
        graph=problem.graph,
        chip=problem.chip,
        noc=problem.noc,
        method=method,
        deadline_s=problem.deadline_s,
        sites=solution.cores,
        voltage=costs.points.voltage[solution.core_point] if is_mesh else np.empty(0),
        frequency=costs.points.frequency[solution.core_point] if is_mesh else np.empty(0),
        threshold_v=problem.die.threshold_v[solution.cores] if is_mesh else np.empty(0),
        task_core=solution.task_core,
        operating_point=None if is_mesh else solution.task_point - first_point,
        start_s=timing.start / costs.ticks_per_s,
        finish_s=timing.finish / costs.ticks_per_s,
        messages=None,
        energy=evaluation.energy,
        turn=np.argsort(solution.order),
        period_s=problem.period_s,
        overrun_s=timing.overrun / costs.ticks_per_s,
        dvfs=problem.dvfs,
        package=problem.package,
        peak_temperature_k=compute_peak_temperature(evaluation),
    )

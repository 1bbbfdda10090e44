"""Start times in a schedule that repeats, with iterations that may overlap."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel
from manywatt.mapping.evaluation.ideal_timing import TimingInput
from manywatt.mapping.evaluation.noc import Traffic, reorder_routes
from manywatt.mapping.evaluation.periodic_placement import (
    Operations,
    Resources,
    build_precedences,
    create_resources,
    place_operations,
)
from manywatt.mapping.evaluation.periodic_timetable import (
    EARLIEST,
    RESERVING,
    TIME_TOLERANCE,
    create_timetable,
)
from manywatt.mapping.evaluation.routing import (
    LinkState,
    choose_leg_order,
    create_link_state,
    get_site,
    list_legs,
    write_route,
)
from manywatt.mapping.evaluation.timing import Timing
from manywatt.mapping.model.cost_model import CostModel, EdgeTable
from manywatt.mapping.model.problem import Problem, compute_lateness
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.model.topology import Topology, count_message_hops, get_transfer_latency

_MAX_PASSES = 16
_PERIOD_TOLERANCE = 1e-3
_FIRST_PERIOD_STEP = 1 / 16
# As a fraction of all durations. It keeps a task without duration sorted into its own epoch.
_MIN_SWITCH_TIME = 1e-10


class Placement(NamedTuple):
    """The start of every task, then of every hop, in a schedule that repeats every `period`."""

    start: Floats
    period: float


def compute_periodic_timing(
    problem: Problem, costs: CostModel, solution: Solution, inputs: TimingInput
) -> Timing:
    """Time a solution at the problem's period, or else at about the least that it sustains.

    `costs` holds the powered cores. Within an iteration each core runs its tasks in
    `solution.order`; with `solution.earliest_start`, a task may also take an earlier gap.
    """
    scheduler = ModuloScheduler(problem, costs, solution, inputs)
    return scheduler.build_timing(scheduler.find_placement())


class ModuloScheduler:
    """Places the tasks and messages of one solution at any period."""

    def __init__(
        self, problem: Problem, costs: CostModel, solution: Solution, inputs: TimingInput
    ) -> None:
        self._problem, self._costs, self._inputs = problem, costs, inputs
        self._has_planned_starts = len(solution.earliest_start) > 0
        task_count, point_count = len(inputs.order), len(costs.points.speed)
        hop_count, latency = measure_messages(costs.edges, costs.topology, solution.task_core)
        self._edges = build_precedences(costs.edges, task_count, latency)
        hop_count *= problem.noc != "ideal"
        self._hop_start = np.append(0, hop_count.cumsum())
        self._links = np.zeros(self._hop_start[-1], np.int32)
        if problem.chip.is_mesh and len(self._links):
            link_state, routes = (
                create_link_state(problem.chip.mesh),
                (self._hop_start, self._links),
            )
            _choose_routes(costs.edges, costs.topology, solution.task_core, link_state, *routes)

        # Sorting by point groups the resources of each cluster.
        key = solution.task_point.astype(np.int64) * len(solution.cores) + solution.task_core
        key, task_resource = np.unique(key, return_inverse=True)
        self._point, core = np.divmod(key, len(solution.cores))
        is_used = np.bincount(self._links) > 0
        hop_resource = (len(key) - 1 + is_used.cumsum())[self._links]
        resource = np.append(task_resource, hop_resource).astype(np.int32)
        duration = np.append(inputs.duration, np.repeat(costs.edges.transfer_time, hop_count))
        self._operations = Operations(
            np.array(inputs.order, np.int32), resource, duration, inputs.release.copy(),
            np.empty(len(resource)), task_count + self._hop_start, costs.topology.hop_time,
            _list_previous_tasks(solution),
        )  # fmt: skip
        self._load = np.bincount(resource, duration)
        self._epoch_load = np.zeros(point_count)
        np.maximum.at(self._epoch_load, self._point, self._load[: len(key)])
        self._core_load = np.bincount(solution.task_core, inputs.duration)
        self._describe_resources(solution, costs.cores.cluster[core])

    def _describe_resources(self, solution: Solution, cluster: Ints) -> None:
        """Find the clusters that change their operating point, and size the timetable."""
        count, costs = len(self._load), self._costs
        self._resources = resources = create_resources(count)
        resources.point[: len(cluster)] = self._point
        gap_capacity = np.bincount(self._operations.resource) + 1
        self._epoch_points: list[tuple[Ints, float]] = []
        ordered_point = solution.task_point[solution.order]
        min_switch_time = _MIN_SWITCH_TIME * self._inputs.duration.sum()
        min_switch_time *= self._inputs.duration.min() == 0
        for index in np.unique(cluster) if costs.has_shared_clocks else ():
            first, end = np.searchsorted(cluster, [index, index + 1])
            if self._point[first] == self._point[end - 1]:
                continue
            switch_time = max(float(costs.clusters.switch_time[index]), min_switch_time)
            resources.sibling_start[first:end], resources.sibling_end[first:end] = first, end
            resources.switch_time[first:end] = switch_time
            gap_capacity[first:end] = gap_capacity[first:end].sum()
            cluster_points = ordered_point[np.isin(ordered_point, self._point[first:end])]
            by_first_use = cluster_points[np.sort(np.unique(cluster_points, return_index=True)[1])]
            self._epoch_points.append((by_first_use, switch_time))
        self._table = create_timetable(gap_capacity)

    def find_placement(self) -> Placement:
        """Search upwards from the least period that the loads allow, then bisect."""
        lower = self._problem.period_ticks
        min_period = max(self._load.max(), self._core_load.max(), self._compute_epoch_period())
        if min_period > lower * (1 + TIME_TOLERANCE / 2):
            lower = float(min_period)
        upper, step = lower, _FIRST_PERIOD_STEP
        while (best := self._place_best(upper)) is None:
            lower, upper, step = upper, upper * (1 + step), 2 * step
        while best.period > lower * (1 + _PERIOD_TOLERANCE):
            middle = (lower + best.period) / 2
            if (placement := self._place_best(middle)) is None:
                lower = middle
            else:
                best = placement
        return best

    def place_at_period(self, period: float, policy: int) -> Placement | None:
        """None if the policy finds no valid schedule."""
        operations = self._operations._replace(release=self._inputs.release.copy())
        resources = self._resources if policy == EARLIEST else self._divide_period(period)
        lateness = place_operations(
            self._edges, operations, resources, self._table, period, policy, _MAX_PASSES
        )
        return None if lateness else Placement(operations.start.copy(), period)

    def build_timing(self, placement: Placement) -> Timing:
        duration, tasks = self._inputs.duration, self._costs.tasks
        start, link_start = np.split(placement.start, [len(duration)])
        overrun = placement.period - self._problem.period_ticks
        if self._problem.noc == "ideal":
            return Timing(start, duration, None, overrun)
        hop_count, wait = np.diff(self._hop_start), np.zeros(len(self._edges.source))
        sent_edges = np.flatnonzero(hop_count)
        last_start = (start + duration)[self._edges.source[sent_edges]]
        last_start += (hop_count[sent_edges] - 1) * self._costs.topology.hop_time
        wait[sent_edges] = np.maximum(
            link_start[self._hop_start[sent_edges + 1] - 1] - last_start, 0.0
        )
        order = np.append(tasks.succ_edge, np.arange(len(tasks.source), len(wait), dtype=np.int32))
        hop_start, links, link_start = reorder_routes(
            self._hop_start, order, self._links, link_start
        )
        return Timing(start, duration, Traffic(hop_start, links, link_start, wait[order]), overrun)

    def _place_best(self, period: float) -> Placement | None:
        """The earliest placement, unless it fails or misses a deadline or a planned start."""
        earliest = self.place_at_period(period, EARLIEST)
        if earliest is not None and not any(self._measure_delays(earliest)):
            return earliest
        placements = filter(None, (earliest, self.place_at_period(period, RESERVING)))
        return min(placements, key=self._measure_delays, default=None)

    def _measure_delays(self, placement: Placement) -> tuple[float, float]:
        """The lateness against the deadlines, and against `Solution.earliest_start`."""
        duration, release = self._inputs.duration, self._inputs.release
        start = placement.start[: len(duration)]
        return (
            compute_lateness(start + duration, self._problem.task_deadline),
            compute_lateness(start, release) if self._has_planned_starts else 0.0,
        )

    def _compute_epoch_period(self) -> float:
        """The least period in which each cluster has one epoch for each of its points."""
        periods = (
            self._epoch_load[points].sum() + len(points) * switch_time
            for points, switch_time in self._epoch_points
        )
        return float(max(periods, default=0.0))

    def _divide_period(self, period: float) -> Resources:
        """Give each point of a cluster one window of the period, in proportion to its load."""
        if not self._epoch_points:
            return self._resources
        start, length = np.zeros(len(self._epoch_load)), np.full(len(self._epoch_load), np.inf)
        for points, switch_time in self._epoch_points:
            load = self._epoch_load[points]
            slack = period - len(points) * switch_time - load.sum()
            length[points] = load + slack * (load / load.sum() if load.any() else 1 / len(load))
            start[points] = np.append(0.0, (length[points] + switch_time).cumsum()[:-1])
        resources = self._resources._replace(
            sibling_end=self._resources.sibling_start,
            window_start=np.zeros(len(self._load)),
            window_length=np.full(len(self._load), np.inf),
        )
        resources.window_start[: len(self._point)] = start[self._point]
        resources.window_length[: len(self._point)] = length[self._point]
        return resources


def _list_previous_tasks(solution: Solution) -> Ints:
    """The task before each on its core, or -1. Planned start times replace that order."""
    if len(solution.earliest_start):
        return np.empty(0, np.int64)
    by_core = solution.order[np.argsort(solution.task_core[solution.order], kind="stable")]
    previous = np.full(len(by_core), -1)
    previous[by_core[1:]] = np.where(np.diff(solution.task_core[by_core]), -1, by_core[:-1])
    return previous


@kernel
def measure_messages(edges: EdgeTable, topology: Topology, task_core: Ints) -> tuple[Ints, Floats]:
    """The hop count and the latency without queueing of each edge and delay edge."""
    hop_count, latency = np.empty(len(edges.source), np.int64), np.empty(len(edges.source))
    for edge, transfer_time in enumerate(edges.transfer_time):
        sender, receiver = task_core[edges.source[edge]], task_core[edges.target[edge]]
        hop_count[edge] = count_message_hops(topology, sender, receiver, transfer_time)
        latency[edge] = get_transfer_latency(topology, sender, receiver, transfer_time)
    return hop_count, latency


@kernel
def _choose_routes(
    edges: EdgeTable,
    topology: Topology,
    task_core: Ints,
    state: LinkState,
    hop_start: Ints,
    links: Ints,
) -> None:
    """Each message takes the route with the least load so far, which `state.free_at` sums."""
    for edge, transfer_time in enumerate(edges.transfer_time):
        first, end = hop_start[edge], hop_start[edge + 1]
        if end > first:
            sender, receiver = task_core[edges.source[edge]], task_core[edges.target[edge]]
            leg_count = list_legs(state, topology, sender, receiver)
            site = get_site(state, topology, sender)
            leg_order = choose_leg_order(state, leg_count, site, edge % 6, 0.0)
            write_route(state, leg_order, site, links, first, end)
            for hop in range(first, end):
                state.free_at[links[hop]] += transfer_time

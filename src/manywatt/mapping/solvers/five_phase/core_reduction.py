"""Phase 2: remove a core when its tasks fit into gaps on others and the energy falls."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.model.cost_model import get_work_duration
from manywatt.mapping.solvers.five_phase.domains import Domains
from manywatt.mapping.solvers.five_phase.paths import compute_work_durations

_ANY_DOMAINS, _ONE_DOMAIN, _ONE_CORE = 0, 1, 2
_SCOPES = {"C2MD": _ANY_DOMAINS, "C2SD": _ONE_DOMAIN, "C2SC": _ONE_CORE}
_HOSTS_PER_DOMAIN = 48  # Bounds the search, so that the phase stays linear in the tasks.
_NONE = -1


class _Timelines(NamedTuple):
    """Each core's tasks as a linked list in time order. Node `task_count + core` is its head."""

    next_node: Ints
    start: Floats
    finish: Floats
    task_core: Ints


class _Migration(NamedTuple):
    """The tentative position of each task of the core to remove, and a cursor for each host."""

    hosts: Ints
    cursor: Ints
    free_from: Floats
    task_host: Ints
    previous_node: Ints
    start: Floats
    probe_count: Ints


def reduce_cores(domains: Domains, option: str) -> Domains:
    """Try to remove each core of `domains`, by ascending load, unless `option` is VFDNC."""
    if option == "VFDNC":
        return domains
    task_count, core_count = len(domains.work), len(domains.core_level)
    duration = compute_work_durations(domains.work, domains.levels.speed[domains.task_level])
    start = np.concatenate([domains.start, np.zeros(core_count)])
    finish = np.concatenate([domains.start + duration, np.zeros(core_count)])
    timelines = _Timelines(_link_tasks(domains), start, finish, domains.task_core.copy())
    migration = _Migration(
        hosts=np.zeros(core_count, np.int64),
        cursor=np.zeros(core_count, np.int64),
        free_from=np.zeros(core_count),
        task_host=np.zeros(task_count, np.int64),
        previous_node=np.zeros(task_count, np.int64),
        start=np.zeros(task_count),
        probe_count=np.zeros(1, np.int64),
    )
    candidates = np.argsort(np.bincount(domains.task_core, duration), kind="stable")
    by_level = np.argsort(domains.core_level, kind="stable")
    level_start = np.flatnonzero(np.diff(domains.core_level[by_level], prepend=-1, append=-1))
    _remove_cores(domains, timelines, migration, candidates, by_level, level_start, _SCOPES[option])
    remaining_cores, task_core = np.unique(timelines.task_core, return_inverse=True)
    return domains._replace(
        start=start[:task_count],
        task_core=task_core,
        core_level=domains.core_level[remaining_cores],
        steps=domains.steps + int(migration.probe_count[0]),
    )


def _link_tasks(domains: Domains) -> Ints:
    task_count, core_count = len(domains.work), len(domains.core_level)
    core = np.concatenate([domains.task_core, np.arange(core_count)])
    nodes = np.lexsort((np.concatenate([domains.start, np.full(core_count, -1.0)]), core))
    next_node = np.full(task_count + core_count, _NONE)
    next_node[nodes[:-1]] = np.where(nodes[1:] < task_count, nodes[1:], _NONE)
    return next_node


@kernel
def _remove_cores(
    domains: Domains,
    timelines: _Timelines,
    migration: _Migration,
    candidates: Ints,
    by_level: Ints,
    level_start: Ints,
    scope: int,
) -> None:
    for attempt, removed_core in enumerate(candidates):
        host_count = _list_hosts(timelines, migration, by_level, level_start, removed_core, attempt)
        first = 0
        while first < host_count:
            end = _find_group_end(domains, migration, first, host_count, scope)
            if _try_hosts(domains, timelines, migration, removed_core, first, end):
                _move_tasks(domains, timelines, migration, removed_core)
                break
            first = end


@inline
def _list_hosts(
    timelines: _Timelines,
    migration: _Migration,
    by_level: Ints,
    level_start: Ints,
    removed_core: int,
    attempt: int,
) -> int:
    """Fill `migration.hosts` by level and return the count. `attempt` rotates large domains."""
    host_count = 0
    for domain in range(len(level_start) - 1):
        domain_size = level_start[domain + 1] - level_start[domain]
        max_count = host_count + _HOSTS_PER_DOMAIN
        offset = attempt * _HOSTS_PER_DOMAIN % domain_size if domain_size > _HOSTS_PER_DOMAIN else 0
        for index in range(min(domain_size, 8 * _HOSTS_PER_DOMAIN)):
            core = by_level[level_start[domain] + (offset + index) % domain_size]
            if (
                core != removed_core
                and timelines.next_node[len(timelines.task_core) + core] != _NONE
            ):
                migration.hosts[host_count] = core
                host_count += 1
                if host_count == max_count:
                    break
    return host_count


@inline
def _find_group_end(
    domains: Domains, migration: _Migration, first: int, host_count: int, scope: int
) -> int:
    """The end index of the hosts from `first` that `scope` allows to share one core's tasks."""
    if scope == _ANY_DOMAINS:
        return host_count
    end, level = first + 1, domains.core_level[migration.hosts[first]]
    while (
        scope == _ONE_DOMAIN
        and end < host_count
        and domains.core_level[migration.hosts[end]] == level
    ):
        end += 1
    return end


@inline
def _try_hosts(
    domains: Domains,
    timelines: _Timelines,
    migration: _Migration,
    removed_core: int,
    first: int,
    end: int,
) -> bool:
    """Whether every task of `removed_core` finds a gap among these hosts, and the energy falls."""
    levels, level = domains.levels, domains.core_level[removed_core]
    for index in range(first, end):
        migration.cursor[index] = len(timelines.task_core) + migration.hosts[index]
        migration.free_from[index] = 0.0
    saving_j = levels.power_j[level] * domains.windows.horizon
    task = timelines.next_node[len(timelines.task_core) + removed_core]
    while task != _NONE:
        index = first
        while index < end and not _find_gap(domains, timelines, migration, task, index):
            index += 1
        if index == end:
            return False
        host_level = domains.core_level[migration.hosts[index]]
        saving_j -= domains.work[task] * (levels.work_j[host_level] - levels.work_j[level])
        task = timelines.next_node[task]
    return bool(saving_j > 0)


@inline
def _find_gap(
    domains: Domains, timelines: _Timelines, migration: _Migration, task: int, index: int
) -> bool:
    """Reserve the first gap of host `index` within the window of `task`. False if none fits."""
    host = migration.hosts[index]
    duration = get_work_duration(domains.work[task], domains.levels.speed[domains.core_level[host]])
    start = max(domains.windows.release[task], migration.free_from[index])
    node = migration.cursor[index]
    while start + duration <= domains.windows.due[task]:
        migration.probe_count[0] += 1
        next_task = timelines.next_node[node]
        if next_task == _NONE or start + duration <= timelines.start[next_task]:
            migration.task_host[task], migration.previous_node[task], migration.start[task] = (
                host,
                node,
                start,
            )
            migration.cursor[index], migration.free_from[index] = node, start + duration
            return True
        if timelines.finish[next_task] <= domains.windows.release[task]:
            migration.cursor[index] = next_task
            migration.free_from[index] = max(
                migration.free_from[index], timelines.finish[next_task]
            )
        node = next_task
        start = max(start, timelines.finish[node])
    return False


@inline
def _move_tasks(
    domains: Domains, timelines: _Timelines, migration: _Migration, removed_core: int
) -> None:
    head = len(timelines.task_core) + removed_core
    while timelines.next_node[head] != _NONE:
        task = timelines.next_node[head]
        timelines.next_node[head] = timelines.next_node[task]
        host, node, start = (
            migration.task_host[task],
            migration.previous_node[task],
            migration.start[task],
        )
        while (
            timelines.next_node[node] != _NONE
            and timelines.finish[timelines.next_node[node]] <= start
        ):
            node = timelines.next_node[
                node
            ]  # Earlier tasks of the removed core may share this gap.
        timelines.next_node[task], timelines.next_node[node] = timelines.next_node[node], task
        timelines.task_core[task], timelines.start[task] = host, start
        speed = domains.levels.speed[domains.core_level[host]]
        timelines.finish[task] = start + get_work_duration(domains.work[task], speed)

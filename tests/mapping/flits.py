"""A cycle-accurate, flit-level network simulation: the reference for the product's model.

Every link moves one flit a cycle and serves whole messages in the order in which their first flits
reach it. The product instead reserves a message's whole route at the moment it is sent.
"""

from collections import defaultdict, deque

import numpy as np


def simulate_flits(design):
    """Each task's finish in cycles, for a design whose tasks take whole cycles."""
    graph, hop_cycles = design.graph, int(design.chip.noc.hop_cycles)
    messages, flits = (
        design.messages,
        np.ceil(design.graph.edge_bytes / design.chip.noc.flit_bytes).astype(int).tolist(),
    )
    hops = list(zip(messages.from_site.tolist(), messages.to_site.tolist(), strict=True))
    first, end = messages.hop_start[:-1].tolist(), messages.hop_start[1:].tolist()
    duration = np.rint((design.finish_s - design.start_s) * design.chip.core.nominal_hz)
    core_queues = defaultdict(deque)
    for task in np.lexsort((design.finish_s, design.start_s)).tolist():
        core_queues[design.task_core[task]].append(task)
    pending_inputs = np.bincount(graph.edge_target, minlength=graph.task_count)
    finish, finish_events, running = {}, defaultdict(list), set()
    in_flight = defaultdict(list)  # cycle -> the (edge, hop) that a flit reaches then
    queues = defaultdict(deque)  # link -> the (edge, hop) that wait for it
    buffered, forwarded_count = defaultdict(int), defaultdict(int)

    def reach_link(edge, hop):
        buffered[edge, hop] += 1
        if hop == end[edge]:
            pending_inputs[graph.edge_target[edge]] -= buffered[edge, hop] == flits[edge]
        elif buffered[edge, hop] == 1 and not forwarded_count[edge, hop]:
            queues[hops[hop]].append((edge, hop))

    def send_messages(task):
        edges = np.flatnonzero(graph.edge_source == task).tolist()
        pending_inputs[:] -= np.bincount(
            graph.edge_target[
                [local_edge for local_edge in edges if first[local_edge] == end[local_edge]]
            ],
            minlength=len(pending_inputs),
        )
        routed_edges = [edge for edge in edges if first[edge] < end[edge]]
        for edge in sorted(routed_edges, key=lambda edge: messages.start_s[first[edge]]):
            for _ in range(flits[edge]):
                reach_link(edge, first[edge])

    cycle = 0
    while len(finish) < graph.task_count:
        for edge, hop in in_flight.pop(cycle, ()):
            reach_link(edge, hop)
        for task in finish_events.pop(cycle, ()):
            finish[task] = cycle
            running.remove(design.task_core[task])
            send_messages(task)
        for core, tasks in core_queues.items():
            if tasks and core not in running and not pending_inputs[tasks[0]]:
                running.add(core)
                finish_events[cycle + int(duration[tasks[0]])].append(tasks.popleft())
        for queue in queues.values():
            if queue and buffered[queue[0]]:
                edge, hop = key = queue[0]
                buffered[key] -= 1
                forwarded_count[key] += 1
                in_flight[cycle + hop_cycles + (hop + 1 == end[edge])].append((edge, hop + 1))
                if forwarded_count[key] == flits[edge]:
                    queue.popleft()
        cycle += 1
    return np.array([finish[task] for task in range(graph.task_count)])

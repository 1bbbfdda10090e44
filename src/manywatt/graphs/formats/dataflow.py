"""One iteration of a synchronous or cyclo-static dataflow graph, expanded into firings.

See Lee and Messerschmitt (1987), and Bilsen, Engels, Lauwereins and Peperstraete (1996).
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Ints
from manywatt.graphs.formats.values import ContentError
from manywatt.graphs.graph import describe_cycle
from manywatt.graphs.limits import MAX_TASKS, check_size
from manywatt.graphs.paths import enumerate_ranges, sort_topologically

MAX_TOKENS = 10**12
_MAX_ITERATION_TOKENS = 1e18  # of all channels, which share one 64-bit token index


class Channel(NamedTuple):
    """`produced` and `consumed` give the tokens of each phase, and repeat."""

    source: int
    target: int
    produced: tuple[int, ...]
    consumed: tuple[int, ...]
    initial_tokens: int


class Expansion(NamedTuple):
    """The firings as tasks, and an edge wherever one passes tokens to another."""

    names: list[str]
    actor: Ints
    firing: Ints
    sources: Ints
    targets: Ints
    channel: Ints
    tokens: Ints
    delays: Ints


class _Transfers(NamedTuple):
    """The firings that move tokens at one end of each channel, sorted by `first_token`."""

    channel: Ints
    firing: Ints
    first_token: Ints


def expand_iteration(
    actors: Sequence[str], phase_counts: Sequence[int], channels: Sequence[Channel]
) -> Expansion:
    """Fire each actor until it is in its first phase and every channel has its initial tokens.

    An actor's entry in `phase_counts` is a multiple of the length of each of its rates.
    """
    repetitions = _solve_balance_equations(actors, phase_counts, channels)
    counts = [count * phases for count, phases in zip(repetitions, phase_counts, strict=True)]
    check_size(sum(counts))
    firing_counts = np.array(counts, np.int64)
    source, target, initial = (
        np.fromiter((channel[column] for channel in channels), np.int64, len(channels))
        for column in (0, 1, 4)
    )
    check_size(0, np.maximum(firing_counts[source], firing_counts[target]).sum())
    writes, token_count = _list_transfers(
        [edge_channel.produced for edge_channel in channels], firing_counts[source]
    )
    reads, _ = _list_transfers(
        [edge_channel.consumed for edge_channel in channels], firing_counts[target]
    )
    channel, writer, reader, tokens, delays = _match_transfers(writes, reads, token_count, initial)
    first_task = np.cumsum(firing_counts) - firing_counts
    sources, targets = first_task[source[channel]] + writer, first_task[target[channel]] + reader
    actor, firing = enumerate_ranges(firing_counts)
    _refuse_deadlock(actors, actor, sources[delays == 0], targets[delays == 0])
    names = [
        f"{actors[actor_index]}_{firing_index}"
        for actor_index, firing_index in zip(actor.tolist(), firing.tolist(), strict=True)
    ]
    return Expansion(names, actor, firing, sources, targets, channel, tokens, delays)


def _list_transfers(rates: Sequence[Sequence[int]], firing_counts: Ints) -> tuple[_Transfers, Ints]:
    """Number the tokens of all channels consecutively. Also returns each channel's token count."""
    lengths = np.fromiter(map(len, rates), np.int64, len(rates))
    channel, firing = enumerate_ranges(firing_counts)
    phase = (np.cumsum(lengths) - lengths)[channel] + firing % lengths[channel]
    tokens = np.fromiter(chain.from_iterable(rates), np.int64)[phase]
    if tokens.sum(dtype=np.float64) > _MAX_ITERATION_TOKENS:
        raise ContentError(f"one iteration moves over {_MAX_ITERATION_TOKENS:g} tokens.")
    end_token = np.cumsum(tokens)
    token_count = np.diff(end_token[np.cumsum(firing_counts) - 1], prepend=0)
    active = tokens > 0
    return _Transfers(channel[active], firing[active], (end_token - tokens)[active]), token_count


def _match_transfers(
    writes: _Transfers, reads: _Transfers, token_count: Ints, initial: Ints
) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    """The channel, writer, reader, tokens and delay of each run of tokens that shares them all.

    Read number `k` of a channel takes write number `k - initial`, which is in an earlier
    iteration if it is negative.
    """
    offset = np.cumsum(token_count) - token_count
    write_channel = writes.channel
    shifted = (writes.first_token - offset[write_channel] + initial[write_channel]) % token_count[
        write_channel
    ]
    boundaries = np.sort(
        np.append(reads.first_token, shifted + offset[write_channel]), kind="stable"
    )
    tokens = np.diff(boundaries, append=token_count.sum())
    start, tokens = boundaries[tokens > 0], tokens[tokens > 0]
    read = np.searchsorted(reads.first_token, start, side="right") - 1
    channel = reads.channel[read]
    iteration, token = np.divmod(start - offset[channel] - initial[channel], token_count[channel])
    write = np.searchsorted(writes.first_token, token + offset[channel], side="right") - 1
    return channel, writes.firing[write], reads.firing[read], tokens, -iteration


def _solve_balance_equations(
    actors: Sequence[str], phase_counts: Sequence[int], channels: Sequence[Channel]
) -> list[int]:
    """Return the minimal repetition count of each of `actors`, per connected component."""
    if all(channel.produced == channel.consumed for channel in channels) and all(
        count == 1 for count in phase_counts
    ):
        return [1] * len(actors)  # a single-rate graph, which is the usual large one
    neighbours: list[list[tuple[int, int, int]]] = [[] for _ in actors]
    totals = [
        (
            source,
            target,
            sum(produced) * phase_counts[source] // len(produced),
            sum(consumed) * phase_counts[target] // len(consumed),
        )
        for source, target, produced, consumed, _ in channels
    ]
    for source, target, produced, consumed in totals:
        if produced and consumed:
            neighbours[source].append((target, produced, consumed))
            neighbours[target].append((source, consumed, produced))
    repetitions = [0] * len(actors)
    for root in range(len(actors)):
        if not repetitions[root]:
            repetitions[root] = 1
            _balance_component(root, neighbours, repetitions)
    for source, target, produced, consumed in totals:
        if repetitions[source] * produced != repetitions[target] * consumed:
            raise ContentError(
                f"the rates are inconsistent: the channel from {actors[source]} to "
                f"{actors[target]} would overflow or underflow."
            )
    return repetitions


def _balance_component(
    root: int, neighbours: Sequence[Sequence[tuple[int, int, int]]], repetitions: list[int]
) -> None:
    component = [root]
    for actor in component:
        for neighbour, own_rate, other_rate in neighbours[actor]:
            if repetitions[neighbour]:
                continue
            # Each scaling at least doubles the root's count, so MAX_TASKS bounds their number.
            scale = other_rate // math.gcd(repetitions[actor] * own_rate, other_rate)
            for member in component if scale > 1 else ():
                repetitions[member] *= scale
            repetitions[neighbour] = repetitions[actor] * own_rate // other_rate
            component.append(neighbour)
            if max(repetitions[root], repetitions[neighbour]) > MAX_TASKS:
                raise ContentError(f"one iteration expands past the limit of {MAX_TASKS:,} tasks.")


def _refuse_deadlock(actors: Sequence[str], actor: Ints, sources: Ints, targets: Ints) -> None:
    tasks, acyclic = sort_topologically(len(actor), sources, targets)
    if not acyclic:
        cycle = describe_cycle([actors[index] for index in dict.fromkeys(actor[tasks].tolist())])
        raise ContentError(f"the graph deadlocks: the cycle {cycle} has too few initial tokens.")

"""The XML of SDF3 (Stuijk, Geilen and Basten, ACSD 2006). Times are cycles and tokens bits."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from sys import intern
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.files.units import Unit
from manywatt.graphs.formats.constraints import Constraint
from manywatt.graphs.formats.dataflow import MAX_TOKENS, Channel, Expansion, expand_iteration
from manywatt.graphs.formats.graph_file import GraphFile
from manywatt.graphs.formats.raw_graph import UNKNOWN_SIZE, RawGraph
from manywatt.graphs.formats.units import (
    BYTES_PER_BIT,
    Scale,
    format_quantity,
    get_size_scale,
    get_work_scale,
)
from manywatt.graphs.formats.values import ContentError, parse_amount
from manywatt.graphs.formats.xml_stream import (
    TEXT_KEY,
    Attributes,
    iterate_elements,
    refuse_missing_attribute,
)
from manywatt.graphs.graph import Resources
from manywatt.graphs.limits import MAX_EDGES, check_size
from manywatt.graphs.options import ReadOptions
from manywatt.graphs.paths import enumerate_ranges
from manywatt.graphs.profile import Profile, check_row_count

MAX_PHASES = 1_000_000


class _Timing(NamedTuple):
    """The execution time of each phase of an actor on one processor type."""

    processor: str
    is_default: bool
    times: tuple[float, ...]


@dataclass
class _Document:
    graph_count: int = 0
    rates: dict[str, dict[str, str]] = field(default_factory=dict)
    """By actor and port."""
    channels: list[tuple[str, ...]] = field(default_factory=list)
    timings: dict[str, list[_Timing]] = field(default_factory=dict)
    token_sizes: dict[str, float] = field(default_factory=dict)
    throughput: float = 0.0
    phase_count: int = 0
    capacities: dict[str, int] = field(default_factory=dict)
    """In tokens, by channel."""
    link_minimums: dict[str, float] = field(default_factory=dict)
    """The largest `min` of the <bandwidth> and of the <latency> elements."""
    has_ignored_resources: bool = False


def read_sdf3(file: GraphFile, options: ReadOptions) -> RawGraph:
    document = _parse_document(file.text, options.ignore_resources)
    actors = list(document.rates)
    channels = list(_resolve_channels(document))
    timings = [document.timings.get(actor, []) for actor in actors]
    selected = _select_timings(actors, timings, options.processor)
    expansion = _expand_with_buffers(document, _count_phases(timings, channels), channels)
    work_scale = get_work_scale(options)
    token_sizes = [document.token_sizes.get(name, UNKNOWN_SIZE) for name, *_ in document.channels]
    token_sizes += [0.0] * len(document.capacities)
    periods = np.full(len(expansion.names), 1 / (document.throughput or math.nan))
    processors = list(dict.fromkeys(timing.processor for timing in selected))
    summary = f"One iteration of {len(actors):,} actors, timed on {', '.join(processors[:8])}."
    size_scale = get_size_scale(options, default=BYTES_PER_BIT)
    time_unit_s = work_scale.factor / options.cycles_per_second
    return RawGraph(
        names=expansion.names,
        work=_gather_times(selected, expansion.actor, expansion.firing),
        sources=expansion.sources,
        targets=expansion.targets,
        sizes=expansion.tokens * np.array(token_sizes)[expansion.channel],
        delays=expansion.delays,
        work_scale=work_scale,
        size_scale=size_scale,
        constraints=[Constraint("period_s", periods, Unit("cycles", work_scale.factor))],
        profile=None
        if options.processor
        else _build_profile(file, actors, timings, expansion, work_scale),
        resources=Resources(
            document.link_minimums.get("bandwidth", 0) * size_scale.factor / time_unit_s,
            document.link_minimums.get("latency", 0) * time_unit_s,
            has_bounded_buffers=bool(document.capacities),
        ),
        notes=[summary, *_list_resource_notes(document)],
    )


def _list_resource_notes(document: _Document) -> list[str]:
    if document.has_ignored_resources:
        return ["The file's buffer sizes, bandwidths and latencies are ignored."]
    if document.capacities:
        buffers = format_quantity(len(document.capacities), "bounded buffer")
        return [f"Edges without data return the free space of {buffers}."]
    return []


def _expand_with_buffers(
    document: _Document, phase_counts: Sequence[int], channels: Sequence[Channel]
) -> Expansion:
    """Expand `channels`, and for each bounded one a reverse channel that holds its free space."""
    actors, reverse_channels = list(document.rates), []
    for (name, *_), channel in zip(document.channels, channels, strict=True):
        if name in document.capacities:
            source, target, produced, consumed, tokens = channel
            if (free_tokens := document.capacities[name] - tokens) < 0:
                raise ContentError(
                    f"channel {name}: its {tokens:,} initial tokens exceed its <bufferSize>. "
                    "Raise that, or set `ignore_resources`."
                )
            reverse_channels.append(Channel(target, source, consumed, produced, free_tokens))
    if len(reverse_channels) != len(document.capacities):
        raise ContentError("each <bufferSize> must belong to exactly one declared channel.")
    try:
        return expand_iteration(actors, phase_counts, [*channels, *reverse_channels])
    except ContentError as error:
        if not reverse_channels:
            raise
        expand_iteration(actors, phase_counts, channels)  # raises if the cause is not a buffer
        raise ContentError(
            f"with its buffers bounded, {error} Raise <bufferSize>, or set `ignore_resources`."
        ) from None


def _parse_document(text: str, ignore_resources: bool) -> _Document:
    """Parse the XML in `text`. An element's parent is the last opened one of the parent's tag."""
    document = _Document()
    ports: dict[str, str] = {}
    timings: list[_Timing] = []
    processor: Attributes = {}
    actor = channel = ""
    for tag, attributes in iterate_elements(text, ["throughput"]):
        try:
            if tag == "port":
                ports[attributes["name"]] = intern(attributes["rate"])
            elif tag == "channel":
                _add_channel(document, attributes)
            elif tag == "channelProperties":
                channel = attributes["channel"]
            elif tag == "tokenSize":
                size = parse_amount(attributes["sz"], f"the token size of {channel}")
                document.token_sizes[channel] = size
            elif tag == "actor":
                ports = _add_unique(document.rates, attributes["name"], {}, tag)
            elif tag == "actorProperties":
                actor = attributes["actor"]
                timings = _add_unique(document.timings, actor, [], tag)
            elif tag == "processor":
                processor = {"type": attributes["type"], "default": attributes.get("default", "0")}
            elif tag == "executionTime" and processor:
                times = _parse_phases(attributes["time"], f"the time of actor {actor}")
                document.phase_count += len(times)
                check_row_count(document.phase_count)
                is_default = processor["default"].lower() not in ("false", "0")
                timings.append(_Timing(intern(processor["type"]), is_default, times))
            elif tag == "throughput":
                document.throughput = parse_amount(attributes[TEXT_KEY], "the throughput")
            elif tag in ("sdf", "csdf"):
                document.graph_count += 1
            elif tag in ("bufferSize", "bandwidth", "latency"):
                document.has_ignored_resources = ignore_resources
                if not ignore_resources:
                    _add_resource(document, channel, tag, attributes)
        except KeyError as error:
            refuse_missing_attribute(tag, attributes, error.args[0])
    if document.graph_count != 1:
        raise ContentError(
            f"expected one <sdf> or <csdf> element, but there are {document.graph_count}. "
            "Scenario-aware graphs, architectures and mappings are not read."
        )
    return document


def _add_resource(document: _Document, channel: str, tag: str, attributes: Attributes) -> None:
    if tag != "bufferSize":
        minimum = parse_amount(attributes.get("min", 0), f"the {tag} of {channel}")
        document.link_minimums[tag] = max(minimum, document.link_minimums.get(tag, 0))
    elif capacity := _parse_capacity(attributes, f"the buffer size of {channel}"):
        document.capacities[channel] = capacity


def _parse_capacity(attributes: Attributes, description: str) -> int:
    """The tokens that a channel holds under any binding, or 0 if it is unbounded.

    `mem` applies within a tile, and `src` plus `dst` between tiles. -1 and 0 state no bound.
    """
    total, local, source, target = (
        0 if (text := attributes.get(key, "-1")) == "-1" else _parse_counts(text, description)[0]
        for key in ("sz", "mem", "src", "dst")
    )
    return min(filter(None, (total, local, source and target and source + target)), default=0)


def _add_unique[Value](table: dict[str, Value], name: str, value: Value, tag: str) -> Value:
    if table.setdefault(name, value) is not value:
        raise ContentError(f"there are two <{tag}> elements for {name}.")
    return value


def _add_channel(document: _Document, attributes: Attributes) -> None:
    name = attributes.get("name", "")
    source, target = attributes["srcActor"], attributes["dstActor"]
    tokens = intern(attributes.get("initialTokens", "0"))
    document.channels.append(
        (name, source, attributes["srcPort"], target, attributes["dstPort"], tokens)
    )
    if "size" in attributes:  # Kiter's token size
        size = parse_amount(attributes["size"], f"the token size of {name}")
        document.token_sizes.setdefault(name, size)


def _resolve_channels(document: _Document) -> Iterator[Channel]:
    actors = {name: (index, ports) for index, (name, ports) in enumerate(document.rates.items())}
    parse_counts, phase_count = lru_cache(maxsize=64)(_parse_counts), 0
    for name, source_name, source_port, target_name, target_port, tokens in document.channels:
        try:
            (source, outputs), (target, inputs) = actors[source_name], actors[target_name]
            produced = parse_counts(outputs[source_port], "a port's rate")
            consumed = parse_counts(inputs[target_port], "a port's rate")
            initial_tokens = parse_counts(tokens, "initialTokens")
            if len(initial_tokens) != 1:
                raise ContentError(f"initialTokens must be one number, not {tokens[:40]!r}.")
        except KeyError as error:
            raise ContentError(f"channel {name}: {error} is not declared.") from None
        except ContentError as error:
            raise ContentError(f"channel {name}: {error}") from None
        # `n*rate` expands a short text, so check the size before the next one is parsed.
        if (phase_count := phase_count + max(len(produced), len(consumed))) > MAX_EDGES:
            check_size(0, phase_count)
        yield Channel(source, target, produced, consumed, initial_tokens[0])


def _parse_phases(text: str, description: str) -> tuple[float, ...]:
    """Parse `text` into one value per phase: `1,2*5` is 1, 5, 5."""
    if ";" in text:
        raise ContentError(f"{description} has initial phases, before `;`, which are not read.")
    phases: list[float] = []
    for item in text.split(","):
        repeat, _, value = item.rpartition("*")
        count = parse_amount(repeat, description) if repeat else 1.0
        if not (count.is_integer() and 1 <= count <= MAX_PHASES - len(phases)):
            raise ContentError(f"{description} must have from 1 to {MAX_PHASES:,} phases.")
        phases += [parse_amount(value, description)] * int(count)
    return tuple(phases)


def _parse_counts(text: str, description: str) -> tuple[int, ...]:
    counts = _parse_phases(text, description)
    for count in set(counts):
        if count > MAX_TOKENS or not count.is_integer():
            raise ContentError(
                f"{description} must be an integer from 0 to {MAX_TOKENS:g}, not {count:g}."
            )
    return tuple(map(int, counts))


def _count_phases(timings: Sequence[Sequence[_Timing]], channels: Sequence[Channel]) -> list[int]:
    """For each actor, the least common multiple of the lengths of its times and rates."""
    counts = [
        math.lcm(*(len(timing.times) for timing in actor_timings)) for actor_timings in timings
    ]
    for source, target, produced, consumed, _ in channels:
        if len(produced) > 1 or len(consumed) > 1:
            counts[source] = math.lcm(counts[source], len(produced))
            counts[target] = math.lcm(counts[target], len(consumed))
    return counts


def _select_timings(
    actors: Sequence[str], timings: Sequence[Sequence[_Timing]], requested: str | None
) -> list[_Timing]:
    """For each actor, its timing on the processor type `requested`, or else its default."""

    def rank_timing(timing: _Timing) -> tuple[bool, bool]:
        return timing.processor.lower() == (requested or "").lower(), timing.is_default

    for actor, actor_timings in zip(actors, timings, strict=True):
        if not actor_timings:
            raise ContentError(f"actor {actor} has no <executionTime>.")
    # Of several defaults, SDF3 itself takes the last.
    selected = [max(reversed(actor_timings), key=rank_timing) for actor_timings in timings]
    if requested is not None and not any(rank_timing(timing)[0] for timing in selected):
        types = sorted({timing.processor for actor_timings in timings for timing in actor_timings})
        raise ContentError(f"no actor runs on {requested}; choose from {', '.join(types[:40])}.")
    return selected


def _gather_times(timings: Sequence[_Timing], timing: Ints, firing: Ints) -> Floats:
    """The time of firing number `firing[i]` under `timings[timing[i]]`."""
    lengths = np.array([len(entry.times) for entry in timings], np.int64)
    times = np.array([*entry.times for entry in timings])
    return np.asarray(times[(np.cumsum(lengths) - lengths)[timing] + firing % lengths[timing]])


def _build_profile(
    file: GraphFile,
    actors: Sequence[str],
    timings: Sequence[Sequence[_Timing]],
    expansion: Expansion,
    work_scale: Scale,
) -> Profile:
    unique_timings = [
        {timing.processor: timing for timing in actor_timings}.values() for actor_timings in timings
    ]
    counts = np.array(list(map(len, unique_timings)), np.int64)
    check_row_count(int(counts[expansion.actor].sum()))
    task, offset = enumerate_ranges(counts[expansion.actor])
    timing = (np.cumsum(counts) - counts)[expansion.actor[task]] + offset
    flat_timings = [*actor_timings for actor_timings in unique_timings]
    core_types = {
        name: index
        for index, name in enumerate({actor_timing.processor: 0 for actor_timing in flat_timings})
    }
    locations = [f"{file.path}, actor {actor}" for actor in actors]
    profile = Profile.from_columns(
        tuple(core_types),
        task,
        np.array([core_types[entry.processor] for entry in flat_timings], np.int32)[timing],
        cycles=work_scale.convert_values(
            _gather_times(flat_timings, timing, expansion.firing[task])
        ),
        locations=tuple(map(locations.__getitem__, expansion.actor[task].tolist())),
    )
    return copy.replace(profile, is_embedded=True)

"""Synchronous and cyclo-static dataflow in SDF3's XML."""

from collections import Counter, deque
from itertools import cycle

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from manywatt.chip import Chip, Noc
from manywatt.errors import InputError
from manywatt.graphs import ReadOptions, find_critical_cycle, in_series, read_graph
from manywatt.mapping import pose
from tests.graphs.helpers import get_work, list_delay_edges, list_edges, list_profile_rows


def format_sdf3(times, channels, properties=""):
    """Actors are numbered. A channel is (source, target, produced, consumed, initial tokens)."""
    ports = [""] * len(times)
    links = ""
    for index, (source, target, produced, consumed, initial) in enumerate(channels):
        ports[source] += f'<port name="o{index}" rate="{produced}"/>'
        ports[target] += f'<port name="i{index}" rate="{consumed}"/>'
        links += (
            f'<channel name="c{index}" srcActor="{source}" srcPort="o{index}" dstActor="{target}" '
            f'dstPort="i{index}" initialTokens="{initial}" size="8"/>'
        )
    actors = "".join(f'<actor name="{actor}">{text}</actor>' for actor, text in enumerate(ports))
    properties += "".join(
        f'<actorProperties actor="{actor}"><processor type="p"><executionTime time="{time}"/>'
        "</processor></actorProperties>"
        for actor, time in enumerate(times)
    )
    return f"<sdf3><csdf>{actors}{links}</csdf><csdfProperties>{properties}</csdfProperties></sdf3>"


def simulate_tokens(firing_counts, channels, iteration_count):
    """Pass each token through a queue. Count the last iteration's by writer, reader and delay."""
    token_counts = Counter()
    for source, target, produced, consumed, initial in channels:
        queue = deque([None] * initial)
        for iteration in range(iteration_count):
            for firing, count in zip(range(firing_counts[source]), cycle(produced)):
                queue.extend([(f"{source}_{firing}", iteration)] * count)
            for firing, count in zip(range(firing_counts[target]), cycle(consumed)):
                tokens = [queue.popleft() for _ in range(count)]
                if iteration == iteration_count - 1:
                    token_counts.update(
                        (name, f"{target}_{firing}", iteration - i) for name, i in tokens
                    )
    return token_counts


@st.composite
def draw_consistent_graphs(draw):
    repetitions = draw(st.permutations([1, *draw(st.lists(st.integers(1, 4), max_size=3))]))
    phases = [draw(st.integers(1, 3)) for _ in repetitions]

    def draw_rates(actor, total):
        cuts = sorted(draw(st.integers(0, total)) for _ in range(phases[actor] - 1))
        return [end - start for start, end in zip([0, *cuts], [*cuts, total], strict=True)]

    actors = st.integers(0, len(repetitions) - 1)
    pairs = [(producer, producer + 1) for producer in range(len(repetitions) - 1)]
    pairs += draw(st.lists(st.tuples(actors, actors), max_size=3))
    channels = [
        (
            producer,
            consumer,
            draw_rates(producer, repetitions[consumer]),
            draw_rates(consumer, repetitions[producer]),
            draw(st.integers(0, 9)),
        )
        for producer, consumer in pairs
    ]
    return repetitions, phases, channels


@settings(max_examples=150)
@given(graph=draw_consistent_graphs())
def test_expansion_agrees_with_a_token_simulation(tmp_path_factory, graph):
    repetitions, phases, channels = graph
    firing_counts = [count * length for count, length in zip(repetitions, phases, strict=True)]
    times = [",".join(map(str, range(1, length + 1))) for length in phases]
    texts = [
        (producer, consumer, str(produced)[1:-1], str(consumed)[1:-1], initial)
        for producer, consumer, produced, consumed, initial in channels
    ]
    path = tmp_path_factory.getbasetemp() / "dataflow.xml"
    path.write_text(format_sdf3(times, texts))
    expected = simulate_tokens(firing_counts, channels, iteration_count=11)
    dependencies = nx.DiGraph(
        [(producer, consumer) for producer, consumer, delay in expected if delay == 0]
    )
    if not nx.is_directed_acyclic_graph(dependencies):
        with pytest.raises(InputError, match="deadlocks"):
            read_graph(path)
        return
    expanded, tokens = read_graph(path), Counter()
    for source, target, size, delay in zip(*expanded.list_all_edges(), strict=True):
        tokens[expanded.names[source], expanded.names[target], delay] += size
    assert tokens == expected
    assert get_work(expanded) == {
        f"{actor}_{firing}": firing % phases[actor] + 1
        for actor, count in enumerate(firing_counts)
        for firing in range(count)
    }


@pytest.mark.parametrize(
    ("channels", "message"),
    [
        ([(0, 1, 1, 1, 0), (1, 0, 1, 1, 0)], "deadlocks: the cycle 0 -> 1 -> 0 has too few"),
        ([(0, 1, 2, 1, 0), (1, 0, 1, 1, 9)], "inconsistent: the channel from 1 to 0"),
        ([(0, 1, "0,0", 1, 0)], "inconsistent"),
        ([(0, 1, 10**4, 1, 0), (1, 2, 10**4, 1, 0)], "past the limit of 5,000,000 tasks"),
        ([(0, 1, 1, 10**12, 0)], "past the limit"),
        ([(0, 1, 10**6, 1, 0)] * 60, "edges; the limit is 50,000,000"),
        ([(0, 1, "1e9*1", 1, 0)], "from 1 to 1,000,000 phases"),
        ([(0, 1, "1;2,1", 1, 0)], "initial phases"),
        ([(0, 1, 1.5, 1, 0)], "rate must be an integer"),
    ],
)
def test_an_impossible_iteration_is_refused(channels, message, read_content):
    with pytest.raises(InputError, match=message):
        read_content(".xml", format_sdf3([1, 1, 1], channels))


def test_phases_may_be_repeated_and_differ_in_length(read_content):
    graph = read_content(".xml", format_sdf3(["2*5,7", 1], [(0, 1, "1,0", 3, 0)]))
    assert list(get_work(graph).values()) == [5, 5, 7, 5, 5, 7, 1]


def test_the_throughput_is_in_iterations_per_time_unit(read_content):
    text = format_sdf3([1], [], "<throughput> 2e-3 </throughput>")
    graph = read_content(".xml", text, cycles_per_unit=4, cycles_per_second=1e6)
    assert graph.period_s == pytest.approx(0.002, rel=1e-12, abs=0)
    assert read_content(".xml", text, ignore_timing=True).period_s is None


def test_processor_types_are_a_profile(sample_directory):
    rows = list_profile_rows(read_graph(sample_directory / "diamond_sdf3.xml"), "cycles")
    assert len(rows) == 5
    assert (rows["blur_0", "cpu"], rows["blur_0", "dsp"]) == (3000, 300)


def test_a_processor_type_is_used_where_an_actor_has_it(sample_directory):
    path = sample_directory / "diamond_sdf3.xml"
    graph = read_graph(path, options=ReadOptions(processor="DSP"))
    assert get_work(graph) == {"load_0": 2000, "blur_0": 300, "edges_0": 5000, "save_0": 1000}
    assert graph.profile is None
    with pytest.raises(InputError, match="no actor runs on gpu; choose from cpu, dsp"):
        read_graph(path, options=ReadOptions(processor="gpu"))


def test_of_two_default_processors_the_last_counts(sample_directory, read_content):
    text = (sample_directory / "diamond_sdf3.xml").read_text()
    graph = read_content(".xml", text.replace('"dsp"', '"dsp" default="true"'))
    assert get_work(graph)["blur_0"] == 300


def format_channel_properties(content, channel=(0, 1, 1, 1, 0)):
    properties = f'<channelProperties channel="c0">{content}</channelProperties>'
    return format_sdf3([10, 30], [channel], properties)


@pytest.mark.parametrize(
    ("attributes", "capacity"),
    [
        ('sz="2" src="0" dst="0" mem="0"', 2),
        ('sz="-1" mem="5" src="2" dst="2"', 4),
        ('sz="8" mem="1"', 1),
    ],
)
def test_a_buffer_size_bounds_the_period(attributes, capacity, read_content, cli, tmp_path):
    graph = read_content(".xml", format_channel_properties(f"<bufferSize {attributes}/>"))
    assert list_delay_edges(graph) == [("1_0", "0_0", 0, capacity)]
    assert find_critical_cycle(graph).period_cycles == 40 / capacity
    summary = cli("graph", "info", tmp_path / "app.xml", "--json").json
    assert summary["buffered_min_period_cycles"] == 40 / capacity
    assert summary["min_period_cycles"] == 0


def test_a_producer_waits_for_free_space_within_an_iteration(read_content):
    text = format_channel_properties('<bufferSize sz="4"/>', (0, 1, 2, 3, 0))
    # The third write needs space that the first read frees.
    assert ("1_0", "0_2", 0) in list_edges(read_content(".xml", text))
    assert all(size for *_, size in list_edges(read_content(".xml", text, ignore_resources=True)))


@pytest.mark.parametrize(
    ("channel", "message"),
    [
        ((0, 1, 2, 3, 0), "buffers bounded, the graph deadlocks.*ignore_resources"),
        ((0, 1, 1, 1, 4), "4 initial tokens exceed .*ignore_resources"),
    ],
)
def test_a_buffer_that_is_too_small_is_refused(channel, message, read_content):
    with pytest.raises(InputError, match=message):
        read_content(".xml", format_channel_properties('<bufferSize sz="3"/>', channel))


@pytest.mark.parametrize(
    ("tag", "minimum", "noc"),
    [("bandwidth", 64, Noc(flit_bytes=8)), ("latency", 9, Noc(hop_cycles=8))],
)
def test_links_must_meet_the_stated_minimums(tag, minimum, noc, read_content, cli, tmp_path):
    graph = read_content(".xml", format_channel_properties(f'<{tag} min="{minimum}"/>'))
    assert pose(graph, chip=Chip(noc=noc), deadline_s=1.0).graph.resources == graph.resources
    with pytest.raises(InputError, match=f"minimum {tag}"):
        pose(in_series([graph, graph]))
    command = "map", tmp_path / "app.xml", "--config", "nominal", "--dies", 0
    assert "--ignore-resources" in cli(*command).stderr
    assert "are ignored" in cli(*command, "--ignore-resources").stdout

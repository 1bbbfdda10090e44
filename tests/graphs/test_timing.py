"""Releases, deadlines, periods and delay edges."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manywatt.errors import InputError
from manywatt.graphs import (
    DelayEdges,
    TaskGraph,
    find_critical_cycle,
    in_series,
    read_graph,
    side_by_side,
    write_graph,
)
from tests.graphs.helpers import (
    build_graph,
    draw_shuffled_dags,
    get_times,
    list_delay_edges,
    list_edges,
)

TIME_FIELDS = ("release_s", "deadline_s", "soft_deadline_s")
TGFF_TABLE = "@PE 0 {\n# type version exec_time\n0 0 %s\n}\n"


@st.composite
def draw_timed_graphs(draw):
    work, edges = draw(draw_shuffled_dags())
    tasks = st.integers(0, len(work) - 1)
    delayed = draw(st.lists(st.tuples(tasks, tasks, st.just(8), st.integers(1, 7)), max_size=4))
    return build_graph(
        work,
        edges,
        release_s=np.divide(work, 70),
        deadline_s=[cycles / 7 or math.inf for cycles in work],
        soft_deadline_s=[cycles / 8 or math.inf for cycles in work],
        period_s=0.5,
        delay_edges=list(zip(*delayed, strict=True)) or None,
    )


def build_periodic_task(period_s):
    return TaskGraph.from_arrays([1], [], [], names=["t"], period_s=period_s)


@given(draw_timed_graphs())
def test_sorting_keeps_each_tasks_times(graph):
    assert graph.release_s.tolist() == (graph.work_cycles / 70).tolist()
    assert np.isinf(graph.deadline_s).tolist() == (graph.work_cycles == 0).tolist()


def test_sorting_renumbers_delay_edges():
    graph = build_graph([1, 2], [(1, 0, 4)], delay_edges=DelayEdges([0], [1], 8, 2))
    assert list_delay_edges(graph) == [("0", "1", 8, 2)]


@given(draw_timed_graphs(), st.integers(2, 5))
def test_unrolling_keeps_every_dependency_between_iterations(graph, count):
    unrolled = side_by_side([graph, build_periodic_task(0.5 * count)])
    assert (unrolled.period_s, unrolled.task_count) == (0.5 * count, count * graph.task_count + 1)
    expected = [
        (f"1:{source}#{k}", f"1:{target}#{(k + delay) % count}", size, (k + delay) // count)
        for source, target, size, delay in [(*e, 0) for e in list_edges(graph)]
        + list_delay_edges(graph)
        for k in range(count)
    ]
    actual = [(*edge, 0) for edge in list_edges(unrolled)] + list_delay_edges(unrolled)
    assert sorted(actual) == sorted(expected)
    for field in TIME_FIELDS:
        times = dict(zip(unrolled.names, getattr(unrolled, field), strict=True))
        shifted = [times[f"1:{name}#{count - 1}"] for name in graph.names]
        np.testing.assert_allclose(shifted, getattr(graph, field) + 0.5 * (count - 1), rtol=1e-14)
    assert find_critical_cycle(unrolled).period_cycles == pytest.approx(
        count * find_critical_cycle(graph).period_cycles, rel=1e-14, abs=0
    )


@pytest.mark.parametrize(
    ("periods_s", "hyperperiod_s", "task_count"),
    [
        ([0.0009, 0.00135], 0.0027, 5),
        ([0.001, 0.000333333, 0.000166667], 0.001, 10),
        ([0.101, 0.103], 10.403, 204),
        ([0.5, None, 0.5], 0.5, 3),
    ],
)
def test_the_hyperperiod_is_the_least_common_multiple(periods_s, hyperperiod_s, task_count):
    graph = side_by_side(list(map(build_periodic_task, periods_s)))
    assert graph.period_s == pytest.approx(hyperperiod_s, rel=1e-14, abs=0)
    assert graph.task_count == task_count


def test_a_hyperperiod_past_the_limit_names_the_periods():
    with pytest.raises(InputError, match=r"periods 0.009973 s, 0.013007 s, 0.017011 s, .* limit"):
        side_by_side(list(map(build_periodic_task, [0.013007, 0.009973, 0.017011])))


@given(draw_timed_graphs())
def test_graphs_in_series_keep_their_constraints(graph):
    series = in_series([build_graph([1], []), graph])
    assert series.period_s == 0.5
    assert len(list_delay_edges(series)) == len(list_delay_edges(graph))
    for field in TIME_FIELDS:
        assert get_times(series, field) == {f"2:{n}": t for n, t in get_times(graph, field).items()}
    with pytest.raises(InputError, match="need one period"):
        in_series([graph, build_periodic_task(1)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"release_s": -1}, "release_s of task 0 is -1 s"),
        ({"deadline_s": [1, math.nan]}, "deadline_s of task 1 is nan"),
        ({"release_s": 2, "deadline_s": [3, 1]}, "deadline of task 1, 1 s, is before its release"),
        ({"period_s": 0}, "period_s must be a finite number above 0"),
        ({"delay_edges": ([0], [1], 8, 0.5)}, "delay of edge 0 -> 1 is 0.5"),
        ({"delay_edges": ([0], [2], 8, 1)}, "names task 2"),
    ],
)
def test_invalid_constraints_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        build_graph([1, 1], [], **options)


@pytest.mark.parametrize("suffix", [".dot", ".parquet"])
@given(graph=draw_timed_graphs())
def test_dot_and_tables_hold_the_constraints(suffix, tmp_path_factory, graph):
    path = tmp_path_factory.getbasetemp() / f"timed{suffix}"
    assert write_graph(graph, path) == []
    result = read_graph(path)
    assert (result.period_s, list_delay_edges(result)) == (0.5, list_delay_edges(graph))
    for field in TIME_FIELDS:
        assert getattr(result, field).tolist() == getattr(graph, field).tolist()


def test_convert_names_the_constraints_and_the_profile_that_are_lost(
    cli, sample_directory, tmp_path
):
    files = [sample_directory / name for name in ("diamond.tgff", "diamond_sdf3.xml")]
    remarks = cli("graph", "convert", *files, "--out", tmp_path / "g.stg", "--json").json["remarks"]
    for lost in ("the period", "deadlines", "delay edges", "the profile"):
        assert any(f"cannot hold {lost}" in remark for remark in remarks), lost
    [remark] = cli("graph", "convert", *files, "--out", tmp_path / "g.csv", "--json").json[
        "remarks"
    ]
    assert "the profile of 5 core types" in remark


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (
            ".dot",
            "digraph { period_ms=8; a [time_ms=1, release=2]; b [time_ms=1, deadline=6] a->b }",
        ),
        (
            ".dot",
            'digraph { throughput_hz=125; node [size=1] a ["Release (us)"=2000] a -> b '
            "{ deadline_s=0.006; b } }",
        ),
        (".dot", "digraph { node [size=1e6] a [period=0.008, offset=0.002] b [due=0.006] a -> b }"),
        (".dot", "digraph { node [C=1e6, T=8e6] a [release_cycles=2e6] b [D=6e6] a -> b }"),
        (".csv", "task,wcet (ms),release,deadline,period,parents\na,1,2,,8,\nb,1,,6,8,a\n"),
        (".csv", "Times in ms\n\ntask,cycles,release,deadline,period\na,1,2,,8\nb,1,0,6,8\n"),
        (".csv", "task,cycles,release,deadline,period\n,,us,ms,s\na,1,2000,,0.008\nb,1,0,6,\n"),
    ],
)
def test_constraints_are_converted_to_seconds(suffix, text, read_content):
    graph = read_content(suffix, text)
    assert graph.period_s == pytest.approx(0.008, rel=1e-14, abs=0)
    assert get_times(graph, "release_s") == {"a": 0.002}
    assert get_times(graph, "deadline_s") == {"b": 0.006}


def test_subgraphs_of_different_periods_are_unrolled(read_content):
    graph = read_content(".dot", "digraph { node [size=1] {period_s=2 a} a -> b {period_s=4 c} d }")
    assert sorted(graph.names) == ["a#0", "a#1", "b#0", "b#1", "c#0", "d#0"]
    assert get_times(graph, "release_s") == {"a#1": 2, "b#1": 2}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a [period_s=1] b [period_s=2] a -> b", "are connected, but have the periods"),
        ("a [period_s=0]", "period of task a must be above 0"),
        ("a [deadline=5]", "cannot fit its deadline of 5 .* `seconds_per_unit`"),
        ('a ["deadline (frames)"=5]', "cannot be converted to s or cycles"),
        ("a -> b [delay=3]", "may be a time or a number of iterations"),
        ("a -> b -> c; c -> a [delay=1.5]", "must be an integer"),
    ],
)
def test_ambiguous_constraints_are_refused(body, message, read_content):
    with pytest.raises(InputError, match=message):
        read_content(".dot", f"digraph {{ node [size=1e6] {body} }}")


@pytest.mark.parametrize(
    ("time", "options", "unit_s"),
    [
        (50, {}, 1),
        (50, {"cycles_per_unit": 1000}, 1e-6),
        (50, {"cycles_per_unit": 1000, "cycles_per_second": 5e8}, 2e-6),
        (5e4, {"cycles_per_unit": 1, "seconds_per_unit": 1e-3}, 1e-3),
    ],
)
def test_tgff_constraints_have_the_unit_of_the_task_times(time, options, unit_s, read_content):
    text = "@GRAPH 0 {\nPERIOD 300\nTASK a TYPE 0\nsoft_deadline s on a at 100\n"
    text += "HARD_DEADLINE d ON a AT 200\nHARD_DEADLINE e ON a AT 400\n}\n"
    graph = read_content(".tgff", text + TGFF_TABLE % time, **options)
    times = [graph.soft_deadline_s[0], graph.deadline_s[0], graph.period_s]
    assert times == pytest.approx([100 * unit_s, 200 * unit_s, 300 * unit_s], rel=1e-14, abs=0)

"""Profiles in tables and in TGFF."""

import math

import pytest

from manywatt.errors import InputError
from manywatt.graphs import (
    Profile,
    ReadOptions,
    read_graph,
    read_graphs,
    read_profile,
    side_by_side,
)
from tests.graphs.helpers import build_graph, get_work, list_edges, list_profile_rows

HEADER = "task,core_type,operating_point,time_s,power_w\n"


@pytest.fixture
def write_profile(tmp_path):
    def write_text(text):
        (tmp_path / "profile.csv").write_text(text)
        return tmp_path / "profile.csv"

    return write_text


@pytest.fixture
def pair_graph():
    return build_graph([10, 20], [(1, 0, 8)], names="ab")


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a,big,1,0.002,1.5\nb,little,low,0.004,0.25\n",
        "Measured\n\nTask;Core type;Operating point;Time (ms);Power [mW]\na;big;1.0;2;1500\n"
        ";;;;\nB;little;low;4,0;250\n",
        "task,core_type,opp,time,energy\n,,,us,mJ\na,big,1,2000,3\nb,little,low,4000,1\n",
        "Times in ms\n\nindex,layer,cluster,opp,time,power_w\n"
        "0,a,big,1,2,1.5\n1,b,little,low,4,.25\n",
    ],
)
def test_measurements_are_converted_to_seconds_and_watts(text, write_profile, pair_graph):
    graph = read_profile(write_profile(text), pair_graph)
    for column, a, b in (("time_s", 0.002, 0.004), ("power_w", 1.5, 0.25)):
        expected = pytest.approx({("a", "big"): a, ("b", "little"): b}, rel=1e-14, abs=0)
        assert list_profile_rows(graph, column) == expected
    assert graph.profile.operating_point == ("low", "1")
    assert (get_work(graph), graph.profile.is_embedded) == ({"a": 10, "b": 20}, False)


def test_cycles_at_a_frequency_are_a_time(write_profile, pair_graph):
    path = write_profile("task,core_type,cycles,freq_mhz\na,big,1000,500\nb,Big.,7,\n")
    graph = read_profile(path, pair_graph)
    assert list_profile_rows(graph, "time_s")["a", "big"] == 2e-6
    assert list_profile_rows(graph, "cycles")["b", "big"] == 7
    assert graph.profile.describe_row(0) == f"{path}, line 3"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a,big,0,1,1\nz,big,0,1,1\n", "line 3: the graph has no task 'z'"),
        (HEADER + "a,big,0,1,1\na,big,0,2,1\n", "line 3: line 2 already gives task a on big"),
        (HEADER + "a,big,0,-1,1\n", "line 2: time_s must be a finite number from 0"),
        (HEADER + "a,big,0,,1\nb,big,0,1,1\n", "line 2: has neither cycles nor time_s"),
        (HEADER + "a,,0,1,1\n", "line 2: the row has no core_type"),
        (HEADER + "a,big,0,1,1\nb,big,0,slow,1\n", "line 3, column time_s"),
        ("task,core_type,cycles,time_s\na,big,1,1\n", "line 2: has both cycles and time_s"),
        ("task,core_type,cycles,time_s\na,big,1,\na,big,,1\n", "line 3: line 2 already gives"),
        ("task,core_type,cycles,operating_point\na,big,1,0\n", "line 2: gives cycles, which hold"),
        ("task,core_type,time_s,frequency_hz\na,big,1,0\n", "frequency_hz must be above 0"),
        ("task,core_type,time\na,big,1\n", "'time' needs a unit"),
        ("task,core_type,time_s,powr_w\na,big,1,1\n", "did you mean 'power_w'"),
        ("task,core_type,power_w\na,big,1\n", "no column 'cycles' or 'time_s'"),
        ("task,core,time_s\na,big,1\n", "no column 'core_type'"),
        ("task,P0,P1\na,1,2\nb,inf,\n", "line 3: the task has no time on any core type"),
        ("task,P0,P1\na,1,2\nb,-1,3\n", "line 3: cycles must be a finite number from 0"),
    ],
)
def test_an_inconsistent_profile_is_refused_with_its_row(text, message, write_profile, pair_graph):
    with pytest.raises(InputError, match=rf"profile\.csv.*{message}"):
        read_profile(write_profile(text), pair_graph)


@pytest.mark.parametrize(
    ("suffix", "text", "size"),
    [
        (".csv", "T,T0,T1\nT0,0,6\nT1,0,0\n", 6),
        (".csv", "T1,T0,T\n6,0,T0\n0,0,T1\n", 6),
        (".csv", ",T1,T0\nT0,0,-1\nT1,-1,-1\n", 0),
        (".csv", "task,T0,T1\nT0,0,1\nT1,0,0\n", 256),
        (".csv", "Sizes in KiB\n\nT,T0,T1\nT0,,6\nT1,,\n", 6144),
        (".csv", "source,target,weight\nT0,T1,6\n", 6),
        (".csv", "task,successors\nT0,T1\nT1,\n", 256),
        (".dot", "digraph { T0 -> T1 }", 256),
        (".tgff", "@G 0 {\nTASK T0 TYPE 0\nTASK T1 TYPE 0\nARC e FROM T0 TO T1 TYPE 0\n}", 256),
    ],
)
def test_a_graph_without_work_takes_it_from_the_profile(
    suffix, text, size, write_profile, read_content
):
    path = write_profile("TP,P_0,P_1\nT_0,5,7\nT_1,inf,3\n")
    graph = read_content(suffix, text, profile=path, cycles_per_unit=10)
    assert (get_work(graph), list_edges(graph)) == ({"T0": 50, "T1": 30}, [("T0", "T1", size)])
    assert (graph.profile.row_count, graph.profile.is_embedded) == (3, True)
    assert get_work(read_content(suffix, text, profile=path, processor="p_1")) == {"T0": 7, "T1": 3}
    with pytest.raises(InputError, match="line 3: task T1 has no row for P_0"):
        read_content(suffix, text, profile=path, processor="P_0")
    with pytest.raises(InputError, match="no row for task T1"):
        read_content(suffix, text, profile=write_profile("task,big (ms)\nT0,1\n"))


def test_a_row_applies_to_firings_and_instances_unless_one_has_its_own(
    sample_directory, write_profile
):
    path = write_profile("task,core_type,cycles\nblur,dsp,7\nsave,dsp,8\n2:save,dsp,9\n")
    files = [sample_directory / name for name in ("diamond_sdf3.xml", "diamond.dot")]
    rows = list_profile_rows(read_graphs(files, options=ReadOptions(profile=path)), "cycles")
    assert rows == {
        ("1:blur_0", "dsp"): 7,
        ("2:blur", "dsp"): 7,
        ("1:save_0", "dsp"): 8,
        ("2:save", "dsp"): 9,
        ("1:load_0", "cpu"): 2000,
        ("1:edges_0", "cpu"): 5000,
    }


def test_a_profile_follows_its_tasks_through_sorting_and_unrolling():
    profile = Profile.from_columns(["big"], [0, 1], [0, 0], cycles=[1, 2])
    fast = build_graph([1, 2], [(1, 0, 8)], profile=profile, period_s=1)
    graph = side_by_side([build_graph([9], [], period_s=2), fast])
    expected = {(f"2:{task}#{k}", "big"): task + 1 for task in (0, 1) for k in (0, 1)}
    assert list_profile_rows(graph, "cycles") == expected


def test_tgff_tables_are_a_profile(sample_directory):
    graph = read_graph(sample_directory / "diamond.tgff")
    time_s, power_w = (list_profile_rows(graph, column) for column in ("time_s", "power_w"))
    assert (len(time_s), time_s["edges", "PROC 1"], power_w["edges", "PROC 1"]) == (11, 5e-6, 1)
    assert ("edges", "PROC 0") not in time_s
    assert math.isnan(power_w["edges", "PROC 2"])
    assert graph.profile.core_type_facts["PROC 1"] == {"idle_w": 0.2, "price": 20}
    assert graph.profile.core_type_descriptions == {"PROC 0": "A processor that cannot find edges"}


def test_tgff_needs_no_table_that_runs_every_task(read_content):
    text = "@G 0 {\nTASK a TYPE 0\nTASK b TYPE 1\n}\n@PE 0 {\n# type cycles\n0 4\n}\n"
    text += "@PE 1 {\n# max_freq (MHz)\n200\n# type time (us) energy (uJ)\n1 2 6\n}\n"
    graph = read_content(".tgff", text)
    assert get_work(graph) == {"a": 4, "b": 2000}
    assert list_profile_rows(graph, "power_w")["b", "PE 1"] == pytest.approx(3, rel=1e-14, abs=0)
    assert graph.profile.core_type_facts["PE 1"] == {"frequency_hz": 2e8}


def test_a_profile_past_the_row_limit_is_refused_before_it_is_built(read_content):
    text = "@G 0 {\n" + "".join(f"TASK t{task} TYPE 0\n" for task in range(20_001)) + "}\n"
    text += "".join(f"@PE {index} {{\n# type cycles\n0 4\n}}\n" for index in range(1000))
    with pytest.raises(InputError, match="20,001,000 rows; the limit is 20,000,000"):
        read_content(".tgff", text)
    assert read_content(".tgff", text, processor="7").task_count == 20_001


def test_the_rk3399_profiles_are_read(reference_data):
    paths = sorted((reference_data / "platforms/rk3399").glob("*-profile.csv"))
    assert len(paths) == 3
    for path in paths:
        graph = read_profile(path, read_graph(str(path).replace("-profile.csv", ".dot")))
        assert graph.profile.row_count == len(path.read_text().splitlines()) - 1
        assert set(graph.profile.core_types) == {"big", "little", "gpu"}


def test_hosts_are_refused_in_a_client_server_file(sample_directory, read_content):
    text = (sample_directory / "diamond.tgff").read_text()
    text = text.replace("@PROC 1", "@CLIENT_PE 1").replace("@PROC 2", "@SERVER_PE 2")
    with pytest.raises(InputError, match=r"line 10: HOST assigns tasks .* `ignore_resources`"):
        read_content(".tgff", text)
    assert read_content(".tgff", text, ignore_resources=True).task_count == 4

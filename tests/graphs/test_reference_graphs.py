"""Third-party files, against the counts that they or their publications give."""

import csv
import json
import re

import pytest
import yaml

from manywatt.errors import InputError
from manywatt.graphs import ReadOptions, read_graph
from manywatt.mapping import check, map_graph, pose

INVALID_FILES = {"deadline.stg": "extra column", "Epigenomics_997.xml": "must not be negative"}
# Tasks, edges, work and critical path in time units, from the STG project's pages.
APPLICATIONS = {
    "Robot": (88, 131, 2483, 569),
    "Sparse": (96, 67, 1936, 122),
    "Fpppp": (334, 1145, 7129, 1062),
}
# The sums of the repetition vectors.
FIRINGS = {
    "h263decoder": 1190,
    "h263encoder": 201,
    "modem": 48,
    "mp3decoder_block_parallelism": 911,
    "mp3playback": 10601,
    "samplerate": 612,
    "satellite": 4515,
}


@pytest.fixture(scope="module")
def reference_graphs(reference_data):
    suffixes = (".stg", ".stp", ".rtp", ".tgff", ".xml", ".json", ".dot")
    paths = sorted(p for p in (reference_data / "graphs").rglob("*") if p.suffix in suffixes)
    return {path: read_graph(path) for path in paths if path.name not in INVALID_FILES}


def select_graphs(reference_graphs, directory):
    selected = [
        (path, graph) for path, graph in reference_graphs.items() if directory in path.parts[-3:-1]
    ]
    assert selected
    return selected


def get_counts(graph):
    return graph.task_count, graph.edge_count


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_files_are_refused_with_the_cause(name, reference_data):
    [path] = (reference_data / "graphs").rglob(name)
    with pytest.raises(InputError, match=INVALID_FILES[name]):
        read_graph(path)


def test_stg_graphs_match_their_trailers(reference_graphs):
    checked_count = 0
    for path, graph in select_graphs(reference_graphs, "stg"):
        trailer = dict(re.findall(r"#\s+(\w[\w ]*?)\s*: ([\d.]+)", path.read_text()[-2000:]))
        if "CP Length" in trailer:
            assert get_counts(graph) == (int(trailer["Tasks"]), int(trailer["Edges"])), path
            assert graph.critical_path_cycles == 1000 * int(trailer["CP Length"]), path
            # The trailers were computed in single precision.
            assert graph.parallelism == pytest.approx(float(trailer["Parallelism"]), rel=1e-6), path
            checked_count += 1
    assert checked_count > 100


def test_other_stg_layouts_match_their_headers(reference_graphs):
    for path, graph in select_graphs(reference_graphs, "proto") + select_graphs(
        reference_graphs, "comm"
    ):
        assert graph.task_count == int(re.search(r"(?m)^\s*(\d+)", path.read_text())[1])


def test_applications_are_the_same_in_stg_and_mcsl(reference_graphs):
    by_name = {path.name: graph for path, graph in reference_graphs.items()}
    for name, (tasks, edges, work, critical_path) in APPLICATIONS.items():
        stg, mcsl = by_name[f"{name.lower()}.stg"], by_name[f"{name}_mesh_8x8.stp"]
        assert get_counts(stg) == get_counts(mcsl) == (tasks, edges)
        assert stg.work_cycles.sum() == 1000 * work
        assert stg.critical_path_cycles == 1000 * critical_path
        assert mcsl.parallelism == pytest.approx(work / critical_path)


def test_mcsl_graphs_match_their_headers(reference_graphs):
    for path, graph in select_graphs(reference_graphs, "mcsl"):
        header = path.read_text().split("*/")[1].split()
        assert get_counts(graph) == (int(header[5]), int(header[6]))


def test_recorded_patterns_agree_with_their_statistics(reference_graphs):
    for path, recorded in select_graphs(reference_graphs, "mcsl"):
        if path.suffix == ".rtp":
            statistical = reference_graphs[path.with_suffix(".stp")]
            for field in ("work_cycles", "work_sd_cycles", "edge_bytes"):
                expected = getattr(statistical, field).sum()
                assert getattr(recorded, field).sum() == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize(
    ("directory", "task", "edge"),
    [("tgff", r"\bTASK ", r"\bARC "), ("dax", "<job ", "<parent "), ("daggen", r'alpha="', "->")],
)
def test_every_statement_is_read(directory, task, edge, reference_graphs):
    for path, graph in select_graphs(reference_graphs, directory):
        assert get_counts(graph) == tuple(
            len(re.findall(p, path.read_text())) for p in (task, edge)
        )


def test_wfformat_graphs_match_their_counts_and_work(reference_graphs):
    for path, graph in select_graphs(reference_graphs, "wfformat"):
        workflow = json.loads(path.read_text())["workflow"]
        tasks = workflow["specification"]["tasks"]
        assert get_counts(graph) == (len(tasks), sum(len(task["children"]) for task in tasks))
        seconds = sum(run["runtimeInSeconds"] for run in workflow["execution"]["tasks"])
        assert graph.work_cycles.sum() == pytest.approx(seconds * 1e9)


def test_dagbench_graphs_match_their_metadata(reference_graphs):
    for path, graph in select_graphs(reference_graphs, "dagbench"):
        expected = yaml.safe_load(path.with_suffix(".metadata.yaml").read_text())["graph_stats"]
        assert get_counts(graph) == (expected["num_tasks"], expected["num_edges"])


def test_minimum_periods_equal_kiters(reference_data, cli):
    directory = reference_data / "graphs"
    _, *rows = csv.reader((directory / "csdf/periods.csv").read_text().splitlines())
    periods = {
        name: cli("graph", "info", directory / name, "--json").json["min_period_cycles"]
        for name, _ in rows
    }
    assert len(rows) == 17
    assert periods == {name: float(period) for name, period in rows}


def test_sdf_iterations_match_the_repetition_vectors(reference_graphs):
    firing_counts = {
        path.stem: graph.task_count for path, graph in select_graphs(reference_graphs, "sdf3")
    }
    assert firing_counts.items() >= FIRINGS.items()


@pytest.mark.parametrize(
    "directory",
    [
        *("mcsl", "tgff", "sdf3", "dax", "wfformat", "daggen", "dagbench"),
        *("apps", "variants", "proto", "comm", "750"),
    ],
)
def test_graphs_map_to_designs_that_pass_check(directory, reference_graphs):
    for path, _ in select_graphs(reference_graphs, directory):
        # The five published phases take no period.
        graph = read_graph(path, options=ReadOptions(ignore_timing=True))
        design = map_graph(pose(graph), config="C2MD-SVFR-SDL-NOVFL-STP", dies=0).design
        assert not check(design).faults, path

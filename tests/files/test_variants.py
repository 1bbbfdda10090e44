"""Tables as spreadsheets save them, through the readers that join them with other files."""

import pytest

from manywatt.advisor import read_sweeps
from manywatt.chip import Chip, Mesh, import_chip
from manywatt.errors import InputError
from manywatt.graphs import TaskGraph
from manywatt.mapping import evaluate_mappings, pose
from manywatt.mapping.formats.measurement_table import read_measurements
from manywatt.thermal import read_sensors
from manywatt.thermal.formats.ptrace import read_mean_power
from manywatt.workloads import read_workloads


@pytest.fixture
def write_csv(tmp_path):
    def write_text(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return tmp_path / "t.csv"

    return write_text


def test_a_numeric_name_may_have_a_decimal_point(write_csv):
    measured = read_measurements(write_csv("mapping,makespan_s,energy_j\n1.0,2,3\n"), ["1"])
    assert measured.rows() == [("1", 2, 3)]
    graph = TaskGraph.from_arrays([800], [], [], names=["7"])
    problem = pose(graph, chip=Chip(mesh=Mesh(columns=1, rows=1, layers=1)), deadline_s=1.0)
    path = write_csv("task,x,y,z,voltage,frequency\n7.0,0.0,0.0,0.0,1.2,0.8\n")
    assert len(evaluate_mappings(problem, path)) == 1


def test_costs_that_count_up_are_kept_unless_they_come_first(write_csv):
    path = write_csv("a,b,instance\n" + "".join(f"{9 - n},{n + 1},i{n}\n" for n in range(8)))
    assert read_sweeps(path, path).configs == ("a", "b")


def test_spellings_of_a_cluster_are_one_cluster(write_csv):
    text = "cluster,cores,frequency \uff08MHz\uff09,power_w\nbig,2,500,1\nBig.,2,900,2\n"
    [cluster] = import_chip(write_csv(text)).clusters
    assert [point.frequency_hz for point in cluster.operating_points] == [5e8, 9e8]


def test_the_unit_of_a_side_tables_own_column_moves_to_its_name(write_csv):
    table = read_workloads([write_csv("model,weights\n,KB\nnet,5\n")]).table
    assert table["weights (KB)"].to_list() == [5]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_sensors, "sensor,x_mm,y_mm,temp\n,um,um,C\na,9,9,50\n", "x_mm is in um"),
        (read_mean_power, "a,b\n-,-\n1,2\n", "line 2: has neither watts nor units"),
        (import_chip, "frequency_hz,POWER (MW)\n5e8,1\n", "mega or milli"),
    ],
)
def test_an_unusable_unit_is_refused_with_its_cause(write_csv, read, text, message):
    with pytest.raises(InputError, match=message):
        read(write_csv(text))

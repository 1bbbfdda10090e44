import pytest

from manywatt.errors import InputError
from tests.graphs.helpers import get_work, list_edges

TASKS = "1 2 0\n2 3 1 1\n3 5 1 1\n4 1 2 2 3\n"
ENTRY, EXIT = "0 0 0\n", "5 0 1 4\n"


@pytest.mark.parametrize(
    "text",
    [
        f"4\n{ENTRY}{TASKS}{EXIT}",
        f"6\n{ENTRY}{TASKS}{EXIT}",
        f"5\n{ENTRY}{TASKS}",
        f"4 16\n{TASKS}{EXIT}",
        f"# title\n4 # tasks\n{TASKS}",
        "4\n4 1 2 3 2\n2\t3\t1\t1\t\n1 2.0 0\n3 5 1 1",
    ],
)
def test_every_layout_gives_the_same_graph(text, read_content):
    graph = read_content(".stg", text)
    assert get_work(graph) == {"1": 2000, "2": 3000, "3": 5000, "4": 1000}
    assert list_edges(graph) == [(*pair, 256) for pair in ("12", "13", "24", "34")]


def test_a_real_task_without_work_is_kept(read_content):
    assert get_work(read_content(".stg", "2\n0 0 0\n1 1 1 0\n2 0 1 1\n3 0 1 2")) == {
        "1": 1000,
        "2": 0,
    }


def test_a_communication_cost_keeps_its_ratio_to_the_times(read_content):
    text = "2 2\n0 1 0\n1 1 1\n0 3\n"
    assert list_edges(read_content(".stg", text, cycles_per_unit=10)) == [("0", "1", 3 * 10 * 4)]
    assert list_edges(read_content(".stg", text, bytes_per_unit=1)) == [("0", "1", 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "2\n1 1 0\n2 1 1 99",
            "app.stg, line 3: task 2 lists predecessor 99, but .* tasks 1 to 2.",
        ),
        ("2\n1 1 1 2\n2 1 1 1", "cycle: 1 -> 2 -> 1"),
        ("2\n1 1 0\n2 -1 0", "line 3: a value must not be negative"),
        ("2\n1 1 0\n\n2 inf 0", "line 4: a value must be a finite number"),
        ("2\n1 1,5 0\n2 1 0", "line 2: .* '1,5'"),
        ("2\n1 1 9 0\n2 1 9 1 1", "line 2: task 1 declares 9 predecessors but lists 1"),
        ("2\n0 0 0 0\n1 1 9 1 0", "extra column"),
        ("2\n1 1 0\n1 1 0", "line 3: task 1 is given twice"),
        ("2\n1 1 0\n3 1 0", "no task 2"),
        ("9\n1 1 0\n", "declares 9 tasks but has 1 task rows; is it truncated"),
        ("3\n0 0 0\n1 1 1 0\n2 1 1 0\n", "without the exit task 4"),
        ("2\n1 1 0\n2 1", "line 3: .* truncated"),
        ("2\n0 1 0\n1 1 2\n0 5\n", "line 3: task 1 declares 2 predecessors but lists 1"),
        ("tasks\n1 1 0", "line 1: expected the task count"),
        ("5000001\n1 1 0", "the limit is 5,000,000"),
        ("9" * 5000, "the limit is 5,000,000"),
        ("1\n1 0 0\n2 0 1 1", "no work"),
    ],
    ids=lambda value: value[:30],
)
def test_an_invalid_file_is_refused_with_line_and_cause(text, message, read_content):
    with pytest.raises(InputError, match=message):
        read_content(".stg", text)

import pytest

from manywatt.errors import InputError
from tests.graphs.helpers import get_work, list_edges


@pytest.mark.parametrize(
    "text",
    [
        'task,cycles,predecessors\nread in,2,\nb,3.5,read in\nc,4,"read in, b"\n',
        "My app\n\nTask;Work Cycles;Depends on\nread in;2;-\n;;\nb;3,5;Read in\nc;4;b|read in\n",
        "name\ttime\tparents\tnote\nc\t4\tb\tx\nc\t\tread in\t\nb\t3.5\tread in\nread in\t2\n",
        "task,cycles,from,to\nread in,2,read in,b\nb,3.5,read in,c\nc,4,B,c\n",
    ],
)
def test_typed_variants_give_the_same_graph(text, read_content):
    graph = read_content(".csv", text)
    assert get_work(graph) == {"read in": 2, "b": 3.5, "c": 4}
    assert list_edges(graph) == [("b", "c", 256), ("read in", "b", 256), ("read in", "c", 256)]


def test_numbers_are_names_and_seconds_are_converted(read_content):
    graph = read_content(
        ".csv", "id,seconds,predecessors,bytes\n01,1e-6,,\n2,2e-6,,\n3,3e-6,01 2,8\n"
    )
    assert get_work(graph) == {"01": 1000, "2": 2000, "3": 3000}
    assert list_edges(graph) == [("01", "3", 8), ("2", "3", 8)]


@pytest.mark.parametrize("rows", ["a,1,\nsum,1,a\n", "sum,1,\na,1,sum\n"])
def test_a_task_may_be_called_total(rows, read_content):
    assert read_content(".csv", f"task,cycles,predecessors\n{rows}").task_count == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task,cycles,predecesors\na,1,\n", "no column 'source' or 'predecessors'. It has"),
        ("task,cycles,predecessors,edge_byts\na,1,,\n", "did you mean 'edge_bytes'"),
        ("task,cycles,predecessors\na,1,z\n", "names task 'z', which is not declared"),
        ("task,cycles,predecessors\na,1,\nb,,a\n", "task b has no work"),
        ("task,cycles,predecessors\na,1,\na,2,\n", "work 1 in one row and 2 in another"),
        ("task,cycles,predecessors\na,1,\nA.,1,\n", "may be one task or two"),
        ("task,cycles,predecessors\na,1,\n,2,a\n", "names no task"),
        ("task,cycles,predecessors\na,-1,\n", "work of task a is -1"),
        ("task,cycles,predecessors\na,1,\nb,2,a\nTotal,3,\n", "row of totals"),
        ("task,cycles,source,target\na,1,a,\n", "the edge a -> \\? lacks one end"),
    ],
)
def test_an_invalid_table_is_refused(text, message, read_content):
    with pytest.raises(InputError, match=message):
        read_content(".csv", text)


def test_a_row_of_units_is_converted_or_refused(read_content):
    table = "task,{},predecessors,size\n,{},,B\na,2,,\nb,3,a,8\n"
    assert read_content(".csv", table.format("time", "cycles")).critical_path_cycles == 5
    assert read_content(".csv", table.format("seconds", "[s]")).critical_path_cycles == 5e9
    with pytest.raises(InputError, match="time \\(mW\\)' cannot be converted"):
        read_content(".csv", table.format("time", "mW"))


@pytest.mark.parametrize(
    "text",
    [
        "Task,Work (cycles),Depends on,Data [bytes]\n1,2,,\n2,3,1,8\n3,4,1 2,8\n",
        "task,cycles,predecessors,bytes\n1,2,,\n2,3,1.0,8.0\n3,4,1.0,8.0\n3,4,2.0,8.0\n",
        "task,cycles,predecessors,bytes\n1,2,[],\n2,3,[1],8\n3,4,\"['1', '2']\",8\n",
    ],
    ids=["units in the names", "pandas' floats", "pandas' lists"],
)
def test_pandas_output_gives_the_same_edges(text, read_content):
    assert list_edges(read_content(".csv", text)) == [("1", "2", 8), ("1", "3", 8), ("2", "3", 8)]


def test_work_without_task_names_is_refused_with_that_cause(read_content):
    with pytest.raises(InputError, match="work in 'work_cycles', but no column 'task'"):
        read_content(".csv", "work_cycles,source,target\n5,,\n,a,b\n")


def test_a_multiple_of_bytes_is_described_once(read_content):
    graph = read_content(".csv", "task,cycles,predecessors,Data (kB)\na,1,,\nb,1,a,2\n")
    assert "Edge sizes are in units of 1,000 bytes." in graph.notes

import csv
import gzip
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from manywatt.errors import InputError
from manywatt.files.tables import read_table, to_csv, write_table

CLEAN = {"name": ["a b", "µ"], "cycles": [1200, -3], "area": [0.5, None]}
DIALECTS = {
    "clean": "name,cycles,area\na b,1200,0.5\nµ,-3,\n",
    "windows": "\ufeffname,cycles,area\r\na b,1200,0.5\r\nµ,-3,",
    "old mac": "name,cycles,area\ra b,1200,0.5\rµ,-3,\r",
    "german": "name;cycles;area\na b;1.200;0,5\nµ;-3;#NV\n",
    "french": "name;cycles;area\na b;1\u202f200;0,5\nµ;\u22123;\n",
    "quoted decimal commas": 'name,cycles,area\na b,1200,"0,5"\nµ,-3,\n',
    "thousands": 'name,cycles,area\na b,"1,200",0.5\nµ,-3,N/A\n',
    "per cent": "name,cycles,area\na b,1200,50%\nµ,-3,-\n",
    "tabs": "name\tcycles\tarea\na b\t1200\t.5\nµ\t-3\t\n",
    "commas and tabs": "name,\tcycles,\tarea\na b,\t1200,\t.5\nµ,\t-3,\t\n",
    "bars": "name|cycles|area\na b|+1200|5E-01\nµ|-3|nan\n",
    "aligned": 'name   cycles  area\n"a b"    1200   0.5\nµ          -3    NA \n',
    "declared": "sep=;\nname;cycles;area\na b;1200;0.5\nµ;-3;\n",
    "padded": ' name , cycles , area \n "a b" , 1200 , 0.5\nµ, -3, \n',
    "titles": "Results, March\nRun by:,me\n\nname,cycles,area\na b,1200,0.5\nµ,-3,\n",
    "padded title": "Results;;\n;;\nname;cycles;area\na b;1200;0,5\n;;\nµ;-3;\n;;\n",
    "wide title": "Results, of March, draft\n\nname,cycles,area\na b,1200,0.5\nµ,-3,\n",
    "remarks": "# a, b, c\nname,cycles,area\n# first, the best\na b,1200,0.5\n#x\nµ,-3,\n",
    "numpy": "# name,cycles,area\na b,1200,0.5\nµ,-3,nan\n",
    "gnuplot": '# made today\n# name cycles area\n"a b" 1200 0.5\nµ -3 nan\n',
    "blank rows": "\n\nname,cycles,area\n\na b,1200,0.5\n  \nµ,-3,\n\n\n",
    "short row": "name,cycles,area\na b,1200,0.5\nµ,-3\n",
    "trailing separators": "name,cycles,area\na b,1200,0.5,\nµ,-3,,\n",
    "empty columns": ",name,,cycles,area,\n,a b,,1200,0.5,\n,µ,,-3,,\n",
    "pandas": ",name,cycles,area\n0,a b,1200,0.5\n1,µ,-3,\n",
    "r": '"","name","cycles","area"\n"1","a b",1200,0.5\n"2","µ",-3,NA\n',
    "reset index": "index,name,cycles,area\n7,a b,1200,0.5\n3,µ,-3,\n",
    "saved twice": ",Unnamed: 0,name,cycles,area\n0,0,a b,1200,0.5\n1,1,µ,-3,\n",
    "numbered": "No.,name,cycles,area\n1,a b,1200,0.5\n2,µ,-3,\n",
    "numbered last": "name,cycles,area,row_nr\na b,1200,0.5,0\nµ,-3,,1\n",
    "trailing NUL": "name,cycles,area\na b,1200,0.5\nµ,-3,\n\0",
    "pandas floats": "name,cycles,area\na b,1200.0,0.5\nµ,-3.0,\n",
    "markdown": "```csv\nname,cycles,area\na b,1200,0.5\nµ,-3,\n```\n",
    "joined": "name,cycles,area\na b,1200,0.5\nname,cycles,area\nµ,-3,\n",
    "units": "name,cycles,area\n,cycles,mm²\na b,1200,0.5\nµ,-3,\n",
    "units in brackets": "name;cycles;area\n[-];[cyc];(sq. mm)\na b;1200;0,5\nµ;-3;\n",
    "no units": "name,cycles,area\n,-,-\na b,1200,0.5\nµ,-3,\n",
    "labelled units": "Title\n\nname,cycles,area\nUnit,cycles,LUTs\na b,1200,0.5\nµ,-3,\n",
    "footnote": "name,cycles,area\na b,1200,0.5\nµ,-3,\n\nSource: our runs\n",
}


@pytest.fixture(scope="module")
def write_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "t.csv"

    def write_text(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return path

    return write_text


@pytest.mark.parametrize("required", [(), ("name", "area")])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_clean_table(write_csv, dialect, required):
    table = read_table(write_csv(DIALECTS[dialect]), required=required)
    assert_frame_equal(table, pl.DataFrame(CLEAN), check_exact=True)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_windows_encodings(write_csv, encoding):
    assert read_table(write_csv(DIALECTS["clean"], encoding)).to_dict(as_series=False) == CLEAN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,x\n007,1\n12,2\n", {"id": ["007", "12"], "x": [1, 2]}),
        ('id,x\n="007",1\n#2,2\n', {"id": ["007", "#2"], "x": [1, 2]}),
        ("x\n1\n2\f", {"x": [1, 2]}),
        ("u,v\na,Sum\nSum,b\n", {"u": ["a", "Sum"], "v": ["Sum", "b"]}),
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("app\nfft 1\nfft 2\n", {"app": ["fft 1", "fft 2"]}),
        ("a;b;P, W\nx;y;1,5\n", {"a": ["x"], "b": ["y"], "P, W": [1.5]}),
        ("a,tags\n1,x;y\n2,x;z\n", {"a": [1, 2], "tags": ["x;y", "x;z"]}),
        ('tile,t\n"4,4",0.5\n', {"tile": ["4,4"], "t": [0.5]}),
        ('"a\nb",c\n"x\ny",5" disk\n', {"a\nb": ["x\ny"], "c": ['5" disk']}),
        ("mode,x\nnone,1.125\nNA,2\n", {"mode": ["none", "NA"], "x": [1.125, 2.0]}),
        ("app,t\nfft,s\nlu,1\n", {"app": ["fft", "lu"], "t": ["s", "1"]}),
        ("size,unit\nB,ms\nC,s\n", {"size": ["B", "C"], "unit": ["ms", "s"]}),
        ("a,t\n-,-\nb,1\n", {"a": ["-", "b"], "t": [None, 1]}),
        ("model,t\nx^2,1\nnet,2\n", {"model": ["x^2", "net"], "t": [1, 2]}),
        ("row,t\n4,1\n8,2\n", {"row": [4, 8], "t": [1, 2]}),
        ("index,t\n1,1\n1,2\n", {"index": [1, 1], "t": [1, 2]}),
        ("a,b\nx,\ny,\n", {"a": ["x", "y"], "b": [None, None]}),
        ("n,t\n9007199254740993,inf\n", {"n": [2**53 + 1], "t": [np.inf]}),
    ],
)
def test_cells_keep_their_meaning(write_csv, text, expected):
    assert read_table(write_csv(text)).to_dict(as_series=False) == expected


def test_names_are_found_in_any_case_and_spacing(write_csv):
    path = write_csv("Instance , Threshold V,ON\n1.10,0.4,TRUE\n")
    table = read_table(path, required=["threshold_v"], text_columns=["instance"], rest_numeric=True)
    assert table.to_dicts() == [{"instance": "1.10", "threshold_v": 0.4, "ON": 1}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n \n", "the file is empty"),
        ("a,x\n", "no rows below its header"),
        ("1,2\n3,4\n", "line 1: holds numbers where"),
        ("a,b\n1,2\n", "has no column 'x'. Its columns include 'a', 'b'"),
        ("x,x\n1,2\n", "line 1: 2 columns are called 'x'"),
        ("Title\n\na,x\n1,2\n\n3,2O\n", "line 6, column x: '2O' is not a number"),
        ('a,x\n"two\nlines",1\nb,?!\n', "line 4, column x"),
        ("a,x\n1,2\n3,4,5\n", "line 3: has 3 cells, but the table has 2"),
        ("a x y\n1 2 3\n4 5\n6 7 8\n", "line 3: has 2 cells"),
        ('a,x\n1,2\n"3,4\n5,6\n', "line 3: a quote is never closed"),
        ("a;x\nb;1,500\n", "line 2, column x: '1,500' is ambiguous"),
        ("a;x\nb;1.500\n", "'1.500' is ambiguous"),
        ("a\tx\nb\t1.500\nc\t950\n", "'1.500' is ambiguous"),
        ('a,x\n"4,4",1.500\n', "'1.500' is ambiguous"),
        ("a;x\nb;1.5\nc;2,5\n", "line 3, column x: '2,5' has a decimal comma"),
        ("a,,x\n1,b,2\n", "line 2, column 2: 'b' is in a column that has no name"),
        ("a,x\nb,1\nc,2\nTotal,3\n", "line 4: 'Total' looks like a row of totals"),
        (
            "x,threshold_v\n-,mV\n1,450\n",
            "column threshold_v: its name states the unit 'v', but .* 'mV'",
        ),
        ("a,x\n,ms\nb,1\nc,2\nd,3O\n", "line 5, column x: '3O' is not a number"),
        ("^a$,x\n1,2\n", "cannot be a column's name"),
        ("a,x\n\0\1", "NUL byte in line 2"),
    ],
)
def test_errors_name_the_location_and_the_cause(write_csv, text, message):
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        read_table(write_csv(text), required=["x"], numeric_columns=["x"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("net.onnx", b"\x08\x07\x12\x07pytorch", "is an ONNX model"),
        ("net", b"\x1c\0\0\0TFL3\x14\0", "is a TensorFlow Lite model"),
        ("t.csv.gz", gzip.compress(b"a,b\n1,2\n"), "is a compressed file"),
        ("t.csv", b"\x01\x9d\x81", "holds binary data"),
        ("t.csv", "name,cycles\n".encode("utf-16-le"), "UTF-16 without a byte order mark"),
        ("t.csv", b"a,b\n1,2" + bytes(64), "NUL byte in line 2, so it is damaged"),
        ("t.csv", "a,b\n、,2\n".encode("shift_jis"), "unknown text encoding"),
    ],
    ids=range(7),
)
def test_a_file_that_is_not_text_is_named_for_what_it_is(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as error:
        read_table(tmp_path / name)
    assert ("UTF-8" in str(error.value)) == ("UTF-16" in message or "encoding" in message)


def test_requested_row_numbers_and_labels_are_kept(write_csv):
    assert read_table(write_csv("index,t\n0,5\n1,6\n"), required=["index"]).width == 2
    assert read_table(write_csv(",a,b\na,0,1\nb,0,0\n"), label_column="task")["task"][1] == "b"


def test_a_header_that_lacks_a_name_is_not_taken_for_a_title(write_csv):
    with pytest.raises(InputError, match="line 2: has 3 cells, but the table has 2"):
        read_table(write_csv("a,b\nx,1,2\ny,3,4\n"))


def test_parquet_follows_the_same_rules(tmp_path):
    path = tmp_path / "t.parquet"
    write_table(pl.DataFrame({"ID": [7, 8], "x": [np.nan, 1], "y": ["'=a", "2"]}), path)
    assert read_table(path, text_columns=["id"]).row(0) == ("7", None, "'=a")
    with pytest.raises(InputError, match="row 1, column y"):
        read_table(path, rest_numeric=True)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        read_table(path)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["=1"])])
def test_every_kind_of_text_is_guarded(dtype):
    assert to_csv(pl.DataFrame({"^a$": pl.Series(["=1"], dtype=dtype)})) == "^a$\n'=1\n"


TEXTS = st.text("=+-@'\";,|\t\n #a1é", min_size=1, max_size=8).filter(lambda t: t == t.strip())


@settings(max_examples=150)
@given(st.lists(st.tuples(TEXTS, st.floats(allow_nan=False)), min_size=1, max_size=4))
def test_written_text_is_no_formula_and_reads_back(write_csv, rows):
    table = pl.DataFrame(rows, schema=["name", "=x"], orient="row")
    text = to_csv(table)
    for separator in ",;":
        for row in csv.reader(io.StringIO(text), delimiter=separator):
            for cell in row:
                if cell.strip().startswith(("=", "+", "-", "@")):
                    float(cell.partition(",")[0])  # only a number may start so
    reread = read_table(write_csv(text), required=["name"], text_columns=["name"])
    assert_frame_equal(reread, table, check_exact=True, check_dtypes=False)

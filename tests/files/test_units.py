"""Units in a table are converted or refused."""

import polars as pl
import pytest

from manywatt.errors import InputError
from manywatt.files.tables import read_annotated_table, read_table, write_table
from manywatt.files.units import Unit, parse_unit


@pytest.fixture
def write_csv(tmp_path):
    def write_text(text):
        (tmp_path / "t.csv").write_text(text)
        return tmp_path / "t.csv"

    return write_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("µs", Unit("s", 1e-6)),
        ("[MS]", Unit("s", 1e-3)),
        ("MHz", Unit("Hz", 1e6)),
        ("KiB", Unit("bytes", 1024)),
        ("MB", Unit("bytes", 1e6)),
        ("kbit", Unit("bytes", 125)),
        ("M cycles", Unit("cycles", 1e6)),
        ("mW", Unit("W", 1e-3)),
        *((text, None) for text in ("MW", "Mb", "mW/mm2", "")),
    ],
)
def test_parse_unit(text, expected):
    assert parse_unit(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "task,time_s\na,0.009\nb,\n",
        *(
            f"task,{name}\na,9\nb,\n"
            for name in ("time (ms)", "Time [ms]", "TIME_MS", "time in ms", "time/ms", "time_in_ms")
        ),
        "task;time (µs)\na;9000,0\nb;\n",
        "task,time\n,ms\na,9\nb,\n",
        ",task,time\n,,[msec]\n0,a,9\n1,b,\n",
        "Times in milliseconds, sizes in KB\n\ntask,time\na,9\nb,\n",
        "# unit: ms\ntask,time\na,9\nb,\n",
        "Deadlines in us\n\ntask,time (ms)\na,9\nb,\n",
        "Finished in 5 ms\n\ntask,time_s\na,0.009\nb,\n",
    ],
)
def test_a_stated_unit_is_converted(write_csv, text):
    table = read_table(write_csv(text), required=["task", "time_s"], text_columns=["task"])
    assert table.to_dict(as_series=False) == {"task": ["a", "b"], "time_s": [0.009, None]}


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("time", {"time": 2}),
        ("time (ms)", {"time_s": 0.002}),
        ("time_kcycles", {"time_cycles": 2000}),
        ("time\nms", {"time_s": 0.002}),
        ("time_min", {"time_min": 2}),
    ],
)
def test_the_returned_name_tells_the_dimension(write_csv, header, expected):
    names = ["time", "time_s", "time_cycles"]
    assert read_table(write_csv(f"{header}\n2\n"), numeric_columns=names).to_dicts() == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "core(0) [mW],fpu_s (mW)\n500,2\n",
        "core(0),fpu_s\nmW,mW\n500,2\n",
        "Power (mW)\n\ncore(0),fpu_s\n500,2\n",
        "core(0),fpu_s\n0.5,0.002\n",
    ],
)
def test_every_column_is_converted_to_a_common_unit(write_csv, text):
    table = read_table(write_csv(text), rest_numeric=True, get_unit=lambda name: "W")
    assert table.to_dicts() == [{"core(0)": 0.5, "fpu_s": 0.002}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,time (ticks)\nx,1\n", "'ticks' cannot be converted to s"),
        ("a,time_mw\nx,1\n", "'mw' cannot be converted to s"),
        ("a,time\n,KB\nx,1\n", "'KB' cannot be converted to s"),
        ("Unit: ticks\n\na,time\nx,1\n", "'ticks' cannot be converted to s"),
        ("Unit: mW\n\na,time\nx,1\n", "'mW' cannot be converted to s"),
        ("a,time_s\n,ms\nx,1\n", "time_s: its name states the unit 's', but .* 'ms'"),
        ("Times in ms\n\na,time_s\nx,1\n", "time_s: its name states the unit 's', but .* 'ms'"),
        ("Times in ms, periods in us\n\na,time\nx,1\n", "both ms and us"),
        ("time (ms),time_us\n1,1000\n", "both .* could be 'time_s'"),
        ("a,time (ms)\nx,1O\n", "line 2, column time .ms.: '1O' is not a number"),
    ],
)
def test_an_unusable_unit_is_refused(write_csv, text, message):
    with pytest.raises(InputError, match=message):
        read_table(write_csv(text), numeric_columns=["time_s"])


def test_the_users_own_columns_keep_their_names_and_values(write_csv):
    path = write_csv("Runs (ms)\n\ntime_s,time_ms,area (mm2),delay\n,,,ns\n1,1000,2,3\n")
    table = read_annotated_table(path, numeric_columns=["time_ms"])
    assert table.frame.to_dicts() == [{"time_s": 1, "time_ms": 1000, "area (mm2)": 2, "delay": 3}]
    assert (table.units, table.titles, list(table.lines)) == ({"delay": "ns"}, ("Runs (ms)",), [5])


def test_parquet_columns_are_converted(tmp_path):
    write_table(pl.DataFrame({"threshold_mv": [450]}), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet", required=["threshold_v"]).item() == 0.45

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from manywatt.errors import InputError
from manywatt.files.documents import read_json, to_json
from manywatt.files.settings import Settings, read_settings
from manywatt.files.text import read_text


class Simulator(Settings):
    budget: int = Field(ge=1)
    weights: list[float] = Field(default=[])


class Study(Settings):
    high: Simulator


@given(
    text=st.text("a1,;{\n\tµ°日", max_size=30),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_text_reads_the_same_however_it_was_saved(tmp_path_factory, text, encoding, newline):
    path = tmp_path_factory.getbasetemp() / "text"
    path.write_text(text, encoding=encoding, newline=newline)
    assert read_text(path) == text


def test_a_file_past_its_limit_is_refused(tmp_path):
    (tmp_path / "f").write_bytes(b"x" * (2**20 + 1))
    with pytest.raises(InputError, match="f: larger than the limit of 1 MB"):
        read_text(tmp_path / "f", limit_bytes=2**20)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[high]\nBudget = 1", "high.Budget is not a known key. Did you mean budget"),
        ("budget = 1\n[high]", "budget is not a known key. It belongs in another section"),
        ("[high]\nbudget = 0", "high.budget is 0, but input should be greater"),
        ("[high]\nbudget = 1\nweights = [1, nan]", r"high.weights\[1\] is nan"),
        ("", "high is missing"),
        ("[high]\nbudget =\u00a01", r"line 2.*\\xa0"),
        ('path = "C:\\Users"', "single quotes"),
        pytest.param("a." * 20_000 + "a = 1", "nested too deeply", id="dotted"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_bad_settings(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=rf"s\.toml: .*{message}"):
        read_settings(tmp_path / "s.toml", Study)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": [1 2]}', "line 2, column 9"),
        ('{"a": 1, "a": 2}', "'a' occurs twice"),
        (" ", "empty"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("9" * 5000, "not valid JSON", id="long number"),
    ],
)
def test_bad_json(tmp_path, text, message):
    (tmp_path / "d.json").write_text(text)
    with pytest.raises(InputError, match=rf"d\.json.*{message}"):
        read_json(tmp_path / "d.json")


def test_json_is_standard():
    document = {"array": np.array([1.5, np.nan]), "pair": (np.int32(2), np.float32("inf"))}
    assert json.loads(to_json(document)) == {"array": [1.5, None], "pair": [2, None]}


def test_reading_settings_does_not_load_the_table_library():
    script = "import sys; from manywatt.files import documents, settings; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"polars", "numpy"} & set(loaded)


def test_a_name_that_no_file_can_have_is_refused():
    with pytest.raises(InputError, match="not a valid file name"):
        read_text("a\0b")

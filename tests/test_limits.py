"""The stated limits of the shared readers, graphs, chips and workloads, with little memory."""

import os
import struct
from pathlib import Path

import polars as pl
import pytest

from manywatt import graphs
from manywatt.chip import read_chip
from manywatt.encoding import Encoder
from manywatt.errors import InputError
from manywatt.files import documents, models, npy
from manywatt.files.tables import read_table
from manywatt.files.text import MEGABYTE
from manywatt.graphs import read_graph
from manywatt.workloads import read_workloads
from tests import resource_limits
from tests.workloads.test_reports import build_small_tflite

ROOT = Path(__file__).parents[1]
SDF = (ROOT / "tests/graphs/samples/diamond_sdf3.xml").read_text()


def write_file(name, data):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return name


def write_sparse_file(name, megabytes):
    os.truncate(write_file(name, b""), megabytes * MEGABYTE + 1)
    return name


def join_names(prefix, count, separator=" "):
    return separator.join(f"{prefix}{number}" for number in range(count))


def read_dot_body(body):
    return read_graph(write_file("g.dot", f"digraph {{{body}}}"))


def write_empty_parquet():
    pl.select(pl.repeat(None, 200_000_001)).write_parquet("t.parquet", row_group_size=10**6)
    return "t.parquet"


def write_compressed_model():
    models.save_model("m", "kind", {}, {})
    data = bytearray(Path("m").read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 2**31 + 1)
    return write_file("m", bytes(data))


def write_large_tflite():
    data = build_small_tflite(opcodes=[0] * 77)
    return write_file("a.tflite", data.replace(struct.pack("<I", 77), struct.pack("<I", 200_001)))


def write_operator_log():
    rows = "".join(f"OP{number} 1 Mapped to Edge TPU\n" for number in range(1001))
    return write_file("a.log", f"Operator Count Status\n{rows}")


def build_chain(task_count):
    return graphs.TaskGraph.from_arrays(
        [1] * task_count, range(task_count - 1), range(1, task_count)
    )


LIMITS = {
    "table bytes": (lambda: read_table(write_sparse_file("t.csv", 2048)), "limit of 2048 MB"),
    "table cells": (
        lambda: read_table(write_file("t.csv", join_names("c", 10_000, ",") + "\n1,2" * 20_001)),
        "limit of 200,000,000 cells",
    ),
    "Parquet cells": (lambda: read_table(write_empty_parquet()), "limit of 200,000,000 cells"),
    "table columns": (
        lambda: read_table(write_file("t.csv", join_names("c", 20_001, ",") + "\n1\n")),
        "limit of 20,000 columns",
    ),
    "long cell": (
        lambda: read_table(write_file("t.csv", "a,b\n1,2\n\n3," + "x" * 131_073)),
        "longer than 131,072 characters",
    ),
    "categories": (
        lambda: Encoder.fit(pl.DataFrame({"a": join_names("v", 1001).split()})),
        "categories is 1,000",
    ),
    "TOML bytes": (lambda: read_chip(write_sparse_file("c.toml", 16)), "limit of 16 MB"),
    "TOML dots": (
        lambda: read_chip(write_file("c.toml", "a." * 10**6 + "a = 1")),
        "nested too deeply",
    ),
    "TOML brackets": (lambda: read_chip(write_file("c.toml", "a = " + "[" * 10**6)), "nested too"),
    "JSON bytes": (
        lambda: documents.read_json(write_sparse_file("d.json", 512)),
        "limit of 512 MB",
    ),
    "JSON brackets": (lambda: documents.read_json(write_file("d.json", "[" * 10**6)), "nested too"),
    "array bytes": (lambda: npy.read_npy(write_sparse_file("a.npy", 4096)), "limit of 4096 MB"),
    "model bytes": (
        lambda: models.load_model(write_compressed_model(), "kind"),
        "more than 2048 MB",
    ),
    "cores": (
        lambda: read_chip(write_file("c.toml", "[mesh]\nrows = 1024\ncolumns = 1024")),
        "limit is 1,048,576",
    ),
    "graph bytes": (lambda: read_graph(write_sparse_file("g.stg", 512)), "limit of 512 MB"),
    "STG tasks": (lambda: read_graph(write_file("g.stg", "5000001\n0 0 0")), "limit is 5,000,000"),
    "MCSL edges": (
        lambda: read_graph(write_file("g.stp", "0\n0 4 2 2\n1 50000001\n1 0\n1 0")),
        "limit is 50,000,000",
    ),
    "SDF firings": (
        lambda: read_graph(write_file("g.xml", SDF.replace('rate="2"', 'rate="5000001"', 1))),
        "5,000,000",
    ),
    "SDF rate": (
        lambda: read_graph(write_file("g.xml", SDF.replace('rate="2"', 'rate="2e12"'))),
        "from 0 to 1e+12",
    ),
    "combined tasks": (
        lambda: graphs.side_by_side([build_chain(5001)] * 1000),
        "limit is 5,000,000",
    ),
    "generated tasks": (lambda: graphs.cholesky(1000), "limit is 5,000,000"),
    "generated edges": (lambda: graphs.sameprob(100_000), "limit is 50,000,000"),
    "DOT edges": (
        lambda: read_dot_body(f"{{{join_names('a', 7100)}}} -> {{{join_names('b', 7100)}}}"),
        "limit is 50,000,000",
    ),
    "DOT edges in all": (
        lambda: read_dot_body(" -> ".join(f"{{{join_names(name, 4000)}}}" for name in "abcde")),
        "limit is 50,000,000",
    ),
    "DOT subgraphs": (lambda: read_dot_body("{" * 101 + "}" * 101), "limit of 100"),
    "DOT attributes": (
        lambda: read_dot_body(f"a [{join_names('k', 201, '=1 ')}=1]"),
        "limit of 200",
    ),
    "cycles": (lambda: read_dot_body("a [size=2e18]"), "up to 1e+18"),
    "report bytes": (lambda: read_workloads([write_sparse_file("a.txt", 64)]), "limit of 64 MB"),
    "operator kinds": (lambda: read_workloads([write_operator_log()]), "over 1,000 kinds"),
    "tflite bytes": (
        lambda: read_workloads([write_sparse_file("a.tflite", 2048)]),
        "limit of 2048 MB",
    ),
    "tflite operators": (
        lambda: read_workloads([write_large_tflite()]),
        "limit is 200,000",
    ),
}


def exceed_every_limit():
    read_table(
        write_file("t.csv", "a\n1")
    )  # Polars starts its threads, whose stacks count as data.
    resource_limits.cap_memory()
    messages = {}
    for name, (exceed, _) in LIMITS.items():
        try:
            messages[name] = f"accepted a {type(exceed())}"
        except (InputError, MemoryError) as error:
            messages[name] = repr(error)
    return messages


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    return resource_limits.call_in_subprocess(exceed_every_limit, tmp_path_factory.mktemp("limits"))


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_refused_by_name_under_a_memory_cap(refusals, name):
    assert LIMITS[name][1] in refusals[name]

"""Which existing files a command replaces, with and without `--overwrite`."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
SOLVE = ("thermal", "solve", "--package", "soc.toml")
QUAD = ("thermal", "solve", "--package", "quad.config", "--power", "quad.ptrace", "--grid", "4x4")


@pytest.fixture(autouse=True)
def enter_examples(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["origins", "contents only"])
def select_platform(request, monkeypatch):
    """Python has extended attributes only on Linux."""
    if request.param == "contents only":
        monkeypatch.delattr(os, "getxattr", raising=False)
        monkeypatch.delattr(os, "setxattr", raising=False)


@pytest.fixture
def require_origins():
    try:
        os.setxattr("soc.toml", "user.test", b"")
    except AttributeError, OSError:
        pytest.skip("the file system has no extended attributes")


def generate_graph(cli, path, task_count, *options):
    return cli("graph", "generate", "sameprob", "--tasks", task_count, "--out", path, *options)


def assert_kept(cli, path, *arguments):
    before = Path(path).read_bytes()
    result = cli(*arguments)
    assert (result.exit_code, Path(path).read_bytes()) == (2, before)
    assert str(path) in result.stderr
    assert "--overwrite" in result.stderr


@pytest.mark.usefixtures("select_platform")
def test_a_glob_after_out_destroys_nothing(cli):
    generate_graph(cli, "b.stg", 5)
    assert_kept(cli, "app1000.stg", "map", "--config", "nominal", "--out", "app1000.stg", "b.stg")
    files = sorted(Path("edgetpu").iterdir())
    assert_kept(cli, files[0], "workload", "features", "--out", *files)
    assert_kept(cli, files[-1], "workload", "features", "--out", files[-1], *files[:-1])


@pytest.mark.usefixtures("select_platform")
def test_a_floorplan_is_kept_whether_or_not_the_layer_file_names_it(cli):
    Path("stack.lcf").write_text("0\nY\nY\n1.75e6\n0.01\n0.00015\nquad.flp\n")
    shutil.copy("quad.flp", "other.flp")
    Path("link.flp").symlink_to("quad.flp")
    for path in ("quad.flp", "other.flp", "link.flp"):
        assert_kept(cli, path, *QUAD, "--layers", "stack.lcf", "--steady", path)


@pytest.mark.usefixtures("select_platform")
@pytest.mark.parametrize("name", ["g.stg", "g.dot", "g.csv", "g.parquet"])
def test_an_output_is_rewritten_with_other_contents(cli, name):
    Path(name).touch()
    assert [generate_graph(cli, name, count).exit_code for count in (5, 9)] == [0, 0]
    assert cli("graph", "info", name, "--json").json["tasks"] == 9


def test_a_copy_of_a_table_is_rewritten(cli):
    generate_graph(cli, "g.csv", 5)
    shutil.copyfile("g.csv", "copy.csv")
    assert generate_graph(cli, "copy.csv", 9).exit_code == 0


@pytest.mark.usefixtures("require_origins")
def test_a_column_that_the_user_added_is_kept(cli):
    generate_graph(cli, "g.csv", 5)
    Path("g.csv").write_text(Path("g.csv").read_text().replace("\n", ",comment\n"))
    assert_kept(cli, "g.csv", "graph", "generate", "sameprob", "--out", "g.csv")


@pytest.mark.usefixtures("require_origins")
def test_an_array_or_a_graph_of_another_origin_is_kept(cli):
    np.save("image.npy", np.full((1, 4, 4), 300.0))
    assert_kept(cli, "image.npy", *SOLVE, "--grid", "4x4", "--out", "image.npy")
    generate_graph(cli, "b.stg", 5)
    assert_kept(cli, "app1000.stg", "graph", "convert", "--out", "app1000.stg", "b.stg")
    for grid in ("4x4", "6x6"):
        assert cli(*SOLVE, "--grid", grid, "--out", "T.npy").exit_code == 0


def test_overwrite_replaces_an_input_and_a_foreign_file(cli):
    assert generate_graph(cli, "chips.csv", 5, "--overwrite").exit_code == 0
    twice = ("chips.csv", "chips.csv")
    assert cli("graph", "convert", *twice, "--out", "chips.csv", "--overwrite").exit_code == 0
    assert cli("graph", "info", "chips.csv", "--json").json["tasks"] == 10

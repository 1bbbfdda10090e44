import subprocess
import sys
import types
from pathlib import Path

import pytest
import typer

from manywatt.cli import common
from manywatt.cli.main import COMMANDS
from manywatt.errors import InputError

COMPILING = """
from manywatt.cli import main
from manywatt.compiled import kernel

@kernel
def double_value(value):
    return 2 * value

main.run = lambda: print(double_value(2), double_value(0.5))
main.main()
"""


@pytest.fixture
def pending_errors(monkeypatch, tmp_path):
    """Replace `check` with a stub that raises the first exception in the returned list."""
    module, raised = types.ModuleType("check"), []
    module.app = typer.Typer()

    @module.app.command()
    def run_check(source: Path, out: common.Out = None, report: common.Report = None):
        for error in raised:
            raise error
        common.print_stdout("worked")

    monkeypatch.setitem(sys.modules, "manywatt.cli.check", module)
    monkeypatch.chdir(tmp_path)
    return raised


@pytest.mark.parametrize(
    ("error", "exit_code", "message"),
    [
        (InputError("a.stg, line 2: bad \x1b[2J."), 2, "Error: a.stg, line 2: bad \\x1b[2J.\n"),
        (PermissionError(13, "Permission denied", "a"), 2, "Error: a: Permission denied.\n"),
        (KeyboardInterrupt(), 130, ""),
        (typer.Exit(3), 3, ""),
    ],
)
def test_a_failure_is_one_message_and_an_exit_code(cli, pending_errors, error, exit_code, message):
    pending_errors.append(error)
    result = cli("check", "in.csv")
    assert (result.exit_code, result.stdout, result.stderr) == (exit_code, "", message)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "missing/out.csv"], "does not exist"),
        (["--out", "out.xlsx"], "workbooks are not read or written"),
        (["--out=./in.csv"], "would be overwritten"),
        (["--out", "a.html", "--report", "a.html"], "two outputs"),
    ],
)
def test_a_bad_output_is_refused_before_any_work(cli, pending_errors, options, cause):
    Path("in.csv").write_text("a,b\n1,2\n")
    result = cli("check", "in.csv", *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_an_output_may_share_the_name_of_its_command(cli, pending_errors):
    Path("check").touch()
    assert cli("check", "in.csv", "--out", "check").stdout == "worked\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(cli, name):
    assert name in cli("--help").stdout
    assert f"Usage: manywatt {name}" in cli(name, "--help").stdout


def test_help_loads_no_slow_library():
    script = (
        "import sys; from manywatt.cli.main import COMMANDS, run\n"
        "for name in COMMANDS: run([name, '--help'])\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "polars", "matplotlib"} & set(process.stderr.split())


def test_only_the_run_that_compiles_says_so(tmp_path):
    (tmp_path / "double.py").write_text(COMPILING)
    command = [sys.executable, tmp_path / "double.py"]
    runs = [subprocess.run(command, capture_output=True, text=True) for _ in range(2)]
    assert [(run.stdout, run.stderr.count("Compiling")) for run in runs] == [
        ("4 1.0\n", 1),
        ("4 1.0\n", 0),
    ]

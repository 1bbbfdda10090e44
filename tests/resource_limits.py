"""Run commands under a memory limit, a file size limit or a `KeyboardInterrupt`."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import psutil
import pytest

from tests.commands import CommandResult, invoke_command

HEADROOM_BYTES = 400 * 2**20
MAX_FILE_BYTES = 20


def call_in_subprocess(function, directory, *arguments):
    """Call `function(*arguments)` in a subprocess in `directory`, to isolate its rlimits."""
    if sys.platform != "linux":
        pytest.skip("uses Linux's limits")
    name = function.__name__
    script = (
        f"import json, sys; from {function.__module__} import {name};"
        f"print(json.dumps({name}(*json.loads(sys.argv[1]))))"
    )
    stdout = subprocess.check_output(
        [sys.executable, "-c", script, json.dumps(arguments)],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "POLARS_MAX_THREADS": "1"},
    )
    return json.loads(stdout)


def cap_memory():
    import resource

    cap_bytes = psutil.Process().memory_info().data + HEADROOM_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (cap_bytes, cap_bytes))


def run_with_limits(directory, *, warm_up, too_large, writes):
    """Run the `too_large` commands under a memory cap, and `writes` on a full disk.

    `warm_up` compiles, imports and starts the libraries' threads before the cap is set.
    """
    results = call_in_subprocess(
        _run_with_limits, directory, list(warm_up), list(too_large), list(writes)
    )
    return {command: CommandResult(**result) for command, result in results.items()}


def _run_with_limits(warm_up, too_large, writes):
    import resource

    for command in warm_up:
        assert invoke_command(*command.split()).exit_code == 0, command
    cap_memory()
    results = {command: vars(invoke_command(*command.split())) for command in too_large}
    # A limit on a file's size fails a write half way, as a full disk does.
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
    return results | {command: vars(_invoke_with_overwrite(command)) for command in writes}


def _invoke_with_overwrite(command):
    """The placeholder that `write_earlier_outputs` writes counts as a foreign file."""
    return invoke_command(*command.split(), "--overwrite")


def write_earlier_outputs(directory, writes):
    """Each command's last argument is its output path."""
    for command in writes:
        (directory / command.split()[-1]).write_text("earlier")


def assert_refused(result, cause):
    assert result.exit_code == 2
    assert cause in result.stderr


def assert_output_intact(directory, command):
    assert (directory / command.split()[-1]).read_text() == "earlier"
    assert not list(directory.glob(".*"))


def assert_survives_full_disk(directory, command, result):
    assert_refused(result, "cannot be written")
    assert_output_intact(directory, command)


def assert_survives_interrupt(directory, command):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setattr(os, "fsync", mock.Mock(side_effect=KeyboardInterrupt))
        assert _invoke_with_overwrite(command).exit_code == 130
    assert_output_intact(directory, command)

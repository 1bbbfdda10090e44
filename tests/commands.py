"""Run a command in this process."""

import contextlib
import io
import json
import time
from dataclasses import dataclass

from manywatt.cli.main import run


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def invoke_command(*arguments):
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        exit_code = run([str(argument) for argument in arguments])
    return CommandResult(exit_code, stdout.getvalue(), stderr.getvalue())


def wait_until(condition, timeout_s=120):
    """Poll `condition` until it is true. `timeout_s` only bounds a hang."""
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.005)

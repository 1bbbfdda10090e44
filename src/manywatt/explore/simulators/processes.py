"""Child processes, each in its own process group so that its descendants can be terminated."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import IO

from manywatt.explore.simulators.watchdog import GRACE_S
from manywatt.explore.study import STREAM_FILES


class ProcessPool:
    """Runs commands, from any thread, until it is stopped."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._children: set[subprocess.Popen[bytes]] = set()
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._stopped = False
        self._terminated: list[subprocess.Popen[bytes]] = []

    def run_command(
        self, arguments: Sequence[str], cwd: Path, log_directory: Path, timeout_s: float | None
    ) -> int | None:
        """Run `arguments`; return the exit status, or None after `timeout_s`. See `stop_all`."""
        stdout_path, stderr_path = (log_directory / name for name in STREAM_FILES.values())
        # Files, not pipes: a verbose child never blocks, and a grandchild cannot delay us.
        with stdout_path.open("wb") as stdout, stderr_path.open("wb") as stderr:
            child = self._start_child(arguments, cwd, stdout, stderr)
        has_exited = self._wait_for_child(child, timeout_s)
        if child in self._terminated:  # it may exit with 0, having written part of its results
            raise CancelledError
        return child.returncode if has_exited else None

    def stop_all(self) -> None:
        """Terminate all children. Running and later `run_command` calls raise `CancelledError`."""
        with self._lock:
            self._stopped = True
            children, watchdog = list(self._children), self._watchdog
            self._terminated += [child for child in children if child.returncode is None]
        _terminate_groups(children)
        with self._lock:
            self._watchdog = None
            if watchdog is not None:
                watchdog.communicate()

    def _start_child(
        self, arguments: Sequence[str], cwd: Path, stdout: IO[bytes], stderr: IO[bytes]
    ) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._stopped:
                raise CancelledError
            if self._watchdog is None:
                script = Path(__file__).with_name("watchdog.py")
                self._watchdog = subprocess.Popen(
                    [sys.executable, "-I", "-S", script],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    start_new_session=True,
                )
            child = subprocess.Popen(
                arguments,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
            self._children.add(child)
            self._notify_watchdog(f"+{child.pid}")
        return child

    def _wait_for_child(self, child: subprocess.Popen[bytes], timeout_s: float | None) -> bool:
        # Popen.wait polls when it has a time limit, which would slow every fast run.
        waiter = threading.Thread(target=child.wait, daemon=True)
        waiter.start()
        waiter.join(timeout_s)
        has_exited = not waiter.is_alive()
        if not has_exited:
            _terminate_groups([child])
        with self._lock:
            self._children.discard(child)
            self._notify_watchdog(f"-{child.pid}")
        return has_exited

    def _notify_watchdog(self, line: str) -> None:
        if self._watchdog is not None and self._watchdog.stdin is not None:
            with contextlib.suppress(BrokenPipeError):
                self._watchdog.stdin.write(f"{line}\n".encode())


def _terminate_groups(children: list[subprocess.Popen[bytes]]) -> None:
    """Send SIGTERM to the process groups of `children`, then SIGKILL after `GRACE_S`."""
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        for child in children:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal_number)
        for child in children:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(GRACE_S / len(children))

"""The directories and the child processes of a search's runs."""

import contextlib
import copy
import itertools
import shutil
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from manywatt.explore.outcomes import Fidelity, Outcome
from manywatt.explore.simulators.output import find_failure_cause
from manywatt.explore.simulators.processes import ProcessPool


class Workspace:
    """Run directories go into `runs_directory`, or without one into a temporary directory."""

    def __init__(self, study_directory: Path, runs_directory: Path | None, workers: int) -> None:
        self.study_directory, self.runs_directory = study_directory, runs_directory
        self.workers = workers
        self.processes = ProcessPool()
        self._temporary_directory: Path | None = None
        self._numbers = {"low": itertools.count(1), "high": itertools.count(1)}
        self._lock = threading.Lock()

    def create_run_directory(self, fidelity: Fidelity) -> Path:
        """Create and return a new, empty directory for a run of `fidelity`."""
        with self._lock:
            parent = self.runs_directory or self._temporary_directory
            if parent is None:
                parent = self._temporary_directory = Path(tempfile.mkdtemp(prefix="manywatt-"))
            parent.mkdir(exist_ok=True)
            names = (parent / f"{fidelity}-{number:04d}" for number in self._numbers[fidelity])
            directory = next(path for path in names if not path.exists())
            directory.mkdir()
            return directory.absolute()

    def run_command(
        self, arguments: Sequence[str], cwd: Path, run_directory: Path, timeout_s: float | None
    ) -> Outcome | None:
        """Run `arguments` in `cwd`. Return the failure, or None if the exit status is 0."""
        try:
            status = self.processes.run_command(arguments, cwd, run_directory, timeout_s)
        except (OSError, ValueError) as error:
            return Outcome(failure="failed", detail=f"could not start: {error}")
        if status == 0:
            return None
        if status is None:
            reason = f"still running after {timeout_s:g} s"
        else:
            reason = f"exit status {status}" if status > 0 else f"signal {-status}"
        detail = f"{reason}: {find_failure_cause(run_directory)}".removesuffix(": ")
        return Outcome(failure="timeout" if status is None else "failed", detail=detail)

    def finish_run(self, outcome: Outcome, run_directory: Path, *, keep: bool) -> Outcome:
        """Record `run_directory` in `outcome` if `keep` is set, or else delete the directory."""
        if keep and self.runs_directory is not None:
            return copy.replace(outcome, directory=run_directory.name)
        shutil.rmtree(run_directory, ignore_errors=True)
        return outcome

    def close(self) -> None:
        """Terminate all children, and remove the temporary directory or an empty runs directory."""
        self.processes.stop_all()
        if self._temporary_directory is not None:
            shutil.rmtree(self._temporary_directory, ignore_errors=True)
        if self.runs_directory is not None:
            with contextlib.suppress(OSError):
                self.runs_directory.rmdir()

"""The run history: start tables, journal entries, new runs and pending suggestions."""

import copy
import json
import math
import os
import time
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.explore.outcomes import Fidelity, Outcome, SimulationRun
from manywatt.explore.parameters import Design, normalize_value
from manywatt.explore.problem import SearchProblem
from manywatt.explore.simulators.commands import read_templates, reread_metrics
from manywatt.explore.simulators.evaluators import get_simulator_name
from manywatt.explore.study import Simulator
from manywatt.runs.journal import Journal

_ASK_PREFIX = "ask "
_CORRUPTION_ERRORS = (KeyError, TypeError, ValueError, AttributeError, OverflowError)


class PendingRun(NamedTuple):
    """A design returned by `ask`, at Unix time `asked_at_s` and search time `elapsed_s`."""

    design: Design
    point: Floats
    asked_at_s: float
    elapsed_s: float


def open_journal(problem: SearchProblem, out: Path | None, lock_timeout_s: float) -> Journal:
    """Open the journal of `out`. Its parameter names and slow simulator must match `problem`."""
    path = None if out is None else out.with_name(f"{out.name}.journal")
    if out and path and out.exists() and out.stat().st_size and not path.exists():
        raise InputError(
            f"{out}: exists, and {path.name} does not, so its results would be lost. "
            'Move it away, and name it as start = "..." under [high] to build on it.'
        )
    settings = {
        "job": "explore",
        "parameters": sorted(problem.space.parameters),
        "high": get_simulator_name(problem.study.high),
    }
    return Journal(path, settings, lock_timeout_s=lock_timeout_s)


class RunHistory:
    """`runs` lists each fidelity's runs in the order in which they finished."""

    def __init__(
        self,
        problem: SearchProblem,
        journal: Journal,
        start_runs: dict[Fidelity, list[SimulationRun]],
        *,
        retry_failed: bool,
    ) -> None:
        self._problem, self._journal = problem, journal
        self._simulators = {
            f: simulator for f in start_runs if (simulator := problem.get_simulator(f))
        }
        self._origins = {
            f: self._describe_origin(simulator) for f, simulator in self._simulators.items()
        }
        self._elapsed_before_s, self._opened_s = 0.0, time.monotonic()
        self.runs: dict[Fidelity, list[SimulationRun]] = {"low": [], "high": []}
        self.run_counts: dict[Fidelity, int] = {"low": 0, "high": 0}  # against the budgets
        self.discarded: list[SimulationRun] = []  # failed slow runs that may be run again
        self.pending: dict[int, PendingRun] = {}
        self.told: dict[int, SimulationRun] = {}
        self.fast_time_s = 0.0
        stored = self._load_entries()
        for fidelity in self._simulators:
            keys = {run.point.tobytes() for run in stored[fidelity]}
            runs = [
                start_run
                for start_run in start_runs[fidelity]
                if start_run.point.tobytes() not in keys
            ]
            self._add_stored_runs(fidelity, runs + stored[fidelity], retry_failed)
        self.resumed_count = self.run_counts["high"]

    @property
    def elapsed_s(self) -> float:
        """The search's wall time in seconds, including earlier sessions."""
        return self._elapsed_before_s + time.monotonic() - self._opened_s

    def add_run(self, fidelity: Fidelity, run: SimulationRun) -> None:
        self.runs[fidelity].append(run)
        if run.seconds is not None:
            self.run_counts[fidelity] += 1
            self.fast_time_s += run.seconds if fidelity == "low" else 0.0

    def list_encoded_runs(self, fidelity: Fidelity) -> list[SimulationRun]:
        """Return the runs of `fidelity` whose points contain no NaN."""
        return [run for run in self.runs[fidelity] if run.is_encoded]

    def save_run(
        self, fidelity: Fidelity, design: Design, outcome: Outcome, seconds: float, **extra: Any
    ) -> SimulationRun:
        """Append `outcome` to the journal. Thread-safe; the caller then calls `add_run`."""
        entry = {"design": design, "seconds": seconds, "elapsed_s": self.elapsed_s}
        entry |= {"origin": self._origins[fidelity], **self._serialize_outcome(fidelity, outcome)}
        key = self._get_key_prefix(fidelity) + _format_key(design)
        return self._deserialize_run(self._journal.record(key, entry | extra))

    def save_suggestion(self, point: Floats) -> int:
        """Record `point` as a pending suggestion, and return its identifier."""
        results = self._journal.results
        identifier = 1 + max(
            (results[key]["id"] for key in results if key.startswith(_ASK_PREFIX)), default=0
        )
        design = self._problem.space.decode_point(point)
        pending = PendingRun(design, point, time.time(), self.elapsed_s)
        entry = {
            "id": identifier,
            "design": design,
            "time": pending.asked_at_s,
            "elapsed_s": pending.elapsed_s,
        }
        self._journal.record(_ASK_PREFIX + _format_key(design), entry)
        self.pending[identifier] = pending
        return identifier

    def save_told_run(self, identifier: int, outcome: Outcome) -> None:
        pending = self.pending[identifier]
        seconds = max(time.time() - pending.asked_at_s, 0.0)
        self._elapsed_before_s += max(pending.elapsed_s + seconds - self.elapsed_s, 0)
        self.told[identifier] = self.save_run(
            "high", pending.design, outcome, seconds, id=identifier
        )
        self.add_run("high", self.told[identifier])
        del self.pending[identifier]

    def _add_stored_runs(
        self, fidelity: Fidelity, runs: list[SimulationRun], retry_failed: bool
    ) -> None:
        if fidelity == "low":
            failed, pending_keys = [not run.outcome.metrics for run in runs], set()
        else:
            failed = [
                not status.has_metrics for status in self._problem.criteria.classify_runs(runs)
            ]
            pending_keys = {pending.point.tobytes() for pending in self.pending.values()}
        for run, has_failed in zip(runs, failed, strict=True):
            if not (has_failed and (retry_failed or run.point.tobytes() in pending_keys)):
                self.add_run(fidelity, run)
            elif fidelity == "high":
                self.discarded.append(run)

    def _load_entries(self) -> dict[Fidelity, list[SimulationRun]]:
        stored: dict[Fidelity, list[SimulationRun]] = {"low": [], "high": []}
        prefixes = {fidelity: self._get_key_prefix(fidelity) for fidelity in self._simulators}
        for key, entry in list(self._journal.results.items()):
            try:
                elapsed_s = _validate_duration(entry["elapsed_s"])
                self._elapsed_before_s = max(self._elapsed_before_s, elapsed_s)
                if key.startswith(_ASK_PREFIX):
                    point = self._problem.space.encode_design(entry["design"])
                    asked_at_s = _validate_duration(entry["time"])
                    self.pending[int(entry["id"])] = PendingRun(
                        entry["design"], point, asked_at_s, elapsed_s
                    )
                for fidelity, prefix in prefixes.items():
                    if key.startswith(prefix) and (run := self._load_run(fidelity, key, entry)):
                        stored[fidelity].append(run)
            except InputError:
                raise
            except _CORRUPTION_ERRORS as error:
                raise InputError(
                    f"{self._journal.path}: the entry {key!r:.80} is damaged. Delete its line."
                ) from error
        results = self._journal.results
        for key in [key for key in results if key.startswith(_ASK_PREFIX)]:
            result = results.get("high " + key.removeprefix(_ASK_PREFIX), {})
            # A later run of the design, after a failure was retried, also completes the suggestion.
            if result.get("elapsed_s", -1) >= results[key]["elapsed_s"]:
                self.told[results[key]["id"]] = self._deserialize_run(result)
                del self.pending[results[key]["id"]]
        return stored

    def _load_run(
        self, fidelity: Fidelity, key: str, entry: dict[str, Any]
    ) -> SimulationRun | None:
        """Return the run in `entry`, reparsed if the metric rules changed; None if obsolete."""
        run, origin = self._deserialize_run(entry), self._origins[fidelity]
        stored_origin = entry.get("origin", origin)
        if stored_origin != origin:
            if fidelity == "high" and run.outcome.metrics:
                raise InputError(_explain_mismatch(self._journal.path, stored_origin, origin))
            self.discarded += [run] * (fidelity == "high")
            return None
        simulator, directory = self._simulators[fidelity], run.outcome.directory
        if directory and not run.outcome.failure and entry["rules"] != _hash_rules(simulator):
            outcome = reread_metrics(simulator, self._problem.workspace, run.design, directory)
            if outcome is not None:
                entry = entry | self._serialize_outcome(fidelity, outcome)
                return self._deserialize_run(self._journal.record(key, entry))
        return run

    def _describe_origin(self, simulator: Simulator) -> dict[str, Any]:
        """Return the template hash and the journal-relative study directory of `simulator`."""
        workspace, directory = self._problem.workspace, None
        is_absolute = simulator.table is not None and Path(simulator.table).is_absolute()
        uses_study_directory = not (
            simulator.is_external or callable(simulator.function) or is_absolute
        )
        if self._journal.path is not None and uses_study_directory:
            journal_directory = self._journal.path.parent.resolve()
            directory = os.path.relpath(workspace.study_directory.resolve(), journal_directory)
        return {
            "directory": directory,
            "templates": _hash_json(read_templates(simulator, workspace)),
        }

    def _get_key_prefix(self, fidelity: Fidelity) -> str:
        """Return the journal key prefix of `fidelity`. For "low" it hashes the simulator."""
        name = get_simulator_name(self._simulators[fidelity])
        return "high " if fidelity == "high" else f"low {_hash_json(name)} "

    def _serialize_outcome(self, fidelity: Fidelity, outcome: Outcome) -> dict[str, Any]:
        entry = {
            "metrics": {**outcome.metrics, **dict.fromkeys(outcome.unusable)},
            "failure": outcome.failure,
            "detail": outcome.detail,
        }
        rules = _hash_rules(self._simulators[fidelity])
        return entry | (
            {"directory": outcome.directory, "rules": rules} if outcome.directory else {}
        )

    def _deserialize_run(self, entry: dict[str, Any]) -> SimulationRun:
        outcome = copy.replace(
            Outcome.from_metrics(entry["metrics"]),
            failure=entry["failure"],
            detail=entry["detail"],
            directory=entry.get("directory"),
        )
        seconds = _validate_duration(entry["seconds"])
        return self._problem.space.create_run(entry["design"], outcome, seconds)


def _explain_mismatch(path: Path | None, stored: dict[str, Any], current: dict[str, Any]) -> str:
    cause = "with other templates"
    if stored["directory"] != current["directory"]:
        cause = (
            f"by the study in the directory {stored['directory']!r}, not {current['directory']!r}"
        )
    return (
        f"{path}: its runs were made {cause}. Give this study a results file of its own. If the "
        'old results still hold, name them there as start = "..." under [high].'
    )


def _format_key(design: Design) -> str:
    return json.dumps([normalize_value(design[name]) for name in sorted(design)])


def _hash_json(value: Any) -> str:
    return f"{zlib.crc32(json.dumps(value, sort_keys=True).encode()):08x}"


def _hash_rules(simulator: Simulator) -> str:
    return _hash_json({name: rule.model_dump() for name, rule in simulator.metrics.items()})


def _validate_duration(value: float) -> float:
    if not 0 <= value < math.inf:
        raise ValueError("not a duration")
    return float(value)

"""The loop that starts runs, waits for them, and asks the planner for more."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from typing import Literal, NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.explore.budget import Budget
from manywatt.explore.history import RunHistory
from manywatt.explore.metric_names import check_incomplete_runs, check_reported_names
from manywatt.explore.optimizer.planner import Observations, Planner
from manywatt.explore.outcomes import Fidelity, SimulationRun
from manywatt.explore.problem import SearchProblem
from manywatt.explore.simulators.evaluators import Evaluator
from manywatt.progress import Progress
from manywatt.threads import limit_blas_threads

StopReason = Literal["budget", "time", "exhausted"]

_SHUTDOWN_TIMEOUT_S = 2.0  # for runs that end while the search does, to reach the journal
_SIGNAL_POLL_S = 0.1  # a signal that another thread receives does not interrupt a wait
_SIGNAL_DELAY_S = 0.5  # by which a simulator may receive Ctrl-C before the search does


class _Job(NamedTuple):
    fidelity: Fidelity
    point: Floats


class Scheduler:
    """Each round is a batch of fast runs and then one slow run. Slow runs overlap later rounds."""

    def __init__(
        self,
        problem: SearchProblem,
        history: RunHistory,
        evaluators: Mapping[Fidelity, Evaluator],
        seed: int,
    ) -> None:
        self._problem, self._history, self._evaluators = problem, history, evaluators
        self._workers, space = problem.workspace.workers, problem.space
        self._budget = Budget(
            problem.study, history, design_count=space.size, workers=self._workers
        )
        self.planner = Planner(
            space, problem.criteria, survey_size=self._budget.survey_size, seed=seed
        )
        self.stop_reason: StopReason | None = None
        self._running: dict[threading.Thread, _Job] = {}
        self._finished: queue.SimpleQueue[tuple[threading.Thread, SimulationRun | BaseException]]
        self._finished = queue.SimpleQueue()
        self._batch = list(self.planner.choose_survey(history.list_encoded_runs("low")))
        self._shortlisted: bool | None = None  # None until this round's batch has been chosen
        self._stopping = threading.Event()

    def run_search(self, on_slow_result: Callable[[], None], progress: Progress) -> None:
        """Run both simulators until a budget or the space is used up."""
        initial_run_count = len(self._history.runs["high"])
        self._check_metrics(initial_run_count)
        while True:
            while job := self._choose_job():
                self._start_job(job)
            self._report_progress(progress)
            if (fidelity := self._wait_for_run()) is None:
                return
            if fidelity == "high":
                on_slow_result()
                self._check_metrics(initial_run_count)

    def choose_slow_run(self, progress: Progress) -> Floats | None:
        """Make one round's fast runs and return its slow design, or None with a `stop_reason`."""
        self.stop_reason = None
        while True:
            while job := self._choose_job():
                if job.fidelity == "high":
                    return job.point
                self._start_job(job)
            self._report_progress(progress)
            if self._wait_for_run() is None:
                return None

    def stop_runs(self) -> None:
        """Terminate the child processes, and record runs that finish within the timeout."""
        self._stopping.set()
        self._problem.workspace.processes.stop_all()
        deadline_s = time.monotonic() + _SHUTDOWN_TIMEOUT_S
        while self._running and time.monotonic() < deadline_s:
            with contextlib.suppress(queue.Empty, CancelledError):
                self._collect_run(0.05)

    def collect_observations(self) -> Observations:
        low, high = (self._history.list_encoded_runs(fidelity) for fidelity in ("low", "high"))
        return Observations(low, high, self._list_pending_points("high"))

    def _choose_job(self) -> _Job | None:
        """Return the next job, or None if the search must wait or has a `stop_reason`."""
        while len(self._running) < self._workers and self.stop_reason is None:
            fast_count = len(self._list_pending_points("low"))
            slow_count = len(self._running) - fast_count + len(self._history.pending)
            if self._budget.count_remaining_slow_runs(slow_count) <= 0:
                self.stop_reason = "budget"
            elif not self._budget.has_time_for_slow_run():
                self.stop_reason = "time"
            elif self._batch and self._budget.allows_fast_run(fast_count):
                return _Job("low", self._batch.pop(0))
            elif fast_count:
                break
            elif (point := self._advance_round(slow_count)) is not None:
                return _Job("high", point)
        return None

    def _advance_round(self, slow_count: int) -> Floats | None:
        """Choose the round's batch of fast runs or, after that, return its slow design."""
        observed = self.collect_observations()
        with limit_blas_threads():
            if self._shortlisted is None:
                is_allowed = self._budget.allows_fast_run(0)
                count = self._budget.compute_shortlist_length(slow_count) if is_allowed else 0
                self._batch = list(self.planner.choose_shortlist(observed, count))
                self._shortlisted = bool(self._batch)
                return None
            point = self.planner.choose_design(observed, shortlisted=self._shortlisted)
        self._batch, self._shortlisted = [], None
        if point is None:
            self.stop_reason = "exhausted"
        return point

    def _list_pending_points(self, fidelity: Fidelity) -> Floats:
        points = [job.point for job in self._running.values() if job.fidelity == fidelity]
        if fidelity == "high":
            suggested_points = (pending.point for pending in self._history.pending.values())
            points += [point for point in suggested_points if not np.isnan(point).any()]
        return np.reshape(points, (len(points), len(self._problem.space.parameters)))

    def _start_job(self, job: _Job) -> None:
        # A daemon, since a Python function cannot be ended and must not delay Ctrl-C.
        thread = threading.Thread(target=self._run_job, args=(job,), daemon=True)
        self._running[thread] = job
        thread.start()

    def _run_job(self, job: _Job) -> None:
        result: SimulationRun | BaseException
        try:
            design, started_s = self._problem.space.decode_point(job.point), time.monotonic()
            outcome = self._evaluators[job.fidelity](design)
            seconds = time.monotonic() - started_s
            # Discard a failure that the interrupt caused: it is not a result of the design.
            delay_s = min(seconds / 4, _SIGNAL_DELAY_S)
            if outcome.failure == "failed" and self._stopping.wait(delay_s):
                raise CancelledError
            result = self._history.save_run(job.fidelity, design, outcome, seconds)
        except BaseException as error:
            result = error
        self._finished.put((threading.current_thread(), result))

    def _wait_for_run(self) -> Fidelity | None:
        """Return the next finished run's fidelity, or None if idle or out of time budget."""
        while self._running:
            remaining_s = max(self._budget.remaining_time_s, 0)
            with contextlib.suppress(queue.Empty):
                return self._collect_run(min(remaining_s, _SIGNAL_POLL_S))
            if not remaining_s:
                self.stop_reason = "time"
                break
        return None

    def _collect_run(self, timeout_s: float) -> Fidelity:
        thread, result = self._finished.get(timeout=timeout_s)
        fidelity = self._running.pop(thread).fidelity
        if isinstance(result, BaseException):
            raise result
        self._history.add_run(fidelity, result)
        return fidelity

    def _report_progress(self, progress: Progress) -> None:
        study, history, survey_size = self._problem.study, self._history, self._budget.survey_size
        if not history.runs["high"] and survey_size:
            total = min(survey_size, self._problem.space.size or survey_size)
            progress("Fast runs", min(len(history.runs["low"]), total), total)
        if study.high.budget is not None:
            progress("Slow runs", history.run_counts["high"], study.high.budget)
        elif study.time_budget_s is not None:
            progress("Seconds", int(history.elapsed_s), int(study.time_budget_s))

    def _check_metrics(self, initial_run_count: int) -> None:
        criteria, source = self._problem.criteria, self._problem.source
        outcomes = [run.outcome for run in self._history.runs["high"]]
        check_reported_names(criteria, outcomes, source)
        if self._budget.count_remaining_slow_runs(0) > 0:
            check_incomplete_runs(criteria, outcomes, len(outcomes) - initial_run_count, source)

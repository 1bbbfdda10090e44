"""How many more runs of each fidelity the study allows."""

import math
from statistics import median

from manywatt.explore.history import RunHistory
from manywatt.explore.study import Study

DEFAULT_SURVEY_RUNS = 200
DEFAULT_SHORTLIST_RUNS = 16
FAST_TIME_FRACTION = 0.25

_MAX_INITIAL_FAILURES = 40


class Budget:
    def __init__(
        self, study: Study, history: RunHistory, *, design_count: int | None, workers: int
    ) -> None:
        self._history, self._workers = history, workers
        self._time_s = study.time_budget_s or math.inf
        self._high = math.inf if study.high.budget is None else study.high.budget
        self._low = 0 if study.low is None else study.low.budget
        if self._low is None:
            self.survey_size = DEFAULT_SURVEY_RUNS
        else:
            covers_all = design_count is not None and self._low >= design_count
            self.survey_size = len(history.runs["low"]) - history.run_counts["low"]
            self.survey_size += self._low if covers_all else math.ceil(self._low / 2)

    @property
    def remaining_time_s(self) -> float:
        return self._time_s - self._history.elapsed_s

    def count_remaining_slow_runs(self, pending_count: int) -> float:
        return self._high - self._history.run_counts["high"] - pending_count

    def has_time_for_slow_run(self) -> bool:
        if math.isinf(self._time_s):
            return True
        durations_s = [run.seconds for run in self._history.runs["high"] if run.seconds is not None]
        return self.remaining_time_s > median(durations_s or [0.0])

    def compute_shortlist_length(self, pending_count: int) -> int:
        """Return the number of fast runs to make per remaining slow run."""
        if self._low is None:
            return DEFAULT_SHORTLIST_RUNS
        remaining = max(self._low - self._history.run_counts["low"], 0)
        if math.isinf(self._high):
            return min(remaining, DEFAULT_SHORTLIST_RUNS)
        return math.ceil(remaining / self.count_remaining_slow_runs(pending_count))

    def allows_fast_run(self, pending_count: int) -> bool:
        runs = self._history.runs["low"]
        if len(runs) >= _MAX_INITIAL_FAILURES and not any(run.outcome.metrics for run in runs):
            return False
        is_within_run_budget = (
            self._low is None or self._history.run_counts["low"] + pending_count < self._low
        )
        return (
            is_within_run_budget
            and self._history.fast_time_s < FAST_TIME_FRACTION * self._time_s * self._workers
        )

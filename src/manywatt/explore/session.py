"""Entry points of a search: `explore`, and the ask-and-tell interface."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from manywatt.errors import InputError
from manywatt.explore.analysis import analyse_runs
from manywatt.explore.history import RunHistory, open_journal
from manywatt.explore.outcomes import Fidelity, Outcome, sanitize_text
from manywatt.explore.parameters import Design
from manywatt.explore.problem import SearchProblem, build_problem
from manywatt.explore.result import Exploration, build_run_table
from manywatt.explore.results_file import ResultsFile
from manywatt.explore.scheduler import Scheduler, StopReason
from manywatt.explore.simulators.workspace import Workspace
from manywatt.explore.study import Study
from manywatt.files.atomic import check_writable
from manywatt.files.settings import read_settings, validate_settings
from manywatt.progress import Progress, ignore_progress

StudySource = str | Path | Mapping[str, Any] | Study

_LOCK_TIMEOUT_S = 60.0  # parallel jobs that call `tell` wait for the journal's lock


class Suggestion(NamedTuple):
    """A design to simulate, and the `id` with which to `tell` its result."""

    id: int
    design: Design


def explore(
    study: StudySource,
    *,
    out: str | Path | None = None,
    seed: int = 0,
    workers: int | None = None,
    retry_failed: bool = False,
    progress: Progress = ignore_progress,
) -> Exploration:
    """Search for the best designs of a study.

    Args:
        study: A TOML file, or the same keys in a dictionary.
        out: The results table. Each result is saved at once, there and in a journal beside it,
            and a second call resumes. Without it, nothing is saved.
        seed: The random seed of the initial designs and all later samples.
        workers: How many runs may overlap. Default: the study's `workers`.
        retry_failed: Whether to discard the failed runs, so that they may be run again.
        progress: Called after each run.
    """
    problem = _load_problem(study, out, workers)
    with Search(problem, out, seed, retry_failed=retry_failed, runs_slow=True) as search:
        search.run_simulators(progress)
    return search.get_result()


def open_search(
    study: StudySource,
    *,
    out: str | Path | None = None,
    seed: int = 0,
    retry_failed: bool = False,
) -> Search:
    """Open a search whose slow runs the caller makes. Use it in a `with` block.

    The parameters are those of `explore`, with which it can share the journal of `out`.
    """
    problem = _load_problem(study, out, None)
    return Search(problem, out, seed, retry_failed=retry_failed, runs_slow=False)


class Search:
    """An open search, from `open_search`. It holds the journal's lock until it is closed."""

    def __init__(
        self,
        problem: SearchProblem,
        out: str | Path | None,
        seed: int,
        *,
        retry_failed: bool,
        runs_slow: bool,
    ) -> None:
        self._problem, out = problem, None if out is None else Path(out)
        fidelities: list[Fidelity] = ["low", "high"] if problem.study.low else ["high"]
        with _prefix_errors(problem.source):
            start_runs = {fidelity: problem.read_start_runs(fidelity) for fidelity in fidelities}
            evaluators = {
                f: problem.create_evaluator(f) for f in fidelities if runs_slow or f == "low"
            }
        with contextlib.ExitStack() as resources:
            lock_timeout_s = 0.0 if runs_slow else _LOCK_TIMEOUT_S
            journal = resources.enter_context(open_journal(problem, out, lock_timeout_s))
            self._history = RunHistory(problem, journal, start_runs, retry_failed=retry_failed)
            self._results_file = None if out is None else ResultsFile(out, problem, self._history)
            self._scheduler = Scheduler(problem, self._history, evaluators, seed)
            resources.callback(problem.workspace.close)
            if runs_slow or self._history.runs["high"]:
                resources.callback(self._write_results)
            resources.callback(self._scheduler.stop_runs)
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """End any simulator that is running, write the results, and release the journal."""
        self._resources.close()

    @property
    def pending(self) -> list[Suggestion]:
        """The suggestions without a result, those of earlier processes included."""
        return [Suggestion(key, dict(run.design)) for key, run in self._history.pending.items()]

    @property
    def stop_reason(self) -> StopReason | None:
        """Why `ask` last returned None."""
        return self._scheduler.stop_reason

    def ask(self, progress: Progress = ignore_progress) -> Suggestion | None:
        """A new design, or None if a budget or the space is used up.

        It first makes the round's fast runs, and reports them to `progress`. Pending suggestions
        count against the budget.
        """
        if (point := self._scheduler.choose_slow_run(progress)) is None:
            return None
        identifier = self._history.save_suggestion(point)
        return Suggestion(identifier, dict(self._history.pending[identifier].design))

    def tell(
        self,
        suggestion: Suggestion | int,
        metrics: Mapping[str, Any] | None = None,
        *,
        failure: str | None = None,
    ) -> None:
        """Record a result. Telling the same one again changes nothing.

        Args:
            suggestion: What `ask` returned, or its `id`.
            metrics: Every objective and constrained metric, and any others.
            failure: In place of `metrics`, the cause of a failed run.
        """
        identifier = suggestion.id if isinstance(suggestion, Suggestion) else suggestion
        outcome = self._build_outcome(metrics, failure)
        if identifier in self._history.pending:
            self._history.save_told_run(identifier, outcome)
            self._write_results()
        elif (recorded_run := self._history.told.get(identifier)) is None:
            pending = ", ".join(map(str, self._history.pending)) or "none"
            raise InputError(f"no suggestion has the id {identifier!r}. Pending: {pending}.")
        elif (recorded_run.outcome.metrics, recorded_run.outcome.failure) != (
            outcome.metrics,
            outcome.failure,
        ):
            raise InputError(f"suggestion {identifier} already has another result.")

    def get_result(self) -> Exploration:
        """Return the finished runs, their Pareto front and the model-based analysis."""
        problem, history = self._problem, self._history
        fast_outcomes = [run.outcome for run in history.runs["low"]]
        observed = self._scheduler.collect_observations()
        return Exploration(
            build_run_table(problem, history.runs["high"]),
            tuple(problem.space.parameters),
            problem.study.minimize,
            problem.study.maximize,
            self.stop_reason,
            history.resumed_count,
            len(fast_outcomes),
            tuple(
                outcome.detail or "no finite metric"
                for outcome in fast_outcomes
                if not outcome.metrics
            ),
            len(history.pending),
            self._results_file.user_row_count if self._results_file else 0,
            analyse_runs(problem.space, problem.criteria, self._scheduler.planner, observed),
        )

    def run_simulators(self, progress: Progress) -> None:
        """Run both simulators until the search stops, reporting to `progress`."""
        self._scheduler.run_search(self._write_results, progress)

    def _write_results(self) -> None:
        if self._results_file is not None:
            self._results_file.write_runs(self._history.runs["high"])

    def _build_outcome(self, metrics: Mapping[str, Any] | None, failure: str | None) -> Outcome:
        if (metrics is None) == (failure is None):
            raise InputError("give either the metrics or the cause of a failure.")
        if metrics is None:
            return Outcome(failure="failed", detail=sanitize_text(failure))
        criteria, outcome = self._problem.criteria, Outcome.from_metrics(metrics)
        for name in criteria.metrics:
            if name not in metrics and name not in criteria.parameters:
                reported_names = ", ".join(map(str, metrics)) or "no metric"
                raise InputError(f"the study needs {name!r}, but the result has {reported_names}.")
            if name in criteria.signs and isinstance(outcome.metrics.get(name), str):
                raise InputError(f"{name} is the text {metrics[name]!r:.60}, not a number.")
        return outcome


def _load_problem(study: StudySource, out: str | Path | None, workers: int | None) -> SearchProblem:
    source, directory, runs_directory = "the study", Path(), None
    if isinstance(study, str | Path):
        source, directory, study = str(study), Path(study).parent, read_settings(study, Study)
    study = validate_settings(study, Study, source=source)
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}, but must be at least 1.")
    if out is not None:
        check_writable(out)
        runs_directory = Path(f"{out}.runs")
    with _prefix_errors(source):
        workspace = Workspace(directory, runs_directory, workers or study.workers)
        return build_problem(source, study, workspace)


@contextlib.contextmanager
def _prefix_errors(source: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error

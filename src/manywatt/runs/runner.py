"""Run jobs, and record each result in the journal on completion."""

import functools
import queue
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any, NoReturn, Self

from manywatt.errors import InputError, ManywattError
from manywatt.progress import Progress, ignore_progress
from manywatt.runs.cluster import RESUME_ADVICE, open_cluster
from manywatt.runs.journal import Journal
from manywatt.runs.workers import open_workers

_HEALTH_INTERVAL_S = 0.5


class Runner:
    """Runs jobs that are chosen one at a time. Use it in a `with` block.

    Jobs run in `workers` local processes (by default one a core), in threads if they only wait or
    release the GIL, or on the Dask cluster at `scheduler`. With one worker, `submit` runs the job.
    What a job returns is recorded under its key; a job that raises is not recorded. A cluster that
    has lost all its workers gets `worker_timeout_s` to start new ones.
    """

    def __init__(
        self,
        journal: Journal,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        threads: bool = False,
        worker_timeout_s: float = 30.0,
    ) -> None:
        if workers is not None and workers < 1:
            raise InputError(f"workers is {workers}, but must be at least 1.")
        self.running: set[str] = set()
        self._journal = journal
        self._finished: queue.SimpleQueue[tuple[str, BaseException | None]] = queue.SimpleQueue()
        self._resources = ExitStack()
        self._workers = self._resources.enter_context(
            open_workers(workers, threads=threads)
            if scheduler is None
            else open_cluster(scheduler, worker_timeout_s)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    @property
    def capacity(self) -> int:
        """The maximum number of concurrent jobs. On a cluster it varies with the worker count."""
        return self._workers.get_capacity()

    def submit(self, key: str, function: Callable[..., Any], *arguments: Any) -> None:
        """Start `function(*arguments)`. Its key is in `running` until `next_result` returns it."""
        if key in self.running or key in self._journal.results:
            raise ValueError(f"the job {key!r} has been run already")
        try:
            future = self._workers.executor.submit(function, *arguments)
        except Exception as error:
            self._raise_job_error(error)
        self.running.add(key)
        future.add_done_callback(functools.partial(self._save_result, key))

    def next_result(self) -> tuple[str, Any]:
        """Wait for any running job, and return its key and result or raise its error."""
        if not self.running:
            raise ValueError("no job is running")
        while True:
            try:
                key, error = self._finished.get(timeout=_HEALTH_INTERVAL_S)
                break
            except queue.Empty:
                self._workers.check_health()
        self.running.remove(key)
        if error is not None:
            self._raise_job_error(error)
        return key, self._journal.results[key]

    def _raise_job_error(self, error: BaseException) -> NoReturn:
        """Raise `error`, or `ManywattError` if a worker or the scheduler was lost."""
        self._workers.check_health()
        if isinstance(error, self._workers.loss_errors):
            message = f"A worker was lost, perhaps for lack of memory. {RESUME_ADVICE}"
            raise ManywattError(message) from error
        raise error

    def _save_result(self, key: str, future: Future[Any]) -> None:
        """Record the result of `future` under `key`. Runs as its done callback."""
        try:
            self._journal.record(key, future.result())
        except BaseException as error:
            self._finished.put((key, error))
        else:
            self._finished.put((key, None))


def run_jobs[Job](
    function: Callable[[Job], Any],
    jobs: Mapping[str, Job],
    journal: Journal,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    threads: bool = False,
    progress: Progress = ignore_progress,
    stage: str = "Running jobs",
) -> dict[str, Any]:
    """Call `function(job)` for each job that the journal lacks.

    Args:
        function: Returns a value that `journal` can serialize.
        jobs: Its argument for each key.
        journal: Holds the earlier results, and records each new one.
        workers: The number of local processes or threads. Default: one for each core.
        scheduler: The address of a Dask scheduler, in place of local workers.
        threads: Whether the local workers are threads.
        progress: Called after each job.
        stage: The name under which `progress` is called.

    Returns:
        All results by key, in the order of `jobs`.
    """
    pending_keys = [key for key in reversed(list(jobs)) if key not in journal.results]
    resumed_count = len(jobs) - len(pending_keys)
    progress(stage, resumed_count, len(jobs))
    if pending_keys:
        with Runner(journal, workers=workers, scheduler=scheduler, threads=threads) as runner:
            for completed_count in range(resumed_count + 1, len(jobs) + 1):
                # A second job for each worker hides the latency of submitting one.
                max_submitted = 2 * runner.capacity - 1
                while pending_keys and len(runner.running) < max_submitted:
                    key = pending_keys.pop()
                    runner.submit(key, function, jobs[key])
                runner.next_result()
                progress(stage, completed_count, len(jobs))
    return {key: journal.results[key] for key in jobs}

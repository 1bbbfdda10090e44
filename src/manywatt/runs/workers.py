"""Local executors: inline, thread pool and process pool."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

lazy from joblib.externals import loky

# Each worker has a core to itself, so the numeric libraries must not start threads of their own.
_ONE_THREAD = {
    f"{library}_THREADS": "1" for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "POLARS_MAX")
}


class Workers(NamedTuple):
    """An executor, how many jobs it can run now, and the errors that mean a worker was lost."""

    executor: Executor
    get_capacity: Callable[[], int]
    loss_errors: tuple[type[BaseException], ...] = ()
    check_health: Callable[[], None] = lambda: None  # raises if no job can ever finish


def open_workers(count: int | None, *, threads: bool) -> AbstractContextManager[Workers]:
    """Open `count` workers, as threads if `threads`. Pending jobs are cancelled on exit."""
    count = count or os.process_cpu_count() or 1
    if count == 1:
        return nullcontext(Workers(_InlineExecutor(), lambda: 1))
    return _open_threads(count) if threads else _open_processes(count)


class _InlineExecutor(Executor):
    """Runs each job synchronously in `submit`, so that SIGINT and debuggers work."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


@contextmanager
def _open_threads(count: int) -> Iterator[Workers]:
    executor = ThreadPoolExecutor(count)
    try:
        yield Workers(executor, lambda: count)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _open_processes(count: int) -> Iterator[Workers]:
    # Unlike multiprocessing, loky does not run the user's script again in each worker.
    executor = loky.ProcessPoolExecutor(
        count, initializer=_exit_with_parent, initargs=(os.getpid(),), env=_ONE_THREAD
    )
    try:
        yield Workers(executor, lambda: count, (loky.BrokenProcessPool,))
    finally:
        executor.shutdown(kill_workers=True)


def _exit_with_parent(parent_pid: int) -> None:
    """Ignore SIGINT, and exit when the process `parent_pid` terminates."""

    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch_parent, daemon=True).start()

"""Thread pools for kernels, which release the GIL."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

lazy from threadpoolctl import ThreadpoolController

from manywatt.progress import Progress, ignore_progress


def map_in_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int | None,
    stage: str = "",
    progress: Progress = ignore_progress,
) -> list[Result]:
    """Apply `function` to `items`, keeping their order. Ctrl-C cancels the pending items."""
    workers = min(workers or os.process_cpu_count() or 1, len(items))
    pool = ThreadPoolExecutor(max(workers, 1))
    try:
        results = []
        for result in (pool.map if workers > 1 else map)(function, items):
            results.append(result)
            progress(stage, len(results), len(items))
        return results
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def run_in_background[Result](
    function: Callable[[], Result], workers: int | None
) -> Iterator[Callable[[], Result]]:
    """Yield a getter for the result of `function`. With one worker, the getter computes it."""
    pool = ThreadPoolExecutor(1)
    try:
        yield function if workers == 1 else pool.submit(function).result
    finally:
        pool.shutdown(wait=False)


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread: on small matrices and a busy machine, more are much slower."""
    limit: AbstractContextManager[Any] = _load_blas_controller().limit(limits=1, user_api="blas")
    return limit


@cache
def _load_blas_controller() -> Any:
    import_module("scipy.linalg")  # SciPy has a BLAS of its own, which must be loaded to be found.
    return ThreadpoolController()

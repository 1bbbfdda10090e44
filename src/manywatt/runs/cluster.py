"""The workers of a Dask scheduler."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from manywatt.errors import InputError, ManywattError
from manywatt.runs.workers import Workers

RESUME_ADVICE = "Finished jobs are in the journal: run the same command again to resume."

_CONNECT_TIMEOUT_S = 15
_REPLY_TIMEOUT_S = 1.0
_STARTUP_WARNING_S = 5.0


@contextmanager
def open_cluster(address: str, worker_timeout_s: float) -> Iterator[Workers]:
    """Connect to the scheduler at `address`."""
    try:
        import distributed
    except ImportError as error:
        raise ManywattError(
            "A scheduler needs Dask (the extra `cluster`): pip install distributed"
        ) from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
    monitor = _ClusterMonitor(client, address, worker_timeout_s)
    try:
        yield Workers(
            client.get_executor(pure=False),
            lambda: max(monitor.count_threads(), 1),
            (distributed.KilledWorker, distributed.CancelledError),
            monitor.check_health,
        )
    finally:
        client.close()


class _ClusterMonitor:
    """Detects lost workers and a lost scheduler.

    Dask waits indefinitely for workers, and reports a lost scheduler as cancelled jobs.
    """

    def __init__(self, client: Any, address: str, worker_timeout_s: float) -> None:
        self._client, self._address, self._timeout_s = client, address, worker_timeout_s
        self._last_seen_s, self._had_workers, self._has_warned = time.monotonic(), False, False
        self._thread_count = 0

    def count_threads(self) -> int:
        """Return the total worker thread count, or the previous count if the request times out."""
        client = self._client
        with suppress(OSError, AttributeError):  # the client drops `scheduler` when it closes
            if client.status == "running":
                threads = client.sync(client.scheduler.ncores, callback_timeout=_REPLY_TIMEOUT_S)
                self._thread_count = sum(threads.values())
        if client.status != "running":
            raise ManywattError(
                f"The connection to the Dask scheduler at {self._address} was lost. {RESUME_ADVICE}"
            )
        if self._thread_count:
            self._last_seen_s, self._had_workers = time.monotonic(), True
        return self._thread_count

    def check_health(self) -> None:
        """Raise `ManywattError` if all workers have been gone for `worker_timeout_s`.

        The timeout does not apply before the first worker, which may be in a batch queue for hours.
        """
        if self.count_threads():
            return
        idle_s = time.monotonic() - self._last_seen_s
        if self._had_workers and idle_s >= self._timeout_s:
            raise ManywattError(
                f"The Dask cluster at {self._address} has had no workers left for "
                f"{self._timeout_s:g} s. Check their time and memory limits. {RESUME_ADVICE}"
            )
        if not (self._had_workers or self._has_warned) and idle_s >= _STARTUP_WARNING_S:
            self._has_warned = True
            logging.getLogger(__name__).warning(
                "The Dask cluster at %s has no workers yet. Waiting for the first.", self._address
            )

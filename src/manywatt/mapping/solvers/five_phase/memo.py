"""Results that threads share."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any


class Memo:
    """Computes each key's value once. A thread that requests it meanwhile waits for it."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, Lock] = {}

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self._values:
            with self._locks.setdefault(key, Lock()):
                if key not in self._values:
                    self._values[key] = compute()
        value: Value = self._values[key]
        return value

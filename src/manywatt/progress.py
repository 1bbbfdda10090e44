"""How library code reports progress without printing."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the completed step count and the total step count."""


def ignore_progress(stage: str, done: int, total: int) -> None:
    """The default progress callback."""

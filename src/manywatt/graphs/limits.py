"""The largest graphs that are accepted."""

from manywatt.errors import InputError

MAX_TASKS = 5_000_000
MAX_EDGES = 50_000_000
MAX_PROFILE_ROWS = 20_000_000
MAX_AMOUNT = 1e18  # cycles of a task or bytes of an edge; a 64-bit integer still holds it


def check_size(task_count: float, edge_count: float = 0) -> None:
    """Raise `InputError` if `task_count` or `edge_count` exceeds its limit."""
    for count, limit, item_name in (
        (task_count, MAX_TASKS, "tasks"),
        (edge_count, MAX_EDGES, "edges"),
    ):
        if count > limit:
            count_text = f"{count:,.0f}" if count < 1e15 else "over 1e15"
            raise InputError(
                f"the graph would have {count_text} {item_name}; the limit is {limit:,}."
            )

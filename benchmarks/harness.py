"""Times a feature through Python and through the command line, and prints Markdown.

An area is a module with a function `generate_cases(directory)`, which writes its inputs under
`directory` and yields each feature's `Case` on a small input and then on a large one. It may have
`compare_peers(directory)`, which yields a `Table` for each measurement against a peer, and its own
`time_cases`.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process launches the command.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
seconds = time.perf_counter() - start
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([code, usage.ru_utime + usage.ru_stime, seconds, peak]))
"""


@dataclass(frozen=True)
class Case:
    """One feature on one input: a Python call, the arguments after `manywatt`, or both."""

    feature: str
    size: str
    call: Callable[[], object] | None = None
    command: Sequence[object] | None = None
    exit_codes: Sequence[int] = (0,)


class Usage(NamedTuple):
    """The resources that one command used."""

    cpu_s: float
    wall_s: float
    peak_bytes: int


@dataclass(frozen=True)
class Table:
    """Rows of results under a title, with a note on the method."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""

    def format_markdown(self) -> str:
        rows = [self.header, ["---"] * len(self.header), *self.rows]
        lines = ["| " + " | ".join(map(_format_cell, row)) + " |" for row in rows]
        return "\n\n".join(filter(None, [f"### {self.title}", "\n".join(lines), self.note]))


def measure_seconds(
    call: Callable[[], object], *, warm_up: bool = True, budget_s: float = 1.0
) -> float:
    """Return the median wall time of `call`, repeated for up to `budget_s` and at least once."""
    if warm_up:
        call()
    times: list[float] = []
    while not times or (sum(times) + times[-1] < budget_s and len(times) < 1000):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def format_duration(seconds: float) -> str:
    """Format with three significant digits in s, ms or µs."""
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size * 0.9995 or unit == "µs":
            break
    return f"{seconds / size:.3g} {unit}" if seconds < 100 else f"{seconds:,.0f} s"


def time_cases(title: str, cases: Iterable[Case], directory: Path) -> Table:
    """Time each case. A feature's first case is run once beforehand, to import and to compile."""
    rows = []
    warmed_up_features: set[str] = set()
    for case in cases:
        print(f"{case.feature}, {case.size}", file=sys.stderr, flush=True)
        python_time = command_time = peak_memory = None
        if case.call is not None:
            python_time = format_duration(
                measure_seconds(case.call, warm_up=case.feature not in warmed_up_features)
            )
        if case.command is not None:
            if case.call is None and case.feature not in warmed_up_features:
                measure_command(case, directory)
            _, command_s, peak_bytes = measure_command(case, directory)
            command_time, peak_memory = format_duration(command_s), f"{peak_bytes / 2**20:,.0f} MB"
        warmed_up_features.add(case.feature)
        rows.append([case.feature, case.size, python_time, command_time, peak_memory])
    return Table(title, ["Feature", "Input", "Python", "Command", "Command's peak memory"], rows)


def measure_command(case: Case, directory: Path, *, is_compiled: bool = False) -> Usage:
    """Run the command of `case` in `directory`; again if it compiled any kernel."""
    command = [sys.executable, "-m", "manywatt", *map(str, case.command or ())]
    launcher = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *command],
        cwd=directory,
        capture_output=True,
        text=True,
    )
    if launcher.returncode == 0:
        exit_code, *usage = json.loads(launcher.stdout)
        if exit_code in case.exit_codes:
            if "Compiling" in launcher.stderr and not is_compiled:
                return measure_command(case, directory, is_compiled=True)
            return Usage(*usage)
    raise RuntimeError(f"{' '.join(command)} failed:\n{launcher.stderr}")


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 100 <= abs(cell) < 1e9 else f"{cell:.3g}"
    return "" if cell is None else str(cell).replace("|", r"\|")

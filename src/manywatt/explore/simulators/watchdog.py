"""Run as a script, it ends the simulators that a killed search would leave running.

It reads "+GROUP" and "-GROUP" lines, and its input closes however the search ends.
"""

import contextlib
import os
import signal
import sys
import time

GRACE_S = 1.0  # between SIGTERM and SIGKILL


def watch_groups() -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        for group in groups:
            with contextlib.suppress(OSError):
                os.killpg(group, signal_number)
        time.sleep(GRACE_S if groups and signal_number == signal.SIGTERM else 0)


if __name__ == "__main__":
    watch_groups()

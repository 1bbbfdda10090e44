"""Time the areas named, or all of them, and print Markdown tables."""

import argparse
import importlib
import os
import platform
import re
import sys
import tempfile
import traceback
from pathlib import Path

from benchmarks.harness import time_cases


def find_areas() -> list[str]:
    """List the modules that define `generate_cases`, without importing their dependencies."""
    modules = sorted(Path(__file__).parent.glob("*.py"))
    return [
        module.stem
        for module in modules
        if re.search(rb"(?m)^def generate_cases\(", module.read_bytes())
    ]


def run_area(name: str, *, compare: bool) -> None:
    area = importlib.import_module(f"benchmarks.{name}")
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        measure = getattr(area, "time_cases", time_cases)
        table = measure(name.capitalize(), area.generate_cases(directory), directory)
        print(table.format_markdown(), end="\n\n")
        if compare and hasattr(area, "compare_peers"):
            for table in area.compare_peers(directory):
                print(table.format_markdown(), end="\n\n", flush=True)


def main() -> int:
    areas = find_areas()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(areas))
    parser.add_argument("--no-peers", action="store_true", help="skip the comparisons with peers")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(areas):
        parser.error(f"no area {', '.join(sorted(unknown))}; choose from {', '.join(areas)}")
    print(
        f"{platform.system()} on {platform.machine()}, {os.process_cpu_count()} cores, "
        f"Python {platform.python_version()}. Wall times, with compiled code cached.\n"
    )
    failed = False
    for name in options.areas or areas:
        try:
            run_area(name, compare=not options.no_peers)
        except Exception:
            traceback.print_exc()
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

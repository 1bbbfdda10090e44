"""The fraction of the gap that the advisor closes on ASlib scenarios, on their own folds.

python benchmarks/accuracy/advisor_aslib.py ASLIB_DIRECTORY [--seeds N] [--only NAME...]
"""

import argparse
from pathlib import Path

import numpy as np

from manywatt.advisor import cross_validate, read_sweep_directory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds a directory for each scenario")
    parser.add_argument("--only", nargs="+", help="the scenarios' names")
    parser.add_argument("--model", default="costs")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    print("| Scenario | One run | With the warm-up |\n|---|---|---|")
    rows = []
    for name in options.only or sorted(path.name for path in options.directory.iterdir()):
        sweeps = read_sweep_directory(options.directory / name)
        scores = [
            cross_validate(sweeps, models=[options.model], seed=seed).scores[0]
            for seed in range(options.seeds)
        ]
        rows.append(
            np.mean([[score.gap_closed_one_run, score.gap_closed] for score in scores], axis=0)
        )
        print("| {} | {:.2f} | {:.2f} |".format(name, *rows[-1]), flush=True)
    print("| Mean | {:.3f} | {:.3f} |".format(*np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()

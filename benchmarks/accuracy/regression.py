"""Energies, makespans and bounds over a spread of problems, against recorded values.

python -m benchmarks.accuracy.regression            compare with regression.json
python -m benchmarks.accuracy.regression --record   replace regression.json
"""

import json
import sys
from pathlib import Path

from manywatt.chip import Chip, Core, Levels, Mesh, Noc, draw_die
from manywatt.graphs import cholesky, fft, layrpred, samepred, stencil
from manywatt.mapping import map_graph, pose

RECORD_PATH = Path(__file__).with_suffix(".json")
CHIPS = {
    "default": Chip(),
    "small": Chip(mesh=Mesh(columns=4, rows=3, layers=1)),
    "three rails": Chip(
        mesh=Mesh(columns=12, rows=12),
        levels=Levels(max_voltages=3),
        core=Core(nominal_hz=2e9, leakage_w=0.03),
        noc=Noc(flit_bytes=1),
    ),
}
OPTIONS = {
    "sweep": {"method": "sweep"},
    "energy": {},
    "edp": {"objective": "edp"},
    "makespan": {"objective": "makespan"},
    "power cap": {"peak_power_w": 0.3},
}


def generate_graphs():
    return {
        "cholesky": cholesky(5),
        "fft": fft(32),
        "stencil": stencil(4, 4, 4),
        "samepred": samepred(400, 3, seed=1),
        "layrpred": layrpred(1000, 4, seed=2),
    }


def measure_results():
    results = {}
    for seed, (graph_name, graph) in enumerate(generate_graphs().items()):
        for chip_index, (chip_name, chip) in enumerate(CHIPS.items()):
            noc = ("ideal", "contention")[(seed + chip_index) % 2]
            problem = pose(graph, die=draw_die(chip, seed), noc=noc, seed=seed)
            for option_name, options in OPTIONS.items():
                result = map_graph(problem, effort=0.05, dies=10, workers=1, **options)
                results[f"{graph_name}, {chip_name}, {noc}, {option_name}"] = {
                    "energy_j": result.design.energy_j,
                    "makespan_s": result.design.makespan_s,
                    "peak_power_w": result.design.peak_power_w,
                    "lower_bound_j": result.design.lower_bound_j or 1.0,
                    "sweep_total_j": float(result.sweep.energy_j.sum()),
                    "replay_mean_j": result.replay.energy_spread_j.mean,
                }
    return results


def main():
    results = measure_results()
    if "--record" in sys.argv:
        RECORD_PATH.write_text(json.dumps(results, indent=1) + "\n")
        return
    changed_count = 0
    for name, expected in json.loads(RECORD_PATH.read_text()).items():
        ratios = {key: results[name][key] / value for key, value in expected.items()}
        if changes := [
            f"{metric} x{ratio:.6f}"
            for metric, ratio in ratios.items()
            if not abs(ratio - 1) < 1e-9
        ]:
            changed_count += 1
            print(f"{name}: {', '.join(changes)}")
    print(f"{changed_count} of {len(results)} results differ by more than 1e-9.")


if __name__ == "__main__":
    main()

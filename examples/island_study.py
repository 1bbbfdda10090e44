"""How many voltages, and how large an island? Arguments: GRAPH OUT.png [EFFORT]"""

import sys

from manywatt.chip import Chip
from manywatt.graphs import read_graph
from manywatt.mapping import pose
from manywatt.report import style
from manywatt.studies.chip_evaluator import ChipEvaluator

ISLAND_SIDES, VOLTAGE_COUNTS = (1, 2, 4, 8, 16), (1, 2, 3, 4)
CHIP = Chip(
    mesh={"columns": 16, "rows": 16, "layers": 1},
    islands={"crossing_cycles": 4, "crossing_flit_j": 1e-12, "rail_w": 0.05},
)


def measure_energies(graph, effort):
    """For each limit on voltages, the mean energy on two dies at each island size."""
    evaluator = ChipEvaluator(graph, CHIP, dies=2, method="optimize", effort=effort)
    deadline_s = pose(graph, chip=CHIP).deadline_s
    return {
        count: [
            evaluator.slow(deadline_s=deadline_s, max_voltages=count, island_side=side)["energy_j"]
            for side in ISLAND_SIDES
        ]
        for count in VOLTAGE_COUNTS
    }


@style.apply_style
def draw_energies(energies_j):
    figure, [axes] = style.create_figure()
    labels = [f"{side} x {side}" for side in ISLAND_SIDES]
    for count, row_j in energies_j.items():
        axes.plot(labels, [1e6 * energy_j for energy_j in row_j], "o-", label=f"up to {count}")
    axes.set(
        title="Simulated energy on 16 x 16 cores", xlabel="Island (cores)", ylabel="Energy (µJ)"
    )
    axes.grid(axis="y")
    figure.legend(title="Voltages", loc="outside right upper")
    return figure


if __name__ == "__main__":
    energies_j = measure_energies(
        read_graph(sys.argv[1]), float(sys.argv[3]) if sys.argv[3:] else 1.0
    )
    for count, row_j in energies_j.items():
        print(count, *(f"{1e6 * energy_j:.1f}" for energy_j in row_j))
    style.save_figure(draw_energies(energies_j), sys.argv[2])

"""The exact solver is an oracle for other tests, so its optima here are analytically derived."""

import math

import pytest

from manywatt.chip import Chip, create_uniform_die
from manywatt.graphs import TaskGraph
from tests.mapping.exact import enumerate_optimum

NOMINAL_ONLY = {"voltages": [1.4], "frequencies": [1.0]}
FORK = TaskGraph.from_arrays([1000, 2000, 2000], [0, 0], [1, 2], 256)


def build_two_core_die(levels):
    return create_uniform_die(Chip(mesh={"columns": 2, "rows": 1, "layers": 1}, levels=levels))


def test_a_fork_pays_for_one_message_and_for_idling():
    die = build_two_core_die(NOMINAL_ONLY)
    makespan_s = (1000 + 3 + 64 + 2000) * 1e-9
    energy_j = 0.1 * 5e-6 + 0.01 * (2 * makespan_s - 5e-6) + 0.02 * makespan_s + 64 * 3.2e-12
    assert enumerate_optimum(FORK, die, objective="makespan") == pytest.approx(
        makespan_s, rel=1e-12, abs=0
    )
    assert enumerate_optimum(FORK, die, 4e-6) == pytest.approx(energy_j, rel=1e-12, abs=0)
    assert enumerate_optimum(FORK, die, 3e-6) == math.inf


def test_with_time_to_spare_one_core_runs_at_the_lowest_voltage():
    die = build_two_core_die({"voltages": [0.7, 1.4], "frequencies": [0.25, 1.0]})
    energy_j = (0.1 * 0.25 + 0.01) * 0.5**2 * 20e-6
    assert enumerate_optimum(FORK, die) == pytest.approx(energy_j, rel=1e-12, abs=0)

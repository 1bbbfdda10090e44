"""Simulated pairs of workloads and power maps, for an invented accelerator."""

from manywatt.powermap.simulation.dataset import (
    PACKAGE,
    PUBLISHED_COUNT,
    OutputExistsError,
    simulate_dataset,
)
from manywatt.powermap.simulation.die import DIE_MM
from manywatt.powermap.simulation.families import FAMILIES

__all__ = [
    "DIE_MM",
    "FAMILIES",
    "PACKAGE",
    "PUBLISHED_COUNT",
    "OutputExistsError",
    "simulate_dataset",
]

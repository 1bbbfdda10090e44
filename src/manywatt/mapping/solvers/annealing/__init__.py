"""The optimiser for a mesh: a joint search over voltages, cores, sites and the schedule."""

from manywatt.mapping.solvers.annealing.solver import solve_by_annealing

__all__ = ["solve_by_annealing"]

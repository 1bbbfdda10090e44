"""Steady and transient solvers for thermal networks."""

"""Algorithms that turn a problem into a solution, all with the signature `Solver`."""

"""The times, energy, power and rank of a solution."""

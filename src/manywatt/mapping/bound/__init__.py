"""Lower bounds on the energy of a design. docs/models/bound.md holds the proof."""

from manywatt.mapping.bound.search import lower_bound_j

__all__ = ["lower_bound_j"]

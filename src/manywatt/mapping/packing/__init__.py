"""Shortest schedules on identical cores with free messages."""

from manywatt.mapping.packing.search import Packing, shortest_schedule

__all__ = ["Packing", "shortest_schedule"]

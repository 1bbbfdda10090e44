"""Multi-objective search that selects the designs to run on a slow simulator."""

from manywatt.explore.result import Exploration
from manywatt.explore.session import Search, Suggestion, explore, open_search
from manywatt.explore.study import Simulator, Study

__all__ = ["Exploration", "Search", "Simulator", "Study", "Suggestion", "explore", "open_search"]

"""Algorithm selection: read past sweeps, `train` an advisor, and `predict` configurations."""

from manywatt.advisor.coercion import Coercion, coerce, compute_coercion_cost
from manywatt.advisor.directories import read_sweep_directory
from manywatt.advisor.evaluation import Evaluation, Score, cross_validate, evaluate
from manywatt.advisor.model import Advisor
from manywatt.advisor.options import PublishedOptions, Terms
from manywatt.advisor.phases import Phases
from manywatt.advisor.sweeps import Sweeps, read_sweeps
from manywatt.advisor.training import MODELS, train

__all__ = [
    "MODELS",
    "Advisor",
    "Coercion",
    "Evaluation",
    "Phases",
    "PublishedOptions",
    "Score",
    "Sweeps",
    "Terms",
    "coerce",
    "compute_coercion_cost",
    "cross_validate",
    "evaluate",
    "read_sweep_directory",
    "read_sweeps",
    "train",
]

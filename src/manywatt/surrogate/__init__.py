"""Models that predict a slow simulator from its results and those of a fast one."""

from manywatt.surrogate.fitting import MODELS, fit_surrogate
from manywatt.surrogate.model import Surrogate
from manywatt.surrogate.serialization import load_surrogate, save_surrogate

# These need scikit-learn or scipy.stats, which take longer to import than a fit takes.
lazy from manywatt.surrogate.estimator import SurrogateRegressor
lazy from manywatt.surrogate.study import Grid, study_fidelities
lazy from manywatt.surrogate.study_result import StudyResult

__all__ = [
    "MODELS",
    "Grid",
    "StudyResult",
    "Surrogate",
    "SurrogateRegressor",
    "fit_surrogate",
    "load_surrogate",
    "save_surrogate",
    "study_fidelities",
]

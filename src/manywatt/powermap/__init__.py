"""Prediction of a chip's power map from a workload's features."""

from manywatt.powermap.evaluation import Evaluation, Scores, evaluate_model
from manywatt.powermap.images import ThermalImages
from manywatt.powermap.model import PowerMapModel, Prediction, PredictionBatch, PredictionSummary
from manywatt.powermap.options import GanOptions
from manywatt.powermap.storage import load_model, save_model
from manywatt.powermap.training import train_model
from manywatt.powermap.units import UnknownUnitError
from manywatt.powermap.validation import PoorFitError

__all__ = [
    "Evaluation",
    "GanOptions",
    "PoorFitError",
    "PowerMapModel",
    "Prediction",
    "PredictionBatch",
    "PredictionSummary",
    "Scores",
    "ThermalImages",
    "UnknownUnitError",
    "evaluate_model",
    "load_model",
    "save_model",
    "train_model",
]

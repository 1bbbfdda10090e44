"""Map task graphs onto chips: `pose` a problem, then call `map_graph` or `sweep` on it."""

from manywatt.mapping.evaluation.design import Design, build_design
from manywatt.mapping.evaluation.energy import Energy
from manywatt.mapping.evaluation.evaluator import Evaluation, evaluate_solution
from manywatt.mapping.evaluation.monte_carlo import Replay, replay
from manywatt.mapping.mapper import map_graph
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution, create_solution
from manywatt.mapping.problem_setup import pose
from manywatt.mapping.result import MappingResult
from manywatt.mapping.solvers.five_phase.config import CONFIG_NAMES, NOMINAL
from manywatt.mapping.solvers.five_phase.sweep import Sweep, sweep
from manywatt.mapping.solvers.interface import SolverOptions
lazy from manywatt.mapping.calibration import Calibration, calibrate_chip
lazy from manywatt.mapping.formats.design_writer import write_design
lazy from manywatt.mapping.formats.export import export_design
lazy from manywatt.mapping.formats.mapping_table import read_mappings
lazy from manywatt.mapping.pareto import Curve, pareto_curve
lazy from manywatt.mapping.scoring import evaluate_mappings
lazy from manywatt.mapping.validation.checker import ValidationResult, check, read_design

__all__ = [
    "CONFIG_NAMES",
    "NOMINAL",
    "Calibration",
    "Curve",
    "Design",
    "Energy",
    "Evaluation",
    "MappingResult",
    "Problem",
    "Replay",
    "Solution",
    "SolverOptions",
    "Sweep",
    "ValidationResult",
    "build_design",
    "calibrate_chip",
    "check",
    "create_solution",
    "evaluate_mappings",
    "evaluate_solution",
    "export_design",
    "map_graph",
    "pareto_curve",
    "pose",
    "read_design",
    "read_mappings",
    "replay",
    "sweep",
    "write_design",
]

"""From power to temperature, steady and transient, and back."""

from manywatt.thermal.formats.flp import read_floorplan
from manywatt.thermal.formats.packages import read_package
from manywatt.thermal.formats.sensors import read_sensors
from manywatt.thermal.formats.state import read_state, write_state, write_state_space
from manywatt.thermal.formats.steady import write_steady
from manywatt.thermal.formats.toml_writer import write_package
from manywatt.thermal.hotspot import compare_models, run_hotspot
from manywatt.thermal.inversion.calibration import BARE_DIE, Calibration, calibrate_package
from manywatt.thermal.inversion.frames import Camera, read_frames
from manywatt.thermal.inversion.inverter import Inversion, Inverter
from manywatt.thermal.inversion.laplacian import compute_laplacian_power
from manywatt.thermal.inversion.sensors import SensorInversion, invert_sensors
from manywatt.thermal.model.floorplan import Floorplan
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.model.package import HeatSink, Layer, Leakage, Package, SecondaryCooling
from manywatt.thermal.model.raster import BlockRaster
from manywatt.thermal.model.sensor import SensorReading
from manywatt.thermal.simulation import solve
from manywatt.thermal.solvers.reduced_order import StateSpace
from manywatt.thermal.solvers.solution import Solution
from manywatt.thermal.solvers.steady import Solver, ThermalRunawayError, compute_block_responses
from manywatt.thermal.solvers.stepper import Stepper, ThermalState
from manywatt.thermal.transient import TransientResult, simulate_transient

__all__ = [
    "BARE_DIE",
    "BlockRaster",
    "Calibration",
    "Camera",
    "Floorplan",
    "Grid",
    "HeatSink",
    "Inversion",
    "Inverter",
    "Layer",
    "Leakage",
    "Package",
    "SecondaryCooling",
    "SensorInversion",
    "SensorReading",
    "Solution",
    "Solver",
    "StateSpace",
    "Stepper",
    "ThermalRunawayError",
    "ThermalState",
    "TransientResult",
    "calibrate_package",
    "compare_models",
    "compute_block_responses",
    "compute_laplacian_power",
    "invert_sensors",
    "read_floorplan",
    "read_frames",
    "read_package",
    "read_sensors",
    "read_state",
    "run_hotspot",
    "simulate_transient",
    "solve",
    "write_package",
    "write_state",
    "write_state_space",
    "write_steady",
]

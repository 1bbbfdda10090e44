"""A die or a stack of dies, its package and its cooling."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.thermal.model.floorplan import BlockMode, Floorplan
from manywatt.thermal.model.grid import Grid

ModelName = Literal["resolved", "hotspot", "block"]

ZERO_CELSIUS_K = 273.15
MIN_PLAUSIBLE_K = 200.0
"""A smaller value that is declared as kelvin is assumed to be Celsius, and refused."""
SILICON_J_M3K = 1.75e6
COPPER_J_M3K = 3.55e6
AIR_W_MK = 0.026


def format_temperature(temperature_k: float) -> str:
    return f"{temperature_k:.2f} K ({temperature_k - ZERO_CELSIUS_K:.2f} °C)"


def describe_implausible_peak(peak_k: float) -> list[str]:
    """Return a warning if `peak_k` is far above what silicon tolerates, or else no line."""
    warning = "No die survives this temperature. Check that the powers are in W, and not in mW."
    return [warning] * bool(peak_k > ZERO_CELSIUS_K + 250)


def validate_range(name: str, value: float, low: float, high: float, unit: str) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} is {value:g} {unit}, but it must be {low:g} to {high:g} {unit}.")


@dataclass(frozen=True)
class Layer:
    """A slab of material. Its power enters at the face that is farther from the heat sink."""

    name: str
    thickness_m: float
    conductivity_w_mk: float
    powered: bool = False
    lateral: bool = True
    """Whether heat flows in its plane."""
    floorplan: Floorplan | None = None
    heat_capacity_j_m3k: float = SILICON_J_M3K
    in_plane_w_mk: tuple[float, float] | None = None
    """The conductivities along x and y, where they differ from `conductivity_w_mk`."""
    side_m: float | None = None
    """The side of a square plate that overhangs the die. None for a layer of the die's size."""
    chiplets: Floorplan | None = None
    """The rectangles that the material occupies, where it does not cover the whole die."""
    fill_w_mk: float = AIR_W_MK
    """The conductivity between the chiplets."""

    def __post_init__(self) -> None:
        validate_range(f"The thickness of {self.name}", self.thickness_m, 1e-10, 0.1, "m")
        for value in self.conductivity_w_mk, self.fill_w_mk, *(self.in_plane_w_mk or ()):
            validate_range(f"The conductivity of {self.name}", value, 1e-6, 1e7, "W/(m K)")
        capacity = self.heat_capacity_j_m3k
        validate_range(f"The heat capacity of {self.name}", capacity, 1e-3, 1e12, "J/(m3 K)")
        if self.side_m is not None:
            validate_range(f"The side of {self.name}", self.side_m, 1e-6, 2, "m")
            if self.powered or self.mixed:
                raise InputError(
                    f"{self.name} overhangs the die, so it must be passive and uniform."
                )

    @property
    def lateral_w_mk(self) -> tuple[float, float]:
        """The conductivities along x and y."""
        return self.in_plane_w_mk or (self.conductivity_w_mk, self.conductivity_w_mk)

    @property
    def sheet_w_per_k(self) -> float:
        """The mean in-plane conductivity times the thickness."""
        return sum(self.lateral_w_mk) / 2 * self.thickness_m

    @property
    def mixed(self) -> bool:
        """Whether the material varies over the die."""
        return self.chiplets is not None or bool(self.floorplan and self.floorplan.has_materials)


@dataclass(frozen=True)
class HeatSink:
    """A square spreader and a square sink, centred on the die and overhanging it."""

    spreader: Layer = Layer("spreader", 1e-3, 400.0, heat_capacity_j_m3k=COPPER_J_M3K)
    sink: Layer = Layer("sink", 6.9e-3, 400.0, heat_capacity_j_m3k=COPPER_J_M3K)
    spreader_side_m: float = 30e-3
    sink_side_m: float = 60e-3
    convection_j_per_k: float = 140.4
    """The heat capacity of the fins and the coolant."""

    def __post_init__(self) -> None:
        validate_range("The spreader's side", self.spreader_side_m, 1e-6, 2, "m")
        validate_range("The sink's side", self.sink_side_m, self.spreader_side_m, 2, "m")
        validate_range("The convection capacity", self.convection_j_per_k, 0, 1e9, "J/K")


@dataclass(frozen=True)
class SecondaryCooling:
    """The path from the first layer's outer face to ambient, as through a circuit board."""

    convection_k_per_w: float = 0.0
    film_k_m2_per_w: float = 0.0
    convection_j_per_k: float = 0.0

    def __post_init__(self) -> None:
        validate_range("The secondary resistance", self.convection_k_per_w, 0, 1e9, "K/W")
        validate_range("The secondary film resistance", self.film_k_m2_per_w, 0, 1e3, "K m2/W")
        validate_range("The secondary capacity", self.convection_j_per_k, 0, 1e9, "J/K")
        if not (self.convection_k_per_w or self.film_k_m2_per_w):
            raise InputError("The secondary resistance is 0 K/W, but it must be positive.")


@dataclass(frozen=True)
class Leakage:
    """Leakage that grows exponentially with temperature. The defaults are HotSpot's."""

    density_w_m2: float = 1.5e4
    """The leakage at `reference_k`."""
    exponent_per_k: float = 0.036
    reference_k: float = 383.15

    def compute_power_w(self, area_m2: Floats, temperature_k: Floats) -> Floats:
        growth = np.exp(self.exponent_per_k * (temperature_k - self.reference_k))
        return self.density_w_m2 * area_m2 * growth


@dataclass(frozen=True)
class RunSettings:
    """What a HotSpot configuration states about a run."""

    interval_s: float | None = None
    initial_k: float | None = None
    initial_path: str | None = None
    """A file of block temperatures, which takes priority over `initial_k`."""
    initial_limit_k: float | None = None
    """The peak to which the temperatures of that file are scaled down."""
    outputs: dict[str, str] = field(default_factory=dict, hash=False)
    """The paths to write, by the name of HotSpot's option."""

    @property
    def initial(self) -> float | Path | None:
        return Path(self.initial_path) if self.initial_path else self.initial_k

    @property
    def output_paths(self) -> dict[str, Path]:
        return {name: Path(path) for name, path in self.outputs.items()}


@dataclass(frozen=True)
class Uncertainty:
    """The joint error of a calibrated package's parameters."""

    parameters: tuple[str, ...]
    deviations: tuple[tuple[float, ...], ...]
    """Independent errors of one standard deviation, each with an offset for every parameter."""


@dataclass(frozen=True)
class Package:
    """A stack of layers and its cooling. The default dimensions and materials are HotSpot's."""

    layers: tuple[Layer, ...] = (
        Layer("die", 150e-6, 100.0, powered=True),
        Layer("interface", 20e-6, 4.0, heat_capacity_j_m3k=4e6),
    )
    """From the outer face, which a camera sees, towards the heat sink."""
    heat_sink: HeatSink | None = HeatSink()
    """None for a bare die, whose last layer meets the coolant."""
    convection_k_per_w: float = 0.1
    """From the whole cooled face to the coolant."""
    film_k_m2_per_w: float = 0.0
    """In series with that: the reciprocal of a heat transfer coefficient."""
    ambient_k: float = 318.15
    centred_nodes: bool = False
    """In HotSpot's grid model, join layers through half of each, as its `detailed_3D` does."""
    block_mode: BlockMode = "center"
    die_m: tuple[float, float] | None = None
    """Width and height, where the package belongs to one die."""
    grid_shape: tuple[int, int] = (64, 64)
    """The default rows and columns."""
    model: ModelName = "resolved"
    """`hotspot` is HotSpot's grid model. `block` is its block model, unless a grid is given."""
    reproduce_hotspot: bool = False
    """Whether HotSpot's grid model keeps the program's departures from the physics."""
    block_omit_lateral: bool = False
    """Whether the block model omits lateral flow in the die."""
    secondary: SecondaryCooling | None = None
    leakage: Leakage | None = None
    settings: RunSettings = field(default_factory=RunSettings)
    uncertainty: Uncertainty | None = None

    def __post_init__(self) -> None:
        if self.model not in get_args(ModelName):
            raise InputError(
                f"The model is {self.model!r:.40}, but it must be resolved, hotspot or block."
            )
        if not any(layer.powered for layer in self.layers):
            raise InputError("No layer dissipates power; at least one must.")
        if any(layer.side_m for layer in self.layers[len(self.board_layers) :]):
            raise InputError("Layers that overhang the die must precede all other layers.")
        validate_range("The convection resistance", self.convection_k_per_w, 0, 1e9, "K/W")
        validate_range("The film resistance", self.film_k_m2_per_w, 0, 1e3, "K m2/W")
        validate_range("The ambient temperature", self.ambient_k, 1, 1000, "K")

    @property
    def all_layers(self) -> tuple[Layer, ...]:
        """The layers of a result: the stack's own, then the spreader and the sink."""
        if (heat_sink := self.heat_sink) is None:
            return self.layers
        spreader = replace(heat_sink.spreader, side_m=heat_sink.spreader_side_m)
        return (*self.layers, spreader, replace(heat_sink.sink, side_m=heat_sink.sink_side_m))

    @property
    def board_layers(self) -> tuple[Layer, ...]:
        """The leading layers that overhang the die."""
        return self.layers[: [layer.side_m for layer in self.layers].index(None)]

    @property
    def powered(self) -> list[int]:
        """The indices of the layers that dissipate power."""
        return [index for index, layer in enumerate(self.layers) if layer.powered]

    @property
    def mixed(self) -> bool:
        """Whether any layer's material varies over the die."""
        return any(layer.mixed for layer in self.layers)

    @property
    def powered_floorplans(self) -> list[Floorplan]:
        return [layer.floorplan for layer in self.layers if layer.powered and layer.floorplan]

    @property
    def die(self) -> Layer:
        """The first layer that dissipates power."""
        return self.layers[self.powered[0]]

    def grid(self, shape: tuple[int, ...]) -> Grid:
        """Return the grid over the die whose rows and columns are the last two of `shape`."""
        if self.die_m is None:
            raise InputError("The die's size is not known. Give --die-mm or a floorplan.")
        return Grid(shape[-2], shape[-1], *self.die_m)

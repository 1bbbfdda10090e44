"""Manywatt's own description of a die and its package, in TOML."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from manywatt.files.settings import Settings, read_settings
from manywatt.thermal.formats.flp import MAX_BLOCKS, read_floorplan
from manywatt.thermal.formats.lcf import MAX_LAYERS
from manywatt.thermal.formats.lines import locate_errors, resolve_reference
from manywatt.thermal.model.floorplan import BlockMode, Floorplan
from manywatt.thermal.model.package import (
    AIR_W_MK,
    COPPER_J_M3K,
    MIN_PLAUSIBLE_K,
    SILICON_J_M3K,
    ZERO_CELSIUS_K,
    HeatSink,
    Layer,
    Leakage,
    ModelName,
    Package,
    SecondaryCooling,
    Uncertainty,
)
from manywatt.thermal.model.power import MAX_BLOCK_W

_Length = Annotated[float, Field(ge=1e-7, le=2000)]
_Conductivity = Annotated[float, Field(ge=1e-6, le=1e7)]
_Conductivities = _Conductivity | tuple[_Conductivity, _Conductivity, _Conductivity]
_HeatCapacity = Annotated[float, Field(ge=1e-3, le=1e12)]


class _Rectangle(Settings):
    x_mm: float = Field(ge=0, le=1000)
    y_mm: float = Field(ge=0, le=1000)
    width_mm: _Length
    height_mm: _Length


class _Block(_Rectangle):
    name: str = Field(pattern=r"^\S+$")
    power_w: float | None = Field(default=None, ge=0, le=MAX_BLOCK_W)
    conductivity_w_mk: _Conductivity | None = None
    heat_capacity_j_m3k: _HeatCapacity | None = None


class _Layer(Settings):
    name: str | None = None
    thickness_um: float = Field(gt=0)
    conductivity_w_mk: _Conductivities
    heat_capacity_j_m3k: _HeatCapacity = SILICON_J_M3K
    side_mm: _Length | None = None
    chiplets: tuple[_Rectangle, ...] = Field(default=(), max_length=MAX_BLOCKS)
    fill_conductivity_w_mk: _Conductivity = AIR_W_MK
    powered: bool | None = None
    lateral: bool = True
    floorplan: str | None = Field(default=None, pattern=r"^[^\x00]*$")
    blocks: tuple[_Block, ...] = Field(default=(), max_length=MAX_BLOCKS)

    @model_validator(mode="after")
    def _validate_blocks(self) -> Self:
        if self.floorplan and self.blocks:
            raise ValueError("give floorplan or blocks, not both")
        if len({block.name for block in self.blocks}) < len(self.blocks):
            raise ValueError("two blocks have the same name")
        if self.powered is False and any(block.power_w for block in self.blocks):
            raise ValueError("its blocks have power, but powered is false")
        return self


class _Plate(Settings):
    side_mm: _Length
    thickness_mm: _Length
    conductivity_w_mk: _Conductivities = 400.0
    heat_capacity_j_m3k: _HeatCapacity = COPPER_J_M3K

    def build_layer(self, name: str) -> Layer:
        vertical, in_plane = _split_conductivity(self.conductivity_w_mk)
        layer = Layer(name, self.thickness_mm * 1e-3, vertical, in_plane_w_mk=in_plane)
        return replace(layer, heat_capacity_j_m3k=self.heat_capacity_j_m3k)


class _Convection(Settings):
    resistance_k_per_w: float | None = Field(default=None, ge=0)
    heat_transfer_w_m2k: float | None = Field(default=None, gt=0)
    capacity_j_per_k: float = Field(default=0.0, ge=0)

    @model_validator(mode="after")
    def _validate_resistance(self) -> Self:
        if self.resistance_k_per_w is None and self.heat_transfer_w_m2k is None:
            raise ValueError("give resistance_k_per_w or heat_transfer_w_m2k")
        return self

    def get_resistances(self) -> tuple[float, float]:
        """Return the resistance of the whole face, and that of a square metre."""
        return self.resistance_k_per_w or 0.0, 1 / (self.heat_transfer_w_m2k or math.inf)


class _Cooling(_Convection):
    ambient_c: float | None = Field(default=None, gt=-ZERO_CELSIUS_K)
    ambient_k: float | None = None

    @model_validator(mode="after")
    def _validate_ambient(self) -> Self:
        if (self.ambient_c is None) == (self.ambient_k is None):
            raise ValueError("give one of ambient_c and ambient_k")
        if self.ambient_k is not None and self.ambient_k < MIN_PLAUSIBLE_K:
            raise ValueError(f"ambient_k is {self.ambient_k:g}; for Celsius, write ambient_c")
        if self.ambient_c is not None and self.ambient_c >= MIN_PLAUSIBLE_K:
            raise ValueError(f"ambient_c is {self.ambient_c:g}; for kelvin, write ambient_k")
        return self


class _Leakage(Settings):
    density_mw_mm2: float = Field(ge=0, le=1e6)
    reference_c: float = Field(gt=-ZERO_CELSIUS_K, lt=MIN_PLAUSIBLE_K)
    exponent_per_k: float = Field(ge=0, le=0.5)

    def build_leakage(self) -> Leakage:
        reference_k = self.reference_c + ZERO_CELSIUS_K
        return Leakage(self.density_mw_mm2 * 1e3, self.exponent_per_k, reference_k)


class _Uncertainty(Settings):
    parameters: tuple[str, ...]
    deviations: tuple[tuple[Annotated[float, Field(ge=-50, le=50)], ...], ...]

    @model_validator(mode="after")
    def _validate_lengths(self) -> Self:
        if any(len(row) != len(self.parameters) for row in self.deviations):
            raise ValueError("each row of deviations needs one value for each parameter")
        return self


class _Description(Settings):
    format: Literal[1] = 1
    die_mm: tuple[_Length, _Length] | None = None
    block_temperature: BlockMode = "avg"
    model: ModelName | None = None
    centred_nodes: bool = False
    cooling: _Cooling
    secondary_cooling: _Convection | None = None
    leakage: _Leakage | None = None
    uncertainty: _Uncertainty | None = None
    layers: tuple[_Layer, ...] = Field(min_length=1, max_length=MAX_LAYERS)
    spreader: _Plate | None = None
    sink: _Plate | None = None

    @model_validator(mode="after")
    def _validate_plates(self) -> Self:
        if (self.spreader is None) != (self.sink is None):
            raise ValueError("give both [spreader] and [sink], or for a bare die neither")
        if self.sink is None and self.cooling.capacity_j_per_k:
            raise ValueError("cooling.capacity_j_per_k belongs to a sink, and there is none")
        return self


def read_toml_package(path: Path) -> Package:
    settings = read_settings(path, _Description)
    cooling, secondary, uncertainty = (
        settings.cooling,
        settings.secondary_cooling,
        settings.uncertainty,
    )
    die_m = (settings.die_mm[0] * 1e-3, settings.die_mm[1] * 1e-3) if settings.die_mm else None
    with locate_errors(path):
        layers = [
            _build_layer(layer_settings, index, path, die_m)
            for index, layer_settings in enumerate(settings.layers)
        ]
        die_index = next((index for index, layer in enumerate(layers) if not layer.side_m), 0)
        if (
            not any(layer.powered for layer in layers)
            and settings.layers[die_index].powered is None
        ):
            layers[die_index] = replace(layers[die_index], powered=True)
        return Package(
            tuple(layers),
            _build_heat_sink(settings),
            *cooling.get_resistances(),
            ambient_k=cooling.ambient_k or (cooling.ambient_c or 0.0) + ZERO_CELSIUS_K,
            centred_nodes=settings.centred_nodes,
            block_mode=settings.block_temperature,
            die_m=die_m,
            # Centred nodes exist only in HotSpot's grid model.
            model=settings.model or ("hotspot" if settings.centred_nodes else "resolved"),
            secondary=SecondaryCooling(*secondary.get_resistances(), secondary.capacity_j_per_k)
            if secondary
            else None,
            leakage=settings.leakage.build_leakage() if settings.leakage else None,
            uncertainty=Uncertainty(**dict(uncertainty)) if uncertainty else None,
        )


def _build_heat_sink(settings: _Description) -> HeatSink | None:
    spreader, sink = settings.spreader, settings.sink
    if not (spreader and sink):
        return None
    plates = spreader.build_layer("spreader"), sink.build_layer("sink")
    sides_m = spreader.side_mm * 1e-3, sink.side_mm * 1e-3
    return HeatSink(*plates, *sides_m, settings.cooling.capacity_j_per_k)


def _build_layer(layer: _Layer, index: int, path: Path, die_m: tuple[float, float] | None) -> Layer:
    floorplan = _build_floorplan(layer.blocks)
    if layer.floorplan:
        floorplan = read_floorplan(resolve_reference(path, layer.floorplan), die_m=die_m)
    chiplet_names = tuple(map(str, range(len(layer.chiplets))))
    vertical, in_plane = _split_conductivity(layer.conductivity_w_mk)
    return Layer(
        layer.name or f"layer {index}",
        layer.thickness_um * 1e-6,
        vertical,
        bool(layer.powered) or any(block.power_w is not None for block in layer.blocks),
        layer.lateral,
        floorplan,
        layer.heat_capacity_j_m3k,
        in_plane,
        layer.side_mm and layer.side_mm * 1e-3,
        _build_rectangles(chiplet_names, layer.chiplets) if layer.chiplets else None,
        layer.fill_conductivity_w_mk,
    )


def _split_conductivity(values: _Conductivities) -> tuple[float, tuple[float, float] | None]:
    """Return the conductivity along z and, if they are given, those along x and y."""
    return (values[2], values[:2]) if isinstance(values, tuple) else (values, None)


def _build_rectangles(names: tuple[str, ...], rectangles: tuple[_Rectangle, ...]) -> Floorplan:
    boxes_mm = [(box.x_mm, box.y_mm, box.width_mm, box.height_mm) for box in rectangles]
    return Floorplan(names, *np.array(boxes_mm).T * 1e-3)


def _build_floorplan(blocks: tuple[_Block, ...]) -> Floorplan | None:
    if not blocks:
        return None
    values = [
        (block.conductivity_w_mk, block.heat_capacity_j_m3k, block.power_w) for block in blocks
    ]
    conductivity, capacity, power_w = (
        None if np.isnan(column).all() else column for column in np.array(values, dtype=float).T
    )
    return replace(
        _build_rectangles(tuple(block.name for block in blocks), blocks),
        conductivity_w_mk=conductivity,
        heat_capacity_j_m3k=capacity,
        power_w=None if power_w is None else np.nan_to_num(power_w),
    )

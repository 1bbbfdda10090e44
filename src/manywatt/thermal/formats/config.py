"""The package that HotSpot's options describe."""

from pathlib import Path
from typing import cast, get_args

from manywatt.thermal.formats.lcf import (
    Material,
    Materials,
    get_material,
    read_layers,
    read_materials,
)
from manywatt.thermal.formats.lines import is_number, locate_errors
from manywatt.thermal.formats.options import DEFAULTS, Options
from manywatt.thermal.model.floorplan import BlockMode
from manywatt.thermal.model.package import (
    MIN_PLAUSIBLE_K,
    HeatSink,
    Layer,
    Leakage,
    ModelName,
    Package,
    RunSettings,
    SecondaryCooling,
)

_PARTS = {"chip": "die", "interface": "interface", "spreader": "spreader", "sink": "sink"}
# HotSpot fixes the materials of the secondary path.
_BOARD_MATERIALS = {
    "pcb": Material(1 / 0.333, 1.32e6),
    "solder": Material(1 / 0.06, 2.1e6),
    "sub": Material(1 / 0.5, 1.6e6),
}
_INTERCONNECT_MATERIALS = {"c4": Material(1 / 0.8, 1.65e6), "metal": Material(400.0, 3.55e6)}
OUTPUT_NAMES = ("steady_file", "grid_steady_file", "grid_transient_file")


def build_package(
    options: Options, layers_path: Path | None = None, materials_path: Path | None = None
) -> Package:
    """Return the package. `layers_path` and `materials_path` replace the options' own files."""
    materials = _load_materials(options, materials_path)
    layers_path = layers_path or options.get_input_path("grid_layer_file")
    die, interface, spreader, sink = (_build_layer(options, part, materials) for part in _PARTS)
    layers = read_layers(layers_path, materials) if layers_path else (die, interface)
    get_number = options.get_number
    has_secondary = bool(get_number("model_secondary"))
    if get_number("leakage_used") and get_number("leakage_mode"):
        options.values["leakage_mode"].raise_error(
            "-leakage_mode selects HotLeakage, which neither HotSpot nor Manywatt implements."
        )
    block_mode = options.get_choice("grid_map_mode", get_args(BlockMode)) or "center"
    values = [get_number(name) for name in ("s_spreader", "s_sink", "c_convec", "r_convec")]
    ambient_k, settings = _get_temperature_k(options, "ambient"), _build_settings(options)
    shape = options.get_count("grid_rows"), options.get_count("grid_cols")
    model = _select_model(options, has_layers=bool(layers_path))
    secondary_layers = _build_secondary_layers(options, bool(layers_path)) if has_secondary else ()
    secondary = get_number("r_convec_sec"), 0.0, get_number("c_convec_sec")
    omit_lateral, has_leakage = (
        bool(get_number("block_omit_lateral")),
        bool(get_number("leakage_used")),
    )
    with locate_errors(options.path or "the options"):
        return Package(
            layers=(*secondary_layers, *layers),
            heat_sink=HeatSink(spreader, sink, *values[:3]),
            convection_k_per_w=values[3],
            ambient_k=ambient_k,
            block_mode=cast(BlockMode, block_mode),
            grid_shape=shape,
            model=model,
            block_omit_lateral=omit_lateral,
            secondary=SecondaryCooling(*secondary) if has_secondary else None,
            leakage=Leakage() if has_leakage else None,
            settings=settings,
        )


def format_options(options: Options) -> str:
    """Return the configuration that HotSpot's `-d` writes, with named materials as numbers."""
    values = {name: options.values.get(name.lower()) for name in DEFAULTS}
    texts = {name: value.text if value else str(DEFAULTS[name]) for name, value in values.items()}
    materials = _load_materials(options, None)
    for part in _PARTS:
        texts[f"k_{part}"], texts[f"p_{part}"] = map(str, _get_material(options, part, materials))
    for name, text in texts.items():
        if not isinstance(DEFAULTS[name], str) and is_number(text):
            texts[name] = f"{float(text):g}"
    return "".join(f"-{name}\t{text}\n" for name, text in texts.items())


def _select_model(options: Options, *, has_layers: bool) -> ModelName:
    """Return the model that `options` select. A stack or a secondary path needs the grid model."""
    model_type = options.get_choice("model_type", ("grid", "block"))
    if has_layers or model_type == "grid":
        return "hotspot"
    if model_type is None and options.path is None:
        return "resolved"
    return "hotspot" if model_type is None and options.get_number("model_secondary") else "block"


def _load_materials(options: Options, path: Path | None) -> Materials:
    path = path or options.get_input_path("materials_file")
    return read_materials(path) if path else {}


def _get_material(options: Options, part: str, materials: Materials) -> Material:
    if name := options.values.get(f"material_{part}"):
        return get_material(name.text, name, materials)
    return Material(options.get_number(f"k_{part}"), options.get_number(f"p_{part}"))


def _build_layer(options: Options, part: str, materials: Materials) -> Layer:
    conductivity, capacity = _get_material(options, part, materials)
    thickness_m = options.get_number(f"t_{part}")
    with locate_errors(f"{options.path or 'the options'}, -t_{part}, -k_{part} and -p_{part}"):
        return Layer(_PARTS[part], thickness_m, conductivity, part == "chip", True, None, capacity)


def _build_secondary_layers(options: Options, has_layer_file: bool) -> list[Layer]:
    """Return the secondary path's layers, without the interconnect if `has_layer_file`."""
    layers = []
    parts = _BOARD_MATERIALS if has_layer_file else _BOARD_MATERIALS | _INTERCONNECT_MATERIALS
    for part, (conductivity, capacity) in parts.items():
        thickness_m = options.get_number(f"t_{part}")
        side_m = options.get_number(f"s_{part}") if part in _BOARD_MATERIALS else None
        with locate_errors(options.path or "the options"):
            layer = Layer(
                part, thickness_m, conductivity, heat_capacity_j_m3k=capacity, side_m=side_m
            )
        layers.append(layer)
    return layers


def _build_settings(options: Options) -> RunSettings:
    initial_k = _get_temperature_k(options, "init_temp") if "init_temp" in options.values else None
    has_interval = options.path or "sampling_intvl" in options.values
    return RunSettings(
        options.get_number("sampling_intvl") if has_interval else None,
        initial_k,
        str(path) if (path := options.get_input_path("init_file")) else None,
        options.get_number("thermal_threshold") if options.get_number("dtm_used") else None,
        {name: str(path) for name in OUTPUT_NAMES if (path := options.get_output_path(name))},
    )


def _get_temperature_k(options: Options, name: str) -> float:
    temperature_k = options.get_number(name)
    if temperature_k < MIN_PLAUSIBLE_K:
        options.values[name].raise_error(
            f"-{name} is {temperature_k:g}, which looks like Celsius. HotSpot's is in kelvin."
        )
    return temperature_k

"""The options of every command that reads a package or a camera's files."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from manywatt.cli.common import define_output_option
from manywatt.cli.shared_options import add_shared_options
from manywatt.errors import InputError
lazy from manywatt.thermal import Camera, Package, read_package
lazy from manywatt.thermal.model.package import MIN_PLAUSIBLE_K, ZERO_CELSIUS_K


def define_option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help)


def define_typed_output(name: str, help: str, *suffixes: str) -> Any:
    """Return an option that names an output file, whose suffix must state its format."""
    return define_output_option(help, name, suffixes=suffixes)


PackageFile = Annotated[
    Path | None,
    define_option("--package", "FILE", "The package: a .toml file or HotSpot's .config."),
]
FloorplanFile = Annotated[
    Path | None, define_option("--floorplan", "FILE", "HotSpot's .flp for the die.")
]
LayersFile = Annotated[
    Path | None, define_option("--layers", "FILE", "HotSpot's .lcf for a stack.")
]
MaterialsFile = Annotated[
    Path | None, define_option("--materials", "FILE", "HotSpot's materials file.")
]
Overrides = Annotated[
    list[str] | None,
    define_option(
        "--set", "NAME=VALUE", "Override a HotSpot option, as in r_convec=0.2. Repeatable."
    ),
]
DieSize = Annotated[
    str | None,
    define_option("--die-mm", "WxH", "The die's width and height. Default: the floorplan's."),
]
Ambient = Annotated[
    str | None,
    define_option("--ambient", "T", "The coolant's temperature with its unit: 25C or 298K."),
]
Model = Annotated[
    str | None,
    define_option(
        "--model", "resolved|hotspot|block", "Default: HotSpot's for its files, else resolved."
    ),
]
GridShape = Annotated[
    str | None, define_option("--grid", "ROWSxCOLUMNS", "Default: the package's, or 64x64.")
]
Tolerance = Annotated[
    float | None,
    define_option(
        "--package-tolerance", "PERCENT", "For intervals. Default: the calibration's, or 20."
    ),
]
Picture = Annotated[Path | None, define_typed_output("--picture", "Draw the maps.", ".png", ".svg")]

Images = Annotated[
    list[Path],
    typer.Argument(metavar="IMAGE...", help="CSV, .npy, .npz, TIFF or radiometric FLIR JPEG."),
]
Unit = Annotated[
    str | None, define_option("--unit", "K|C", "The images' unit, unless they state it.")
]
Scale = Annotated[
    float | None,
    define_option("--scale", "N", "For raw counts: temperature = value * scale + offset."),
]
Offset = Annotated[float, define_option("--offset", "N", "Added to each value, after --scale.")]
Crop = Annotated[
    str | None, define_option("--crop", "LEFT,TOP,W,H", "Where the die is, in pixels.")
]
Key = Annotated[str | None, define_option("--key", "NAME", "The array to take from a .npz file.")]


def parse_die_m(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    width, height = _parse_numbers(text, "--die-mm", "width by height in mm, such as 5x4.8", "x", 2)
    if not (1e-3 <= width <= 1e3 and 1e-3 <= height <= 1e3):
        raise InputError(f"--die-mm is {text}, but each side must be 0.001 to 1000 mm.")
    return width * 1e-3, height * 1e-3


def parse_grid(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    rows, columns = _parse_integers(text, "--grid", "rows by columns, such as 128x128", "x", 2)
    return rows, columns


def parse_method(text: str) -> str:
    return text.lower().replace("ized", "ised")


def parse_watts(texts: list[str]) -> list[float]:
    text = ",".join(texts)
    return _parse_numbers(text, "--watts", "powers such as 1.5,3.2", ",", text.count(",") + 1)


def parse_overrides(texts: list[str] | None) -> dict[str, str]:
    for text in texts or ():
        if not re.fullmatch(r"[^=]+=.+", text):
            raise InputError(f"--set is {text!r}, but it must be NAME=VALUE.")
    return dict(text.split("=", 1) for text in texts or ())


def parse_temperature_k(text: str, option: str = "--ambient") -> float:
    match = re.fullmatch(r"([-+]?\d+(?:\.\d+)?) ?°?([CK])", text.strip().upper())
    if not match:
        raise InputError(f"{option} is {text!r}, but it must be like 25C or 298.15K.")
    value, unit = float(match[1]), match[2]
    if (value < MIN_PLAUSIBLE_K) == (unit == "K"):
        raise InputError(f"{option} is {text}, which looks like the other unit.")
    return value if unit == "K" else value + ZERO_CELSIUS_K


@dataclass(frozen=True)
class PackageOptions:
    """The options that describe a package and its cooling."""

    package: PackageFile = None
    floorplan: FloorplanFile = None
    layers: LayersFile = None
    materials: MaterialsFile = None
    overrides: Overrides = None
    die_mm: DieSize = None
    model: Model = None
    ambient: Ambient = None

    @property
    def has_layers(self) -> bool:
        return bool(self.package or self.layers or self.overrides)

    def load_package(self) -> Package:
        package = read_package(
            self.package,
            floorplan=self.floorplan,
            layers=self.layers,
            materials=self.materials,
            options=parse_overrides(self.overrides),
            die_m=parse_die_m(self.die_mm),
            model=self.model and self.model.lower(),
        )
        return override_ambient(package, self.ambient)


add_package_options = add_shared_options("package_options", PackageOptions)


def override_ambient(package: Package, ambient: str | None) -> Package:
    return replace(package, ambient_k=parse_temperature_k(ambient)) if ambient else package


def build_camera(
    unit: str | None, scale: float | None, offset: float, crop: str | None, key: str | None
) -> Camera:
    box = None
    if crop is not None:
        left, top, width, height = _parse_integers(
            crop, "--crop", "left,top,width,height in pixels", ",", 4
        )
        box = left, top, width, height
    return Camera(unit and unit.upper(), scale, offset, box, key)


def _parse_numbers(text: str, name: str, expected: str, separator: str, count: int) -> list[float]:
    try:
        numbers = [float(part) for part in text.lower().replace("\xd7", "x").split(separator)]
    except ValueError:
        numbers = []
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise InputError(f"{name} is {text!r}, but it must be {expected}.")
    return numbers


def _parse_integers(text: str, name: str, expected: str, separator: str, count: int) -> list[int]:
    numbers = _parse_numbers(text, name, expected, separator, count)
    if not all(number.is_integer() for number in numbers):
        raise InputError(f"{name} is {text!r}, but it must be {expected}.")
    return [int(number) for number in numbers]

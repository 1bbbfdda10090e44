"""The stated limits of `thermal` and `powermap`, and outputs that cannot be finished."""

import os
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile

from manywatt.files.text import MEGABYTE
from tests import resource_limits

WARM_UP = [
    "powermap evaluate m --features f.csv --maps maps.npy",
    "thermal invert image.npy --unit K --package soc.toml --report first.html",
    "thermal design design.json",
]
SOLVE = "thermal solve --package soc.toml"
INVERT = "thermal invert --unit K --package soc.toml"
TRAIN = "powermap train --out unused --model mean"
SPARSE_MB = {"npy": 4096, "csv": 512, "ptrace": 512, "flp": 32, "config": 32, "lcf": 32, "toml": 16}
LIMITS = {
    f"{SOLVE} --grid 4097x100000": "1 to 4096",
    "thermal solve --layers 9.lcf --power 9.ptrace --grid 4096x4096": "67,108,864",
    "thermal solve --layers 257.lcf": "0 to 255",
    "thermal solve --package 257.toml": "at most 256",
    "thermal solve --floorplan many.flp": "200,000 blocks",
    "thermal solve --floorplan huge.flp": "32 MB",
    "thermal solve --package huge.config": "32 MB",
    "thermal solve --layers huge.lcf": "32 MB",
    "thermal solve --materials huge.lcf": "32 MB",
    "thermal solve --package huge.toml": "16 MB",
    f"{SOLVE} --power huge.ptrace": "line is longer than the limit of 16 MB",
    f"{SOLVE} --power tall.ptrace": "not followed by any line of watts",
    f"{INVERT} huge.npy": "4096 MB",
    f"{INVERT} huge.csv": "512 MB",
    f"{INVERT} packed.tif": "unpacks to more than the limit of 4096 MB",
    f"{INVERT} wide.npy": "4096 a side",
    f"{INVERT} image.npy --crop 0,0,3,3": "at least 4",
    f"{INVERT} dead.npy": "at most 25%",
    f"{TRAIN} --features wide.csv --maps maps.npy": "1 to 2,000",
    f"{TRAIN} --features f.csv --maps vast.npy": "2048 a side",
    "powermap simulate --out unused --workloads 100001": "10 to 100,000",
    "powermap simulate --out unused --side 513": "16 to 512",
}
WRITES = [
    f"{SOLVE} --out out.npy",
    f"{SOLVE} --steady out.steady",
    f"{SOLVE} --picture out.svg",
    "thermal transient --package soc.toml --grid 4x4 --duration 1 --out trace.csv",
    f"{INVERT} image.npy --out out.npy",
    f"{INVERT} image.npy --blocks blocks.csv",
    "thermal calibrate image.npy --unit K --watts 9 --package soc.toml --out out.toml",
    "thermal calibrate image.npy --unit K --watts 9 --package soc.toml --report out.html",
    "thermal design design.json --out out.npy",
    "powermap train --features f.csv --maps maps.npy --model mean --overwrite --out out.model",
    "powermap predict m --features f.csv --overwrite --out out.npy",
    "powermap evaluate m --features f.csv --maps maps.npy --overwrite --table out.csv",
]


def write_oversized_inputs():
    for suffix, megabytes in SPARSE_MB.items():
        Path(f"huge.{suffix}").touch()
        os.truncate(f"huge.{suffix}", megabytes * MEGABYTE + 1)
    Path("a.flp").write_text("a 0.01 0.01 0 0")
    for count in 9, 257:
        layers = (f"{number}\nY\nY\n1\n0.01\n1e-4\na.flp\n" for number in range(count))
        Path(f"{count}.lcf").write_text("".join(layers))
    Path("9.ptrace").write_text("a " * 9 + "\n" + "1 " * 9)
    Path("tall.ptrace").write_text("a\n" * 5_000_000)
    layer = "[[layers]]\nthickness_um = 1\nconductivity_w_mk = 1\n"
    Path("257.toml").write_text(
        "cooling = {ambient_c = 25, resistance_k_per_w = 1}\n" + layer * 257
    )
    Path("many.flp").write_text("".join(f"{index} .1 .1 0 0\n" for index in range(200_001)))
    tifffile.imwrite("packed.tif", np.ones((77, 77)), compression="zlib")
    dimension_tags = struct.pack("<II", 1, 77), struct.pack("<II", 1, 30_000)
    Path("packed.tif").write_bytes(Path("packed.tif").read_bytes().replace(*dimension_tags))
    np.save("wide.npy", np.full((4, 4097), 320.0))
    np.save("dead.npy", np.where(np.arange(8) < 3, np.nan, np.full((8, 8), 320)))
    np.savetxt("wide.csv", np.eye(2, 2001), "%d", ",", comments="", header=build_header(2001))
    np.lib.format.open_memmap("vast.npy", "w+", "f4", (50, 2049, 2049))


def build_header(count):
    return ",".join(f"x{number}" for number in range(count))


@pytest.fixture(scope="module")
def directory(cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        write_oversized_inputs()
        shutil.copy(Path(__file__).parents[2] / "examples/soc.toml", ".")
        shutil.copy(Path(__file__).parents[1] / "fixtures/design.json", ".")
        np.save("image.npy", np.full((6, 8), 320.0))
        np.save("maps.npy", np.ones((10, 4, 4)))
        np.savetxt("f.csv", np.eye(10, 2), "%d", ",", comments="", header=build_header(2))
        cli(*WRITES[-3].replace("out.model", "m").split())
    resource_limits.write_earlier_outputs(directory, WRITES)
    yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def outcomes(directory):
    return resource_limits.run_with_limits(
        directory, warm_up=WARM_UP, too_large=LIMITS, writes=WRITES
    )


@pytest.mark.parametrize("command", LIMITS)
def test_a_limit_is_refused_under_a_memory_cap(outcomes, command):
    resource_limits.assert_refused(outcomes[command], LIMITS[command])


@pytest.mark.parametrize("command", WRITES)
def test_a_full_disk_preserves_existing_outputs(directory, outcomes, command):
    resource_limits.assert_survives_full_disk(directory, command, outcomes[command])


@pytest.mark.parametrize("command", [command for command in WRITES if "--out" in command])
def test_an_interrupt_preserves_existing_outputs(directory, command):
    resource_limits.assert_survives_interrupt(directory, command)

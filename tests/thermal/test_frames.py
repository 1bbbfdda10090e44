import io
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.image import imsave
from PIL import Image, ImageOps

from manywatt.errors import InputError
from manywatt.thermal import BARE_DIE, Camera, Package, read_frames

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures/thermal"
CELSIUS = np.round(40 + np.random.default_rng(0).random((5, 6)), 2)
KELVIN = CELSIUS + 273.15


def format_rows(separator=",", start="", end="", template="{:.2f}"):
    return [start + separator.join(map(template.format, row)) + end for row in CELSIUS]


def save_to_bytes(save, *arguments, **options):
    buffer = io.BytesIO()
    save(buffer, *arguments, **options)
    return buffer.getvalue()


def read_content(directory, content, **camera):
    path = directory / "image.dat"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Camera(**camera).read_file(path)


LABELLED = "Frame 1" + "\n".join(format_rows(start=","))
FORMS = {
    "plain": "\n".join(format_rows()),
    "labelled": f"File:,C:\\a.jpg\n\nParameters:,Emissivity:,0.95\n,Refl.:,20.0 °C\n\n{LABELLED}\n",
    "titled": "Filename = a.seq\nUnits = Temperature (C)\nTime = 1:02\n\n"
    + "\n".join(format_rows()),
    "decimal commas": "\r\n".join(format_rows(";", end=";")).replace(".", ","),
    "three decimals": "\n".join(format_rows(";", template="{:.3f}")).replace(".", ","),
    "numbered": "\n".join(
        ["\t1\t2\t3\t4\t5\t6", *(f"{n}\t{row}" for n, row in enumerate(format_rows("\t"), 1))]
    ).encode("utf-16"),
    "degrees": "\n".join(format_rows(template="{:.2f} °C")).encode("cp1252"),
    "npy": save_to_bytes(np.save, CELSIUS),
    "npz": save_to_bytes(np.savez_compressed, image=CELSIUS),
    "tiff": save_to_bytes(tifffile.imwrite, CELSIUS.astype(np.float32), compression="zlib"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_export_gives_the_same_kelvin(tmp_path, form):
    np.testing.assert_allclose(read_content(tmp_path, FORMS[form], unit="C"), [KELVIN], atol=1e-4)


def test_a_file_may_hold_several_frames(tmp_path):
    text = f"File:,a.seq\n\n{LABELLED}\n\n{LABELLED.replace('Frame 1', 'Frame 2')}\n"
    pages = save_to_bytes(tifffile.imwrite, np.array([CELSIUS] * 2), photometric="minisblack")
    for content in text, pages:
        np.testing.assert_allclose(read_content(tmp_path, content, unit="C"), [KELVIN] * 2)
    planes = save_to_bytes(
        tifffile.imwrite, [CELSIUS] * 3, photometric="rgb", planarconfig="separate"
    )
    np.testing.assert_allclose(read_content(tmp_path, planes, unit="C"), [KELVIN] * 3)


def test_a_stated_unit_is_used_and_counts_are_scaled(tmp_path):
    fahrenheit = "\n".join(",".join(map(str, row)) for row in CELSIUS * 1.8 + 32)
    counts = save_to_bytes(tifffile.imwrite, np.round(KELVIN * 100).astype(np.uint16))
    for frames in (
        read_content(tmp_path, FORMS["titled"]),
        read_content(tmp_path, f"Units = Temperature (F)\n{fahrenheit}"),
        read_content(tmp_path, f"Temperature [°F],,,,,\n{fahrenheit}"),
        read_content(tmp_path, f"temperature in degrees Fahrenheit\n{fahrenheit}"),
        read_content(tmp_path, "Temp/f.csv\nTemperature (F): 68\n" + FORMS["plain"], unit="C"),
        read_content(tmp_path, counts, unit="K", scale=0.01),
    ):
        np.testing.assert_allclose(frames, [KELVIN])


@pytest.mark.parametrize(
    ("content", "camera", "message"),
    [
        (FORMS["plain"], {}, "Give --unit K or --unit C"),
        (FORMS["plain"], {"unit": "K"}, "If they are Celsius, give --unit C"),
        (save_to_bytes(np.save, KELVIN), {"unit": "C"}, "If they are kelvin, give --unit K"),
        (FORMS["titled"], {"unit": "K"}, "says that it is in Celsius"),
        ("Units = Counts\n" + FORMS["plain"], {"unit": "C"}, "--scale"),
        (save_to_bytes(np.save, CELSIUS.astype(np.uint8)), {"unit": "C"}, "grey levels"),
        (save_to_bytes(imsave, CELSIUS, format="png"), {"unit": "C"}, "no temperatures"),
        (save_to_bytes(imsave, CELSIUS, format="jpeg"), {"unit": "C"}, "no temperatures"),
        (save_to_bytes(imsave, CELSIUS, format="tiff"), {"unit": "C"}, "no temperatures"),
        (save_to_bytes(np.save, np.ones((8, 8, 3))), {"unit": "C"}, "no temperatures"),
        (
            save_to_bytes(np.savez, a=CELSIUS, b=CELSIUS),
            {"unit": "C"},
            "holds a, b. Pick one with --key",
        ),
        (FORMS["npy"], {"unit": "C", "crop": (2, 0, 5, 5)}, "6 pixels wide and 5 high"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_ambiguous_input_is_rejected(tmp_path, content, camera, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, content, **camera)


def test_frames_are_cropped_averaged_and_idle_subtracted(tmp_path):
    frames = np.array([KELVIN + 1, KELVIN + 3, KELVIN + 2])
    frames[2, 1, 2] = -9999
    np.save(tmp_path / "active.npy", frames)
    np.save(tmp_path / "idle.npy", KELVIN)
    camera, active = Camera("K", crop=(2, 1, 4, 3)), [tmp_path / "active.npy"]
    actual_k = read_frames(active, camera, BARE_DIE)
    np.testing.assert_array_equal(actual_k[0], frames[0, 1:4, 2:6])
    assert np.isnan(actual_k[2, 0, 0])
    difference_k = read_frames(
        active, camera, BARE_DIE, combine="average", idle=[tmp_path / "idle.npy"]
    )
    np.testing.assert_allclose(difference_k, np.full((1, 3, 4), BARE_DIE.ambient_k + 2))


def test_frames_are_averaged_without_holding_them_all_in_kelvin(tmp_path):
    counts = np.full((200, 64, 64), 32_000, np.uint16)
    np.save(tmp_path / "a.npy", counts)
    tracemalloc.start()
    mean_k = read_frames([tmp_path / "a.npy"] * 3, Camera("K", 0.01), BARE_DIE, combine="average")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(mean_k, np.full((1, 64, 64), 320))
    assert peak_bytes < 8 * counts.size


def test_a_tiff_whose_page_points_to_itself_is_refused(tmp_path):
    content = bytearray(FORMS["tiff"])
    (page,) = struct.unpack_from("<I", content, 4)
    (tags,) = struct.unpack_from("<H", content, page)
    struct.pack_into("<I", content, page + 2 + 12 * tags, page)
    with pytest.raises(InputError, match="in a circle"):
        read_content(tmp_path, content, unit="C")


def test_a_tiff_that_claims_more_rows_than_it_holds_is_refused(tmp_path):
    height = struct.pack("<HHII", 257, 4, 1, 5), struct.pack("<HHII", 257, 4, 1, 16_000_000)
    with pytest.raises(InputError, match="holds less than its size needs"):
        read_content(tmp_path, FORMS["tiff"].replace(*height), unit="C")


def test_zero_marks_a_dead_pixel_in_either_unit():
    for unit, values in ("C", CELSIUS), ("K", KELVIN):
        marked = np.where(np.eye(5, 6), 0, values)
        np.testing.assert_array_equal(
            np.isnan(Camera(unit).convert_frames(marked[None])[0]), np.eye(5, 6)
        )


def test_a_solved_stack_is_not_read_as_a_recording(tmp_path):
    np.save(tmp_path / "T.npy", [KELVIN] * 4)
    with pytest.raises(InputError, match="--frames first"):
        read_frames([tmp_path / "T.npy"], Camera("K"), Package())
    assert len(read_frames([tmp_path / "T.npy"], Camera("K"), Package(), combine="first")) == 1


def test_a_solved_idle_chip_is_not_averaged_over_its_layers(tmp_path):
    np.save(tmp_path / "active.npy", KELVIN + 2)
    np.save(tmp_path / "idle.npy", [KELVIN - layer for layer in range(4)])
    files = [tmp_path / "active.npy"], Camera("K"), Package()
    with pytest.raises(InputError, match=r"idle\.npy: holds 4 maps"):
        read_frames(*files, idle=[tmp_path / "idle.npy"])
    difference_k = read_frames(*files, combine="first", idle=[tmp_path / "idle.npy"])
    np.testing.assert_allclose(difference_k, Package().ambient_k + 2)


@pytest.mark.parametrize(
    "title",
    [
        "Unit: degF",
        "Unit;F;;;;",
        "UNITS = DEG F",
        "Die surface [degF]",
        "Die surface, in °F",
        "temp_f",
        "Run 3 (℉)",
        "°F,°F,°F,°F,°F,°F",
        "Reflected temperature (°C): 20\nValues in Fahrenheit",
    ],
)
def test_a_unit_in_a_title_is_used_and_cannot_be_contradicted(tmp_path, title):
    text = title + "\n" + "\n".join(",".join(map(str, row)) for row in CELSIUS * 1.8 + 32)
    np.testing.assert_allclose(read_content(tmp_path, text), [KELVIN])
    with pytest.raises(InputError, match="in Fahrenheit"):
        read_content(tmp_path, text, unit="C")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_oriented_as_pillow_shows_it(tmp_path, orientation):
    tags = [(274, "H", 1, orientation)]
    content = save_to_bytes(tifffile.imwrite, KELVIN.astype("f4"), extratags=tags)
    expected = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    np.testing.assert_array_equal(read_content(tmp_path, content, unit="K"), [expected])


@pytest.mark.parametrize(
    ("name", "options", "expected_w"),
    [
        ("raw.jpg", [], 9.222),
        ("png_standard.jpg", [], 9.222),
        ("rh_percent.jpg", [], 9.222),
        ("raw.jpg", ["--offset", 2], 9.222 + 2 * 48e-6 / (1 / 8000 + 300e-6 / 130)),
        ("imagej_one_ifd.tif", ["--unit", "K", "--frames", "average"], 10.17),
        ("fahrenheit.csv", [], 9.1),
    ],
)
def test_camera_files_give_their_known_power(cli, name, options, expected_w):
    if name.endswith(".jpg"):
        pytest.importorskip("flyr")
    package = ["--package", ROOT / "examples/soc.toml", "--package-tolerance", 0]
    result = cli("thermal", "invert", FIXTURES / name, *package, *options, "--json").json
    assert result["total_power_w"] == pytest.approx(expected_w, abs=0.005)


def test_a_bottom_left_tiff_matches_the_same_scene_from_the_top():
    expected_k = Camera("K").read_file(FIXTURES / "imagej_one_ifd.tif")
    assert len(expected_k) == 6
    actual_k = Camera("K").read_file(FIXTURES / "bottomleft.tif")
    np.testing.assert_allclose(actual_k, expected_k[:1], atol=1e-3, rtol=0)


def test_real_camera_files(reference_data):
    directory = reference_data / "thermal/infrared/flir_formats"
    expected = np.loadtxt(directory / "FLIR2600.csv", delimiter=",") + 273.15
    np.testing.assert_allclose(Camera("C").read_file(directory / "FLIR2600.csv"), [expected])
    with pytest.raises(InputError, match="raw FLIR recording"):
        Camera().read_file(directory / "SampleSEQ.seq")
    pytest.importorskip("flyr")
    (celsius,) = np.load(directory / "IR_2412_celsius_flyr.npz").values()
    for unit in None, "C", "K":
        actual_k = Camera(unit).read_file(directory / "IR_2412.jpg")
        np.testing.assert_allclose(actual_k, [celsius + 273.15], atol=1e-3)


@settings(max_examples=120)
@given(st.sampled_from(sorted(FORMS)), st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4))
def test_a_corrupt_file_parses_or_raises_input_error(
    tmp_path_factory, form, position, deleted_count, inserted
):
    content = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    start = int(position * len(content))
    try:
        damaged = content[:start] + inserted + content[start + deleted_count :]
        frames = read_content(tmp_path_factory.getbasetemp(), damaged, unit="C")
    except InputError:
        return
    assert 230 <= np.nanmedian(frames) <= 504

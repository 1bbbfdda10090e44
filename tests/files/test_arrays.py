import zipfile

import numpy as np
import pytest

from manywatt.errors import InputError
from manywatt.files import models
from manywatt.files.models import load_model, save_model
from manywatt.files.npy import map_npy, read_npy, serialize_npy, write_npy, write_npy_batches

ARRAY = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.mark.parametrize("array", [ARRAY, ARRAY.T, np.float64(2), ARRAY[:0], ARRAY > 3])
def test_numpy_reads_what_is_written(tmp_path, array):
    write_npy(array, tmp_path / "a")
    np.testing.assert_array_equal(np.load(tmp_path / "a"), array, strict=True)


def test_batches_are_joined(tmp_path):
    write_npy_batches([ARRAY[:3], ARRAY[3:]], tmp_path / "a", shape=(4, 3), dtype=np.float32)
    np.testing.assert_array_equal(map_npy(tmp_path / "a"), ARRAY, strict=True)


def test_a_foreign_layout_becomes_the_native_one(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(ARRAY, dtype=">f4"))
    array = read_npy(tmp_path / "a.npy")
    np.testing.assert_array_equal(array, ARRAY, strict=True)
    assert array.flags.c_contiguous


@pytest.mark.parametrize("read", [read_npy, map_npy])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (serialize_npy(ARRAY)[:-1], "too short"),
        (serialize_npy(ARRAY).replace(b"(4, 3), }" + b" " * 9, b"(4000000000, 3), }"), "too short"),
        (serialize_npy(ARRAY).replace(b"'<f4'", b"'|O' "), "Python objects"),
        (serialize_npy(["text"]), "not real numbers"),
        (b"1,2,3\n4,5,6\n", "not a usable"),
    ],
    ids=["cut", "huge", "pickled", "text", "csv"],
)
def test_bad_arrays(tmp_path, read, data, cause):
    (tmp_path / "a").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("read", [read_npy, map_npy])
def test_an_array_saved_by_python_2_is_read_without_a_warning(tmp_path, read):
    (tmp_path / "a").write_bytes(serialize_npy(ARRAY).replace(b"(4, 3), }  ", b"(4L, 3L), }"))
    np.testing.assert_array_equal(read(tmp_path / "a"), ARRAY)


@pytest.fixture
def model(tmp_path):
    save_model(tmp_path / "m", "advisor", {"names": ("a", "b")}, {"net/0": ARRAY}, format=2)
    return tmp_path / "m"


def test_a_saved_model_round_trips(model):
    saved = load_model(model, "advisor", newest_format=3)
    assert (saved.format, saved.meta) == (2, {"names": ["a", "b"]})
    np.testing.assert_array_equal(saved.arrays["net/0"], ARRAY, strict=True)
    with pytest.raises(InputError, match="lacks 'net/1'"):
        saved.arrays["net/1"]


def test_a_model_that_cannot_be_used_says_why(model, monkeypatch):
    with pytest.raises(InputError, match="kind is 'advisor', but 'surrogate' is needed"):
        load_model(model, "surrogate")
    with pytest.raises(InputError, match="Upgrade"):
        load_model(model, "advisor")
    model.write_bytes(model.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged"):
        load_model(model, "advisor")
    with zipfile.ZipFile(model, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros.npy", bytes(100_000))
    monkeypatch.setattr(models, "LIMIT_BYTES", 10_000)
    with pytest.raises(InputError, match="unpacks to more than"):
        load_model(model, "advisor")

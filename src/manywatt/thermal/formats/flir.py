"""Temperatures in a radiometric FLIR JPEG."""

import io
from pathlib import Path

import numpy as np
lazy from flyr import FlyrThermogram
lazy from flyr.records import RecordIndex, extract_flir_app1, parse_flir_records
lazy from flyr.thermal import parse_camera_info, parse_raw_data

from manywatt.arrays import Floats
from manywatt.errors import InputError

# As in ExifTool, a stored humidity above this is a percentage.
_MAX_HUMIDITY_FRACTION = 2


def parse_flir_kelvin(data: bytes, path: Path) -> Floats:
    """Return kelvin as [row, column], using the calibration stored in `data`."""
    try:
        stream = extract_flir_app1(io.BytesIO(data))
        records = parse_flir_records(stream)
        _, _, counts = parse_raw_data(stream, records[RecordIndex.RAW_DATA.value])
        calibration = parse_camera_info(stream, records[RecordIndex.CAMERA_INFO.value])
        if calibration["relative_humidity"] > _MAX_HUMIDITY_FRACTION:
            calibration["relative_humidity"] /= 100
        # The file does not state its byte order, and the wrong one turns the image into noise.
        candidates = counts.astype(np.int64), counts.astype(np.uint16).byteswap().astype(np.int64)
        counts = min(candidates, key=lambda values: np.abs(np.diff(values)).sum())
        with np.errstate(all="ignore"):
            return np.asarray(FlyrThermogram(counts, calibration).kelvin, dtype=float)
    except ImportError as error:
        raise InputError(f"{path}: FLIR files need `pip install flyr`.") from error
    except Exception as error:  # a damaged file fails anywhere in the library
        raise InputError(f"{path}: its FLIR temperatures cannot be read: {error}.") from error

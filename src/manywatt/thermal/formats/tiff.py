"""Frames in a TIFF file."""

import io
import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from manywatt.errors import InputError
from manywatt.files.npy import LIMIT_BYTES

# By orientation tag: whether to reverse the stored rows and columns, and then to transpose.
_ORIENTATIONS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}


def parse_tiff(data: bytes, path: Path) -> NDArray[Any] | None:
    """Return [frame, row, column] with row 0 at the top, or None for a colour picture."""
    logging.getLogger("tifffile").addHandler(logging.NullHandler())
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as tiff:
            pages = [page.aspage() for page in tiff.pages]
            # tifffile stops at a damaged link and only logs it, which would lose frames.
            link = tiff.pages.next_page_offset or 0
            if any(data[link : link + tiff.tiff.offsetsize]):
                raise ValueError("its pages run in a circle, or link past the end of the file")
            if _is_colour(pages[0]):
                return None
            pages = [page for page in pages if not page.is_reduced]
            return _read_frames(tiff, pages, path)
    except InputError:
        raise
    except Exception as error:  # a damaged file fails anywhere in the library
        raise InputError(f"{path}: not a usable TIFF file: {error}.") from error


def _is_colour(page: tifffile.TiffPage) -> bool:
    """Whether `page` is a colour image. Planar floats are frames, as tifffile writes them."""
    is_planar_floats = np.dtype(page.dtype).kind == "f" and page.axes == "SYX"
    is_palette = page.photometric == tifffile.PHOTOMETRIC.PALETTE
    return is_palette or (page.samplesperpixel > 1 and not is_planar_floats)


def _read_frames(
    tiff: tifffile.TiffFile, pages: list[tifffile.TiffPage], path: Path
) -> NDArray[Any]:
    if sum(page.nbytes for page in pages) > LIMIT_BYTES:
        raise InputError(f"{path}: unpacks to more than the limit of {LIMIT_BYTES >> 20} MB.")
    # tifffile would fill in missing strips, however many a damaged header claims.
    if any(
        not page.is_contiguous and len(page.dataoffsets) < math.prod(page.chunked) for page in pages
    ):
        raise ValueError("a page holds less than its size needs")
    # ImageJ and tifffile can store a whole series after one page's header.
    arrays = [
        (series.asarray(), series.keyframe) for series in tiff.series if series.is_truncated
    ] or [(page.asarray(), page) for page in pages]
    frames = np.concatenate([_orient_frames(array, page) for array, page in arrays])
    if len(frames) < (declared_count := (tiff.imagej_metadata or {}).get("images", 0)):
        raise ValueError(f"it declares {declared_count} frames and holds {len(frames)}")
    return frames


def _orient_frames(array: NDArray[Any], page: tifffile.TiffPage) -> NDArray[Any]:
    frames = array.reshape(-1, page.imagelength, page.imagewidth)
    reverse_rows, reverse_columns, transpose = _ORIENTATIONS[page.tags.valueof("Orientation") or 1]
    frames = frames[:, :: -1 if reverse_rows else 1, :: -1 if reverse_columns else 1]
    return frames.mT if transpose else frames

"""The constants of format version 1. Changing any of them makes another format."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from jaxtyping import Integer

SIDE = 32
PIXELS = SIDE**2
# A block's layout is its split, into that many squares down and across, and its number of rows.
SPLITS = (1, 2, 4)
ROW_COUNTS = (1, 4, 8, 16, 32, 48, 64, 96, 128, 176, 256, 352, 496, 704, 1024)
LAYOUTS = len(SPLITS) * len(ROW_COUNTS)
LAYOUT_ROWS = np.tile(ROW_COUNTS, len(SPLITS))

# A magnitude is coded as a class, and then as this many plain bits that place it within the class.
CLASS_BITS = np.array([0, 0, 0, 0, 1, 1, 2, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12, 15, 18, 22], np.int32)
CLASS_STARTS = np.cumsum(1 << CLASS_BITS, dtype=np.int32) - (1 << CLASS_BITS)

TABLES_FILE = Path(__file__).parents[3] / "weights" / "compression-1.safetensors"


class Tables(NamedTuple):
    """Each row of counts adds up to 2¹⁶."""

    order: Integer[np.ndarray, "splits 1024"]  # the place of each coefficient among the block's cosines
    taps: Integer[np.ndarray, "splits 1024 taps"]  # the earlier coefficients that foretell its size
    weights: Integer[np.ndarray, "splits 1024 taps"]
    level_starts: Integer[np.ndarray, " levels"]  # of their weighted sum
    zones: Integer[np.ndarray, "layouts 1024"]  # coefficients of one zone and level share their counts
    value_counts: Integer[np.ndarray, "zones levels classes"]
    mean_counts: Integer[np.ndarray, "layouts classes"]
    layout_counts: Integer[np.ndarray, "layouts_and_none layouts"]  # by the layout of the block above


@functools.cache
def tables() -> Tables:
    return Tables(**safetensors.numpy.load_file(TABLES_FILE))


def split_index(layout: int) -> int:
    return layout // len(ROW_COUNTS)

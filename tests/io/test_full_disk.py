"""However little is missing, a write that runs out of room is an error and leaves the old file."""

import contextlib

import numpy as np
import pytest

from jcs.errors import InputError
from jcs.io.geotiff import write_raster
from jcs.io.scene import Scene
from jcs.io.write import WRITERS, write_array, write_scene

resource = pytest.importorskip("resource")

PIXELS = np.random.default_rng(0).integers(1, 256, (150, 130, 3), np.uint8)
DESCRIPTION = dict.fromkeys(("crs", "transform", "rpcs"), None) | {
    "descriptions": [None] * 3,
    "scales": [1] * 3,
    "offsets": [0] * 3,
    "units": [None] * 3,
    "gcps": [],
    "nodata": 0,
    "masked": False,
    "colours": ["red", "green", "blue"],
    "tags": [],
}


def write(path):
    if path.stem == "scene":
        write_scene(path, Scene.from_array(PIXELS))
    elif path.stem == "array":
        write_array(path, PIXELS, "x")
    else:
        with write_raster(path, PIXELS.shape, "uint8", DESCRIPTION) as write_window:
            write_window((slice(0, 150), slice(0, 130)), PIXELS, PIXELS > 0)


@contextlib.contextmanager
def room_for(size):
    """A limit on a file's size fails a write as a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", [*(f"scene{suffix}" for suffix in WRITERS), "array.tif", "array.csv", "raster.tif"])
def test_a_cut_file_never_replaces_the_old_one(tmp_path, name):
    write(tmp_path / name)
    old = {path: path.read_bytes() for path in tmp_path.iterdir()}
    size = max(map(len, old.values()))
    for missing in (1, 300, 5000, size // 2):
        with pytest.raises(InputError, match="free space"), room_for(size - missing):
            write(tmp_path / name)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == old

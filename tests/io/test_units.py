"""Units depend on neither the container nor the values."""

import h5py
import numpy as np
import scipy.io
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from spectral.io import envi

from jcs.io.read import read_array, read_scene

TYPES = ("uint8", "uint16", "int16", "int32", "uint32", "int64", "float32", "float64")


def save_hdf5(path, counts):
    with h5py.File(path, "w") as file:
        file["y"] = counts


def save_pgm(path, counts):
    header = f"P5 {counts.shape[1]} {counts.shape[0]} {4095 if counts.itemsize == 2 else 255}\n"
    path.write_bytes(header.encode() + counts.astype(counts.dtype.newbyteorder(">")).tobytes())


def save_envi(path, counts):
    envi.save_image(str(path), counts[..., None], force=True, metadata={"reflectance scale factor": 100})


SAVERS = {
    "a.npy": (np.save, TYPES),
    "a.npz": (np.savez, TYPES),
    "a.mat": (lambda path, counts: scipy.io.savemat(path, {"y": counts}), TYPES),
    "a.h5": (save_hdf5, TYPES),
    "a.tif": (tifffile.imwrite, TYPES),
    "white.tif": (lambda path, counts: tifffile.imwrite(path, counts, photometric="miniswhite"), TYPES),
    "a.hdr": (save_envi, TYPES),
    "a.csv": (lambda path, counts: np.savetxt(path, counts, "%d", ","), TYPES[-1:]),
    "a.png": (lambda path, counts: Image.fromarray(counts).save(path), TYPES[:2]),
    "a.pgm": (save_pgm, TYPES[:2]),
}
COUNTS = st.sampled_from([1, 255, 4095]).flatmap(
    lambda top: arrays(int, array_shapes(min_dims=2, max_dims=2, min_side=2), elements=st.integers(0, top))
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=20)


@seeded
@given(COUNTS)
def test_the_same_counts_come_from_every_container_and_type(tmp_path_factory, counts):
    folder = tmp_path_factory.mktemp("counts")
    for name, (save, types) in SAVERS.items():
        for dtype in types:
            if np.array_equal(counts.astype(dtype), counts):
                save(folder / name, counts.astype(dtype))
                np.testing.assert_array_equal(read_array(folder / name), counts, f"{name} as {dtype}")


@seeded
@given(COUNTS)
def test_a_scene_s_scale_comes_from_its_type(tmp_path_factory, counts):
    folder = tmp_path_factory.mktemp("scale")
    for name in ("a.npy", "a.mat", "a.tif"):
        for dtype in TYPES:
            SAVERS[name][0](folder / name, counts.astype(dtype))
            assert read_scene(folder / name).scale == {"uint8": 255, "uint16": 65535, "int16": 32767}.get(dtype, 1)

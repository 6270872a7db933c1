"""Cubes, named arrays and text, written by other libraries or from the format's description."""

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile
from PIL import Image
from spectral.io import envi

from jcs.errors import InputError
from jcs.io.read import read_array, read_scene
from jcs.io.scene import Scene

CUBE = np.random.default_rng(0).integers(0, 65536, (14, 18, 5), np.uint16)
BANDS_FIRST = np.moveaxis(CUBE, 2, 0)


def save_matlab_73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = array.T
            file[name].attrs["MATLAB_class"] = np.bytes_({"float64": "double"}.get(array.dtype.name, "uint16"))
        file["note"] = np.full((4, 3), 65, np.uint16)
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_hdf5(path):
    with h5py.File(path, "w") as file:
        file["run/cube"], file["exposure"], file["operator"] = CUBE, 0.1, "Ada"


def save_pages(path):
    pages = [Image.fromarray(band) for band in BANDS_FIRST]
    pages[0].save(path, save_all=True, append_images=pages[1:])


def append_pages(path):
    for band in BANDS_FIRST:
        tifffile.imwrite(path, band, append=True)


def save_bands(folder, bands=BANDS_FIRST, name="b{}.png", numbers=range(1, 99)):
    folder.mkdir(parents=True)
    for number, band in zip(numbers, bands, strict=False):
        Image.fromarray(band).save(folder / name.format(number))


SAVERS = {
    "last.npy": lambda path: np.save(path, CUBE),
    "first.npy": lambda path: np.save(path, BANDS_FIRST),
    "batch.npy": lambda path: np.save(path, BANDS_FIRST[None]),
    "big-endian.npy": lambda path: np.save(path, np.asfortranarray(CUBE.astype(">u2"))),
    "a.npz": lambda path: np.savez_compressed(path, cube=CUBE, gain=np.ones(5)),
    "v5 é.MAT": lambda path: scipy.io.savemat(str(path), {"x": CUBE, "step": 2, "note": "hi"}, appendmat=False),
    "v73.mat": lambda path: save_matlab_73(path, x=CUBE),
    "a.h5": save_hdf5,
    "pages.tif": save_pages,
    "appended.tif": append_pages,
    "rows-as-pages.tif": lambda path: tifffile.imwrite(path, CUBE),
    "imagej.tif": lambda path: tifffile.imwrite(path, BANDS_FIRST, imagej=True),
    "samples.tif": lambda path: tifffile.imwrite(path, CUBE, planarconfig="contig", compression="lzw"),
    "planes.tif": lambda path: tifffile.imwrite(path, BANDS_FIRST, planarconfig="separate"),
    "folder": save_bands,
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_cube(tmp_path, name):
    SAVERS[name](tmp_path / name)
    scene = read_scene(tmp_path / name)
    np.testing.assert_allclose(scene.values, CUBE / 65535, atol=1e-7)
    assert (scene.dtype, scene.scale) == ("uint16", 65535)


@pytest.mark.parametrize("name", [name for name in SAVERS if name != "folder"])
def test_a_cut_file_is_a_one_line_error_or_still_whole(tmp_path, name, caplog):
    path = tmp_path / name
    SAVERS[name](path)
    whole = path.read_bytes()
    for length in [0, *np.random.default_rng(1).integers(1, len(whole), 12)]:
        path.write_bytes(whole[:length])
        try:
            np.testing.assert_allclose(read_scene(path).values, CUBE / 65535, atol=1e-7)
        except InputError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
    assert not caplog.records


@pytest.mark.parametrize("interleave", ["bil", "bip", "bsq"])
@pytest.mark.parametrize("byte_order", [0, 1])
def test_envi(tmp_path, interleave, byte_order):
    metadata = {"wavelength": [0.4, 0.5, 0.6, 0.7, 0.8], "wavelength units": "Micrometers"}
    envi.save_image(
        str(tmp_path / "a.hdr"), CUBE, interleave=interleave, byteorder=byte_order, ext=".raw", metadata=metadata
    )
    for name in ("a.hdr", "a.raw"):
        np.testing.assert_array_equal(read_array(tmp_path / name), CUBE, strict=True)
    assert read_scene(tmp_path / "a.hdr").wavelengths == pytest.approx((400, 500, 600, 700, 800))


def test_envi_with_a_sparse_header_and_bad_data(tmp_path):
    header, data = tmp_path / "A.HDR", tmp_path / "A.DAT"
    header.write_text("ENVI\nSamples = 18\nlines = 14\nbands = 5\ndata type = 12\ninterleave = BIP\n")
    with pytest.raises(InputError, match="data file is missing"):
        read_scene(header)
    data.write_bytes(CUBE.tobytes()[:-1])
    with pytest.raises(InputError, match="A.DAT is truncated"):
        read_scene(header)
    data.write_bytes(CUBE.tobytes())
    np.testing.assert_array_equal(read_array(header), CUBE)
    header.write_text(header.read_text().replace("14", "1400000000"))
    with pytest.raises(InputError, match="over the limit"):
        read_scene(header)


def test_cave_layout(tmp_path):
    bands = np.random.default_rng(2).integers(0, 256, (31, 6, 8), np.uint8)
    inner = tmp_path / "paint_ms" / "paint_ms"
    save_bands(inner, [np.dstack([band] * 4) for band in bands], "paint_ms_{}.png")
    Image.new("RGB", (8, 6), "red").save(inner / "paint_RGB.bmp")
    (inner / "Thumbs.db").write_bytes(b"x")
    scene = read_scene(inner.parent)
    np.testing.assert_allclose(scene.values, np.moveaxis(bands, 0, 2) / 255, atol=1e-7)
    assert scene.wavelengths == tuple(range(400, 701, 10))
    (inner / "paint_ms_17.png").unlink()
    with pytest.raises(InputError, match="band 17 is missing"):
        read_scene(inner)


def test_bands_named_by_wavelength_and_unlike_bands(tmp_path):
    save_bands(tmp_path / "a", name="scan2_{}nm.tif", numbers=[450, 532.5, 600, 950, 1100])
    assert read_scene(tmp_path / "a").wavelengths == (450, 532.5, 600, 950, 1100)
    save_bands(tmp_path / "b", [CUBE[..., 0], CUBE[1:, :, 0]])
    with pytest.raises(InputError, match="b2.png is .* save all bands alike"):
        read_scene(tmp_path / "b")


def test_several_arrays_are_named_with_the_option(tmp_path):
    path = tmp_path / "rig.mat"
    scipy.io.savemat(path, {"mask": CUBE[..., 0], "dark": CUBE[..., 1], "gain": np.arange(5.0)})
    with pytest.raises(InputError, match=r"mask \(14, 18\), dark \(14, 18\): choose one with --mask-name"):
        read_array(path, option="--mask-name")
    with pytest.raises(InputError, match="no array 'flat'.*mask"):
        read_array(path, variable="flat")
    np.testing.assert_array_equal(read_array(path, variable="dark"), CUBE[..., 1])
    np.testing.assert_array_equal(read_array(f"{path}:mask"), CUBE[..., 0])
    np.testing.assert_array_equal(read_array(path, ndim=(1,)), np.arange(5.0))


@pytest.mark.parametrize("version", ["5", "7.3"])
@pytest.mark.parametrize(("name", "beside"), [("rad", {"rgb": CUBE[..., :3]}), ("cube", {"norm_factor": np.eye(1)})])
def test_icvl_and_arad_layouts(tmp_path, version, name, beside):
    arrays = {name: np.float64(CUBE >> 4), "bands": np.arange(400.0, 450, 10)[None], **beside}
    if version == "5":
        scipy.io.savemat(tmp_path / "a.mat", arrays)
    else:
        save_matlab_73(tmp_path / "a.mat", **arrays)
    scene = read_scene(tmp_path / "a.mat")
    np.testing.assert_array_equal(scene.values, CUBE >> 4)
    assert (scene.variable, scene.wavelengths) == (name, (400, 410, 420, 430, 440))


def test_band_numbers_are_not_wavelengths(tmp_path):
    np.savez(tmp_path / "a.npz", cube=CUBE, bands=np.arange(5))
    assert read_scene(tmp_path / "a.npz").wavelengths is None


@pytest.mark.parametrize("mask", [CUBE[..., 0] > 40000, np.zeros((3, 4), bool)])
def test_sparse_matlab_73(tmp_path, mask):
    sparse = scipy.sparse.csc_array(mask)
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["mask/jc"] = np.uint64(sparse.indptr)
        if mask.any():
            file["mask/ir"], file["mask/data"] = np.uint64(sparse.indices), np.uint8(sparse.data)
        file["mask"].attrs.update(MATLAB_class=np.bytes_("logical"), MATLAB_sparse=np.uint64(len(mask)))
    np.testing.assert_array_equal(read_array(tmp_path / "a.mat"), mask, strict=True)


@pytest.mark.parametrize(
    ("shape", "bands", "is_guess"),
    [
        ((40, 50, 8), None, False),
        ((8, 40, 50), None, False),
        ((16, 16, 31), None, False),
        ((28, 30, 40), 28, False),
        ((40, 30, 28), None, True),
        ((50, 8, 40), None, True),
        ((28, 28, 28), 28, True),
    ],
)
def test_a_guessed_band_axis_is_announced(tmp_path, caplog, shape, bands, is_guess):
    np.save(tmp_path / "a.npy", np.zeros(shape))
    read_scene(tmp_path / "a.npy", bands=bands)
    assert ("--band-axis" in caplog.text) == is_guess


def test_a_folder_s_wavelengths_come_from_its_names(tmp_path, caplog):
    save_bands(tmp_path / "31", [CUBE[..., 0]] * 31)
    save_bands(tmp_path / "frames", numbers=range(1001, 1006))
    assert [read_scene(tmp_path / name).wavelengths for name in ("31", "frames")] == [None, None]
    assert not caplog.text
    save_bands(tmp_path / "bare", numbers=[450, 500])
    np.save(tmp_path / "bare" / "other.npy", CUBE)
    assert read_scene(tmp_path / "bare").wavelengths == (450, 500)
    assert "as wavelengths" in caplog.text and "skipping other.npy" in caplog.text


def test_matlab_classes_decide_the_scale(tmp_path):
    path = tmp_path / "a.mat"
    scipy.io.savemat(path, {"logical": np.eye(3, dtype=bool), "sparse": scipy.sparse.csc_array(np.eye(3))})
    for name in ("logical", "sparse"):
        np.testing.assert_array_equal(read_scene(path, variable=name).values, np.eye(3))
    # MATLAB stores a whole-numbered double array as bytes: change the class from uint8 (9) to double (6).
    scipy.io.savemat(path, {"mask": np.eye(3, dtype=np.uint8)})
    data = bytearray(path.read_bytes())
    assert data[144] == 9
    data[144] = 6
    path.write_bytes(data)
    np.testing.assert_array_equal(read_scene(path).values, np.eye(3))


def test_band_axis_is_asked_for_only_when_nothing_settles_it(tmp_path):
    cube, path = np.random.default_rng(3).random((28, 30, 40), np.float32), tmp_path / "a.npy"
    np.save(path, cube)
    with pytest.raises(InputError, match="28 bands first or 40 last: pass --band-axis"):
        read_scene(path)
    assert read_scene(path, bands=28).values.shape == (30, 40, 28)
    assert read_scene(path, bands=40).values.shape == (28, 30, 40)
    assert read_scene(path, band_axis=1).values.shape == (28, 40, 30)
    with pytest.raises(InputError, match="no axis 3"):
        read_scene(path, band_axis=3)
    save_matlab_73(tmp_path / "a.mat", x=cube.astype(float), wavelengths=np.arange(28.0)[None])
    np.testing.assert_array_equal(read_scene(tmp_path / "a.mat").values, np.moveaxis(cube, 0, 2))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[1, np.nan], [0, 0]]), r"NaN or infinite values \(1, the first at \(0, 1\)"),
        (np.array([[1, np.inf], [0, 0]], np.float16), "infinite"),
        (np.full((2, 2), 1e300), "infinite"),
        (np.ones((2, 2), complex), "complex128"),
        (np.array([[{}, {}], [{}, {}]]), "pickled"),
        (np.zeros((0, 4)), "empty"),
        (np.zeros(4), "give a 2-D or 3-D array"),
        (np.zeros((2, 2, 2, 2)), "give a 2-D or 3-D array"),
    ],
)
@pytest.mark.parametrize("read", [read_scene, read_array])
def test_unusable_values(tmp_path, read, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=f"a.npy: .*{message}"):
        read(tmp_path / "a.npy")


def test_missing_unknown_and_absurd_files(tmp_path):
    (tmp_path / "a.docx").write_text("x")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (10**6, 10**6), "f4", chunks=(8, 8))
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**6,) * 2})
    expected = {"b.png": "no such file", "a.docx": "not a known format", "a.h5": "limit", "a.npy": "limit"}
    for name, message in expected.items():
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            read_scene(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-2\n3,4e1\n",
        '\ufeffMask of rig 2\r\n\r\nleft;right\r\n"0,5";-2;\r\n;;\r\n3;40;\r\n',
        "# made by savetxt\n  0.5   -2\n  3   40",
        "0.5\t\N{MINUS SIGN}2\n3\t40\n",
        '"0.5", "-2"\n"3", "40"\n',
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(read_array(tmp_path / "a.csv"), [[0.5, -2], [3, 40]])


@pytest.mark.parametrize("text", ["450\n500\n550\n", "450,500,550", "nm\n450\n500\n550"])
def test_vector_is_a_row_or_a_column(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert read_array(tmp_path / "a.txt", ndim=(1,)).tolist() == [450, 500, 550]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3\n4,5", "line 2 has 1 values"),
        ("1,x\n3,4", "line 1 has 'x'"),
        ("#DIV/0!,2\n3,4\n5,6", "line 1 has '#DIV/0!'"),
        ("gain\nn/a\n1", "line 2 has 'n/a'"),
        (",0,1\n0,5,6", "line 1 has ''"),
        ("0,512\n1,034\n", "line 2 has '1,034'.*decimal points"),
        ("a,b\n", "no numbers"),
    ],
)
def test_bad_text_names_the_line(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_array(tmp_path / "a.csv")


@pytest.mark.parametrize(("text", "line"), [("1\n2\n\n4\n", 3), ('v\n""\n2\n', 2), ("v\n\n1\n\n2\n\n3\n\n", None)])
def test_an_empty_cell_in_a_column_is_named(tmp_path, caplog, text, line):
    (tmp_path / "a.csv").write_text(text)
    read_array(tmp_path / "a.csv", ndim=(1,))
    assert f"empty line {line}" in caplog.text if line else not caplog.text


def test_arrays_in_memory():
    assert Scene.from_array(np.uint8([[0, 255], [51, 0]])).values.tolist() == [[0, 1], [np.float32(0.2), 0]]
    assert Scene.from_array(np.full((2, 2), 7.0)).values.max() == 7
    with pytest.raises(InputError, match="2 wavelengths for 5 bands"):
        Scene.from_array(CUBE, [400, 500])
    with pytest.raises(InputError, match="NaN"):
        Scene.from_array(np.full((2, 2), np.nan))

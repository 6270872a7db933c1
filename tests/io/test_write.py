"""What is written reads back the same, here and in other libraries, and never harms another file."""

import errno

import h5py
import numpy as np
import pytest
import scipy.io
import spectral
from PIL import Image

from jcs.errors import InputError
from jcs.io.atomic import Inputs, atomic_output, check_output
from jcs.io.read import read_scene
from jcs.io.scene import Scene
from jcs.io.write import check_format, write_scene

CUBE = Scene.from_array(np.random.default_rng(0).integers(0, 65536, (6, 8, 4), np.uint16), [450, 500, 550.5, 600])


@pytest.mark.parametrize("suffix", [".npy", ".NPY", ".npz", ".MAT", ".h5", ".tif", ".hdr", ".HDR"])
def test_random_scenes_read_back_the_same(tmp_path, suffix):
    rng = np.random.default_rng(1)
    path = tmp_path / "new" / f"é v1.2{suffix}"
    for _ in range(30):
        height, width, bands = rng.integers(2, 12), rng.integers(2, 12), rng.choice([1, 2, 3, 4, 9])
        dtype = rng.choice(["bool", "uint8", "uint16", "int16", "int64", "float32", "float64"])
        array = rng.integers(0, 2 if dtype == "bool" else 256, (height, width, bands)).astype(dtype).squeeze()
        wavelengths = np.sort(rng.uniform(400, 900, bands)) if rng.random() < 0.5 else None
        scene = Scene.from_array(array, wavelengths)
        write_scene(path, scene)
        is_bare = suffix.lower() == ".npy"  # has room for nothing but the values
        result = read_scene(path, band_axis=2 if is_bare else None)
        np.testing.assert_array_equal(result.values, scene.values, strict=True)
        assert result.wavelengths == (None if is_bare else scene.wavelengths)
        assert result.dtype == (dtype if suffix == ".tif" else "float32")


def test_other_libraries_read_our_cubes(tmp_path):
    for suffix in (".mat", ".h5", ".hdr", ".tif"):
        write_scene(tmp_path / f"a{suffix}", CUBE)
    matlab = scipy.io.loadmat(tmp_path / "a.mat")
    np.testing.assert_array_equal(matlab["img"], CUBE.values)
    assert tuple(matlab["wavelengths"][0]) == CUBE.wavelengths
    with h5py.File(tmp_path / "a.h5") as file:
        np.testing.assert_array_equal(file["img"], CUBE.values)
    envi = spectral.open_image(str(tmp_path / "a.hdr"))
    np.testing.assert_array_equal(envi.asarray(), CUBE.values)
    assert tuple(envi.bands.centers) == CUBE.wavelengths
    with Image.open(tmp_path / "a.tif") as tiff:
        tiff.seek(3)
        np.testing.assert_array_equal(np.array(tiff), np.rint(CUBE.values[..., 3] * 65535))


def test_tiff_keeps_a_custom_scale_and_metadata(tmp_path):
    scene = Scene(np.array([[0.25, 1.5], [0, 1]], np.float32), "uint16", 10000, None, {"site": "Málaga"})
    write_scene(tmp_path / "a.tif", scene)
    result = read_scene(tmp_path / "a.tif")
    assert result.stored_values().tolist() == [[2500, 15000], [0, 10000]]
    assert (result.scale, result.metadata) == (10000, scene.metadata)


@pytest.mark.parametrize(("suffix", "dtype"), [(".png", "uint8"), (".BMP", "uint8"), (".png", "uint16")])
@pytest.mark.parametrize("shape", [(6, 8), (6, 8, 3)])
def test_pictures_read_back_the_same(tmp_path, suffix, dtype, shape):
    scene = Scene.from_array(np.random.default_rng(2).integers(0, np.iinfo(dtype).max, shape, dtype))
    write_scene(tmp_path / f"a{suffix}", scene)
    np.testing.assert_array_equal(read_scene(tmp_path / f"a{suffix}").values, scene.values)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_pictures_are_clipped_not_wrapped(tmp_path, suffix):
    write_scene(tmp_path / f"a{suffix}", Scene(np.kron([[-0.2, 0.6, 1.3]], np.ones((8, 8), np.float32))))
    with Image.open(tmp_path / f"a{suffix}") as image:
        assert np.array(image)[0, ::8].tolist() == [0, 153, 255]


@pytest.mark.parametrize(("name", "message"), [("a.png", "not 4 bands"), ("a.xyz", "suffix"), ("a", "suffix")])
def test_unfit_formats_are_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        check_format(tmp_path / name, 4)
    with pytest.raises(InputError, match=message):
        write_scene(tmp_path / name, CUBE)
    assert not list(tmp_path.iterdir())


def test_existing_files_need_force(tmp_path):
    (tmp_path / "a.img").write_text("x")
    for name in ("a.img", "a.hdr"):
        with pytest.raises(InputError, match="a.img: .*--force"):
            check_output(tmp_path / name)
        check_output(tmp_path / name, inputs=[None, "samples"], force=True)
    with pytest.raises(InputError, match="is a folder"):
        check_output(tmp_path, force=True)
    with pytest.raises(InputError, match="not a folder"):
        check_output(tmp_path / "a.img" / "b.png")


@pytest.mark.parametrize(
    ("output", "given"),
    [
        ("a.mat", "a.mat"),
        ("a.mat", "a.mat:img"),
        ("soft.mat", "a.mat"),
        ("a.mat", "soft.mat"),
        ("hard.mat", "a.mat"),
        ("new/../a.mat", "a.mat"),
        ("a.mat", "."),
        ("cube.img", "cube.hdr"),
        ("cube.hdr", "cube.img"),
        ("deep/er/b.tif", "."),
        ("deep/er/b.tfw", "."),
        ("deep/er/b.tfw", "deep/er/b.tif"),
    ],
)
def test_inputs_are_never_overwritten(tmp_path, monkeypatch, output, given):
    monkeypatch.chdir(tmp_path)
    write_scene("a.mat", CUBE)
    write_scene("cube.hdr", CUBE)
    write_scene("deep/er/b.tif", CUBE)
    (tmp_path / "deep/er/b.tfw").touch()
    (tmp_path / "soft.mat").symlink_to("a.mat")
    (tmp_path / "hard.mat").hardlink_to("a.mat")
    for inputs in ([given], Inputs([given])):
        with pytest.raises(InputError, match="is an input"):
            check_output(output, inputs=inputs, force=True)


@pytest.mark.parametrize("name", ["old.txt", "new/folder/a.txt"])
@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(errno.ENOSPC, "No space"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_failure_leaves_nothing_behind(tmp_path, name, failure, raised):
    (tmp_path / "old.txt").write_text("old")
    with pytest.raises(raised), atomic_output(tmp_path / name) as temporary:
        temporary.write_text("half")
        raise failure
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_output_has_normal_permissions(tmp_path):
    (tmp_path / "plain").touch()
    write_scene(tmp_path / "a.npy", CUBE)
    assert (tmp_path / "a.npy").stat().st_mode == (tmp_path / "plain").stat().st_mode

"""Pictures written by other libraries read as the same scene, however they were saved."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from jcs.errors import InputError
from jcs.io.read import read_array, read_scene

rng = np.random.default_rng(0)
GREY = rng.integers(0, 256, (12, 20), np.uint8)
COLOUR = rng.integers(0, 256, (12, 20, 3), np.uint8)


def png_bytes(width, height, bits, colour_type, rows):
    """A PNG built from the specification, since Pillow cannot write 16-bit colour."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + data) + chunk(b"IEND")


@pytest.mark.parametrize("suffix", [".png", ".PNG", ".tif", ".TIFF", ".bmp"])
@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA"])
def test_grey_is_grey_in_any_mode(tmp_path, suffix, mode):
    path = tmp_path / f"café scène{suffix}"
    Image.fromarray(GREY).convert(mode).save(path)
    scene = read_scene(path)
    np.testing.assert_allclose(scene.values, GREY / 255, atol=1e-7)
    assert (scene.values.dtype, scene.dtype, scene.scale) == (np.float32, "uint8", 255)


@pytest.mark.parametrize(("suffix", "alpha"), [(".png", GREY[::-1]), (".tif", np.uint8(255) * (GREY > 200))])
@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
def test_alpha_is_dropped(tmp_path, suffix, alpha, pixels):
    Image.fromarray(np.dstack([pixels, alpha])).save(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(read_array(tmp_path / f"a{suffix}"), pixels)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".gif"])
def test_colour_palette_is_applied(tmp_path, suffix):
    image = Image.fromarray(COLOUR).quantize(16)
    image.save(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(read_array(tmp_path / f"a{suffix}"), np.array(image.convert("RGB")))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
def test_one_bit_is_zero_or_one(tmp_path, suffix):
    Image.fromarray(GREY > 127).save(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(read_scene(tmp_path / f"a{suffix}").values, GREY > 127)


@pytest.mark.parametrize(("colour_type", "channels", "kept"), [(0, 1, 1), (4, 2, 1), (2, 3, 3), (6, 4, 3)])
def test_sixteen_bit_png_keeps_every_bit(tmp_path, colour_type, channels, kept):
    pixels = np.random.default_rng(1).integers(0, 65536, (5, 7, channels)).astype(">u2")
    (tmp_path / "a.png").write_bytes(png_bytes(7, 5, 16, colour_type, [row.tobytes() for row in pixels]))
    np.testing.assert_allclose(read_scene(tmp_path / "a.png").values, pixels[..., :kept].squeeze() / 65535, 1e-6)


@pytest.mark.parametrize(("dtype", "top"), [("uint8", 255), ("uint16", 65535), ("float32", 1)])
@pytest.mark.parametrize(("photometric", "bands"), [("rgb", 3), ("minisblack", 1)])
def test_a_tiff_band_tagged_as_alpha_is_dropped_only_if_it_is_a_mask(tmp_path, dtype, top, photometric, bands):
    mostly_saturated, mostly_zero = (GREY / 80).clip(max=1), (GREY / 255 - 0.7).clip(0)
    for last, is_mask in ((GREY / 255, False), (mostly_saturated, False), (mostly_zero, False), (GREY > 200, True)):
        pixels = (top * np.dstack([COLOUR[..., :bands] / 255, last])).astype(dtype)
        tifffile.imwrite(tmp_path / "a.tif", pixels, photometric=photometric, extrasamples=["unassalpha"])
        np.testing.assert_array_equal(read_array(tmp_path / "a.tif"), pixels[..., : bands + 1 - is_mask].squeeze())


@pytest.mark.parametrize("maximum", [1, 100, 255, 1023, 4095, 65535])
@pytest.mark.parametrize("magic", ["P2", "P5"])
def test_pgm_has_its_own_maximum(tmp_path, magic, maximum):
    counts = (GREY / 256 * (maximum + 1)).astype(">u2" if maximum > 255 else "u1")
    data = counts.tobytes() if magic == "P5" else " ".join(map(str, counts.ravel())).encode()
    (tmp_path / "a.pgm").write_bytes(f"{magic}\n# camera 2\n20 12\n{maximum}\n".encode() + data)
    np.testing.assert_array_equal(read_array(tmp_path / "a.pgm"), counts)
    np.testing.assert_allclose(read_scene(tmp_path / "a.pgm").values, counts / maximum, 1e-6)


def test_four_bit_png(tmp_path):
    (tmp_path / "a.png").write_bytes(png_bytes(2, 2, 4, 0, [b"\x05", b"\xaf"]))
    assert read_array(tmp_path / "a.png").tolist() == [[0, 5], [10, 15]]
    assert read_scene(tmp_path / "a.png").scale == 15


def test_float_and_white_is_zero_tiffs(tmp_path):
    Image.fromarray(GREY / np.float32(10)).save(tmp_path / "float.tif")
    np.testing.assert_array_equal(read_scene(tmp_path / "float.tif").values, GREY / np.float32(10))
    tifffile.imwrite(tmp_path / "inverted.tif", 255 - GREY, photometric="miniswhite")
    np.testing.assert_array_equal(read_scene(tmp_path / "inverted.tif").stored_values(), GREY)
    np.testing.assert_array_equal(read_array(tmp_path / "inverted.tif"), 255 - GREY)
    tifffile.imwrite(tmp_path / "mask.tif", GREY > 99)
    np.testing.assert_array_equal(read_array(tmp_path / "mask.tif"), GREY > 99)
    np.testing.assert_array_equal(read_scene(tmp_path / "mask.tif").values, GREY > 99)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_pillow(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    oracle_path = tmp_path / ("a.jpg" if suffix == ".jpg" else "a.png")
    for path in (oracle_path, tmp_path / f"a{suffix}"):
        Image.fromarray(COLOUR).save(path, exif=exif)
    with Image.open(oracle_path) as image:
        np.testing.assert_array_equal(read_array(path), np.array(ImageOps.exif_transpose(image)))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif"])
def test_half_a_picture_is_an_error(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(np.tile(COLOUR, (4, 4, 1))).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="truncated"):
        read_scene(path)


def test_absurd_png_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.png").write_bytes(png_bytes(200_000, 200_000, 8, 0, []))
    with pytest.raises(InputError, match="over the limit"):
        read_scene(tmp_path / "a.png")

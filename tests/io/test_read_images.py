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


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
def test_alpha_is_dropped(tmp_path, suffix, pixels):
    Image.fromarray(np.dstack([pixels, GREY[::-1]])).save(tmp_path / f"a{suffix}")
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


def test_fourth_band_of_a_deep_tiff_is_alpha_only_if_opaque(tmp_path):
    colour = COLOUR.astype(np.uint16) * 40
    for fourth, bands in ((colour[..., 0], 4), (np.full(GREY.shape, 65535, np.uint16), 3)):
        pixels = np.dstack([colour, fourth])
        tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=["unassalpha"])
        np.testing.assert_array_equal(read_array(tmp_path / "a.tif"), pixels[..., :bands])


def test_sixteen_bit_pgm(tmp_path):
    pixels = GREY.astype(np.uint16) * 200
    (tmp_path / "a.pgm").write_bytes(b"P5 20 12 65535\n" + pixels.astype(">u2").tobytes())
    np.testing.assert_array_equal(read_array(tmp_path / "a.pgm"), pixels, strict=True)


def test_float_and_white_is_zero_tiffs(tmp_path):
    Image.fromarray(GREY / np.float32(10)).save(tmp_path / "float.tif")
    np.testing.assert_array_equal(read_scene(tmp_path / "float.tif").values, GREY / np.float32(10))
    tifffile.imwrite(tmp_path / "inverted.tif", 255 - GREY, photometric="miniswhite")
    np.testing.assert_array_equal(read_array(tmp_path / "inverted.tif"), GREY)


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

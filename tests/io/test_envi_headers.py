"""What an ENVI header says of its values applies to a scene, and never to a plain array."""

import numpy as np
import pytest

from jcs.errors import InputError
from jcs.io.read import read_array, read_scene

CUBE = np.random.default_rng(0).integers(1, 10000, (4, 6, 3), np.int16)


@pytest.fixture
def save(tmp_path):
    def save(lines, cube=CUBE, encoding="utf-8"):
        kind = {"i": 2, "f": 4}[cube.dtype.kind]
        text = f"ENVI\nsamples = 6\nlines = 4\nbands = 3\ndata type = {kind}\ninterleave = bip\n{lines}\n"
        (tmp_path / "a.hdr").write_text(text, encoding, newline="\r\n")
        cube.tofile(tmp_path / "a.img")
        return tmp_path / "a.hdr"

    return save


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("reflectance scale factor = 10000.0", CUBE / 10000),
        ("data gain values = {1, 2, 0.5}", CUBE * [1, 2, 0.5]),
        ("data gain values = {2, 2, 2}\ndata offset values = {\n0,\n\n1, 2}", 2 * CUBE + [0, 1, 2]),
        ("bbl = {1, 0, 1.0}\ndata offset values = {1, 2, 3}", CUBE[..., ::2] + [1, 3]),
        ("major frame offsets = {0, 0}", CUBE / 32767),
    ],
)
def test_calibration(save, lines, expected):
    np.testing.assert_allclose(read_scene(save(lines)).values, expected, 1e-6)
    np.testing.assert_array_equal(read_array(save(lines)), CUBE, strict=True)


def test_bad_bands_go_with_their_wavelengths_and_values(save, caplog):
    scene = read_scene(save("bbl = {1, 0, 1}\nwavelength = {400, 500, 600}", np.float32(CUBE * [1, np.nan, 1])))
    assert scene.wavelengths == (400, 600) and "'bbl'" in caplog.text


@pytest.mark.parametrize("mark", [-9999, np.nan, -3.4028235e38])
def test_ignored_values_take_the_nearest_data(save, caplog, mark):
    flagged, expected = np.float32(CUBE), CUBE.copy()
    flagged[:2, :, :2], flagged[:, 0, 2] = mark, mark
    expected[:2, :, :2], expected[:, 0, 2] = CUBE[2, :, :2], CUBE[:, 1, 2]
    path = save(f"data ignore value = {mark}\ndata gain values = {{2, 2, 2}}", flagged)
    np.testing.assert_array_equal(read_scene(path).values, 2 * expected)
    assert "filling 28 values" in caplog.text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    ("units", "first"), [("", 450), ("Nanometer", 450), ("µm", 0.45), ("Microns", 0.45), ("Ångströms", 4500)]
)
def test_wavelength_units_in_any_encoding(save, caplog, encoding, units, first):
    lines = f"description = {{20 °C}}\nWavelength Units = {units}\nwavelength = {{{first}, {2 * first}, {3 * first}}}"
    assert read_scene(save(lines, encoding=encoding)).wavelengths == pytest.approx((450, 900, 1350))
    assert not caplog.text


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("minor frame offsets = {0, 8}", "minor frame offsets"),
        ("file compression = 1", "file compression"),
        ("lines = 3", "a.img is too long"),
        ("header offset = 2", "a.img is truncated"),
        ("data type = 7", "data type = 7"),
        ("bbl = {1, 0}", "'bbl' has 2 values"),
        ("reflectance scale factor = 0", "scale factor"),
        ("data ignore value = none", "ignore value"),
    ],
)
def test_refusals_name_the_cause(save, lines, message):
    with pytest.raises(InputError, match=message):
        read_scene(save(lines))

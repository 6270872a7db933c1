"""The commands of docs/rasters.md, on generated files."""

import sys

import numpy as np
import pytest
import rasterio

import jcs
import jcs.pipeline.tiling
from jcs.evaluation.metrics import psnr
from jcs.instruments.block.codec import container

TRANSFORM = rasterio.Affine(10, 0, 399960, 0, -10, 5400000)


def write(path, bands, **options):
    count, height, width = bands.shape
    place = {"crs": "EPSG:32632", "transform": TRANSFORM}
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **place, **options) as file:
        file.write(bands)
        file.scales, file.descriptions = [1e-4] * count, [f"B{band}" for band in range(count)]
        file.update_tags(MISSION="test")


@pytest.fixture
def scene(photo, monkeypatch):
    monkeypatch.setattr(jcs.pipeline.tiling, "STREAMED_SIDE", 64)
    large = np.pad(photo, ((0, 110), (0, 151)), "symmetric")
    return np.stack([large, 1 - large])


def round_trip(jcs_command, way="uniform"):
    command, middle, *options = {
        "uniform": ("simulate", "m.h5", "--rate", 0.1),
        "adaptive": ("simulate", "m.h5", "--rate", 0.1, "--adaptive"),
        "compressed": ("compress", "m.jcs", "--bpp", 0.4),
    }[way]
    jcs_command(command, "in.tif", "-o", middle, *options)
    jcs_command("reconstruct", middle, "-o", "out.tif")
    return rasterio.open("out.tif")


@pytest.mark.parametrize("way", ["adaptive", "compressed"])
def test_smaller_files_keep_the_place_the_tags_and_the_gaps(jcs_command, scene, way, monkeypatch):
    monkeypatch.setattr(container, "MAX_TILE_VALUES", 2**15)
    gaps = np.add.outer(np.arange(206), np.arange(247)) < 150
    write("in.tif", bands := np.where(gaps, 0, 1 + 6000 * scene).astype("uint16"), nodata=0)
    with round_trip(jcs_command, way) as out:
        assert (out.crs.to_epsg(), out.transform, out.dtypes, out.nodata) == (32632, TRANSFORM, ("uint16",) * 2, 0)
        assert (out.scales, out.descriptions, out.tags()["MISSION"]) == ((1e-4,) * 2, ("B0", "B1"), "test")
        np.testing.assert_array_equal(out.read_masks() == 0, [gaps] * 2)
        assert psnr(out.read() / 6000, bands / 6000) > 29


@pytest.mark.parametrize("layout", [{}, {"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "lzw"}])
def test_dim_reflectances_in_tiles_match_a_bright_whole_image(jcs_command, scene, layout):
    write("in.tif", np.uint16(np.round(6000 * scene)), **layout)
    truth = scene.transpose(1, 2, 0)
    with round_trip(jcs_command) as out:
        assert (out.crs.to_epsg(), out.transform, out.dtypes) == (32632, TRANSFORM, ("uint16",) * 2)
        assert (out.scales, out.descriptions, out.tags()["MISSION"]) == ((1e-4,) * 2, ("B0", "B1"), "test")
        tiled = out.read().transpose(1, 2, 0) / 6000
    whole = jcs.reconstruct(jcs.simulate(truth), clip=False).clip(0)
    assert psnr(tiled, truth) == pytest.approx(psnr(whole, truth), abs=0.05)
    assert np.abs(tiled - whole).mean((0, 2)).max() < 0.01  # no column stands out as a seam


@pytest.mark.parametrize(("dtype", "nodata"), [("uint16", 0), ("int16", -9999), ("float32", np.nan)])
def test_nodata_stays_nodata_and_data_stays_data(jcs_command, scene, dtype, nodata):
    gaps = np.add.outer(np.arange(206), np.arange(247)) < 150
    bands = np.where(gaps, nodata, 1 + 6000 * scene**3).astype(dtype)
    write("in.tif", bands, nodata=nodata)
    with round_trip(jcs_command) as out:
        np.testing.assert_equal(out.nodata, nodata)
        np.testing.assert_array_equal(out.read_masks() == 0, [gaps] * 2)
        assert np.abs(out.read()[:, ~gaps].astype(float) - bands[:, ~gaps]).mean() < 400


def test_a_cut_file_and_a_missing_extra(jcs_command, scene, tmp_path, monkeypatch):
    write("in.tif", np.uint16(6000 * scene))
    whole = (tmp_path / "in.tif").read_bytes()
    (tmp_path / "cut.tif").write_bytes(whole[: len(whole) // 2])
    assert "truncated" in jcs_command.fails("simulate", "cut.tif", "-o", "m.h5")
    monkeypatch.setitem(sys.modules, "rasterio", None)
    assert ".[geo]" in jcs_command.fails("simulate", "in.tif", "-o", "m.h5")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut.tif", "in.tif"]


def test_an_alpha_band_stays_exact(jcs_command, scene):
    alpha = np.add.outer(np.arange(206), np.arange(247)) > 100
    write("in.tif", np.uint8(255 * np.stack([*scene, scene[0], alpha])), photometric="rgb", alpha="yes")
    with round_trip(jcs_command) as out:
        assert [colour.name for colour in out.colorinterp] == ["red", "green", "blue", "alpha"]
        np.testing.assert_array_equal([out.read(4), out.read_masks(1)], [255 * alpha] * 2)

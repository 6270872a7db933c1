"""Rasters that GDAL wrote keep their bands, their masks and their place."""

import json

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

from jcs.errors import InputError
from jcs.io.geotiff import is_geotiff, open_raster, write_raster
from jcs.io.read import read_array, read_scene

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

BANDS = np.random.default_rng(0).integers(0, 256, (4, 40, 48), np.uint8)
WHOLE = (slice(0, 40), slice(0, 48))
TRANSFORM = rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)
PLACE = {"crs": "EPSG:32613", "transform": TRANSFORM}


def save(path, bands, driver="GTiff", **options):
    with rasterio.open(path, "w", driver, 48, 40, len(bands), dtype=bands.dtype, **options) as file:
        file.write(bands)
    return path


def copy(path, change=lambda values: values):
    with open_raster(path) as raster:
        (values, valid), description = raster.read(WHOLE), json.loads(json.dumps(raster.description()))
    with write_raster(path.with_name("out.tif"), values.shape, raster.dtype, description) as write:
        write(WHOLE, change(values), valid)
    return rasterio.open(path.with_name("out.tif"))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("count", [2, 4])
def test_data_tagged_as_alpha_survives_and_masks_nothing(tmp_path, dtype, count):
    bands = BANDS[:count].astype(dtype)
    path = save(tmp_path / "a.tif", bands, alpha="yes", photometric="rgb" if count == 4 else "minisblack", **PLACE)
    with copy(path) as out:
        np.testing.assert_array_equal(out.read(), bands)
        assert out.read_masks().all()
    np.testing.assert_array_equal(read_array(path), bands.transpose(1, 2, 0))


@pytest.mark.parametrize(("dtype", "opaque"), [("uint8", 255), ("uint16", 65535), ("uint16", 255), ("float32", 255)])
@pytest.mark.parametrize("nodata", [None, 0])
def test_a_real_mask_stays_exact(tmp_path, dtype, opaque, nodata):
    bands = np.stack([*BANDS[:3], opaque * (BANDS[3] > 99)]).astype(dtype)
    path = save(tmp_path / "a.tif", bands, alpha="yes", photometric="rgb", nodata=nodata, **PLACE)
    with copy(path, lambda values: values // 2) as out:
        np.testing.assert_array_equal(out.read(4), bands[3])
        assert out.colorinterp[3].name == "alpha"


def test_a_first_version_description_is_written_as_before(tmp_path):
    with open_raster(save(tmp_path / "a.tif", BANDS, **PLACE)) as raster:
        description = raster.description() | {"masked": True, "colours": ["red", "green", "blue", "alpha"]}
    del description["opaque"]
    is_data = BANDS[3] > 99
    with write_raster(tmp_path / "b.tif", (40, 48, 4), "uint8", description) as write:
        write(WHOLE, BANDS.transpose(1, 2, 0).copy(), np.dstack([is_data] * 3 + [np.ones_like(is_data)]))
    with rasterio.open(tmp_path / "b.tif") as out:
        np.testing.assert_array_equal(out.read(), [*(BANDS[:3] * is_data), 255 * is_data])


@pytest.mark.parametrize(
    ("image", "sidecar"),
    [("a.tif", name) for name in ("a.tfw", "a.TFW", "a.tifw", "a.wld", "a.tif.aux.xml")]
    + [("a.tiff", "a.tfw"), ("a.png", "a.pgw"), ("a.jpg", "a.jgw")],
)
def test_georeferencing_beside_the_file(tmp_path, image, sidecar):
    Image.fromarray(BANDS[0]).save(tmp_path / image)
    (tmp_path / f"{image}.aux.xml").write_text("<PAMDataset><Metadata/></PAMDataset>")
    assert not is_geotiff(tmp_path / image)
    notes = "<PAMDataset><GeoTransform>5e5, 10, 0, 4e6, 0, -10</GeoTransform></PAMDataset>"
    (tmp_path / sidecar).write_text(notes if sidecar.endswith("xml") else "10\n0\n0\n-10\n500005\n3999995\n")
    assert is_geotiff(tmp_path / image)
    with copy(tmp_path / image) as out:
        assert out.transform == TRANSFORM


def test_pages_are_not_dropped(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", BANDS, photometric="minisblack")
    with pytest.raises(InputError, match="several pages"):
        copy(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("name", "options"), [("a.tif", {}), ("a.jp2", {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100})]
)
@pytest.mark.parametrize("place", [{}, PLACE])
def test_twelve_bits(tmp_path, name, options, place):
    counts = 16 * np.uint16(BANDS[:1])
    path = save(tmp_path / name, counts, nbits=12, **options, **place)
    assert is_geotiff(path) == bool(place)
    np.testing.assert_array_equal(read_array(path), counts[0], strict=True)
    np.testing.assert_allclose(read_scene(path).values, counts[0] / 4095, 1e-6)
    with open_raster(path) as raster:
        assert raster.scale == 4095
    with copy(path) as out:
        np.testing.assert_array_equal(out.read(), counts)


def test_a_suffix_gets_only_its_own_driver(tmp_path):
    with pytest.raises(InputError, match="not what its suffix says"):
        read_scene(save(tmp_path / "a.jp2", BANDS))


def test_nodata_is_filled_in_a_scene(tmp_path, caplog):
    bands = np.float32(BANDS[:2])
    bands[:, 0] = -9999
    scene = read_scene(save(tmp_path / "a.tif", bands, nodata=-9999, interleave="band"))
    np.testing.assert_array_equal(scene.values[0], bands[:, 1].T)
    assert "no data" in caplog.text

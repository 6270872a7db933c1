"""Georeferenced TIFFs, read and written a window at a time."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jcs.errors import InputError, import_extra
from jcs.io.atomic import atomic_output
from jcs.io.checks import reading
from jcs.io.paths import TIFF_SUFFIXES

Window = tuple[slice, slice]

MAX_RASTER_VALUES = 2**38
# Pixel scale, tie points, transformation, geo keys, GDAL's nodata, rational polynomials.
GEO_TAGS = (33550, 33922, 34264, 34735, 42113, 50844)
# GDAL's block cache would otherwise grow to a twentieth of the machine's memory.
CACHE_BYTES = 2**26
BAND_FIELDS = ("descriptions", "scales", "offsets", "units")


def is_geotiff(path: Path) -> bool:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return False
    import tifffile

    with reading(path), tifffile.TiffFile(path) as tiff:
        return any(tag in tiff.pages.first.tags for tag in GEO_TAGS)


class RasterReader:
    def __init__(self, path: Path, dataset: Any):
        self.path, self.dataset, self.dtype = path, dataset, dataset.dtypes[0]
        self.shape = (dataset.height, dataset.width, dataset.count)
        self.striped = dataset.block_shapes[0][1] == dataset.width

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The stored values with bands last, and where they are data."""
        bounds = _bounds(window)
        with reading(self.path):
            values, masks = self.dataset.read(window=bounds), self.dataset.read_masks(window=bounds)
        return values.transpose(1, 2, 0), ((masks > 0) & np.isfinite(values)).transpose(1, 2, 0)

    def description(self) -> dict[str, Any]:
        """All that `write_raster` needs besides the values, in a form that JSON can hold."""
        dataset, (points, points_crs) = self.dataset, self.dataset.gcps
        return {name: getattr(dataset, name) for name in BAND_FIELDS} | {
            "crs": (crs := dataset.crs or points_crs) and crs.to_wkt(),
            "transform": None if dataset.transform.is_identity else tuple(dataset.transform)[:6],
            "gcps": [point.asdict() for point in points],
            "rpcs": dataset.rpcs and dataset.rpcs.to_dict(),
            "nodata": dataset.nodata,
            "masked": any(flag.name == "per_dataset" for flag in dataset.mask_flag_enums[0]),
            "colours": [colour.name for colour in dataset.colorinterp],
            "tags": [dataset.tags(band) for band in range(dataset.count + 1)],
        }


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[RasterReader]:
    with _gdal() as rasterio, contextlib.ExitStack() as held:
        with reading(path):
            # Only as a TIFF: GDAL's other drivers can follow a file's contents to other files and hosts.
            dataset = held.enter_context(rasterio.open(path.absolute(), driver="GTiff"))
            if dataset.height * dataset.width * dataset.count > MAX_RASTER_VALUES:
                raise InputError(f"the raster is over the limit of {MAX_RASTER_VALUES:,} values: crop it")
            if dataset.colorinterp[0].name == "palette" or dataset.dtypes[0].startswith("complex"):
                raise InputError("it holds palette indices or complex numbers: convert it to RGB or to magnitudes")
        yield RasterReader(path, dataset)


@contextlib.contextmanager
def write_raster(
    path: Path, shape: tuple[int, int, int], dtype: str, description: dict[str, Any]
) -> Iterator[Callable[[Window, np.ndarray, np.ndarray], None]]:
    """Yields write(window, values, valid). The file appears when the block ends well."""
    with _gdal() as rasterio, atomic_output(path) as temporary:
        profile = dict(zip(("height", "width", "count"), shape, strict=True)) | {
            "crs": description["crs"] and rasterio.crs.CRS.from_wkt(description["crs"]),
            "transform": description["transform"] and rasterio.Affine(*description["transform"]),
            "gcps": [rasterio.control.GroundControlPoint(**point) for point in description["gcps"]],
            "rpcs": description["rpcs"] and rasterio.rpc.RPC(**description["rpcs"]),
            "nodata": description["nodata"],
        }
        layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer", "photometric": "minisblack"}
        with rasterio.open(temporary, "w", driver="GTiff", dtype=dtype, **profile, **layout) as dataset:
            for name in BAND_FIELDS:
                setattr(dataset, name, description[name])
            dataset.colorinterp = [rasterio.enums.ColorInterp[name] for name in description["colours"]]
            for band, tags in enumerate(description["tags"]):  # statistics would be the source's, not ours
                dataset.update_tags(band, **{k: v for k, v in tags.items() if not k.startswith("STATISTICS_")})

            def write(window: Window, values: np.ndarray, valid: np.ndarray) -> None:
                bounds = _bounds(window)
                if "alpha" in description["colours"] and values.dtype.kind == "u":  # it marks data, so it stays exact
                    values[..., description["colours"].index("alpha")] = valid[..., 0] * np.iinfo(values.dtype).max
                dataset.write(with_nodata(values, valid, description["nodata"]).transpose(2, 0, 1), window=bounds)
                if description["masked"]:
                    dataset.write_mask(valid[..., 0], window=bounds)

            yield write


def with_nodata(values: np.ndarray, valid: np.ndarray, nodata: float | None) -> np.ndarray:
    """Mark what is not data, and move data that happens to equal the mark one step off it."""
    if nodata is None:
        return np.where(valid, values, np.nan if values.dtype.kind == "f" else 0)
    mark, direction = np.array(nodata, values.dtype), -1 if nodata > 0 else 1
    beside = np.nextafter(mark, mark.dtype.type(direction)) if values.dtype.kind == "f" else int(mark) + direction
    return np.where(valid, np.where(values == mark, beside, values), mark)


def _bounds(window: Window) -> Any:
    from rasterio.windows import Window as Bounds

    return Bounds.from_slices(*window)


@contextlib.contextmanager
def _gdal() -> Iterator[Any]:
    rasterio = import_extra("rasterio", "geo", "a GeoTIFF")
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES, GDAL_TIFF_INTERNAL_MASK=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        yield rasterio

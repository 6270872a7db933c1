"""Georeferenced rasters, read and written a window at a time through GDAL."""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jcs.errors import InputError, import_extra
from jcs.io.atomic import atomic_output
from jcs.io.checks import check_size, reading
from jcs.io.paths import TIFF_SUFFIXES, world_files
from jcs.io.pictures import grey_if_colourless, opaque_value
from jcs.io.scene import full_range
from jcs.io.stored import StoredArray

Window = tuple[slice, slice]

MAX_RASTER_VALUES = 2**38
# Pixel scale, tie points, transformation, geo keys, GDAL's nodata, rational polynomials.
GEO_TAGS = (33550, 33922, 34264, 34735, 42113, 50844)
# GIS programs also leave an .aux.xml that holds only statistics.
GEO_ELEMENTS = re.compile(rb"<(GeoTransform|SRS|GCPList|GeodataXform|NoDataValue)\b")
# One driver for each suffix: GDAL's others can follow a file's contents to other files and hosts.
DRIVERS = dict.fromkeys(TIFF_SUFFIXES, "GTiff") | {
    ".jp2": "JP2OpenJPEG",
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
}
# GDAL's block cache would otherwise grow to a twentieth of the machine's memory.
CACHE_BYTES = 2**26
BAND_FIELDS = ("descriptions", "scales", "offsets", "units")


def is_geotiff(path: Path) -> bool:
    """Whether this is an image with georeferencing or a nodata value, in the file or beside it."""
    driver, notes = DRIVERS.get(path.suffix.lower()), Path(f"{path}.aux.xml")
    if driver is None or path.is_dir():
        return False
    with reading(path):
        if world_files(path) or notes.is_file() and GEO_ELEMENTS.search(notes.read_bytes()):
            return True
        if driver == "GTiff":
            import tifffile  # a plain TIFF needs no rasterio

            with tifffile.TiffFile(path) as tiff:
                return any(tag in tiff.pages.first.tags for tag in GEO_TAGS)
        if driver == "JP2OpenJPEG":
            with _open(path) as dataset:
                return bool(dataset.crs or dataset.gcps[0] or dataset.rpcs or not dataset.transform.is_identity)
    return False


class RasterReader:
    def __init__(self, path: Path, dataset: Any):
        self.path, self.dataset, self.dtype = path, dataset, dataset.dtypes[0]
        self.shape = (dataset.height, dataset.width, dataset.count)
        self.striped = dataset.block_shapes[0][1] == dataset.width
        self.scale = full_range(np.zeros(0, self.dtype))  # the stored value that stands for 1
        if self.dtype in ("uint8", "uint16") and (bits := dataset.tags(1, "IMAGE_STRUCTURE").get("NBITS")):
            self.scale = 2.0 ** int(bits) - 1
        self.colours = [colour.name for colour in dataset.colorinterp]
        self.alpha, self.opaque = None, None  # the band that is a mask, and its value over data
        if "alpha" in self.colours:
            band = self.colours.index("alpha")
            pieces = (dataset.read(band + 1, window=window) for _, window in dataset.block_windows(band + 1))
            self.opaque = opaque_value(pieces, self.scale)
            self.alpha = band if self.opaque else None
            self.colours = [
                "undefined" if name == "alpha" and index != self.alpha else name
                for index, name in enumerate(self.colours)
            ]
        self.mask_flags = {flag.name for flag in dataset.mask_flag_enums[0]}

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The stored values with bands last, and where they are data."""
        bounds = _bounds(window)
        with reading(self.path):
            values = self.dataset.read(window=bounds)
            valid = np.isfinite(values)
            if "alpha" not in self.mask_flags:  # GDAL would take the band for a mask whatever it holds
                valid &= self.dataset.read_masks(window=bounds) > 0
        if self.alpha is not None:
            valid[self.alpha] = True
            valid &= values[self.alpha] > 0
        return values.transpose(1, 2, 0), valid.transpose(1, 2, 0)

    def description(self) -> dict[str, Any]:
        """All that `write_raster` needs besides the values, in a form that JSON can hold."""
        dataset, (points, points_crs) = self.dataset, self.dataset.gcps
        return {name: getattr(dataset, name) for name in BAND_FIELDS} | {
            "crs": (crs := dataset.crs or points_crs) and crs.to_wkt(),
            "transform": None if dataset.transform.is_identity else tuple(dataset.transform)[:6],
            "gcps": [point.asdict() for point in points],
            "rpcs": dataset.rpcs and dataset.rpcs.to_dict(),
            "nodata": dataset.nodata,
            "masked": self.mask_flags == {"per_dataset"},
            "colours": self.colours,
            "opaque": self.opaque,
            "tags": [dataset.tags(band) for band in range(dataset.count + 1)],
        }


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[RasterReader]:
    with contextlib.ExitStack() as held:
        with reading(path):
            raster = RasterReader(path, held.enter_context(_open(path)))
        yield raster


def read_jpeg2000(path: Path) -> StoredArray:
    with _open(path) as dataset:
        check_size((dataset.height, dataset.width, dataset.count))
        raster = RasterReader(path, dataset)
        pixels = np.delete(dataset.read(), [] if raster.alpha is None else raster.alpha, 0).transpose(1, 2, 0)
    return StoredArray(pixels[..., 0] if pixels.shape[2] == 1 else grey_if_colourless(pixels), 2, scale=raster.scale)


@contextlib.contextmanager
def _open(path: Path) -> Iterator[Any]:
    driver = DRIVERS.get(path.suffix.lower(), "GTiff")
    with _gdal() as rasterio, rasterio.open(path.absolute(), driver=driver) as dataset:
        if dataset.height * dataset.width * dataset.count > MAX_RASTER_VALUES:
            raise InputError(f"the raster is over the limit of {MAX_RASTER_VALUES:,} values: crop it")
        if dataset.colorinterp[0].name == "palette" or dataset.dtypes[0].startswith("complex"):
            raise InputError("it holds palette indices or complex numbers: convert it to RGB or to magnitudes")
        if dataset.subdatasets:
            raise InputError("the raster has several pages, and only the first would be read: save them as bands")
        yield dataset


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
                values = with_nodata(values, valid, description["nodata"])
                if "alpha" in description["colours"]:
                    _restore_alpha(values, valid, description)
                dataset.write(values.transpose(2, 0, 1), window=bounds)
                if description["masked"]:
                    dataset.write_mask(valid[..., 0], window=bounds)

            yield write


def _restore_alpha(values: np.ndarray, valid: np.ndarray, description: dict[str, Any]) -> None:
    """A mask marks data, so it stays exact."""
    band = description["colours"].index("alpha")
    if "opaque" in description:
        values[..., band] = valid[..., band] * description["opaque"]
    elif values.dtype.kind == "u":  # from jcs 0.1.0, which kept the mask with the other bands
        values[..., band] = valid[..., 0] * np.iinfo(values.dtype).max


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
    rasterio = import_extra("rasterio", "geo", "a georeferenced or JPEG 2000 image")
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES, GDAL_TIFF_INTERNAL_MASK=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        warnings.simplefilter("ignore", rasterio.errors.NodataShadowWarning)
        yield rasterio

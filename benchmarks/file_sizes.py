"""Compressed files beside JPEG 2000 (OpenJPEG), counting whole files: their quality, and the time to encode.

python benchmarks/file_sizes.py quality FOLDER...
python benchmarks/file_sizes.py speed PHOTOS
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import rasterio

import jcs
from jcs.data.signals import as_grey
from jcs.data.sources import open_source
from jcs.instruments.block.components import principal_components

RATES = (0.25, 0.5, 1.0)


def psnr(estimate, truth):
    return -10 * np.log10(np.mean((estimate.clip(0, 1) - truth) ** 2))


def openjpeg(counts, bpp, path):
    """A bare 9/7 codestream of (bands, height, width) integers, with no colour transform."""
    bands, height, width = counts.shape
    options = {"QUALITY": 100 * bpp / 8 / counts.itemsize, "CODEC": "J2K", "YCC": "NO", "GMLJP2": "NO", "GeoJP2": "NO"}
    options["RESOLUTIONS"] = 6  # OpenJPEG's own default. GDAL's is fewer for small images, which costs decibels.
    with rasterio.open(path, "w", "JP2OpenJPEG", width, height, bands, dtype=counts.dtype, **options) as file:
        file.write(counts)
    return path.stat().st_size


def jpeg2000(truth, bpp, transform, folder):
    """Its PSNR at exactly this size, from the two files nearest to it. A transform's matrix counts as ours does."""
    channels, mixing, extra = truth.shape[2], np.eye(truth.shape[2]), 0
    centred = truth - (offsets := truth.mean((0, 1)))
    if transform:
        mixing = principal_components(np.tensordot(centred, centred, ((0, 1), (0, 1))))
    scale = 30000 / np.abs(components := centred @ mixing.T).max()
    points = []
    for share in (0.94, 1.0):
        size = openjpeg(np.rint(np.moveaxis(components, 2, 0) * scale).astype(np.int16), share * bpp, folder / "a.j2k")
        with rasterio.open(folder / "a.j2k") as file:
            planes = np.moveaxis(file.read(), 0, 2) / scale
        extra = 2 * channels * np.count_nonzero(planes.any((0, 1))) * transform
        points.append((np.log(8 * (size + extra) / truth.size), psnr(planes @ mixing + offsets, truth)))
    (x0, y0), (x1, y1) = points
    slope = np.clip((y1 - y0) / (x1 - x0), 2, 9) if x1 != x0 else 5
    return y1 + slope * (np.log(bpp) - x1)


def quality(data, folder):
    source = open_source(data, "test")
    scenes = [as_grey(source[index]) for index in range(len(source))]
    scenes = [scene / max(scene.max(), 1e-9) if scene.shape[2] > 1 else scene for scene in scenes]

    def ours(truth, bpp):
        jcs.compress(truth, folder / "a.jcs", bpp=bpp)
        return psnr(np.atleast_3d(jcs.decompress(folder / "a.jcs").values), truth)

    codecs = {"jcs": ours, "JPEG 2000": lambda truth, bpp: jpeg2000(truth, bpp, False, folder)}
    if scenes[0].shape[2] > 1:
        codecs["JPEG 2000 on principal components"] = lambda truth, bpp: jpeg2000(truth, bpp, True, folder)
    for name, codec in codecs.items():
        scores = [np.mean([codec(truth, bpp) for truth in scenes]) for bpp in RATES]
        print(f"| {Path(data).name} | {name} | " + " | ".join(f"{score:.2f}" for score in scores) + " |", flush=True)


def mosaic(data, side):
    """Grey photographs side by side, as 12 bits in 16."""
    source, rng = open_source(data, "test"), np.random.default_rng(0)
    squares = [as_grey(source[index])[:256, :256, 0] for index in range(len(source))]
    rows = [[squares[k] for k in rng.integers(len(squares), size=side // 256)] for _ in range(side // 256)]
    return np.rint(4095 * np.block(rows)).astype(np.uint16)


def speed(data, folder):
    counts, seconds = mosaic(data, 8192), {}
    encoders = {
        "jcs": lambda bpp: jcs.compress(counts, folder / "a.jcs", bpp=bpp),
        "OpenJPEG": lambda bpp: openjpeg(counts[None], bpp, folder / "a.j2k"),
    }
    for _ in range(2):
        for bpp in RATES:
            for name, encode in encoders.items():
                started = time.perf_counter()
                encode(bpp)
                seconds[name, bpp] = min(seconds.get((name, bpp), np.inf), time.perf_counter() - started)
    for name in encoders:
        print(f"| {name} | " + " | ".join(f"{seconds[name, bpp]:.2f} s" for bpp in RATES) + " |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    with tempfile.TemporaryDirectory() as scratch:
        for data in sys.argv[2:]:
            {"quality": quality, "speed": speed}[sys.argv[1]](data, Path(scratch))

"""Every feature through Python and through the command line, with peak memory.

    python benchmarks/interfaces.py [--only block cassi folder raster commands pipeline] [--raster-side 10980]

Each figure comes from a fresh process. "Cold" has an empty compilation cache, and "warm" a full one.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from timing import hardware, print_row, print_titles, product_rate

import jcs
from jcs.data.pipeline import ScenePool, batches
from jcs.data.sources import open_source, sample_path
from jcs.training.experiment import load_experiment

BLOCK_SIZES = {
    "ssmnet-fast": ((64, 64), (256, 256), (481, 321), (1024, 1024), (4096, 4096)),
    "ssmnet": ((256, 256), (809, 809)),
    "tv": ((256, 256), (809, 809)),
    "fista": ((256, 256),),
}
CASSI_SIZES = {"mijun-fast": ((256, 256), (660, 660), (1031, 1277)), "tv": ((256, 256),), "gap-tv": ((256, 256),)}
FROM_PYTHON = """
import sys, time, jcs
measurement, model = jcs.load_measurement("m.h5"), jcs.load(sys.argv[1])
times = []
while len(times) < 2 or len(times) < 6 and sum(times) < 5:
    started = time.perf_counter()
    jcs.reconstruct(measurement, model)
    times.append(time.perf_counter() - started)
print(min(times))
"""
# A child would inherit this process's peak memory, so a small one in between starts it and reports.
MEASURED = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def python(*arguments: object) -> str:
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path("cache").absolute())}
    return subprocess.check_output([sys.executable, *map(str, arguments)], env=environment, text=True)


def command(*arguments: object, program: tuple[str, ...] = ("-m", "jcs")) -> tuple[float, int]:
    """Seconds, and peak memory in MB."""
    seconds, peak = python("-c", MEASURED, *program, *arguments).split()
    return float(seconds), round(int(peak) / (1e6 if sys.platform == "darwin" else 1e3))


def report(name: str, *arguments: object, **how: tuple[str, ...]) -> None:
    (cold, _), (warm, peak) = command(*arguments, **how), command(*arguments, **how)
    print_row(name, "", cold, warm, peak)


def photograph(height: int, width: int) -> np.ndarray:
    pixels = np.asarray(Image.open(sample_path("astronaut")))
    return np.pad(pixels, ((0, height), (0, width), (0, 0)), "symmetric")[:height, :width]


def scene(model: str, height: int, width: int, spectral: bool) -> None:
    picture = photograph(height, width)
    measurement = jcs.simulate(picture, model, bands=28) if spectral else jcs.simulate(picture[..., 1], model)
    jcs.save_measurement("m.h5", measurement)
    arguments = ("reconstruct", "m.h5", "--model", model, "-o", "out.npy", "--force")
    (cold, _), (warm, peak) = command(*arguments), command(*arguments)
    print_row(f"{model}, {measurement.operator.summary}", float(python("-c", FROM_PYTHON, model)), cold, warm, peak)


def folder(count: int, mixed: bool) -> None:
    """Sides of 64 to 600 pixels, or one size of about the same mean area."""
    sizes = np.random.default_rng(0).integers(64, 600, (count, 2)) if mixed else np.full((count, 2), 320)
    Path("photos").mkdir()
    for index, size in enumerate(sizes):
        Image.fromarray(photograph(*size)[..., 1]).save(f"photos/{index}.png")
    images = f"{count} images of {'mixed sizes' if mixed else '320²'}, {sizes.prod(1).sum() / 1e6:.1f} M pixels"
    report(f"simulate, {images}", "simulate", "photos", "-o", "measured", "--force")
    report("reconstruct, those images", "reconstruct", "measured", "-o", "out", "--force")


def raster(length: int, bands: int) -> None:
    import rasterio

    place = {"crs": "EPSG:32632", "transform": rasterio.Affine(10, 0, 0, 0, -10, 0), "tiled": True}
    plane = photograph(length, length)[..., 1].astype(np.uint16) * 24 + 1
    with rasterio.open("in.tif", "w", "GTiff", length, length, bands, dtype="uint16", nodata=0, **place) as file:
        for band in range(bands):
            file.write(np.roll(plane, 37 * band, 1), band + 1)
    for step in (("simulate", "in.tif", "-o", "m.h5"), ("reconstruct", "m.h5", "-o", "out.tif")):
        seconds, peak = command(*step)
        print_row(f"{step[0]}, GeoTIFF of {length}x{length}x{bands}", "", seconds, "", peak)


def commands() -> None:
    Image.fromarray(photograph(256, 256)).save("photo.png")
    np.save("mask.npy", mask := np.random.default_rng(0).random((660, 660)) < 0.5)
    np.save("capture.npy", jcs.simulate(photograph(660, 660), mask=mask, shot_bits=11).y)
    report("python -c 'import jax', for scale", "import jax", program=("-c",))
    report("jcs --help", "--help")
    report("simulate, 256x256x3", "simulate", "photo.png", "-o", "m.h5", "--force")
    report(
        "reconstruct, a bare 660² capture", "reconstruct", "capture.npy", "--mask", "mask.npy", "-o", "c.mat", "--force"
    )
    report("show, that cube", "show", "c.mat", "-o", "c.png", "--force")
    report("calibrate, that capture", "calibrate", "capture.npy", "--mask", "mask.npy")
    report("patterns", "patterns", "-o", "patterns.npy", "--force")
    report(
        "evaluate, two samples, with a report", "evaluate", "--model", "ssmnet-fast", "--report", "r.html", "--force"
    )
    report("demo", "demo", "--force")
    report("doctor", "doctor")


def pipeline() -> None:
    recipe, count = load_experiment("ssmnet"), 400
    pool = ScenePool(open_source("samples"), recipe.instrument.training_signal, grey=True, seed=0)
    stream = iter(batches([pool], recipe.patches, 64, 0, 0, count + 1))
    next(stream)
    started = time.perf_counter()
    seconds = 10_000 / sum(map(len, stream)) * (time.perf_counter() - started)
    print_row("input pipeline, 10,000 augmented patches of 96²", seconds, "", "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", default=["block", "cassi", "folder", "raster", "commands", "pipeline"])
    parser.add_argument("--raster-side", type=int, default=10980)
    parser.add_argument("--raster-bands", type=int, default=2)
    parser.add_argument("--folder-images", type=int, default=100)
    options = parser.parse_args()
    sides = (round(options.raster_side / 10**0.5), options.raster_side)
    jobs = {
        "block": [partial(scene, model, *size, False) for model, sizes in BLOCK_SIZES.items() for size in sizes],
        "cassi": [partial(scene, model, *size, True) for model, sizes in CASSI_SIZES.items() for size in sizes],
        "folder": [partial(folder, options.folder_images, mixed) for mixed in (False, True)],
        "raster": [partial(raster, side, options.raster_bands) for side in sides],
        "commands": [commands],
        "pipeline": [pipeline],
    }
    print(f"{hardware()}; a 2048³ matrix product takes {2048**3 / product_rate():.3f} s.\n")
    print_titles("Job", "Python (s)", "CLI, cold (s)", "CLI, warm (s)", "Peak (MB)")
    for job in (job for name in options.only for job in jobs[name]):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            job()


if __name__ == "__main__":
    main()

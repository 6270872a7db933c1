"""The CASSI tables of docs/models.md.

python benchmarks/cassi.py rigs|views|mask|lights --data CUBES --mask mask.mat [--other CUBES]
python benchmarks/cassi.py real --data FOLDER     a folder of real captures, with their mask.mat
"""

import argparse
import functools
import logging
from pathlib import Path

import numpy as np
from timing import print_row, print_titles

import jcs
from jcs.data.signals import as_cube, resampling_matrix
from jcs.data.sources import open_source
from jcs.evaluation.metrics import psnr
from jcs.instruments.cassi.geometry import STANDARD_WAVELENGTHS
from jcs.instruments.cassi.refinement import held_out_error
from jcs.io.read import read_array

BANDS = np.arange(28)


def cubes(data):
    source = open_source(data, "test")
    return [as_cube(source[index], STANDARD_WAVELENGTHS) for index in range(len(source))]


def score(model, scenes, measure):
    return float(np.mean([psnr(jcs.reconstruct(measure(x), model), x) for x in scenes]))


def rigs(model, scenes, mask, other):
    prism = np.round(70 * np.linspace(0, 1, 28) ** 0.7, 2)
    print_titles("Rig", model, "tv")
    for name, bands, settings in (
        ("28 bands at step 2", 28, {}),
        ("8 bands at step 3", 8, {"step": 3}),
        ("16 bands at step 1", 16, {"step": 1}),
        ("31 bands at step -1.5, up and down", 31, {"step": -1.5, "axis": 0}),
        ("64 bands at step 1", 64, {"step": 1}),
        ("A prism: 28 bands over 70 pixels", 28, {"offsets": prism}),
    ):
        own = [x @ resampling_matrix(np.linspace(0, 1, 28), np.linspace(0, 1, bands)) for x in scenes]
        measure = functools.partial(jcs.simulate, instrument="cassi", mask=mask, bands=bands, **settings)
        print_row(name, *(f"{score(solver, own, measure):.2f}" for solver in (model, "tv")))


def views(model, scenes, mask, other):
    def with_picture(x, channels, response_given):
        """From a camera that is unlike the one we assume, two pixels off."""
        response = np.exp(-(((BANDS[:, None] - [23, 13, 3]) / [5, 6, 4]) ** 2)) @ channels
        picture = np.pad(x @ response, ((2, 0), (0, 2), (0, 0)), "edge")[:-2, 2:]
        side = np.uint8(np.round(255 * picture / picture.max()))
        rig = jcs.Rig(mask=mask, step=2, side_image=side, side_response=response if response_given else None)
        return rig.measurement(jcs.simulate(x, mask=mask).y)

    masks = np.stack([np.rot90(mask, turns) for turns in range(4)])
    print_titles("Measurement", model)
    for name, measure in {
        "One shot": lambda x: jcs.simulate(x, mask=mask),
        "With 11-bit shot noise": lambda x: jcs.simulate(x, mask=mask, shot_bits=11),
        "A random binary mask": lambda x: jcs.simulate(x, instrument="cassi"),
        "Two shots": lambda x: jcs.simulate(x, mask=masks[:2], shots=2),
        "Four shots": lambda x: jcs.simulate(x, mask=masks, shots=4),
        "A grey side picture": lambda x: with_picture(x, np.ones((3, 1)), False),
        "An RGB side picture": lambda x: with_picture(x, np.eye(3), False),
        "The same, with its response given": lambda x: with_picture(x, np.eye(3), True),
    }.items():
        print_row(name, f"{score(model, scenes, measure):.2f}")


def rough_mask(model, scenes, mask, other):
    """Each pixel's transmission is off by 10%. Seven other scenes calibrate it."""
    rough = jcs.Rig(mask=mask * np.random.default_rng(0).normal(1, 0.1, mask.shape), step=2)
    calibrated = jcs.calibrate([jcs.simulate(x, mask=mask).y for x in cubes(other)[:7]], rough).rig.replace(step=2)
    print_titles("Mask", model)
    for name, rig in {"True": rough.replace(mask=mask), "Rough": rough, "Calibrated": calibrated}.items():
        print_row(name, f"{score(model, scenes, lambda x, rig=rig: rig.measurement(jcs.simulate(x, mask=mask).y)):.2f}")


def lights(model, scenes, mask, other):
    """On the middle of the third cube, with the error pooled over the bands."""

    def line(band, width):
        return np.exp(-0.5 * ((BANDS - band) / width) ** 2)

    middle, falloff = np.s_[64:192, 64:192], np.exp(-(np.linspace(-0.6, 0.6, 128) ** 2))
    x, flat = scenes[2][middle], np.full((128, 128, 28), 0.5)
    print_titles("Scene", model, "tv")
    for name, (scene, noise) in {
        "A laser: one band": (x * line(13, 0.2), 0),
        "A filter 3.5 bands wide": (x * line(20, 1.5), 0),
        "A filter 12 bands wide": (x * (abs(BANDS - 13.5) < 6), 0),
        "A lamp with two spikes": (x * (0.3 + 0.7 * line(7, 0.6) + 0.7 * line(17, 0.6)), 0),
        "Two lasers, each on half of the scene": (x * line(np.repeat([5, 22], 64)[:, None], 0.4), 0),
        "A flat field": (flat, 0),
        "A vignetted flat field": (flat * np.outer(falloff, falloff)[..., None], 0),
        "A flat field with noise 0.1": (flat, 0.1),
    }.items():
        measurement = jcs.simulate(np.float32(scene), mask=mask[middle], noise=noise)
        errors = (np.mean((jcs.reconstruct(measurement, solver) - scene) ** 2) for solver in (model, "tv"))
        print_row(name, *(f"{-10 * np.log10(error):.1f}" for error in errors))


def real(model, folder):
    """The error on a tenth of the sensor's pixels, which are held out of the solve."""
    rig = jcs.Rig(mask=folder / "mask.mat")
    print_titles("Capture", model, "tv")
    for path in sorted(set(folder.glob("*.mat")) - {folder / "mask.mat"}):
        capture = rig.measurement(path)
        errors = (
            held_out_error(jcs.estimate_noise(capture, solver), functools.partial(jcs.reconstruct, model=solver))
            for solver in (model, "tv")
        )
        print_row(path.stem, *(f"{error:.2%}" for error in errors))


if __name__ == "__main__":
    tables = {"rigs": rigs, "views": views, "mask": rough_mask, "lights": lights}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=[*tables, "real"])
    for option, default in {"--data": None, "--mask": None, "--other": None, "--model": "mijun-fast"}.items():
        parser.add_argument(option, default=default)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    if options.table == "real":
        real(options.model, Path(options.data))
    else:
        tables[options.table](options.model, cubes(options.data), np.float32(read_array(options.mask)), options.other)

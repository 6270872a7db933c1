"""ssmnet-any against tv, and what it costs.

python benchmarks/single_pixel.py matrices --data Set11     PSNR with matrices that training never drew
python benchmarks/single_pixel.py scenes --data Set11       unusual scenes and operators, on 128² crops
python benchmarks/single_pixel.py real --data block_real    ReconNet's captures: how well 98 patterns predict 11
python benchmarks/single_pixel.py speed                     beside ssmnet-fast, and deepinv if it is installed
python benchmarks/single_pixel.py large                     1024² and a dense 4,096 x 16,384, from the command line
"""

import argparse
import functools
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import scipy
from timing import best_time, hardware, print_row, print_titles

import jcs
from jcs.data.signals import as_grey
from jcs.data.sources import open_source, sample_path
from jcs.evaluation.metrics import psnr
from jcs.io.read import read_array
from jcs.measurement import SceneInfo
from jcs.operators import Operator

Measure = Callable[[np.ndarray], jcs.Measurement]


class Blur(Operator):
    matrix: np.ndarray

    def forward(self, x):
        return jnp.einsum("ui,bijc,vj->buvc", self.matrix, x, self.matrix, precision="highest")


class Holes(Operator):
    mask: np.ndarray

    def forward(self, x):
        return x * self.mask


def signs(rows: int, side: int) -> np.ndarray:
    return np.random.default_rng(2024).choice([-1.0, 1.0], (rows, side**2)) / side


def simulated(**settings) -> Measure:
    return functools.partial(jcs.simulate, **settings)


def through(operator: Operator, noise: float = 0.0) -> Measure:
    def measure(x: np.ndarray) -> jcs.Measurement:
        y = operator.measure(x)
        y = y + np.float32(np.random.default_rng(0).normal(0, noise, y.shape))
        return jcs.Measurement(y, operator.replace(variance=noise**2), SceneInfo(bounds=(0, 1)))

    return measure


def compare(model: str, rows: dict[str, tuple[list[np.ndarray], Measure]]) -> None:
    print_titles("", model, "tv", "Lead (dB)")
    models = jcs.load(model), jcs.load("tv")
    for name, (scenes, measure) in rows.items():
        pairs = [(measure(x), x) for x in scenes]
        ours, tv = (np.mean([psnr(np.atleast_3d(jcs.reconstruct(y, m)), x) for y, x in pairs]) for m in models)
        print_row(name, f"{ours:.2f}", f"{tv:.2f}", f"{ours - tv:+.2f}")


def photographs(data: str) -> list[np.ndarray]:
    source = open_source(data, "test")
    return [as_grey(source[index]) for index in range(len(source))]


def matrices(model: str, data: str) -> None:
    rows = {
        "±1, 32², 0.1": simulated(matrix=signs(102, 32)),
        "Hadamard, cake, 0.1": simulated(basis="hadamard", rate=0.1),
        "Hadamard, cake, 0.25": simulated(basis="hadamard", rate=0.25),
        "±1, 32², 0.01": simulated(matrix=signs(10, 32)),
        "±1, 16², 0.25": simulated(matrix=signs(64, 16)),
        "0/1, 32², 0.5": simulated(matrix=signs(512, 32) > 0),
        "Gaussian, 64², 0.1": simulated(rate=0.1, block_size=64, instrument=jcs.instruments.BlockCameraConfig()),
        "Hadamard, zigzag, 0.1": simulated(basis="hadamard", order="zigzag", rate=0.1),
        "Hadamard, variable, 0.1": simulated(basis="hadamard", order="variable", rate=0.1),
        "Hadamard, sequency, 0.1": simulated(basis="hadamard", order="sequency", rate=0.1),
        "Cosine, zigzag, 0.1": simulated(basis="cosine", order="zigzag", rate=0.1),
        "Cosine, variable, 0.1": simulated(basis="cosine", order="variable", rate=0.1),
    }
    scenes = photographs(data)
    compare(model, {name: (scenes, measure) for name, measure in rows.items()})


def scenes(model: str, data: str) -> None:
    photos, rng = [x[64:192, 64:192] for x in photographs(data)[:4]], np.random.default_rng(0)
    text = as_grey(jcs.read_scene(sample_path("text")))[:128, :128]
    points = (rng.random(text.shape) < 0.002) * rng.uniform(0.5, 1, text.shape)
    beads = scipy.ndimage.gaussian_filter(points, (1.2, 1.2, 0))
    special = {
        "Handwriting": text,
        "Printed text": printed_text(),
        "Sparse spots": np.float32(beads / beads.max()),
        "Single bright pixels": np.float32(points),
        "A hundredth of the brightness": photos[0] / 100,
    }
    blocks, cake = simulated(matrix=signs(102, 32)), simulated(basis="hadamard", rate=0.1)
    blur = Blur(matrix=scipy.ndimage.gaussian_filter1d(np.eye(128, dtype=np.float32), 1.5, 0), shape=text.shape)
    holes = Holes(mask=np.float32(rng.random(text.shape) < 0.3), shape=text.shape)
    rows = {
        "Low light: cake, 0.25, 1 photon": (photos, simulated(basis="hadamard", rate=0.25, photons=1)),
        "Low light: cake, 0.25, 30 photons": (photos, simulated(basis="hadamard", rate=0.25, photons=30)),
        "±1, 0.1, noise 0.05": (photos, simulated(matrix=signs(102, 32), noise=0.05)),
        "Blur of 1.5 pixels": (photos, through(blur)),
        "Blur, noise 0.01": (photos, through(blur, 0.01)),
        "70% of pixels missing": (photos, through(holes)),
        "70% missing, noise 0.05": (photos, through(holes, 0.05)),
    }
    for name, x in special.items():
        rows |= {f"{name}, ±1, 0.1": ([x], blocks), f"{name}, cake, 0.1": ([x], cake)}
    for name in ("Printed text", "Sparse spots", "Single bright pixels"):
        rows[f"{name}, ±1, 0.25"] = ([special[name]], simulated(matrix=signs(256, 32)))
    compare(model, rows)


def printed_text() -> np.ndarray:
    from PIL import Image, ImageDraw

    page = Image.new("L", (128, 128), 235)
    ImageDraw.Draw(page).text(
        (4, 2), "Quick brown\nfoxes jump\nover 17 lazy\ndogs, 2 cats\n& a zebra.", 20, font_size=20
    )
    return np.float32(page)[..., None] / 255


def real(model: str, data: str) -> None:
    matrix, held = read_array(Path(data) / "matrix.mat"), np.arange(109) % 10 == 0
    print_titles("Capture", model, "tv", "Less error")
    for path in sorted(set(Path(data).glob("*.mat")) - {Path(data) / "matrix.mat"}):
        values, errors = read_array(path), []
        for name in (model, "tv"):
            x = jcs.reconstruct(jcs.block_measurement(values[..., ~held], matrix[~held]), name)
            predicted = jcs.simulate(x, matrix=matrix[held]).y[:, :, 0]
            errors.append(float(np.sqrt(np.mean((predicted - values[..., held]) ** 2))))
        print_row(path.stem, *errors, f"{1 - errors[0] / errors[1]:.1%}")


def speed(model: str, data: str) -> None:
    x = as_grey(jcs.read_scene(sample_path("camera")))
    jobs = {
        "ssmnet-fast, 256²": (jcs.simulate(x), "ssmnet-fast"),
        "±1 blocks, 256²": (jcs.simulate(x, matrix=signs(102, 32)), model),
        "Hadamard, 256²": (jcs.simulate(x, basis="hadamard"), model),
        "Cosines, 256²": (jcs.simulate(x, basis="cosine"), model),
        "Hadamard, 128²": (jcs.simulate(x[::2, ::2], basis="hadamard"), model),
    }
    calls = {name: functools.partial(jcs.reconstruct, y, jcs.load(network)) for name, (y, network) in jobs.items()}
    rounds = [{name: best_time(call, 1) for name, call in calls.items()} for _ in range(8)]  # in turn, to be fair
    times = {name: min(times[name] for times in rounds) for name in calls}
    if importlib.util.find_spec("deepinv"):
        times["deepinv's DPIR, 256²"] = best_time(plug_and_play(x), 1)
    print_titles("Job at rate 0.1", "Time (ms)", "Times ssmnet-fast's")
    for name, seconds in times.items():
        print_row(name, 1e3 * seconds, seconds / times["ssmnet-fast, 256²"])


def plug_and_play(x: np.ndarray) -> Callable[[], object]:
    """Eight iterations with a DRUNet, whose weights are random."""
    import deepinv
    import torch

    physics = deepinv.physics.SinglePixelCamera(m=x.size // 10, img_size=(1, *x.shape[:2]), ordering="cake_cutting")
    solver = deepinv.optim.DPIR(sigma=0.01, denoiser=deepinv.models.DRUNet(1, 1, pretrained=None))
    y = physics(torch.tensor(x[None, None, ..., 0]))
    return torch.no_grad()(lambda: solver(y, physics).numpy())


def large(model: str, data: str) -> None:
    x = as_grey(jcs.read_scene(sample_path("camera")))
    matrix = np.random.default_rng(0).integers(0, 2, (4096, 128**2), np.uint8)
    print_titles("Job", "Seconds", "CPU seconds", "Peak memory (MB)", "PSNR")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        huge, small = scipy.ndimage.zoom(x, (4, 4, 1), order=1), x[::2, ::2]
        np.save("1024.npy", jcs.simulate(huge, basis="hadamard").y)
        np.save("dense.npy", np.einsum("mn,n->m", matrix, small.ravel(), dtype=np.float64))
        np.save("matrix.npy", matrix)
        for job, truth in (
            ("1024.npy --basis hadamard --order cake --size 1024 1024", huge),
            ("dense.npy --matrix matrix.npy", small),
        ):
            command = [
                sys.executable,
                "-m",
                "jcs",
                "reconstruct",
                *job.split(),
                "--model",
                model,
                "-o",
                "x.npy",
                "--force",
            ]
            started = time.perf_counter()
            usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
            costs = time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
            print_row(job, *costs, psnr(np.load("x.npy")[..., None], truth))


def main() -> None:
    tables = {table.__name__: table for table in (matrices, scenes, real, speed, large)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--data", default="samples")
    parser.add_argument("--model", default="ssmnet-any")
    options = parser.parse_args()
    print(f"{hardware()}\n")
    tables[options.table](options.model, options.data)


if __name__ == "__main__":
    main()

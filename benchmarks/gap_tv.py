"""gap-tv and tv beside GAP-TV as it is usually written, in NumPy and scikit-image.

python benchmarks/gap_tv.py --data CUBES --mask mask.mat
"""

import argparse
import time

import numpy as np
from skimage.restoration import denoise_tv_chambolle
from timing import hardware, print_row, print_titles

import jcs
from jcs.data.sources import open_source
from jcs.evaluation.metrics import psnr


def numpy_gap_tv(measurement: jcs.Measurement, iterations: int = 100) -> np.ndarray:
    mask, y = np.asarray(measurement.operator.mask)[0], measurement.y
    windows = [np.s_[:, int(offset) : int(offset) + mask.shape[1]] for offset in measurement.operator.offsets]

    def forward(x: np.ndarray) -> np.ndarray:
        capture = np.zeros_like(y)
        for band, window in zip(x, windows, strict=True):
            capture[window] += mask * band
        return capture

    def back_project(capture: np.ndarray) -> np.ndarray:
        capture = capture / light
        return np.stack([mask * capture[window] for window in windows])

    light = np.maximum(forward(np.stack([mask] * len(windows))), 1e-12)
    x, target = back_project(y), y.copy()
    for _ in range(iterations):
        explained = forward(x)
        target += y - explained
        x = denoise_tv_chambolle(x + back_project(target - explained), 0.1, max_num_iter=5, channel_axis=0)
    return np.moveaxis(x, 0, -1).clip(0, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", required=True)
    parser.add_argument("--mask")
    options = parser.parse_args()
    scenes = list(open_source(options.data, "test"))
    measurements = [jcs.simulate(scene, "gap-tv", mask=options.mask) for scene in scenes]
    solvers = {name: lambda m, name=name: jcs.reconstruct(m, name) for name in ("gap-tv", "tv")}
    for solve in solvers.values():
        solve(measurements[0])  # compiles

    print(f"{hardware()}.\n")
    print_titles("Solver", "PSNR (dB)", "Seconds per cube")
    for name, solve in ({"NumPy and scikit-image": numpy_gap_tv} | solvers).items():
        started = time.perf_counter()
        cubes = list(map(solve, measurements))
        seconds = (time.perf_counter() - started) / len(cubes)
        print_row(
            name, f"{np.mean([psnr(x, scene.values) for x, scene in zip(cubes, scenes, strict=True)]):.2f}", seconds
        )


if __name__ == "__main__":
    main()

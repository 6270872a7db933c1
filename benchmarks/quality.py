"""Quality against time, for block sensing at rate 0.1 and for CASSI.

    python benchmarks/quality.py --images Set11 --cubes CUBES --mask mask.mat [-o quality.png]

PSNR is the mean over the set, and the time is one compiled call on a 256² scene. To draw another package's model
beside ours, time it on the same machine and add, for example, --peer cassi NAME SECONDS PSNR.
"""

import argparse
import functools
from pathlib import Path

from matplotlib.figure import Figure
from timing import best_time, hardware, print_row, print_titles

import jcs
from jcs.data.sources import sample_path
from jcs.evaluation.figures import save_figure

MODELS = {"block": ("ssmnet-fast", "ssmnet", "tv", "fista"), "cassi": ("mijun-fast", "tv", "gap-tv")}
TITLES = {"block": "Block sensing at rate 0.1", "cassi": "CASSI"}
TICKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)


def measure(model: str, data: str, **settings: object) -> tuple[str, float, float]:
    measurement = jcs.simulate(jcs.read_scene(sample_path("camera")), model, **settings)
    seconds = best_time(functools.partial(jcs.reconstruct, measurement, jcs.load(model)), 5)
    return model, seconds, jcs.evaluate(model, data, **settings).mean("psnr")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("images", "cubes", "mask"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--peer", nargs=4, action="append", default=[], metavar=("KIND", "NAME", "SECONDS", "PSNR"))
    parser.add_argument("-o", "--output", type=Path)
    options = parser.parse_args()
    sets = {"block": (options.images, {"rate": 0.1}), "cassi": (options.cubes, {"mask": options.mask})}

    print(f"{hardware()}.\n")
    print_titles("Kind", "Model", "256² (ms)", "PSNR (dB)")
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, (kind, (data, settings)) in zip(figure.subplots(1, 2), sets.items(), strict=True):
        ours = [measure(model, data, **settings) for model in MODELS[kind]]
        peers = [(name, float(seconds), float(psnr)) for of, name, seconds, psnr in options.peer if of == kind]
        for points, style in ((ours, "C0o"), (peers, "C1s")):
            for name, seconds, psnr in points:
                print_row(kind, name, 1e3 * seconds, f"{psnr:.2f}")
                axes.semilogx(seconds, psnr, style)
                axes.annotate(name, (seconds, psnr), (0, 7), textcoords="offset points", ha="center")
        axes.set(title=TITLES[kind], xlabel="Seconds for 256²", ylabel="PSNR (dB)")
        axes.set_xticks(TICKS, map(str, TICKS))
        axes.autoscale()
        axes.margins(0.15)
        axes.minorticks_off()
    if options.output:
        save_figure(figure, options.output)


if __name__ == "__main__":
    main()

"""jcs demo"""

import dataclasses
from pathlib import Path

import numpy as np

from jcs.cli import options
from jcs.cli.terminal import say
from jcs.data.signals import as_signal
from jcs.data.sources import sample_path
from jcs.evaluation.figures import save_figure, side_by_side
from jcs.evaluation.metrics import psnr
from jcs.evaluation.preview import preview
from jcs.instruments.cassi.geometry import STANDARD_WAVELENGTHS
from jcs.io.atomic import check_output
from jcs.io.read import read_scene
from jcs.io.scene import Scene
from jcs.pipeline.reconstruction import choose_model, reconstruct
from jcs.pipeline.simulation import simulate


@dataclasses.dataclass(frozen=True)
class Demo:
    """Measure and reconstruct two bundled scenes, and save before-and-after figures."""

    out: Path = Path("demo")
    """The folder for the figures."""
    force: bool = False
    """Replace existing figures."""

    def run(self) -> None:
        block, cassi = self.out / "block.png", self.out / "cassi.png"
        for path in (block, cassi):
            check_output(path, force=self.force)
        _show("camera", None, "Block compressed sensing at rate 0.1", block)
        _show("astronaut", STANDARD_WAVELENGTHS, "CASSI, on a made-up cube: 28 bands from an RGB photograph", cassi)


def _show(sample: str, wavelengths: tuple[float, ...] | None, title: str, path: Path) -> None:
    truth = as_signal(read_scene(sample_path(sample)), wavelengths)
    measurement = simulate(Scene(truth, wavelengths=wavelengths))
    name, model = choose_model(measurement)
    estimate = np.atleast_3d(reconstruct(measurement, model))
    outcome = f"{name}, {psnr(estimate, truth):.1f} dB"
    if measurement.y.ndim > 2:  # each block's first values, as a square
        values = measurement.y.reshape(*measurement.y.shape[:2], -1)[..., :100]
        rows, columns, _ = values.shape
        measured = 0.5 + values.reshape(rows, columns, 10, 10).swapaxes(1, 2).reshape(10 * rows, -1)
    else:
        measured = measurement.y / measurement.y.max()
    pictures = {"Scene": preview(truth, wavelengths), "Measurement": measured, outcome: preview(estimate, wavelengths)}
    save_figure(side_by_side(pictures, title), path)
    say(f"{title}: {outcome}. Wrote {path}")


def main(arguments: list[str]) -> None:
    options.run(Demo, arguments, "demo")

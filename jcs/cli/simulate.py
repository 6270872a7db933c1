"""jcs simulate"""

import dataclasses
from pathlib import Path
from typing import Any

from jcs.cli import batch, common
from jcs.cli.common import Argument, Output, say
from jcs.cli.sensing import Sensing
from jcs.data.signals import is_picture
from jcs.data.sources import find_scenes
from jcs.io.atomic import check_output
from jcs.io.geotiff import is_geotiff
from jcs.io.paths import split_variable
from jcs.io.read import read_scene
from jcs.measurement_file import check_suffix, save_measurement
from jcs.models.loading import load
from jcs.rasters import simulate_raster
from jcs.simulation import simulate


@dataclasses.dataclass(frozen=True)
class Simulate:
    """Measure an image, a cube, a GeoTIFF or a folder of them, and write measurement files."""

    input: Argument
    output: Output
    """An .h5 file, or a folder for a folder of scenes."""
    model: str | None = None
    """Measure with this model's instrument. Default: the best shipped model's."""
    rate: float | None = None
    """Block sensing: measurements a pixel. Default: 0.1."""
    noise: float | None = None
    """Add Gaussian noise of this deviation."""
    sensing: Sensing = Sensing()
    seed: int = 0
    """Fixes the noise."""
    variable: str | None = None
    """The array to read, in a file that holds several."""
    band_axis: int | None = None
    """The axis of a cube's bands, where its shape leaves that open."""
    plugin: Path | None = None
    """A Python file that defines your own model or operator."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        common.run_plugin(self.plugin)
        model = None if self.model is None else load(self.model)
        settings: dict[str, Any] = self.sensing.settings() | {"rate": self.rate, "noise": self.noise}

        def measure(path: Path, output: Path) -> None:
            check_output(output, inputs=[path, self.model, *self.sensing.files], force=self.force)
            check_suffix(output)
            if is_geotiff(path):
                with common.progress(path.name) as show:
                    operator = simulate_raster(path, output, model, seed=self.seed, on_progress=show, **settings)
                return say(f"Wrote {output}: {operator.summary}")
            scene = read_scene(path, variable=self.variable, band_axis=self.band_axis, bands=settings["bands"] or 28)
            measurement = simulate(scene, model, seed=self.seed, **settings)
            save_measurement(output, measurement)
            made_up = is_picture(scene) and measurement.source.wavelengths is not None
            return say(f"Wrote {output}: {measurement.operator.summary}{', of a made-up cube' * made_up}")

        scenes = find_scenes(self.input) if self.input.is_dir() else [self.input]
        if scenes == [self.input]:
            return measure(self.input, self.output)
        scenes = batch.without(scenes, (split_variable(file)[0] for file in self.sensing.files))
        return batch.for_each(batch.outputs_in(self.output, scenes, self.input, lambda _: ".h5"), measure)


def main(arguments: list[str]) -> None:
    common.run(Simulate, arguments, "simulate")

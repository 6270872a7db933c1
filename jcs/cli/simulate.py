"""jcs simulate"""

import dataclasses
from pathlib import Path
from typing import Any

from jcs.cli import batch, instruments, options
from jcs.cli.options import Argument, Output
from jcs.cli.terminal import say
from jcs.data.signals import is_picture
from jcs.io.atomic import Inputs, check_output
from jcs.io.geotiff import is_geotiff
from jcs.io.read import read_scene
from jcs.models.loading import load
from jcs.pipeline.measurement_file import check_suffix, save_measurement
from jcs.pipeline.rasters import simulate_raster
from jcs.pipeline.simulation import simulate


@dataclasses.dataclass(frozen=True)
class Simulate:
    """Measure an image, a cube, a GeoTIFF or a folder of them, and write measurement files."""

    input: Argument
    """An image, a cube, a GeoTIFF or a folder of them."""
    output: Output
    """An .h5 file, or a folder for a folder of scenes."""
    model: str | None = None
    """Measure with this model's instrument. Default: the best shipped model's."""
    instrument: str | None = None
    """block, single-pixel, cassi, or a plugin's. Default: the one that the other options imply."""
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    seed: int = 0
    """Fixes the noise."""
    variable: str | None = None
    """The array to read, in a file that holds several."""
    band_axis: int | None = None
    """The axis of a cube's bands, where its shape leaves that open."""
    plugin: Path | None = None
    """A Python file that defines your own model, operator or instrument."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        model = None if self.model is None else load(self.model)
        settings: dict[str, Any] = self.settings | {"instrument": self.instrument, "seed": self.seed}
        others = [self.model, self.plugin, *instruments.files_among(self.settings)]

        def measure(path: Path, output: Path, inputs: Inputs) -> None:
            check_output(output, inputs=inputs, force=self.force)
            check_suffix(output)
            if is_geotiff(path):
                return say(f"Wrote {output}: {simulate_raster(path, output, model, **settings).summary}")
            scene = read_scene(path, variable=self.variable, band_axis=self.band_axis, bands=settings.get("bands", 28))
            measurement = simulate(scene, model, **settings)
            save_measurement(output, measurement)
            made_up = is_picture(scene) and measurement.source.wavelengths is not None
            return say(f"Wrote {output}: {measurement.operator.summary}{', of a made-up cube' * made_up}")

        batch.for_scenes(self.input, self.output, ".h5", measure, others, self.force)


def main(arguments: list[str]) -> None:
    options.run(Simulate, arguments, "simulate", instruments.simulation_groups(arguments))

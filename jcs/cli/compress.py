"""jcs compress"""

import dataclasses
from pathlib import Path

from jcs.cli import batch, options
from jcs.cli.options import Argument, Output
from jcs.cli.terminal import say
from jcs.io.atomic import Inputs, check_output
from jcs.io.geotiff import is_geotiff
from jcs.io.read import read_scene
from jcs.pipeline.compression import compress


@dataclasses.dataclass(frozen=True)
class Compress:
    """Make a small file of an image, a cube, a GeoTIFF or each in a folder. jcs reconstruct reads it."""

    input: Argument
    """An image, a cube, a GeoTIFF or a folder of them."""
    output: Output
    """A .jcs file, or a folder for a folder of scenes."""
    bpp: float | None = None
    """The most bits per pixel and band, counting the whole file."""
    psnr: float | None = None
    """Or the quality in dB, before the network improves on it."""
    variable: str | None = None
    """The array to read, in a file that holds several."""
    band_axis: int | None = None
    """The axis of a cube's bands, where its shape leaves that open."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        batch.for_scenes(self.input, self.output, ".jcs", self.process, [], self.force)

    def process(self, path: Path, output: Path, inputs: Inputs) -> None:
        check_output(output, inputs=inputs, force=self.force)
        scene = path if is_geotiff(path) else read_scene(path, variable=self.variable, band_axis=self.band_axis)
        bpp = compress(scene, output, bpp=self.bpp, psnr=self.psnr)
        say(f"Wrote {output}: {output.stat().st_size:,} bytes, {bpp:.3g} bits per pixel and band")


def main(arguments: list[str]) -> None:
    options.run(Compress, arguments, "compress")

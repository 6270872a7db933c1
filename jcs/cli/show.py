"""jcs show"""

import dataclasses
from typing import Annotated

import tyro

from jcs.cli import options
from jcs.cli.options import Argument, Output
from jcs.cli.terminal import complain, say
from jcs.errors import InputError
from jcs.evaluation.display import Display
from jcs.evaluation.page import scene_page
from jcs.io.atomic import check_output, write_text
from jcs.io.read import read_scene
from jcs.io.scene import Scene
from jcs.io.values import Values, is_file, read_values


@dataclasses.dataclass(frozen=True)
class Show:
    """Draw an image or a cube: every band on one scale, the colour picture, and the spectra at some points."""

    input: Argument
    """An image, a cube, or a folder of bands."""
    output: Output
    """A .png or .pdf figure, or an .html page to explore."""
    point: Annotated[tuple[tuple[int, int], ...], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="ROW COLUMN")] = ()
    """Plot the spectrum here, counting from 0 at the top left. Default: a few distinct ones."""
    wavelengths: Values = None
    """The band centres in nm. Default: the file's."""
    variable: str | None = None
    """The array to read, in a file that holds several."""
    band_axis: int | None = None
    """The axis of a cube's bands, where its shape leaves that open."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        suffix = self.output.suffix.lower()
        if suffix not in (".png", ".pdf", ".html"):
            raise InputError(f"{self.output}: cannot draw in this format: name a .png, .pdf or .html file")
        inputs = [self.input, str(self.wavelengths) if is_file(self.wavelengths) else None]
        check_output(self.output, inputs=inputs, force=self.force)
        display = Display.from_scene(self.scene(), self.point)
        if suffix == ".html":
            write_text(self.output, scene_page(display, self.input.resolve().name))
        else:
            from jcs.evaluation.figures import save_figure, scene_figure  # Matplotlib is slow to import

            save_figure(scene_figure(display), self.output)

        bands, (low, high) = display.values.shape[2], display.limits
        say(f"Wrote {self.output}: {bands} band{'s' * (bands > 1)}, stretched over {low:.5g} to {high:.5g}")
        if display.points and not self.point:
            say("Chose " + " ".join(f"--point {row} {column}" for row, column in display.points))
        if display.wavelengths is None and bands > 1 and not display.is_rgb:
            complain("the file has no wavelengths, so bands are numbered and colours false: pass --wavelengths", "note")

    def scene(self) -> Scene:
        if self.wavelengths is None:
            return read_scene(self.input, variable=self.variable, band_axis=self.band_axis)
        centres = tuple(read_values(self.wavelengths, (1,)).astype(float).tolist())
        scene = read_scene(self.input, variable=self.variable, band_axis=self.band_axis, bands=len(centres))
        if len(centres) != scene.channels:
            raise InputError(f"--wavelengths has {len(centres)} values for {scene.channels} bands: give one for each")
        return scene.replace(wavelengths=centres)


def main(arguments: list[str]) -> None:
    options.run(Show, arguments, "show")

"""jcs patterns"""

import dataclasses

from jcs.cli import options
from jcs.cli.options import Output
from jcs.cli.terminal import say
from jcs.errors import InputError
from jcs.instruments.block.patterns import mirror_patterns
from jcs.instruments.single_pixel.bases import Basis
from jcs.instruments.single_pixel.camera import SinglePixelConfig
from jcs.instruments.single_pixel.operator import Readout
from jcs.instruments.single_pixel.pages import write_pages
from jcs.io.atomic import check_output
from jcs.io.write import write_array
from jcs.models.loading import load


@dataclasses.dataclass(frozen=True)
class Patterns:
    """Write pages for a micromirror device, positive and negative in turn: a basis, or a network's matrix."""

    output: Output
    """A .tif or .npy file; for a network's matrix also .mat, .h5 or .csv."""
    basis: Basis | None = None
    """Patterns over the whole image, for a single-pixel camera."""
    order: str | None = None
    """Theirs: cake (the default), zigzag, variable, sequency, natural, or a file that lists them."""
    size: tuple[int, int] | None = None
    """The image's height and width."""
    readout: Readout | None = None
    """positive leaves the negative pages out."""
    scale: int | None = None
    """Mirrors along each side of a pixel."""
    model: str | None = None
    """With no --basis: the network whose matrix it is. Default: ssmnet-fast."""
    rate: float | None = None
    """Patterns per pixel. Default: the model's, 0.1, or all that the order's file lists."""
    bits: int | None = None
    """The device's grey depth. For a basis, 1 (the default) or 8; for a network, from 6 to 16 (default: 8)."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        check_output(self.output, inputs=[self.model, self.order], force=self.force)
        say(f"Wrote {self.output}: {self.write_matrix() if self.basis is None else self.write_basis()}")

    def write_basis(self) -> str:
        if self.model is not None:
            raise InputError("--model and --basis are two sources of patterns: leave one out")
        if self.size is None:
            raise InputError("--basis needs the image's size: pass --size HEIGHT WIDTH")
        given = {name: getattr(self, name) for name in ("basis", "order", "rate", "readout")}
        config = SinglePixelConfig(**{name: value for name, value in given.items() if value is not None})
        operator = config.build(None).operator((*self.size, 1))
        scale, bits = (1 if value is None else value for value in (self.scale, self.bits))
        count, height, width = write_pages(self.output, operator, scale, bits)
        return f"{count} pages of {height}x{width}: {config.basis} patterns, order {config.order}"

    def write_matrix(self) -> str:
        for name in ("order", "size", "readout", "scale"):
            if getattr(self, name) is not None:
                raise InputError(f"--{name} is for a single-pixel camera: pass --basis hadamard or cosine too")
        name, bits = self.model or "ssmnet-fast", 8 if self.bits is None else self.bits
        camera = load(name).instrument
        if camera is None or not hasattr(type(camera), "matrix"):
            raise InputError(f"{name} has no patterns of its own: name a network for a block camera, or pass --basis")
        camera = camera if self.rate is None else camera.changed(rate=self.rate)
        patterns = mirror_patterns(camera.matrix, bits)  # type: ignore[attr-defined]
        write_array(self.output, patterns, "patterns")
        count, side, _ = patterns.shape
        return f"{count // 2} pairs of {side}x{side} patterns, {bits} bits deep"


def main(arguments: list[str]) -> None:
    options.run(Patterns, arguments, "patterns")

"""jcs patterns"""

import dataclasses

from jcs.cli import options
from jcs.cli.options import Output
from jcs.cli.terminal import say
from jcs.errors import InputError
from jcs.instruments.block.patterns import mirror_patterns
from jcs.io.atomic import check_output
from jcs.io.write import write_array
from jcs.models.loading import load


@dataclasses.dataclass(frozen=True)
class Patterns:
    """Export a network's matrix for a micromirror device: each row as a positive and a negative pattern."""

    output: Output
    """A .npy, .mat, .h5, .tif or .csv file. Give it to jcs reconstruct as --matrix."""
    model: str = "ssmnet-fast"
    """The network whose matrix it is."""
    rate: float | None = None
    """Pairs of patterns per pixel. Default: the model's."""
    bits: int = 8
    """The device's grey depth, from 6 to 16."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        check_output(self.output, inputs=[self.model], force=self.force)
        if (camera := load(self.model).instrument) is None:
            raise InputError(f"{self.model} has no patterns of its own: name a network")
        if "rate" not in camera.config.options():
            raise InputError(f"{self.model} is not for a block camera, so it has no patterns")
        camera = camera if self.rate is None else camera.changed(rate=self.rate)
        patterns = mirror_patterns(camera.matrix, self.bits)  # type: ignore[attr-defined]
        write_array(self.output, patterns, "patterns")
        count, side, _ = patterns.shape
        say(f"Wrote {self.output}: {count // 2} pairs of {side}x{side} patterns, {self.bits} bits deep")


def main(arguments: list[str]) -> None:
    options.run(Patterns, arguments, "patterns")

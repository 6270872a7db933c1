"""jcs patterns"""

import dataclasses

from jcs.cli import common
from jcs.cli.common import Output
from jcs.io.atomic import check_output
from jcs.io.write import write_array
from jcs.lab.block_camera import mirror_patterns


@dataclasses.dataclass(frozen=True)
class Patterns:
    """Export a network's matrix for a micromirror device: each row as a positive and a negative pattern."""

    output: Output
    """A .npy, .mat, .h5, .tif or .csv file. Give it to jcs reconstruct as --matrix."""
    model: str = "ssmnet-fast"
    rate: float | None = None
    """Pairs of patterns a pixel. Default: the model's."""
    bits: int = 8
    """The device's grey depth, from 6 to 16."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        check_output(self.output, inputs=[self.model], force=self.force)
        patterns = mirror_patterns(self.model, self.rate, self.bits)
        write_array(self.output, patterns, "patterns")
        count, side, _ = patterns.shape
        common.say(f"Wrote {self.output}: {count // 2} pairs of {side}x{side} patterns, {self.bits} bits deep")


def main(arguments: list[str]) -> None:
    common.run(Patterns, arguments, "patterns")

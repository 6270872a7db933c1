"""jcs export"""

import dataclasses
from pathlib import Path

from jcs.cli import options
from jcs.cli.options import Argument, Output
from jcs.cli.terminal import say
from jcs.io.atomic import check_output
from jcs.models.loading import load, save


@dataclasses.dataclass(frozen=True)
class Export:
    """Write the weights that scored best on validation as one model file."""

    run_dir: Argument
    """A run folder, or a model file."""
    output: Output
    """A .safetensors file."""
    half: bool = False
    """About halve the file: kernels become float16, and a matrix learned for all rates gets 8 bits."""
    plugin: Path | None = None
    """A Python file that defines your own model, operator or instrument."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        check_output(self.output, inputs=[self.run_dir, self.run_dir / "run.json", self.plugin], force=self.force)
        model = load(str(self.run_dir))
        save(model, self.output, half=self.half)
        say(f"Wrote {self.output}: {model.config.kind}, {model.parameter_count():,} parameters")


def main(arguments: list[str]) -> None:
    options.run_plugin(arguments)
    options.run(Export, arguments, "export")

"""jcs import-mijun"""

import dataclasses

from jcs.cli import options
from jcs.cli.options import Argument, Output
from jcs.cli.terminal import say
from jcs.io.atomic import check_output
from jcs.models.loading import save
from jcs.models.mijun.importing import import_mijun


@dataclasses.dataclass(frozen=True)
class ImportMiJUN:
    """Turn the MiJUN authors' checkpoint (.pth), or its state dict as .npz, into a model file."""

    checkpoint: Argument
    """A .pth or .npz file."""
    output: Output
    """A .safetensors file."""
    stages: int = 5
    """How many stages it was trained with. They share their weights, so the file does not say."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        check_output(self.output, inputs=[self.checkpoint], force=self.force)
        model, averaged = import_mijun(self.checkpoint, self.stages)
        save(model, self.output)
        say(f"Wrote {self.output}: MiJUN with {self.stages} stages, from the {'EMA' if averaged else 'plain'} weights")


def main(arguments: list[str]) -> None:
    options.run(ImportMiJUN, arguments, "import-mijun")

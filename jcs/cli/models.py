"""jcs models"""

import dataclasses

from jcs.cli import options
from jcs.cli.terminal import say
from jcs.models.loading import SHIPPED, SOLVERS, load


@dataclasses.dataclass(frozen=True)
class Models:
    """List the shipped models and the classical solvers."""

    def run(self) -> None:
        for name, summary in SHIPPED.items():
            say(f"{name:13}{summary}; {load(name).parameter_count():,} parameters")
        for name, solver in SOLVERS.items():
            say(f"{name:13}{solver.summary}; no weights")


def main(arguments: list[str]) -> None:
    options.run(Models, arguments, "models")

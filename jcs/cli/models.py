"""jcs models"""

import dataclasses

from jcs.cli import common
from jcs.models.loading import SHIPPED, SOLVERS, load


@dataclasses.dataclass(frozen=True)
class Models:
    """List the shipped models and the classical solvers."""

    def run(self) -> None:
        for name, summary in SHIPPED.items():
            common.say(f"{name:13}{summary}; {load(name).parameter_count():,} parameters")
        for name, solver in SOLVERS.items():
            common.say(f"{name:13}{solver.summary}; no weights")


def main(arguments: list[str]) -> None:
    common.run(Models, arguments, "models")

"""What the solvers share."""

from typing import ClassVar

from jcs.config import Config
from jcs.models.base import Model


class SolverConfig(Config):
    """The constants of a model with no weights."""


class Solver(Model):
    """A model with no weights and no instrument of its own. Its constants suit one exposure."""

    summary: ClassVar[str]
    exposure = 0.8

    def __init__(self, config: SolverConfig):
        super().__init__(config, None)

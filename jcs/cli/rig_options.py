"""The options that describe a CASSI rig, shared by reconstruct and calibrate."""

import dataclasses
import functools
from pathlib import Path
from typing import Annotated

import tyro

from jcs.lab.rig import Rig


@dataclasses.dataclass(frozen=True)
class RigOptions:
    rig_file: Annotated[Path | None, tyro.conf.arg(name="rig")] = None
    """A TOML file with the CASSI options below; those given here win."""
    cassi: Rig = Rig()
    variable: str | None = None
    """The capture's array, in a file that holds several. For other files, write FILE:NAME."""

    @functools.cached_property
    def rig(self) -> Rig:
        return self.cassi if self.rig_file is None else Rig.load(self.rig_file).replace(**self.cassi.given)

    def capture(self, path: Path) -> Path:
        return path if self.variable is None else Path(f"{path}:{self.variable}")

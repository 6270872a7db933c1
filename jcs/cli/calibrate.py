"""jcs calibrate"""

import dataclasses
from pathlib import Path
from typing import Annotated

import tyro

from jcs.cli import common
from jcs.cli.common import say
from jcs.cli.rig_options import RigOptions
from jcs.errors import InputError
from jcs.io.atomic import check_output
from jcs.lab.calibration import NEUTRAL, calibrate


@dataclasses.dataclass(frozen=True)
class Calibrate:
    """Find a CASSI mask's offset and mirroring, and the dispersion's direction, from captures."""

    captures: tyro.conf.Positional[tuple[Path, ...]]
    output: Annotated[Path | None, tyro.conf.arg(aliases=["-o"])] = None
    """Write the rig to this TOML file, for jcs reconstruct --rig."""
    lab: RigOptions = RigOptions()
    bluish: bool = False
    """The scene is bluer than white. Otherwise it is taken to be redder, which settles the direction."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        if not self.captures:
            raise InputError("name a capture: jcs calibrate CAPTURE --mask MASK")
        if self.output is not None:
            inputs = [*self.captures, self.lab.rig_file, *self.lab.rig.files.values()]
            check_output(self.output, inputs=inputs, force=self.force)
        found = calibrate([self.lab.capture(path) for path in self.captures], self.lab.rig, bluish=self.bluish)
        rig = found.rig
        down, across = rig.mask_offset or (0, 0)
        options = [f"--mask-flip {rig.mask_flip}"] * bool(rig.mask_flip) + [f"--mask-offset {down:g} {across:g}"]
        options += [f"--mask-blur {rig.mask_blur:g}"] if rig.mask_blur else []
        state = "needs" if rig.mask_flip or down or across or rig.mask_blur else "is aligned:"
        say(f"The mask {state} {' '.join(options)} (it fits {found.strength:.0f} times better than by chance)")
        if found.tilt is not None and rig.step is not None:
            if abs(found.tilt) <= NEUTRAL:
                say(f"The scene is too white to show the direction, so --step {rig.step:g} stays: capture a red object")
            else:
                direction, colour = "reversed" if rig.step < 0 else "forward", "bluer" if self.bluish else "redder"
                say(f"The dispersion is {direction}: --step {rig.step:g}, if the scene is {colour} than white")
        if self.output is not None:
            rig.save(self.output)
            say(f"Wrote {self.output}")


def main(arguments: list[str]) -> None:
    common.run(Calibrate, arguments, "calibrate")

"""jcs calibrate"""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import tyro

from jcs.cli import options
from jcs.cli.terminal import say
from jcs.errors import InputError
from jcs.instruments.cassi.calibration import NEUTRAL, calibrate
from jcs.instruments.cassi.rig import Rig
from jcs.io.atomic import check_output
from jcs.io.paths import with_variable


@dataclasses.dataclass(frozen=True)
class Calibrate:
    """Find a CASSI mask's offset and mirroring, and the dispersion's direction, from captures."""

    captures: tyro.conf.Positional[tuple[Path, ...]]
    """One or more bare captures."""
    output: Annotated[Path | None, tyro.conf.arg(aliases=["-o"])] = None
    """Write the rig to this TOML file, for jcs reconstruct --rig."""
    rig: Path | None = None
    """A TOML file with the rig's options; those given here win."""
    variable: str | None = None
    """The capture's array, in a file that holds several. For other files, write FILE:NAME."""
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    bluish: bool = False
    """The scene is bluer than white. Otherwise it is taken to be redder, which settles the direction."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        if not self.captures:
            raise InputError("name a capture: jcs calibrate CAPTURE --mask MASK")
        rig = Rig(**self.settings) if self.rig is None else Rig.load(self.rig).replace(**self.settings)
        if self.output is not None:
            check_output(self.output, inputs=[*self.captures, self.rig, *rig.files.values()], force=self.force)
        found = calibrate([with_variable(path, self.variable) for path in self.captures], rig, bluish=self.bluish)
        rig = found.rig
        down, across = rig.mask_offset or (0, 0)
        flags = [f"--mask-flip {rig.mask_flip}"] * bool(rig.mask_flip) + [f"--mask-offset {down:g} {across:g}"]
        flags += [f"--mask-blur {rig.mask_blur:g}"] if rig.mask_blur else []
        flags += [f"--mask-open {rig.mask_open}"] if rig.mask_open else []
        state = "needs" if rig.mask_flip or down or across or len(flags) > 1 else "is aligned:"
        say(f"The mask {state} {' '.join(flags)} (it fits {found.strength:.0f} times better than by chance)")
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
    options.run(Calibrate, arguments, "calibrate", {"rig": dict.fromkeys(Rig.field_types(), Rig)})

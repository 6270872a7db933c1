"""jcs calibrate"""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import tyro

from jcs.cli import options
from jcs.cli.terminal import say
from jcs.errors import InputError
from jcs.instruments.cassi.calibration import NEUTRAL
from jcs.instruments.cassi.rig import Rig, mask_beside
from jcs.io.atomic import check_output
from jcs.io.paths import with_variable
from jcs.pipeline.calibration import calibrate


@dataclasses.dataclass(frozen=True)
class Calibrate:
    """Find a CASSI mask's offset and the dispersion's direction. Several captures refine the mask."""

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
    reference: Path | None = None
    """A capture under a laser or a narrow filter, which settles the direction for certain."""
    reference_nm: float | None = None
    """Its wavelength."""
    force: bool = False
    """Replace existing output."""

    def run(self) -> None:
        if not self.captures:
            raise InputError("name a capture: jcs calibrate CAPTURE --mask MASK")
        rig = Rig(**self.settings) if self.rig is None else Rig.load(self.rig).replace(**self.settings)
        inputs = [*self.captures, self.reference, self.rig, *rig.files.values()]
        if self.output is not None:
            for path in [self.output, mask_beside(self.output)][: len(self.captures)]:
                check_output(path, inputs=inputs, force=self.force)
        captures = [with_variable(path, self.variable) for path in self.captures]
        found = calibrate(captures, rig, bluish=self.bluish, reference=self.reference, reference_nm=self.reference_nm)
        rig = found.aligned or found.rig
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
        if self.reference is not None:
            say(f"The reference shows the direction: --step {rig.step:g}")
        if found.aligned is not None:
            say(f"A refined mask predicts a capture that it was not fitted to with {found.gain:.1%} less error")
        elif found.gain is not None:
            say("Refining the mask did not help on a capture that was left out, so the given one stays")
        if self.output is not None:
            found.rig.save(self.output)
            say(f"Wrote {self.output}" + (f" and {mask_beside(self.output).name}" if found.aligned else ""))


def main(arguments: list[str]) -> None:
    options.run(Calibrate, arguments, "calibrate", {"rig": dict.fromkeys(Rig.field_types(), Rig)})

"""Setting a rig right from its own captures."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jcs.errors import InputError
from jcs.lab.alignment import REACH, align
from jcs.lab.geometry import FLIPPED_AXES
from jcs.lab.rig import Rig
from jcs.lab.values import Values
from jcs.measurement import Measurement
from jcs.operators import CassiOperator
from jcs.operators.cassi import rough_estimate
from jcs.operators.spectral_basis import smooth_spectra

# A smaller scene has too little grain to tell a wrong mask from a right one.
SMALLEST_SIDE = 48
# A scene with less tilt than this is too white to overrule the direction given.
NEUTRAL = 0.07


@dataclasses.dataclass(frozen=True)
class Calibration:
    rig: Rig
    strength: float  # how much better the mask fits than by chance
    tilt: float | None  # how much redder than white the scenes come out; None if the direction was given


def calibrate(captures: Sequence[Values], rig: Rig, *, bluish: bool = False) -> Calibration:
    """Find the mask's mirroring, offset and blur, and the direction of the dispersion, from one or more captures.

    Evenly spaced bands give the very same capture in either order, so the direction can only come from the
    scene: it is taken to be redder than white, as most are, unless it is said to be `bluish`.
    """
    rig = rig.replace(mask_offset=None, mask_flip=None, mask_blur=0.0)
    probe = rig.replace(noise=0.0)
    candidates = {
        flip: [align(probe.replace(mask_flip=flip).measurement(c)) for c in captures] for flip in FLIPPED_AXES
    }
    flip = max(candidates, key=lambda flip: sum(found.strength for found in candidates[flip]))
    best = max(candidates[flip], key=lambda found: found.strength)
    if not best.found:
        raise InputError(
            f"this mask is nowhere within {REACH} pixels in the capture: check the files, --step and --bands"
        )
    down, across = np.add(best.offset, best.fraction).round(1).tolist()
    rig = rig.replace(mask_flip=flip, mask_offset=(down, across), mask_blur=best.blur)

    measurements = [rig.replace(noise=0.0).measurement(capture) for capture in captures]
    geometry, mask = rig.geometry(measurements[0].y.shape)
    if geometry.offsets is not None or mask.shape[2] > 1:
        return Calibration(rig, best.strength, None)
    tilt = float(np.mean(list(map(_red_tilt, measurements))))
    direction = -1 if abs(tilt) > NEUTRAL and (tilt > 0) == bluish else 1
    rig = rig.replace(step=direction * geometry.step, bands=geometry.bands, axis=geometry.axis)
    return Calibration(rig, best.strength, direction * tilt)


def misfit(measurement: Measurement) -> str | None:
    """What is wrong, if a CASSI capture does not fit its mask."""
    if min(measurement.operator.shape[:2]) < SMALLEST_SIDE or not np.any(measurement.y):
        return None
    found = align(measurement)
    if not found.found:
        return "the capture does not fit the mask: check the files and --step, or run jcs calibrate"
    if found.misplaced:
        return f"the capture does not fit the mask, which is off by {found.offset} pixels: run jcs calibrate"
    return None


def _red_tilt(measurement: Measurement) -> float:
    """The slope of a lit patch's spectrum relative to its level, averaged over the patches."""
    operator = measurement.operator
    assert isinstance(operator, CassiOperator)
    cube = np.asarray(rough_estimate(operator, operator.fill_holes(measurement.y[None])))[0]
    side = min(16, *cube.shape[:2])
    rows, columns, bands = len(cube) // side, cube.shape[1] // side, cube.shape[2]
    spectra = cube[: rows * side, : columns * side].reshape(rows, side, columns, side, bands).mean((1, 3))
    level, *waves = smooth_spectra(bands, 4) @ spectra.reshape(-1, bands).T
    blueness = np.array([1, 0, 2])[: len(waves)] @ waves  # natural spectra rise most steeply towards their red end
    lit = level > 0.3 * level.mean()
    return float(-np.mean(blueness[lit] / level[lit]))

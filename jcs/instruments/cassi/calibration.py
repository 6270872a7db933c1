"""Setting a rig right from its own captures."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jcs.errors import InputError
from jcs.instruments.cassi.alignment import REACH
from jcs.instruments.cassi.masks import FLIPPED_AXES
from jcs.instruments.cassi.operator import CassiOperator
from jcs.instruments.cassi.rig import Rig
from jcs.instruments.cassi.spectral_basis import smooth_spectra
from jcs.io.values import Values
from jcs.jit import jit
from jcs.progress import track

# A scene with less tilt than this is too white to overrule the direction given.
NEUTRAL = 0.07


@dataclasses.dataclass(frozen=True)
class Calibration:
    rig: Rig
    strength: float  # how much better the mask fits than by chance
    tilt: float | None  # how much redder than white the scenes come out; None if the direction was given


def calibrate(captures: Sequence[Values], rig: Rig, *, bluish: bool = False) -> Calibration:
    """Find the mask's mirroring, offset and blur, and the direction of the dispersion.

    Evenly spaced bands give the very same capture in either order, so the direction can only come from the scene.

    Args:
        captures: Files or arrays, one or more.
        rig: What is known already: the mask at least.
        bluish: The scenes are bluer than white. Otherwise they are taken to be redder, as most are.

    >>> import jcs
    >>> mask = np.random.default_rng(0).random((64, 64)) < 0.5
    >>> capture = jcs.simulate(np.ones((64, 64, 28)), mask=np.roll(mask, 2, 0)).y
    >>> calibrate([capture], Rig(mask=mask)).rig.mask_offset
    (2.0, 0.0)
    """
    rig = rig.changed(mask_offset=None, mask_flip=None, mask_blur=0.0)
    shots = [(y[0], variance[0]) for y, variance in map(rig.corrected, captures)]
    candidates = {
        flip: [rig.changed(mask_flip=flip).alignment(*shot) for shot in shots]
        for flip in track(list(FLIPPED_AXES), "aligning the mask")
    }
    flip = max(candidates, key=lambda flip: sum(found.strength for found in candidates[flip]))
    best = max(candidates[flip], key=lambda found: found.strength)
    if not best.found:
        raise InputError(
            f"this mask is nowhere within {REACH} pixels in the capture: check the files, --step and --bands"
        )
    down, across = np.add(best.offset, best.fraction).round(1).tolist()
    rig = rig.changed(mask_flip=flip, mask_offset=(down, across), mask_blur=best.blur)
    if best.inverted:
        rig = rig.changed(mask_open="bright" if rig.mask_open == "dark" else "dark")

    geometry, masks = rig.geometry(shots[0][0].shape)
    if rig.offsets is not None or masks.shape[3] > 1:
        return Calibration(rig, best.strength, None)
    operator = rig.shots_for(shots[0][0].shape)[1][0]
    tilt = float(np.mean([_red_tilt(y, operator.replace(variance=variance)) for y, variance in shots]))
    direction = -1 if abs(tilt) > NEUTRAL and (tilt > 0) == bluish else 1
    rig = rig.changed(step=direction * geometry.step, bands=geometry.bands, axis=geometry.axis)
    return Calibration(rig, best.strength, direction * tilt)


def _red_tilt(y: np.ndarray, operator: CassiOperator) -> float:
    """The slope of a lit patch's spectrum relative to its level, averaged over the patches."""
    cube = np.asarray(_rough_estimate(operator, y[None] / (np.abs(y).max() or 1)))[0]
    side = min(16, *cube.shape[:2])
    rows, columns, bands = len(cube) // side, cube.shape[1] // side, cube.shape[2]
    spectra = cube[: rows * side, : columns * side].reshape(rows, side, columns, side, bands).mean((1, 3))
    level, *waves = smooth_spectra(bands, 4) @ spectra.reshape(-1, bands).T
    blueness = np.array([1, 0, 2])[: len(waves)] @ waves  # natural spectra rise most steeply towards their red end
    lit = level > 0.3 * level.mean()
    return float(-np.mean(blueness[lit] / level[lit]))


_rough_estimate = jit(CassiOperator.rough_estimate)

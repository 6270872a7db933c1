"""Setting a rig right from its own captures."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jcs.errors import InputError
from jcs.instruments.cassi.alignment import REACH
from jcs.instruments.cassi.masks import COUNTS_ABOVE, FLIPPED_AXES
from jcs.instruments.cassi.operator import CassiOperator
from jcs.instruments.cassi.refinement import Solver, refine_mask
from jcs.instruments.cassi.rig import Rig
from jcs.instruments.cassi.spectral_basis import smooth_spectra
from jcs.io.values import Values
from jcs.measurement import Measurement
from jcs.progress import track

# A scene with less tilt than this is too white to overrule the direction given.
NEUTRAL = 0.07


@dataclasses.dataclass(frozen=True)
class Calibration:
    rig: Rig
    strength: float  # how much better the mask fits than by chance
    tilt: float | None  # how much redder than white the scenes come out; None if that did not settle the direction
    aligned: Rig | None = None  # the rig before its mask was refined, if it was
    gain: float | None = None  # by what share refining lowered the error on a capture that it had not seen


def align_rig(captures: Sequence[Values], rig: Rig, bluish: bool, line: tuple[Values, float] | None) -> Calibration:
    """Evenly spaced bands give the very same capture in either order, so the direction must come from the light."""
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
        if line is not None:
            raise InputError("offsets or a 3-D mask already give the direction: leave --reference out")
        return Calibration(rig, best.strength, None)
    rig = rig.changed(step=geometry.step, bands=geometry.bands, axis=geometry.axis)
    if line is not None:
        return Calibration(rig.changed(step=_direction(rig, *line) * geometry.step), best.strength, None)
    operator = rig.shots_for(shots[0][0].shape)[1][0]
    tilt = float(np.mean([_red_tilt(y, operator.replace(variance=variance)) for y, variance in shots]))
    direction = -1 if abs(tilt) > NEUTRAL and (tilt > 0) == bluish else 1
    return Calibration(rig.changed(step=direction * geometry.step), best.strength, direction * tilt)


def with_refined_mask(found: Calibration, captures: Sequence[Measurement], solve: Solver) -> Calibration:
    """The new mask lies on the scene's grid, with its mirroring, offset and blur applied."""
    correction, gain = refine_mask(captures, solve)
    if correction is None:
        return dataclasses.replace(found, gain=gain)
    mask = found.rig.geometry(captures[0].y.shape)[1][0] * correction[0, ..., None]
    done = dict.fromkeys(("mask_offset", "mask_flip", "mask_dark"))
    mask = (mask[..., 0] if mask.shape[2] == 1 else mask).clip(max=COUNTS_ABOVE).astype(np.float32)
    rig = found.rig.replace(mask=mask, mask_blur=0.0, mask_open="bright", **done)
    return dataclasses.replace(found, rig=rig, aligned=found.rig, gain=gain)


def _direction(rig: Rig, capture: Values, wavelength: float) -> int:
    """1 if a narrow line falls in the band that has its wavelength, and -1 if it falls in the mirror of that band."""
    y, variance = rig.corrected(capture)
    centres, found = rig.geometry(y.shape[1:])[0].known_wavelengths, rig.alignment(y[0], variance[0])
    if centres is None or not min(centres) <= wavelength <= max(centres):
        raise InputError(f"{wavelength:g} nm must lie within the rig's bands: check it, or pass --wavelengths")
    expected, seen = int(np.abs(np.subtract(centres, wavelength)).argmin()), int(found.spectrum.argmax())
    forward, backward = abs(seen - expected), abs(len(centres) - 1 - seen - expected)
    if not found.found or min(forward, backward) > 1 + len(centres) / 10:
        raise InputError(f"the reference shows no line at {wavelength:g} nm in either direction: check --wavelengths")
    if abs(forward - backward) < 3:
        raise InputError(f"{wavelength:g} nm is too near the middle band to show the direction: use another line")
    return 1 if forward < backward else -1


def _red_tilt(y: np.ndarray, operator: CassiOperator) -> float:
    """The slope of a lit patch's spectrum relative to its level, averaged over the patches."""
    cube = operator.rough_cube(y)
    side = min(16, *cube.shape[:2])
    rows, columns, bands = len(cube) // side, cube.shape[1] // side, cube.shape[2]
    spectra = cube[: rows * side, : columns * side].reshape(rows, side, columns, side, bands).mean((1, 3))
    level, *waves = smooth_spectra(bands, 4) @ spectra.reshape(-1, bands).T
    blueness = np.array([1, 0, 2])[: len(waves)] @ waves  # natural spectra rise most steeply towards their red end
    lit = level > 0.3 * level.mean()
    return float(-np.mean(blueness[lit] / level[lit]))

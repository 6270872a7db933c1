"""Calibrating a CASSI rig, with the model that it needs for its mask."""

import functools
from collections.abc import Sequence

from jcs.errors import InputError, announce
from jcs.instruments.cassi.calibration import Calibration, align_rig, with_refined_mask
from jcs.instruments.cassi.rig import Rig
from jcs.io.values import Values
from jcs.pipeline.noise_level import estimate_noise
from jcs.pipeline.reconstruction import choose_model, reconstruct


def calibrate(
    captures: Sequence[Values],
    rig: Rig,
    *,
    bluish: bool = False,
    reference: Values = None,
    reference_nm: float | None = None,
) -> Calibration:
    """Find the mask's mirroring, offset and blur, and the dispersion's direction. Several captures refine the mask.

    Args:
        captures: Files or arrays: one, or several of different scenes.
        rig: What is known already: the mask at least.
        bluish: The scenes are bluer than white. Otherwise they are taken to be redder, as most are.
        reference: A capture under a laser or a narrow filter, which settles the direction in place of their colour.
        reference_nm: Its wavelength.

    >>> import jcs, numpy as np
    >>> mask = np.random.default_rng(0).random((64, 64)) < 0.5
    >>> capture = jcs.simulate(np.ones((64, 64, 28)), mask=np.roll(mask, 2, 0)).y
    >>> calibrate([capture], Rig(mask=mask)).rig.mask_offset
    (2.0, 0.0)
    """
    if (reference is None) != (reference_nm is None):
        raise InputError("--reference and --reference-nm go together: give both")
    found = align_rig(captures, rig, bluish, None if reference_nm is None else (reference, reference_nm))
    if len(captures) < 2:
        return found
    if (rig.shots or 1) > 1:
        announce("masks are refined one at a time: calibrate each shot's captures without --shots to do that")
        return found
    shots = [found.rig.changed(side_image=None, side_response=None).measurement(capture) for capture in captures]
    model = choose_model(shots[0])[1]
    shots = [shot if shot.noise_known else estimate_noise(shot, model) for shot in shots]
    return with_refined_mask(found, shots, functools.partial(reconstruct, model=model))

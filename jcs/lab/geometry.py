"""What the shapes of a capture and a mask say about the disperser."""

from typing import Literal

import numpy as np
import scipy

from jcs.errors import InputError
from jcs.instruments import CassiConfig
from jcs.operators import CassiOperator

FLIPPED_AXES = {None: (), "left-right": (1,), "up-down": (0,), "both": (0, 1)}


def infer_geometry(
    mask: np.ndarray,
    capture_shape: tuple[int, ...],
    step: float | None,
    bands: int | None,
    axis: Literal[0, 1] | None,
    offsets: tuple[float, ...] | None,
    wavelengths: tuple[float, ...] | None,
) -> tuple[CassiConfig, np.ndarray]:
    """Fill in what is None. Returns the geometry, and the (height, width, 1 or bands) mask on the scene's grid."""
    shapes = f"the capture is {capture_shape} and the mask {mask.shape[:2]}"
    listed = (len(values) for values in (offsets, wavelengths) if values and len(values) > 2)
    bands = bands or next(listed, None) or (mask.shape[2] if mask.shape[2] > 1 else None)
    spreads = np.subtract(capture_shape, mask.shape[:2])
    shifted = mask.shape[2] > 1 and not spreads.any()
    if shifted:
        spreads = _travel(mask)
    elif np.count_nonzero(spreads) != 1 or spreads.min() < 0:
        raise InputError(
            f"{shapes}: crop them so that the capture is longer by the dispersion on one axis, and equal on the other"
        )
    if axis is None:
        axis = 1 if abs(spreads[1]) >= abs(spreads[0]) else 0
    spread = float(spreads[axis])
    if step is None and bands is not None and bands > 1:
        step = spread / (bands - 1)
        step = round(step) if shifted and abs(step - round(step)) * (bands - 1) < 3 else step
    step = step or CassiConfig.step
    bands = bands or round(abs(spread / step)) + 1
    if wavelengths and len(wavelengths) == 2:
        wavelengths = tuple(np.linspace(wavelengths[0], wavelengths[1], bands).tolist())

    geometry = CassiConfig(bands=max(bands, 2), step=step, axis=axis, offsets=offsets, wavelengths=wavelengths)
    mask = geometry.on_scene_grid(mask) if shifted else mask
    operator = CassiOperator.from_mask(mask, geometry.band_offsets, axis)
    if operator.reading_shape != capture_shape:
        dispersion = "these offsets" if offsets else f"step {step:g}"
        raise InputError(
            f"{shapes}, but {bands} bands at {dispersion} along axis {axis} give a capture of "
            f"{operator.reading_shape}: set --step, --bands or --axis"
        )
    return geometry, mask


def adjust_mask(mask: np.ndarray, flip: str | None, offset: tuple[float, float], blur: float) -> np.ndarray:
    """Mirrored, moved and blurred. The strip that comes into view is unknown, so it gets the mean transmission."""
    mask = np.flip(mask, FLIPPED_AXES[flip])
    if not all(abs(by) < length for by, length in zip(offset, mask.shape, strict=False)):
        raise InputError(f"a mask offset of {tuple(offset)} moves the whole mask out of view")
    if any(offset):
        mask = scipy.ndimage.shift(mask, (*offset, 0), order=1, mode="grid-constant", cval=mask.mean())
    return scipy.ndimage.gaussian_filter(mask, (blur, blur, 0)) if blur else mask


def _travel(mask: np.ndarray) -> np.ndarray:
    """How far a shifted mask's centre of light moves, down and across, from its first band to its last."""
    ends = mask[..., [0, -1]]
    profiles = ends.sum(1), ends.sum(0)
    centres = [np.arange(len(profile)) @ profile / np.maximum(profile.sum(0), 1e-12) for profile in profiles]
    return np.diff(centres).ravel()

"""Masks: read from a lab's files, and drawn at random for training."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, PRNGKeyArray

from jcs.errors import InputError, announce
from jcs.io.read import bands_last
from jcs.io.values import Values, read_values

Masks = Float[np.ndarray, "shots height width planes"]

FLIPPED_AXES = {None: (), "left-right": (2,), "up-down": (1,), "both": (1, 2)}
# No transmission is this high, so such a mask is in a camera's counts.
COUNTS_ABOVE = 1.5
# A pixel this many times brighter than nearly all open ones is hot.
HOT = 1.5


def read_masks(source: Values, bands: int | None = None, shots: int = 1) -> Masks:
    """As stored, with a plane for each band or one for all."""
    masks = read_values(source, (2, 3) if shots == 1 else (3, 4)).astype(np.float32)
    if shots > 1 and len(masks) != shots:
        raise InputError(f"the masks have shape {masks.shape}: stack one for each of {shots} shots on the first axis")
    masks = masks[None] if shots == 1 else masks
    if masks.ndim not in (3, 4):
        raise InputError(f"a mask is 2-D or 3-D, and this one has shape {masks.shape[1:]}")
    if masks.ndim == 3:
        return masks[..., None]
    # A mask has fewer bands than pixels across.
    axis = None if bands in masks.shape[1::2] else 0 if masks.shape[1] < masks.shape[3] else 2
    return np.stack([bands_last(mask, axis, bands) for mask in masks])


def as_transmissions(masks: Masks) -> Masks:
    """Counts are scaled so that an open pixel passes 1. Hot pixels do not set that scale, and count as open."""
    if masks.max() <= 1:
        return masks
    nearly_all = np.quantile(masks[masks >= np.float32(masks.mean()).clip(max=masks.max())], 0.98, method="lower")
    peak = masks[masks <= HOT * nearly_all].max()
    if peak <= COUNTS_ABOVE:
        return masks.clip(max=peak)
    if np.any((masks > 0) & (masks < peak)):  # two levels leave no doubt
        announce(f"the mask is in counts, so {peak:g} is taken as fully open: give transmissions to set the scale")
    return masks.clip(max=peak) / peak


def travel(masks: Masks) -> np.ndarray:
    """How far the pattern moves, down and across, from the first band's plane to the last one's."""
    first, last = (plane - plane.mean() for plane in (masks[0, ..., 0], masks[0, ..., -1]))
    matches = scipy.signal.correlate(last, first, method="fft")
    # The disperser moves it along one axis only.
    down, across = matches[:, first.shape[1] - 1], matches[len(first) - 1]
    if down.max() > across.max():
        return np.array([down.argmax() - len(first) + 1, 0])
    return np.array([0, across.argmax() - first.shape[1] + 1])


def lined_up(masks: Masks, offsets: tuple[float, ...], axis: int) -> Masks:
    """From the sensor's grid to the scene's: each band's own window, whatever lies beside it."""
    starts = np.array(offsets) - np.floor(min(offsets))
    length = masks.shape[1 + axis] - int(np.ceil(starts.max()))
    windows = (np.arange(length) + round(start) for start in starts)
    return np.stack([masks[..., band].take(window, 1 + axis) for band, window in enumerate(windows)], -1)


def adjusted(masks: Masks, flip: str | None, offset: tuple[float, float], blur: float) -> Masks:
    """Mirrored, moved and blurred. The strip that comes into view is unknown, so it gets the mean transmission."""
    masks = np.flip(masks, FLIPPED_AXES[flip])
    if not all(abs(by) < length for by, length in zip(offset, masks.shape[1:], strict=False)):
        raise InputError(f"a mask offset of {tuple(offset)} moves the whole mask out of view")
    if any(offset):
        masks = np.stack(
            [scipy.ndimage.shift(mask, (*offset, 0), order=1, mode="grid-constant", cval=mask.mean()) for mask in masks]
        )
    return scipy.ndimage.gaussian_filter(masks, (0, blur, blur, 0)) if blur else masks


def random_mask(key: PRNGKeyArray, size: tuple[int, ...]) -> Array:
    """Binary or grey, with openings one or two pixels wide, and sharp or dulled by blur and stray light."""
    code_key, shift_key, optics_key = jax.random.split(key, 3)
    density, coarse, grey, dull, blur, floor = jax.random.uniform(optics_key, (6,))
    code = jax.random.uniform(code_key, size)
    code = jnp.where(grey < 0.1, code, code < 0.42 + 0.16 * density)
    enlarged = code.repeat(2, 0).repeat(2, 1)
    enlarged = jax.lax.dynamic_slice(enlarged, tuple(jax.random.randint(shift_key, (2,), 0, 2)), size)
    blurred = code = jnp.where(coarse < 0.65, enlarged, code)
    for axis in (0, 1):
        blurred += (0.08 + 0.17 * blur) * (jnp.roll(blurred, 1, axis) + jnp.roll(blurred, -1, axis) - 2 * blurred)
    blurred = jnp.clip(0.5 + (1 + 0.6 * blur) * (blurred - 0.5), 0, 1)
    return jnp.where(dull < jnp.where(coarse < 0.65, 0.85, 0.2), blurred + 0.1 * floor**2 * (1 - blurred), code)

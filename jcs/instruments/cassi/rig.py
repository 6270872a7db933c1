"""A lab's CASSI rig, and the way from its bare captures to measurements."""

import functools
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from jcs.errors import InputError, announce, warn
from jcs.instruments.cassi.alignment import Alignment, align, better_step
from jcs.instruments.cassi.geometry import Geometry, Optics, infer_geometry
from jcs.instruments.cassi.masks import Masks, adjusted, as_transmissions, read_masks
from jcs.instruments.cassi.operator import CassiOperator
from jcs.instruments.cassi.registration import Registration, register
from jcs.instruments.cassi.side_camera import read_response, with_side_camera
from jcs.instruments.reader import Reader, read_frame
from jcs.io.atomic import atomic_output
from jcs.io.paths import PathLike
from jcs.io.read import read_scene
from jcs.io.scene import Scene
from jcs.io.values import Values, is_file, read_values
from jcs.measurement import Measurement, SceneInfo
from jcs.operators import Stacked

# A pixel that answers a flat field with less than this share of the median is dead.
DEAD_RESPONSE = 0.1
# A smaller scene has too little detail to tell a wrong mask from a right one.
SMALLEST_SIDE = 48
# Shares of a capture's range over which a dark frame, taken off before saving, may have smeared its limit.
LIMIT_WIDTHS = (0.002, 0.005, 0.01, 0.02, 0.04)


class Rig(Reader, Optics, kind="rig"):
    """A CASSI rig, whose `measurement` reads a bare capture.

    Its fields are the CASSI options of `jcs reconstruct`. What is left unset is inferred from the capture and the mask.

    >>> mask = np.random.default_rng(0).random((8, 8))
    >>> Rig(mask=mask, step=3).measurement(np.ones((8, 20))).operator.shape
    (8, 8, 5)
    """

    mask_offset: tuple[float, float] | None = None
    """Move the mask this many pixels down and right. jcs calibrate finds it."""
    mask_flip: Literal["left-right", "up-down", "both"] | None = None
    """Mirror the mask first. jcs calibrate finds it."""
    mask_blur: float | None = None
    """Blur the mask by this many pixels. Default: fitted to each capture, with the last fraction of the offset."""
    mask_open: Literal["bright", "dark"] | None = None
    """Which of the mask's pixels let light through. Default: as each capture shows."""
    mask_dark: Values = None
    """The dark level or frame to take off a mask in camera counts."""
    flat: Values = None
    """A frame or stack of the bare sensor under even light."""
    gains: Values = None
    """The rig's relative sensitivity in each band."""
    bad_pixels: Values = None
    """An image of the capture's size that is not zero where a pixel is to be left out."""
    saturation: float | None = None
    """Leave out pixels at or above this value. Default: the capture's largest, if pixels pile up there."""
    side_image: Values = None
    """An RGB or grey picture of the same scene, of the mask's size and linear in light, from a side camera."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_optics()
        self.require_positive("saturation")
        self.require(self.mask_blur is None or 0 <= self.mask_blur <= 10, "mask_blur", "from 0 to 10")
        self.require(self.mask_offset is None or np.shape(self.mask_offset) == (2,), "mask_offset", "two numbers")
        self.require(self.side_response is None or self.side_image is not None, "side_response", "given with a picture")

    def measurement(self, values: Values) -> Measurement:
        """A capture, corrected, with its operator. The cube will be in the capture's units."""
        y, variance = self.corrected(values)
        rig = self._checked_against(y[0], variance[0])
        geometry, shots = rig.shots_for(y.shape[1:])
        shots = [shot.replace(variance=own) for shot, own in zip(shots, variance, strict=True)]
        notes = {"mask_offset": list(rig.mask_offset or (0, 0)), "mask_blur": rig.mask_blur or 0}
        moved = rig.mask_blur or any(rig.mask_offset or ())
        source = SceneInfo(wavelengths=geometry.known_wavelengths, metadata=notes if moved else {}, bounds=(0, None))
        readings, operator = (y[0], shots[0]) if len(y) == 1 else (tuple(y), Stacked.of(*shots))
        if self.side_image is not None:
            side = self._registered(y[0], shots[0])
            readings, operator = with_side_camera(readings, operator, side.picture, side.response)
        return Measurement(readings, operator, source, noise_known=self.noise is not None)

    def corrected(self, values: Values) -> tuple[np.ndarray, list[Any]]:
        """Each shot less its dark and over its flat, and its variance, which is infinite where it is left out."""
        shots = self.shots or 1
        raw = read_values(values, (2,) if shots == 1 else (3,), "--variable")
        if raw.ndim != 2 + (shots > 1) or shots > 1 and len(raw) != shots:
            expected = "2-D: pass --shots for a stack" if shots == 1 else f"{shots} shots, stacked on the first axis"
            raise InputError(f"the capture has shape {raw.shape}, but should be {expected}")
        raw = raw.reshape(shots, *raw.shape[-2:]).astype(np.float64)
        dark = self.dark_frame(raw.shape[1:])
        y, kept = raw - dark, raw < (self.saturation or _saturation(raw))
        if self.saturation is None and not kept.all():
            announce(
                f"leaving out {np.sum(~kept):,} pixels that pile up at {raw[~kept].min():g} as saturated: "
                "--saturation sets the limit"
            )
        if self.bad_pixels is not None:
            kept &= read_frame(self.bad_pixels, raw.shape[1:], "bad_pixels") == 0
        if self.flat is not None:
            response = read_frame(self.flat, raw.shape[1:], "flat") - dark
            if np.median(response) <= 0:
                raise InputError("the flat frame is no brighter than the dark one: check --flat and --dark")
            response /= np.median(response)
            kept &= response > DEAD_RESPONSE
            y /= np.maximum(response, DEAD_RESPONSE)
        if kept.mean() < 0.5:
            raise InputError(f"only {kept.mean():.0%} of the pixels are usable: check --bad-pixels and --saturation")
        level = np.float32((self.noise or 0) ** 2)
        return (y * kept).astype(np.float32), [level if own.all() else np.where(own, level, np.inf) for own in kept]

    def shots_for(self, capture_shape: tuple[int, ...]) -> tuple[Geometry, list[CassiOperator]]:
        geometry, masks = self.geometry(capture_shape)
        if self.gains is not None:
            gains = read_values(self.gains, (1,))
            if gains.shape != (geometry.bands,) or gains.min() <= 0:
                raise InputError(f"gains must be {geometry.bands} positive numbers, one per band")
            masks = masks * gains
        return geometry, [CassiOperator.from_mask(mask, geometry.offsets, geometry.axis) for mask in masks]

    def geometry(self, capture_shape: tuple[int, ...]) -> tuple[Geometry, Masks]:
        """The dispersion, and the masks on the scene's grid."""
        geometry, masks = infer_geometry(self, self._masks, capture_shape)
        masks = masks.max() - masks if self.mask_open == "dark" else masks
        return geometry, adjusted(masks, self.mask_flip, self.mask_offset or (0, 0), self.mask_blur or 0)

    def alignment(self, y: np.ndarray, variance: Any) -> Alignment:
        """Of the first shot."""
        return align(y, self.shots_for(y.shape)[1][0].replace(variance=variance))

    def save(self, path: PathLike) -> None:
        """A mask that is an array, as a refined one is, gets a file of its own."""
        if not isinstance(self.mask, np.ndarray):
            return super().save(path)
        with atomic_output(file := mask_beside(path)) as temporary, temporary.open("wb") as stream:
            np.save(stream, self.mask)
        return self.replace(mask=file).save(path)

    def changed(self, **changes: Any) -> Self:
        """As `replace`, without reading the mask again."""
        rig = self.replace(**changes)
        rig.__dict__["_masks"] = self._masks
        return rig

    @functools.cached_property
    def _masks(self) -> Masks:
        if self.mask is None:
            raise InputError("a bare capture needs its mask: pass --mask or --rig")
        masks = read_masks(self.mask, self.listed_bands, self.shots or 1)
        if self.mask_dark is not None:
            dark = read_frame(self.mask_dark, masks.shape[1:3], "mask_dark")
            masks = np.maximum(masks - dark[..., None], 0).astype(np.float32)
        return as_transmissions(masks)

    def _registered(self, y: np.ndarray, shot: CassiOperator) -> Registration:
        source = self.side_image
        scene = read_scene(str(source)) if is_file(source) else Scene.from_array(np.asarray(source))
        bands, given = shot.shape[2], self.side_response
        response = None if given is None else read_response(given, bands, scene.channels)
        side = register(np.atleast_3d(scene.values).astype(float), response, y, shot)
        fitted = "; its response is fitted too: --side-response gives a better one" * (given is None)
        announce(f"the side picture is moved by {list(side.shift)} pixels and scaled to fit the capture{fitted}")
        return side

    def _checked_against(self, y: np.ndarray, variance: Any) -> Self:
        """With what this capture shows of the step, and of the mask's polarity, blur and place."""
        rig = self._with_step(y, variance)
        if min(self._masks.shape[1:3]) < SMALLEST_SIDE or not np.ptp(y):
            return rig
        found = rig.alignment(y, variance)
        if found.inverted and self.mask_open is None:
            announce("the capture is bright where the mask is dark, so the mask is inverted: --mask-open overrules it")
            rig = rig.changed(mask_open="dark")
        elif found.inverted or not found.found:
            warn("the capture does not fit the mask: check the files and --step, or run jcs calibrate")
        if found.found and found.misplaced:  # more than a fraction is for the user to accept, through calibrate
            warn(f"the capture does not fit the mask, which is off by {found.offset} pixels: run jcs calibrate")
        elif self.mask_blur is None and (found.blur or any(found.fraction)):
            down, across = np.add(self.mask_offset or (0, 0), found.fraction).round(2).tolist()
            announce(
                f"the mask is moved by {[down, across]} and blurred by {found.blur:g} pixels to fit the capture: "
                "--mask-blur 0 leaves it as it is"
            )
            rig = rig.changed(mask_offset=(down, across), mask_blur=found.blur)
        return rig

    def _with_step(self, y: np.ndarray, variance: Any) -> Self:
        """The shapes give only step x (bands - 1)."""
        if self.step or self.listed_bands or self._masks.shape[3] > 1:
            return self
        geometry, shots = self.shots_for(y.shape)
        if (step := better_step(y, shots[0].replace(variance=variance))) is None:
            announce(f"assuming --step {geometry.step:g}, which gives {geometry.bands} bands")
            return self
        announce(f"the capture fits --step {step} better than the usual {geometry.step:g}, so that is taken")
        return self.changed(step=step)


def mask_beside(rig_file: PathLike) -> Path:
    return Path(rig_file).with_name(f"{Path(rig_file).stem}_mask.npy")


def _saturation(raw: np.ndarray) -> float:
    """A sensor of any depth gives its limit away: far more pixels sit there than just below."""
    levels, counts = np.unique(raw, return_counts=True)
    if len(levels) <= 64:
        return np.inf
    if counts[-1] > 8 + 4 * counts[-5:-1].max():
        return float(levels[-1])
    below = np.concatenate([[0], counts.cumsum()])
    for width in np.multiply(LIMIT_WIDTHS, np.ptp(levels)):
        edges = levels[-1] - width * np.array([6, 5, 4, 3, 2, 0])
        *lower, top = np.diff(np.append(below[np.searchsorted(levels, edges[:-1])], raw.size))
        if top > 16 + 6 * max(lower):
            return float(edges[-2])
    return np.inf

"""A lab's CASSI rig, and the way from its bare captures to measurements."""

import dataclasses
import functools
import json
import os
import tomllib
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jcs.config import Config
from jcs.errors import InputError
from jcs.instruments.cassi import CassiConfig, read_mask
from jcs.io.atomic import write_text
from jcs.io.checks import reading
from jcs.io.paths import PathLike
from jcs.io.scene import full_range
from jcs.lab.alignment import align
from jcs.lab.geometry import adjust_mask, infer_geometry
from jcs.lab.noise import estimate_noise
from jcs.lab.values import Values, is_file, read_values
from jcs.measurement import Measurement, SceneInfo
from jcs.operators import CassiOperator

# A pixel that answers a flat field with less than this share of the median is dead.
DEAD_RESPONSE = 0.1
# A mask that had to be blurred is known only roughly, which adds an error that even patches do not show.
SOFT_MASK_NOISE = 2.0


class Rig(Config, kind="rig"):
    """What is left unset is inferred from the shapes of the capture and the mask."""

    mask: Values = None
    """The 2-D or 3-D mask, as transmissions or camera counts."""
    step: float | None = None
    """Pixels between bands, negative if later bands fall further left or up. Default: from --bands, or 2."""
    bands: int | None = None
    """How many bands to recover. Default: from the step and the shapes."""
    axis: Literal[0, 1] | None = None
    """1 if the disperser shifts sideways, 0 if up or down. Default: from the shapes."""
    offsets: Values = None
    """Each band's shift in pixels, in place of --step."""
    wavelengths: Values = None
    """Each band's centre in nm, or the first and the last."""
    mask_offset: tuple[float, float] | None = None
    """Move the mask this many pixels down and right. jcs calibrate finds it."""
    mask_flip: Literal["left-right", "up-down", "both"] | None = None
    """Mirror the mask first. jcs calibrate finds it."""
    mask_blur: float | None = None
    """Blur the mask by this many pixels. Default: fitted to each capture, with the last fraction of the offset."""
    mask_dark: Values = None
    """The dark level or frame to take off a mask in camera counts."""
    dark: Values = None
    """A dark level, frame or stack of frames, in the capture's units."""
    flat: Values = None
    """A frame or stack of the bare sensor under even light."""
    gains: Values = None
    """The rig's relative sensitivity in each band."""
    bad_pixels: Values = None
    """An image of the capture's size that is not zero where a pixel is to be left out."""
    saturation: float | None = None
    """Leave out pixels at or above this value. Default: the capture's largest, if pixels pile up there."""
    noise: float | None = None
    """The noise's deviation, in the capture's units. Default: estimated from each capture."""

    def __post_init__(self) -> None:
        self.require_positive("bands", "saturation")
        self.require(self.step is None or 0 < abs(self.step) < float("inf"), "step", "a number other than 0")
        self.require(self.noise is None or 0 <= self.noise < float("inf"), "noise", "zero or more")
        self.require(self.mask_blur is None or 0 <= self.mask_blur <= 10, "mask_blur", "from 0 to 10")
        self.require(self.axis in (None, 0, 1), "axis", "0 or 1")
        self.require(
            self.mask_flip in (None, "left-right", "up-down", "both"), "mask_flip", "left-right, up-down or both"
        )
        self.require(self.mask_offset is None or len(self.mask_offset) == 2, "mask_offset", "two numbers")

    @classmethod
    def load(cls, path: PathLike) -> "Rig":
        """From TOML, whose keys are the fields' names and whose paths start from its own folder."""
        with reading(Path(path)):
            stored = tomllib.loads(Path(path).read_text("utf-8-sig"))
            stored = {name.replace("-", "_"): value for name, value in stored.items()}
            known = [field.name for field in dataclasses.fields(cls)]
            if unknown := sorted(stored.keys() - set(known)):
                raise InputError(f"there is no setting '{unknown[0]}': use {', '.join(known)}")
            return cls(**stored | {name: Path(path).parent / file for name, file in _files(stored).items()})

    def save(self, path: PathLike) -> None:
        nearby = {name: Path(os.path.relpath(file, Path(path).parent)).as_posix() for name, file in self.files.items()}
        lines = (
            f"{name} = {json.dumps(np.asarray(value).tolist(), ensure_ascii=False)}\n"
            for name, value in (self.given | nearby).items()
        )
        write_text(path, "".join(lines))

    @property
    def given(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def files(self) -> dict[str, Any]:
        return _files(self.given)

    def measurement(self, capture: Values) -> Measurement:
        """A capture, corrected, with its operator. Whole numbers are counts, and are scaled as an image's are."""
        raw = read_values(capture, (2,), "--variable")
        if raw.ndim != 2:
            raise InputError(f"a capture is 2-D, and this one has shape {raw.shape}")
        if self.mask_blur is not None:
            return self._measurement(raw)
        found = align(self._with(noise=0.0)._measurement(raw))
        if found.misplaced:  # more than a fraction is for the user to accept, through calibrate
            return self._measurement(raw)
        down, across = np.add(self.mask_offset or (0, 0), found.fraction).round(2).tolist()
        return self._with(mask_offset=(down, across), mask_blur=found.blur)._measurement(raw)

    def _with(self, **changes: Any) -> "Rig":
        """As `replace`, without reading the mask again."""
        return self.replace(mask=self._mask, mask_dark=None, **changes)

    def _measurement(self, raw: np.ndarray) -> Measurement:
        y, valid = self._corrected(raw)
        geometry, mask = self.geometry(raw.shape)
        if self.gains is not None:
            gains = read_values(self.gains, (1,))
            if gains.shape != (geometry.bands,) or gains.min() <= 0:
                raise InputError(f"gains must be {geometry.bands} positive numbers, one a band")
            mask = mask * gains
        operator = CassiOperator.from_mask(
            mask, geometry.band_offsets, geometry.axis, valid=None if valid.all() else valid.astype(np.float32)
        )
        scale = _full_scale(raw)
        y = np.array(y * valid / scale, np.float32)
        if self.noise is None:
            noise = estimate_noise(y, operator) * (SOFT_MASK_NOISE if self.mask_blur else 1)
        else:
            noise = self.noise / scale
        # Only the standard rig's wavelengths can be taken for granted.
        wavelengths = geometry.band_centres if geometry.wavelengths or geometry.is_standard else None
        notes = {"mask_offset": list(self.mask_offset or (0, 0)), "mask_blur": self.mask_blur or 0}
        source = SceneInfo(
            wavelengths=wavelengths,
            metadata=notes if self.mask_blur or any(self.mask_offset or ()) else {},
            bounds=(0, None),
        )
        return Measurement(np.asarray(y), operator.replace(noise=noise), source)

    def geometry(self, capture_shape: tuple[int, ...]) -> tuple[CassiConfig, np.ndarray]:
        """The dispersion, and the mask on the scene's grid."""
        offsets, wavelengths = (
            None if values is None else tuple(read_values(values, (1,)).astype(float).tolist())
            for values in (self.offsets, self.wavelengths)
        )
        geometry, mask = infer_geometry(
            self._mask, capture_shape, self.step, self.bands, self.axis, offsets, wavelengths
        )
        return geometry, adjust_mask(mask, self.mask_flip, self.mask_offset or (0, 0), self.mask_blur or 0)

    @functools.cached_property
    def _mask(self) -> np.ndarray:
        if self.mask is None:
            raise InputError("a bare capture needs its mask: pass --mask or --rig")
        mask = read_values(self.mask, (2, 3))
        if self.mask_dark is None:
            return read_mask(mask, self.bands)
        dark = _frame(self.mask_dark, mask.shape[:2], "mask_dark")
        return read_mask(np.maximum(mask - (dark if mask.ndim == 2 else np.atleast_3d(dark)), 0), self.bands)

    def _corrected(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dark = 0.0 if self.dark is None else _frame(self.dark, raw.shape, "dark")
        y, valid = raw.astype(np.float64) - dark, raw < (self.saturation or _saturation(raw))
        if self.bad_pixels is not None:
            valid &= _frame(self.bad_pixels, raw.shape, "bad_pixels") == 0
        if self.flat is not None:
            response = _frame(self.flat, raw.shape, "flat") - dark
            if np.median(response) <= 0:
                raise InputError("the flat frame is no brighter than the dark one: check --flat and --dark")
            response /= np.median(response)
            valid &= response > DEAD_RESPONSE
            y /= np.maximum(response, DEAD_RESPONSE)
        if valid.mean() < 0.5:
            raise InputError(f"only {valid.mean():.0%} of the pixels are usable: check --bad-pixels and --saturation")
        return y, valid


def _files(settings: dict[str, Any]) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(Rig) if field.type == Values)
    return {name: settings[name] for name in names if is_file(settings.get(name))}


def _frame(values: Values, shape: tuple[int, ...], name: str) -> np.ndarray:
    """One number, one frame, or the mean of a stack of them."""
    frames = read_values(values, (2, 3)).astype(np.float64)
    if frames.ndim == 3 and shape in (frames.shape[1:], frames.shape[:2]):
        frames = frames.mean(0 if frames.shape[1:] == shape else 2)
    if frames.size > 1 and frames.shape != shape:
        raise InputError(f"{name} has shape {frames.shape}, not {shape}: crop them alike")
    return frames


def _saturation(raw: np.ndarray) -> float:
    """A sensor of any depth gives its limit away: far more pixels sit there than at the value below."""
    levels, counts = np.unique(raw, return_counts=True)
    piled_up = len(levels) > 64 and counts[-1] > 8 + 4 * counts[-5:-1].max()
    return float(levels[-1]) if piled_up else np.inf


def _full_scale(raw: np.ndarray) -> float:
    """Counts mean the same in an image as in a CSV file, or in MATLAB's doubles."""
    whole = raw.dtype.kind == "f" and 1 < raw.max() <= 65535 and np.array_equal(raw, np.round(raw))
    return full_range(raw.astype(np.int64) if whole else raw)

"""The disperser's geometry, as it is given and as the shapes of a capture and a mask imply it."""

import dataclasses
from typing import Literal

import numpy as np

from jcs.config import Config
from jcs.errors import InputError
from jcs.instruments.cassi.masks import Masks, lined_up, travel
from jcs.instruments.cassi.operator import CassiOperator
from jcs.io.values import Values, read_values
from jcs.operators import Operator, Stacked

# The bands of the TSA-Net rig, which the field's data sets and real captures share, in nm.
# fmt: off
STANDARD_WAVELENGTHS = (
    453.3, 457.6, 462.1, 466.8, 471.6, 476.5, 481.6, 486.9, 492.4, 498.0, 503.9, 509.9, 516.2, 522.7,
    529.5, 536.5, 543.8, 551.4, 558.6, 567.5, 575.3, 584.3, 594.4, 604.2, 614.4, 625.1, 636.3, 648.1,
)
# fmt: on
STANDARD_STEP = 2.0
MAX_BANDS = 1024
MAX_SPREAD = 8192
MAX_SHOTS = 64


class Optics(Config):
    """What a simulated rig and a real one share."""

    mask: Values = None
    """The 2-D or 3-D mask, as transmissions or camera counts. A simulation's default is a seeded random one."""
    step: float | None = None
    """Pixels between bands, negative if later bands fall further left or up. Default: from the shapes, or 2."""
    bands: int | None = None
    """How many bands there are. Default: from the shapes."""
    axis: Literal[0, 1] | None = None
    """1 if the disperser shifts sideways, 0 if up or down. Default: from the shapes, or 1."""
    offsets: Values = None
    """Each band's shift in pixels, in place of --step."""
    wavelengths: Values = None
    """Each band's centre in nm, or the first and the last."""
    shots: int | None = None
    """How many captures there are of a scene, each through its own mask. Both are stacked on their first axis."""

    def check_optics(self) -> None:
        self.require(self.step is None or 0 < abs(self.step) < float("inf"), "step", "a number other than 0")
        self.require(self.bands is None or 1 < self.bands <= MAX_BANDS, "bands", f"from 2 to {MAX_BANDS}")
        self.require(self.shots is None or 0 < self.shots <= MAX_SHOTS, "shots", f"from 1 to {MAX_SHOTS}")

    @property
    def listed_bands(self) -> int | None:
        """The number of bands, if it is given or a list gives it away."""
        offsets, wavelengths = _numbers(self.offsets) or (), _numbers(self.wavelengths) or ()
        return self.bands or len(offsets) or (len(wavelengths) if len(wavelengths) > 2 else None)

    def resolved(self, bands: int | None = None, step: float | None = None, axis: int | None = None) -> "Geometry":
        """With these, or else the field's standard, for whatever is not given."""
        bands = self.listed_bands or bands or len(STANDARD_WAVELENGTHS)
        offsets, wavelengths = _numbers(self.offsets), _numbers(self.wavelengths)
        if wavelengths and len(wavelengths) == 2:
            wavelengths = tuple(np.linspace(wavelengths[0], wavelengths[1], bands).tolist())
        for name, values in (("offsets", offsets), ("wavelengths", wavelengths)):
            if values is not None and len(values) != bands:
                raise InputError(f"{name} must be {bands} numbers, one per band, not {len(values)}")
        offsets = offsets or tuple((self.step or step or STANDARD_STEP) * band for band in range(bands))
        if not (1 < bands <= MAX_BANDS and 0 < np.ptp(offsets) <= MAX_SPREAD):
            raise InputError(
                f"the rig needs 2 to {MAX_BANDS} bands, and a step that spreads them by up to {MAX_SPREAD}"
            )
        return Geometry(offsets, next(given for given in (self.axis, axis, 1) if given is not None), wavelengths)


@dataclasses.dataclass(frozen=True)
class Geometry:
    offsets: tuple[float, ...]
    axis: int
    wavelengths: tuple[float, ...] | None

    @property
    def bands(self) -> int:
        return len(self.offsets)

    @property
    def step(self) -> float:
        return (self.offsets[-1] - self.offsets[0]) / (self.bands - 1)

    @property
    def known_wavelengths(self) -> tuple[float, ...] | None:
        """Only the standard rig's can be taken for granted."""
        standard = self.bands == len(STANDARD_WAVELENGTHS) and np.all(np.abs(np.diff(self.offsets)) == STANDARD_STEP)
        return self.wavelengths or (STANDARD_WAVELENGTHS if standard else None)

    def operator(self, masks: Masks) -> Operator:
        shots = [CassiOperator.from_mask(mask, self.offsets, self.axis) for mask in masks]
        return shots[0] if len(shots) == 1 else Stacked.of(*shots)


def default_wavelengths(bands: int) -> tuple[float, ...]:
    standard = bands == len(STANDARD_WAVELENGTHS)
    return STANDARD_WAVELENGTHS if standard else tuple(np.linspace(450, 650, bands).tolist())


def infer_geometry(optics: Optics, masks: Masks, capture_shape: tuple[int, ...]) -> tuple[Geometry, Masks]:
    """Also returns the masks on the scene's grid."""
    shapes = f"the capture is {capture_shape} and the mask {masks.shape[1:3]}"
    bands = optics.listed_bands or (masks.shape[3] if masks.shape[3] > 1 else None)
    spreads = np.subtract(capture_shape, masks.shape[1:3])
    shifted = masks.shape[3] > 1 and not spreads.any()
    if shifted:
        spreads = travel(masks)
    elif np.count_nonzero(spreads) != 1 or spreads.min() < 0:
        raise InputError(
            f"{shapes}: crop them so that the capture is longer by the dispersion on one axis, and equal on the other"
        )
    axis = int(abs(spreads[1]) >= abs(spreads[0])) if optics.axis is None else optics.axis
    spread, step = float(spreads[axis]), optics.step
    if step is None and bands is not None:
        step = spread / (bands - 1)
        step = round(step) if shifted and abs(step - round(step)) * (bands - 1) < 3 else step
    geometry = optics.resolved(bands or max(2, round(abs(spread / (step or STANDARD_STEP))) + 1), step, axis)
    check_planes(masks, geometry)
    masks = lined_up(masks, geometry.offsets, axis) if shifted else masks
    if (expected := geometry.operator(masks[:1]).reading_shape) != capture_shape:
        dispersion = f"step {geometry.step:g}" if optics.offsets is None else "these offsets"
        raise InputError(
            f"{shapes}, but {geometry.bands} bands at {dispersion} along axis {axis} give a capture of {expected}: "
            "set --step, --bands or --axis"
        )
    return geometry, masks


def check_planes(masks: Masks, geometry: Geometry) -> None:
    if masks.shape[3] not in (1, geometry.bands):
        raise InputError(f"the mask has {masks.shape[3]} bands, not {geometry.bands}: check --bands")


def _numbers(values: Values) -> tuple[float, ...] | None:
    return None if values is None else tuple(read_values(values, (1,)).astype(float).tolist())

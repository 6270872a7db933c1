"""Fitting a side camera's picture to a capture: its shift, its gain and, if it is not given, its response.

To a first approximation each pixel's spectrum is one linear function of its colour. The capture is linear in that
function, so least squares finds it, and what is left over shows how the picture must move.
"""

import dataclasses

import numpy as np
import scipy
from jaxtyping import Float

from jcs.errors import InputError
from jcs.instruments.cassi.operator import CassiOperator
from jcs.instruments.cassi.side_camera import CHANNELS, Response, typical_response
from jcs.instruments.cassi.spectral_basis import smooth_spectra

Picture = Float[np.ndarray, "height width channels"]

REACH = 8  # pixels searched each way
# How well the picture's edges must correlate with those of a rough cube. Its own scene reaches 0.7, another 0.1.
LEAST_MATCH = 0.3
RANK, ROUNDS = 8, 3
# A shift this near to whole pixels is taken as whole, as interpolating would only blur the picture.
WHOLE = 0.1


@dataclasses.dataclass(frozen=True)
class Registration:
    picture: Picture  # on the scene's grid and in the cube's units; NaN where the camera did not see
    response: Response
    shift: tuple[float, ...]  # how far down and right the picture was moved
    gains: Float[np.ndarray, " channels"]  # what it was divided by


def register(picture: Picture, response: Response | None, y: np.ndarray, operator: CassiOperator) -> Registration:
    if picture.shape[:2] != operator.shape[:2] or picture.shape[2] not in (1, 3):
        raise InputError(
            f"the side picture has shape {picture.shape}: give a grey or RGB one of the scene's size, "
            f"{operator.shape[:2]}"
        )
    shift = _whole_shift(picture, operator.rough_cube(y))
    for _ in range(ROUNDS):
        spectra, change = _fit(_moved(picture, shift), y, operator)
        shift = shift + change.clip(-1, 1)
    shift = np.where(abs(shift - shift.round()) < WHOLE, shift.round(), shift.round(2)) + 0.0
    moved = _moved(picture, shift)

    # `spectra` turns a colour into a spectrum, so the response must turn that back into the colour.
    guess = typical_response(CHANNELS["rgb" if picture.shape[2] == 3 else "grey"], operator.shape[2])
    colour = moved.mean((0, 1))
    gains = colour / (colour @ spectra @ (guess if response is None else response))
    if not np.all((gains > 0) & np.isfinite(gains)):
        raise InputError("a channel of the side picture has no light that the capture has: check --side-response")
    if response is None:
        response = _nearest_response(guess, spectra * gains[:, None], (moved / gains).reshape(-1, len(gains)))
    seen = scipy.ndimage.shift(np.ones(moved.shape[:2]), shift, order=1, mode="grid-constant") > 0.9
    return Registration(np.where(seen[..., None], moved / gains, np.nan), response, tuple(shift.tolist()), gains)


def _whole_shift(picture: Picture, cube: np.ndarray) -> np.ndarray:
    def edges(image: np.ndarray) -> np.ndarray:
        grey = image.mean(2, dtype=float)
        detail = scipy.ndimage.gaussian_filter(grey, 1.5) - scipy.ndimage.gaussian_filter(grey, 5)
        return detail / (np.linalg.norm(detail) or 1)

    matches = scipy.signal.correlate(np.pad(edges(cube), REACH), edges(picture), "valid", "fft")
    best = np.array(np.unravel_index(matches.argmax(), matches.shape)) - REACH
    if matches.max() < LEAST_MATCH or abs(best).max() == REACH:
        raise InputError(
            f"the side picture does not match the capture within {REACH} pixels: check that it shows the same scene, "
            "the same way up"
        )
    return best.astype(float)


def _fit(picture: Picture, y: np.ndarray, operator: CassiOperator) -> tuple[np.ndarray, np.ndarray]:
    """The spectrum for each channel, (channels, bands), and how much further to move the picture."""
    basis, kept = smooth_spectra(operator.shape[2], RANK), ~np.isinf(np.broadcast_to(operator.variance, y.shape))

    def capture(cube: np.ndarray) -> np.ndarray:
        return operator.measure(cube.astype(np.float32))[kept].astype(float)

    def solve(columns: list[np.ndarray]) -> np.ndarray:
        design = np.stack(columns)
        return np.linalg.lstsq(design @ design.T, design @ y[kept], 1e-9)[0]

    copies = [capture(plane[..., None] * spectrum) for plane in np.moveaxis(picture, 2, 0) for spectrum in basis]
    spectra = solve(copies).reshape(-1, len(basis)) @ basis
    slopes = [capture(-slope @ spectra) for slope in np.gradient(picture, axis=(0, 1))]
    return spectra, solve(copies + slopes)[-2:]


def _nearest_response(guess: Response, spectra: np.ndarray, colours: np.ndarray) -> Response:
    """The guess, changed as little and as smoothly as lets it turn the scene's spectra back into its colours."""
    basis = smooth_spectra(len(guess), RANK) / (1 + np.arange(min(RANK, len(guess))))[:, None]
    moments, effect = colours.T @ colours, spectra @ basis.T
    gram = effect.T @ moments @ effect
    change = np.linalg.solve(
        gram + 1e-5 * gram.max() * np.eye(len(gram)), effect.T @ moments @ (np.eye(len(spectra)) - spectra @ guess)
    )
    return guess + basis.T @ change


def _moved(picture: Picture, shift: np.ndarray) -> Picture:
    return np.dstack([scipy.ndimage.shift(plane, shift, mode="nearest") for plane in np.moveaxis(picture, 2, 0)])

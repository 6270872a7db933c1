"""A single-pixel camera's bare values, as a measurement."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jcs.errors import InputError, announce, warn
from jcs.instruments.reader import Reader
from jcs.instruments.single_pixel.bases import Basis, Numbers
from jcs.instruments.single_pixel.operator import Readout, SinglePixelOperator
from jcs.instruments.single_pixel.orders import is_named, pattern_numbers
from jcs.instruments.single_pixel.plausibility import likelier_order, likely_readout, noise_of_pairs
from jcs.io.values import Values, is_file, read_values
from jcs.measurement import Measurement, SceneInfo


class SinglePixelValues(Reader):
    basis: Basis | None = None
    """The patterns of a single-pixel camera, as given to jcs patterns."""
    order: str | None = None
    """cake, zigzag, variable, sequency, natural, or a file that lists the patterns."""
    size: tuple[int, int] | None = None
    """The image's height and width. A block camera's default is one block, or the grid that its values have."""
    readout: Readout | None = None
    """A value for each positive and negative page, their difference, or the positive alone. Default: tested."""

    def measurement(self, values: Values) -> Measurement:
        if self.size is None:
            raise InputError("a single-pixel camera's values do not tell the image's size: pass --size HEIGHT WIDTH")
        basis, order = self.basis or "hadamard", "cake" if self.order is None else self.order
        numbers = pattern_numbers(basis, order, self.size)
        y = self._pages(values)
        readout = self._readout(y, numbers)
        count, spare = divmod(len(y), 2 if readout == "pairs" else 1)
        if spare:
            raise InputError(f"{len(y)} values cannot be pairs: check for a lost one, or pass --readout")
        if count > len(numbers):
            raise InputError(f"there are values for {count} patterns but only {len(numbers)}: check --size and --order")
        check_first_pattern(numbers, readout)
        if self.basis is None or self.order is None:
            named = order if is_named(order) else "given"
            announce(f"taking {basis} patterns in the {named} order: --basis and --order set them")

        shape = (int(self.size[0]), int(self.size[1]), y.shape[1])
        operator = SinglePixelOperator(numbers=numbers[:count], shape=shape, basis=basis, readout=readout)
        if is_named(order) and (other := likelier_order(y, operator)):
            warn(f"the values would make a clearer picture in the {other} order: check --order")
        return page_measurement(y, operator, None if self.noise is None else self.noise**2)

    def _pages(self, values: Values) -> Float[np.ndarray, "pages channels"]:
        y = read_values(values, (1, 2), "--variable").astype(np.float64)
        if y.ndim == 2 and likely_readout(y.T) == "pairs" != likely_readout(y):
            announce(f"the values are pairs only along their rows, so these are taken as {len(y)} channels")
            y = y.T
        # The dark may also be one level per channel.
        levels = y.ndim == 2 and self.dark is not None and read_values(self.dark, (1, 2, 3)).shape == y.shape[1:]
        return (y - self.dark_frame(y.shape[1:] if levels else y.shape)).reshape(len(y), -1)

    def _readout(self, y: np.ndarray, numbers: Numbers) -> Readout:
        found = likely_readout(y) if numbers[0] == 0 else None
        if self.readout is None and found != "pairs":
            announce(f"the values are taken as {found or 'pairs'}: --readout sets that")
        elif self.readout is not None and found not in (None, self.readout):
            warn(f"the values look like {found}, not {self.readout}: check --readout and --dark")
        return self.readout or found or "pairs"

    @classmethod
    def _files(cls, settings: dict[str, Any]) -> dict[str, Any]:
        order = settings.get("order")
        return super()._files(settings) | ({"order": order} if is_file(order) and not is_named(order) else {})


def single_pixel_measurement(
    values: Values,
    size: tuple[int, int],
    *,
    basis: Basis = "hadamard",
    order: Any = "cake",
    readout: Readout | None = None,
    noise: float | None = None,
    dark: Values = None,
) -> Measurement:
    """A single-pixel camera's bare values as a measurement. A pixel's unit is what it adds to a value when it is on.

    Args:
        values: A file or an array: one value per page, or (pages, channels). Their number tells the rate.
        size: The image's height and width.
        basis: "hadamard" or "cosine".
        order: "cake", "zigzag", "variable", "sequency", "natural", or a file or an array that lists the patterns.
        readout: "pairs", "signed" or "positive". Default: whichever the values look like.
        noise: The values' standard deviation. Default: estimated.
        dark: What the detector reads with no light: one level, one per channel, or one per value.

    >>> single_pixel_measurement([7, 0, 3, 4], (1, 2), readout="pairs").operator.rate
    1.0
    """
    reader = SinglePixelValues(size=size, basis=basis, order=order, readout=readout, noise=noise, dark=dark)
    return reader.measurement(values)


def page_measurement(
    y: Float[np.ndarray, "pages channels"], operator: SinglePixelOperator, variance: Any
) -> Measurement:
    """Pairs show their own noise, if its variance is None."""
    if variance is None and operator.readout == "pairs" and (noise := noise_of_pairs(y)) is not None:
        announce(f"the noise's standard deviation is {noise.mean():.3g}, from the sums of the pairs: --noise sets it")
        variance = noise**2
    # Signed patterns may as well have measured a signed scene.
    source = SceneInfo(bounds=(None if operator.readout == "signed" else 0, None))
    operator = operator.replace(variance=np.float32(0 if variance is None else variance))
    return Measurement(y.astype(np.float32), operator, source, noise_known=variance is not None)


def check_first_pattern(numbers: Numbers, readout: Readout) -> None:
    if readout == "positive" and numbers[0] != 0:
        raise InputError("positive pages alone must start with the one that is all on: put pattern 0 first")

"""From a measurement back to an image or cube."""

import contextlib
from pathlib import Path

import jax
import numpy as np

from jcs.errors import InputError, warn
from jcs.instruments import InstrumentConfig, instrument_kinds
from jcs.measurement import Measurement
from jcs.models import Model
from jcs.models.loading import load
from jcs.operators import Operator, readings
from jcs.operators.readings import Readings
from jcs.pipeline.noise_level import estimate_noise
from jcs.pipeline.solving import solve_in_tiles
from jcs.progress import track

# A result is suspect if it misses this share of the measurement, beyond what the noise accounts for.
LARGE_RESIDUAL = 0.2


def reconstruct(
    measurement: Measurement, model: Model | str | Path | None = None, *, clip: bool = True, few_shapes: bool = False
) -> np.ndarray:
    """The scene as float32, (height, width) or (height, width, channels), in the measurement's units.

    This adds the choice of model, the noise's estimate, tiles and clipping to `model(y, operator)`.

    Args:
        measurement: From `simulate`, a file, or a lab's bare readings.
        model: A model, its name or its path. Default: the best shipped one that fits.
        clip: Keep the result within what is known of the scene's range.
        few_shapes: A model is compiled once for each shape. This covers block measurements of any size with tiles
            of a few shapes, which suits a folder of mixed sizes.

    >>> import jcs
    >>> round(float(reconstruct(jcs.simulate(np.full((32, 32), 0.25)), "tv").mean()), 2)
    0.25
    """
    model = choose_model(measurement)[1] if model is None else load(model)
    if not measurement.noise_known:
        measurement = estimate_noise(measurement, model)
    y, operator, restore = measurement.operator.canonical(readings.as_batch(measurement.y))
    model.accept(y, operator)
    # One at a time, so that memory and compiling do not depend on how many there are.
    signals = (operator.select(y, index) for index in track(range(readings.batch_size(y)), "channels"))
    x = restore(np.stack([solve_in_tiles(model, *signal, few_shapes) for signal in signals]))[0]
    if not np.isfinite(x).all():
        raise InputError(f"{model.config.kind} gave values that are not finite: check the measurement's scale")
    if clip and measurement.source.bounds != (None, None):
        x = np.clip(x, *measurement.source.bounds)
    return np.ascontiguousarray(x[..., 0] if x.shape[2] == 1 else x)


def choose_model(measurement: Measurement) -> tuple[str, Model]:
    """The first of its instrument's default models that accepts the measurement, with its name."""
    y, operator, _ = measurement.operator.canonical(readings.as_batch(measurement.y))
    *names, last = instrument_of(operator).default_models
    for name in names:
        with contextlib.suppress(InputError):
            (model := load(name)).accept(y, operator)
            return name, model
    return last, load(last)


def instrument_of(operator: Operator) -> type[InstrumentConfig]:
    """An operator belongs to the instrument that has the same `kind`."""
    return instrument_kinds().get(operator.instrument_kind, InstrumentConfig)


def residual(measurement: Measurement, x: np.ndarray) -> float:
    """|Ax - y| / |y|, over the readings that are not left out: the one check that needs no ground truth.

    Args:
        measurement: y and A.
        x: A reconstruction of it.

    >>> import jcs
    >>> round(residual(jcs.simulate(np.ones((32, 32))), np.full((32, 32), 0.9)), 2)
    0.1
    """
    y, predicted = (readings.as_batch(values) for values in (measurement.y, measurement.operator.measure(x)))
    return _length(readings.subtract(predicted, y), measurement.operator) / (_length(y, measurement.operator) or 1)


def checked_residual(measurement: Measurement, x: np.ndarray) -> float:
    """The residual, with a warning if the noise does not account for it."""
    y, share = readings.as_batch(measurement.y), residual(measurement, x)
    noise = np.sqrt(measurement.operator.mean_variance(y)[0] / (readings.dot(y, y)[0] / readings.count(y) or 1))
    if share > LARGE_RESIDUAL + (noise if measurement.noise_known else 0):
        warn(
            f"the result leaves {share:.0%} of the measurement unexplained: unless it is that noisy, check the mask "
            "or matrix and its options"
        )
    return share


def _length(y: Readings, operator: Operator) -> float:
    y, operator, _ = operator.canonical(y)
    return (
        float(sum(np.square(leaf, dtype=np.float64).sum() for leaf in jax.tree.leaves(operator.drop_left_out(y))))
        ** 0.5
    )

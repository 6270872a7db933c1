"""Scoring a model during training, and the TensorBoard record of a run."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tensorboardX import SummaryWriter

from jcs.data.signals import Signal
from jcs.evaluation.metrics import psnr
from jcs.evaluation.preview import preview
from jcs.io.scene import Scene
from jcs.models import Model
from jcs.parallel import map_over_devices
from jcs.reconstruction import reconstruct
from jcs.simulation import capture

SAMPLE_IMAGES = 3


class Curves(contextlib.AbstractContextManager):
    """Only the first process of a run writes."""

    def __init__(self, folder: Path):
        self.writer = SummaryWriter(str(folder), flush_secs=20, write_to_disk=jax.process_index() == 0)

    def scalars(self, step: int, **values: float) -> None:
        for name, value in values.items():
            if math.isfinite(value):
                self.writer.add_scalar(name, value, step)

    def image(self, step: int, name: str, picture: np.ndarray) -> None:
        self.writer.add_image(name, picture, step, dataformats="HWC")

    def __exit__(self, *_: Any) -> None:
        self.writer.close()


def validate(model: Model, scenes: Sequence[Signal], curves: Curves, step: int) -> float:
    """Mean PSNR, with the instrument's noise unless its level varies in training."""
    model.eval()
    instrument = model.instrument
    assert instrument is not None
    if instrument.config.vary_noise:
        instrument = instrument.config.without_noise().build(instrument.stored_pattern)
    wavelengths = instrument.config.band_centres

    def estimate(model: Model, index: int) -> Signal:
        measurement = capture(Scene(scenes[index], wavelengths=wavelengths), instrument, seed=index)
        return np.atleast_3d(reconstruct(measurement, model))

    estimates = map_over_devices(estimate, model, range(len(scenes)))
    for index, pair in enumerate(list(zip(scenes, estimates, strict=True))[:SAMPLE_IMAGES]):
        curves.image(step, f"truth_and_estimate/{index}", preview(np.hstack(pair), wavelengths))
    score = float(np.mean(list(map(psnr, estimates, scenes))))
    curves.scalars(step, validation_psnr=score)
    return score

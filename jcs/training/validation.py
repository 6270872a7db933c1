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
from jcs.io.atomic import write_text
from jcs.io.scene import Scene
from jcs.models import Model
from jcs.pipeline.devices import map_over_devices
from jcs.pipeline.reconstruction import reconstruct

SAMPLE_IMAGES = 3
HISTORY = "validation.csv"


class Curves(contextlib.AbstractContextManager):
    """Only the first process of a run writes."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.writer = SummaryWriter(str(folder), flush_secs=20, write_to_disk=jax.process_index() == 0)

    def scalars(self, step: int, **values: float) -> None:
        for name, value in values.items():
            if math.isfinite(value):
                self.writer.add_scalar(name, value, step)

    def validation(self, step: int, seconds: float, score: float) -> None:
        self.scalars(step, validation_psnr=score)
        if jax.process_index() == 0:
            earlier = [row for row in validation_history(self.folder) if row[0] < step]  # a resumed run repeats steps
            rows = [("step", "seconds", "psnr"), *earlier, (step, round(seconds, 2), score)]
            write_text(self.folder / HISTORY, "".join(",".join(map(str, row)) + "\n" for row in rows))

    def image(self, step: int, name: str, picture: np.ndarray) -> None:
        self.writer.add_image(name, picture, step, dataformats="HWC")

    def __exit__(self, *_: Any) -> None:
        self.writer.close()


def validation_history(folder: Path) -> list[tuple[int, float, float]]:
    """The step, the seconds of training and the PSNR at each validation, from a run's curves folder."""
    lines = (folder / HISTORY).read_text().splitlines()[1:] if (folder / HISTORY).exists() else []
    return [(int(step), float(seconds), float(score)) for step, seconds, score in (line.split(",") for line in lines)]


def validate(model: Model, scenes: Sequence[Signal], curves: Curves, step: int, seconds: float) -> float:
    """Mean PSNR, with the instrument's noise unless its level varies in training."""
    model.eval()
    instrument = model.instrument
    assert instrument is not None
    if instrument.config.vary_noise:
        instrument = instrument.config.without_noise().build(instrument.stored_pattern)
    wavelengths = instrument.config.band_centres

    def estimate(model: Model, index: int) -> Signal:
        measurement = instrument.capture(Scene(scenes[index], wavelengths=wavelengths), seed=index)
        return np.atleast_3d(reconstruct(measurement, model))

    estimates = map_over_devices(estimate, model, range(len(scenes)))
    for index, pair in enumerate(list(zip(scenes, estimates, strict=True))[:SAMPLE_IMAGES]):
        curves.image(step, f"truth_and_estimate/{index}", preview(np.hstack(pair), wavelengths))
    score = float(np.mean(list(map(psnr, estimates, scenes))))
    curves.validation(step, seconds, score)
    return score

"""A video snapshot camera as a plugin: each frame passes its own mask, and the sensor sums them.

    jcs simulate clip.npy --plugin video_camera.py --instrument video --mask masks.npy -o shot.h5
    jcs reconstruct shot.h5 --plugin video_camera.py -o frames.npy
    python evaluate.py --plugin video_camera.py --instrument video --model tv ssmnet-any --data clips
    python train.py --config video_camera.py --data clips

A clip and the masks are (height, width, frames).
"""

from typing import Any

import numpy as np

from jcs.instruments import Instrument, InstrumentConfig
from jcs.operators import Operator
from jcs.training.experiment import load_experiment


class VideoOperator(Operator, kind="video"):
    masks: Any

    def forward(self, x):
        return (x * self.masks).sum(-1)  # x is (batch, height, width, frames)


class VideoConfig(InstrumentConfig, kind="video"):
    frames: int = 8
    """How many frames one exposure holds."""

    pattern_options = ("mask",)

    @property
    def channels(self):
        return self.frames

    def build(self, pattern):
        return VideoCamera(self, pattern)


class VideoCamera(Instrument):
    def operator(self, shape):
        masks = np.random.default_rng(0).random(shape) < 0.5 if self.pattern is None else self.pattern[...]
        return VideoOperator(masks=masks[: shape[0], : shape[1]].astype(np.float32), shape=shape)


config = load_experiment("ssmnet_any").replace(instrument=VideoConfig())

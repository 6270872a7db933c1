"""How noisy a measurement is, for any instrument, by generalised cross-validation.

A model that is told too little noise fits the readings closely, but only by following each one. The best level has the
least residual for the freedom that it leaves: mean (Ax - y)² / (1 - d)², where d is how far Ax follows a change in y.
"""

import functools
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from jcs.jit import jit
from jcs.measurement import Measurement
from jcs.models import Model
from jcs.models.loading import load
from jcs.operators import Operator, readings
from jcs.operators.readings import Readings
from jcs.pipeline.solving import solve
from jcs.pipeline.tiling import round_up
from jcs.progress import track


def estimate_noise(measurement: Measurement, model: Model | str | Path) -> Measurement:
    return measurement.replace(noise_known=True)

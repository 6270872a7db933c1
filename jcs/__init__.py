"""Compressive imaging in JAX.

model = jcs.load("ssmnet-fast")
measurement = jcs.simulate(image, model, rate=0.1)
image = jcs.reconstruct(measurement, model)
"""

import importlib
from typing import Any

# Each name's module is imported on first use, so that `jcs --help` does not wait for JAX.
_MODULES = {
    "InputError": "errors",
    "Measurement": "measurement",
    "Rig": "lab.rig",
    "block_measurement": "lab.block_camera",
    "calibrate": "lab.calibration",
    "evaluate": "evaluation.scoring",
    "load": "models.loading",
    "load_measurement": "measurement_file",
    "read_scene": "io.read",
    "reconstruct": "reconstruction",
    "reconstruct_raster": "rasters",
    "residual": "reconstruction",
    "save": "models.loading",
    "save_measurement": "measurement_file",
    "simulate": "simulation",
    "simulate_raster": "rasters",
    "train": "training.loop",
    "write_scene": "io.write",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'jcs' has no attribute '{name}'")
    return getattr(importlib.import_module(f"jcs.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

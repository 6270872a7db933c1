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
    "Rig": "instruments.cassi.rig",
    "block_measurement": "instruments.block.values",
    "calibrate": "pipeline.calibration",
    "compress": "pipeline.compression",
    "decompress": "pipeline.decompression",
    "estimate_noise": "pipeline.noise_level",
    "evaluate": "evaluation.scoring",
    "load": "models.loading",
    "load_measurement": "pipeline.measurement_file",
    "measure_adaptively": "instruments.block.adaptive",
    "read_scene": "io.read",
    "reconstruct": "pipeline.reconstruction",
    "reconstruct_raster": "pipeline.rasters",
    "residual": "pipeline.reconstruction",
    "save": "models.loading",
    "save_measurement": "pipeline.measurement_file",
    "simulate": "pipeline.simulation",
    "simulate_raster": "pipeline.rasters",
    "single_pixel_measurement": "instruments.single_pixel.values",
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

"""Everything that defines a training run."""

from pathlib import Path
from typing import Literal

import jax
from flax import nnx

from jcs.config import Config, run_file
from jcs.data.patches import Patches
from jcs.errors import InputError
from jcs.instruments import InstrumentConfig
from jcs.models import Model, ModelConfig
from jcs.training.losses import Loss
from jcs.training.optimiser import Optimiser

CONFIGS_FOLDER = Path(__file__).parents[1] / "configs"


class Experiment(Config, kind="experiment"):
    model: ModelConfig
    instrument: InstrumentConfig
    patches: Patches = Patches()
    loss: Loss = Loss(mse=1.0)
    optimiser: Optimiser = Optimiser()
    data: str = "samples"
    """A folder, a file, samples, bsds500 or tfds:NAME."""
    extra_data: str | None = None
    """A second source."""
    extra_share: float = 0.5
    """The share of the patches that it gives."""
    val: str | None = None
    """Scenes that choose the best checkpoint. Default: the data's own split, or scenes held out of it."""
    init: str | None = None
    """Start from this model's weights."""
    seed: int = 0
    steps: int = 1000
    minutes: float | None = None
    """Finish after this much training time if that comes first; the schedule speeds up to fit."""
    batch_size: int = 16
    microbatch: int | None = None
    """Patches at once over all devices; gradients add up to the batch. Default: all, or few on a CPU."""
    ema: float = 0.999
    """Decay of the averaged weights, which are the ones validated and exported."""
    precision: Literal["float32", "bfloat16"] = "float32"
    freeze_statistics: bool = False
    """Have batch normalisation use its stored statistics, as it does outside training."""
    validate_every: int = 500
    save_every: int = 100
    lighter_config: str | None = None
    """The config to suggest when this one is run without an accelerator."""

    def __post_init__(self) -> None:
        self.require_positive("steps", "minutes", "batch_size", "microbatch", "validate_every", "save_every")
        self.require(0 <= self.seed < 2**31, "seed", "from 0 to 2147483647")
        self.require(0 <= self.ema < 1, "ema", "from 0 to under 1")

    def untrained_model(self) -> Model:
        """For counting and timing."""
        model = self.model.build(self.instrument.build(self.instrument.initial_pattern()), nnx.Rngs(self.seed))
        model.eval()
        return jax.device_put(model)


def load_experiment(name: str | Path) -> Experiment:
    """Run a config file, given by its path or as a bundled one's name, and return its `config`."""
    bundled = CONFIGS_FOLDER / Path(name).with_suffix(".py").name.replace("-", "_")
    path = Path(name) if Path(name).is_file() or Path(name).parent != Path() else bundled
    if not path.is_file():
        names = ", ".join(sorted(file.name for file in CONFIGS_FOLDER.glob("[!_]*.py")))
        raise InputError(f"{name}: no such config: give a path or one of {names}")
    config = run_file(path).get("config")
    if not isinstance(config, Experiment):
        raise InputError(f"{path}: a config file must set config = Experiment(...)")
    return config

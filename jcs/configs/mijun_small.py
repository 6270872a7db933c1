"""MiJUN with every part in place, small enough to train on a CPU.

    python train.py --config mijun_small.py --data CAVE

The shipped `mijun` is a size up; docs/models.md has its recipe and scores.
"""

from jcs.configs import mijun
from jcs.data.patches import Patches
from jcs.models import MiJUNConfig
from jcs.training import Loss, Optimiser

config = mijun.config.replace(
    model=MiJUNConfig(stages=2, width=16, tile=32, state=4, start="smooth"),
    patches=Patches(size=32, row=6, shrink=0.5, relight=0.7),
    loss=Loss(charbonnier=1.0, rmse=0.5),
    optimiser=Optimiser(method="muon", learning_rate=2e-3, schedule="linear", warmup=0.03, clip_norm=0.2),
    batch_size=1,
    steps=40_000,
    validate_every=1000,
    lighter_config=None,
)

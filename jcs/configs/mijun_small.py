"""MiJUN with every part in place, small enough to train on a CPU in 20 minutes.

    python train.py --config mijun_small.py --data CAVE --minutes 20

docs/models.md has its score.
"""

from jcs.configs import mijun
from jcs.data.patches import Patches
from jcs.models import MiJUNConfig
from jcs.training import Optimiser

config = mijun.config.replace(
    model=MiJUNConfig(stages=2, width=16, tile=64, state=4, start="smooth"),
    patches=Patches(size=64, relight=0.5),
    optimiser=Optimiser(method="muon", learning_rate=2e-3, schedule="linear", warmup=0.03, clip_norm=0.2),
    batch_size=1,
    steps=3000,
    validate_every=500,
    lighter_config=None,
)

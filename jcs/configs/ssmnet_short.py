"""The full SSM-Net on a recipe short enough for a CPU.

    python train.py --config ssmnet_short.py --data bsds500

The shipped `ssmnet` went on from this on a GPU; docs/models.md has its recipe and scores.
"""

from jcs.configs import ssmnet
from jcs.data.patches import Patches
from jcs.instruments import BlockCameraConfig
from jcs.training import Optimiser

config = ssmnet.config.replace(
    instrument=BlockCameraConfig(rate=0.1, start="pca"),
    patches=Patches(size=64, shrink=0.3),
    optimiser=Optimiser(
        method="muon", learning_rate=3e-3, schedule="linear", warmup=0.02, clip_norm=0.01, sensing_factor=0.01
    ),
    batch_size=4,
    steps=1500,
    validate_every=500,
    lighter_config=None,
)

"""The shipped `ssmnet-fast`: one network for every rate and noise level, for adaptive sensing and compressed files.

    python train.py --config ssmnet_fast.py --data bsds500
    python train.py --init ssmnet-fast --matrix patterns.npy --data photos --minutes 10

The matrix stays as it starts, unless you add --instrument.learn. docs/models.md has its training time and scores.
"""

from jcs.data.patches import Patches
from jcs.instruments import BlockCameraConfig
from jcs.models import SSMNetFastConfig
from jcs.training import Experiment, Loss, Optimiser

config = Experiment(
    model=SSMNetFastConfig(),
    instrument=BlockCameraConfig(
        start="graded",
        learn=False,
        training_rates=(0.005, 0.5),
        mixed_share=0.5,
        quantised_share=0.25,
        noise=0.07,
        vary_noise=True,
    ),
    patches=Patches(size=96, rotate=0.1, zoom=0.1, shrink=0.3, posterise=0.03),
    loss=Loss(rmse=1.0),
    optimiser=Optimiser(
        method="muon", learning_rate=1.2e-3, schedule="linear", warmup=0.01, clip_norm=0.05, weight_decay=0.05
    ),
    batch_size=6,
    steps=100_000,
    validate_every=1000,
    save_every=250,
)

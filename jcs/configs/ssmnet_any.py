"""The shipped `ssmnet-any`: one network for any linear operator on images.

    python train.py --config ssmnet_any.py --data bsds500
    python train.py --init ssmnet-any --matrix patterns.npy --data photos --minutes 10
    python train.py --init ssmnet-any --instrument.basis hadamard --rate 0.25 --data photos --minutes 10

Validation takes ±1 blocks at rate 0.1, or your own patterns. docs/models.md has its training time and scores.
"""

from jcs.data.patches import Patches
from jcs.instruments import MixtureConfig
from jcs.models import SSMNetAnyConfig
from jcs.training import Experiment, Loss, Optimiser

config = Experiment(
    model=SSMNetAnyConfig(),
    instrument=MixtureConfig(noise=0.3, vary_noise=True),
    patches=Patches(size=96, rotate=0.1, zoom=0.1, shrink=0.3, relight=0.3, posterise=0.06, flatten=0.01, spots=0.05),
    loss=Loss(rmse=1.0),
    optimiser=Optimiser(
        method="muon", learning_rate=1.2e-3, schedule="linear", warmup=0.01, clip_norm=0.05, weight_decay=0.02
    ),
    batch_size=4,
    steps=100_000,
    ema=0.995,
    validate_every=500,
    save_every=100,
)

"""The shipped `mijun-fast`: one network for any rig, clean or noisy.

    python train.py --config mijun_fast.py --data CAVE --extra-data bsds500
    python train.py --init mijun-fast --mask mask.mat --data CAVE --minutes 10

docs/models.md has its training time and scores.
"""

from jcs.data.patches import Patches
from jcs.instruments import CassiConfig
from jcs.models import MiJUNFastConfig
from jcs.training import Experiment, Loss, Optimiser

config = Experiment(
    model=MiJUNFastConfig(bands=28, deeper=True),
    instrument=CassiConfig(shot_bits=10, noise=0.08, mask_error=0.5, flaws=True, vary_noise=True, vary_rig=True),
    patches=Patches(size=64, row=4, shrink=0.75, relight=0.7, posterise=0.05, flatten=0.08),
    loss=Loss(charbonnier=1.0, rmse=0.5),
    optimiser=Optimiser(
        method="muon", learning_rate=1.5e-3, schedule="linear", warmup=0.02, clip_norm=0.1, weight_decay=0.05
    ),
    extra_share=0.2,
    batch_size=1,
    steps=100_000,
    validate_every=500,
    save_every=250,
)

"""MiJUN as its paper describes it, with its code's recipe: 300,000 steps of 10 cubes, for GPUs.

    python train.py --config mijun.py --data CAVE --mask mask.mat

The paper reports 40.60, 40.70 and 40.86 dB on KAIST for --model.stages 5, 7 and 9. Its ablations are
--model.momentum 0, --model.attention local or glam, and --model.mamba none or channels.
"""

from jcs.data.patches import Patches
from jcs.instruments import CassiConfig
from jcs.models import MiJUNConfig
from jcs.training import Experiment, Loss, Optimiser

config = Experiment(
    model=MiJUNConfig(),
    instrument=CassiConfig(),
    patches=Patches(size=256, mosaic=0.5),
    loss=Loss(charbonnier=1.0),
    optimiser=Optimiser(learning_rate=1e-3, schedule="cosine", warmup=1 / 300, clip_norm=0.2),
    batch_size=10,
    steps=300_000,
    validate_every=1000,
    lighter_config="mijun_small.py",
)

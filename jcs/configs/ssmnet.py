"""SSM-Net with its paper's recipe: 200 epochs of 100,000 patches, for a GPU.

    python train.py --config ssmnet.py --data bsds500 --rate 0.1

The paper reports 33.17 dB on Set5 at rate 0.1. Its ablations are --model.mixer none,
--model.mixer transformer and --model.no-momentum.
"""

from jcs.data.patches import Patches
from jcs.instruments import BlockCameraConfig
from jcs.models import SSMNetConfig
from jcs.training import Experiment, Loss, Optimiser

config = Experiment(
    model=SSMNetConfig(),
    instrument=BlockCameraConfig(rate=0.1, start="gaussian"),
    patches=Patches(size=96, rotate=0.25, zoom=0.25),
    loss=Loss(mse=1.0, ssim=0.01, edge=0.01),
    optimiser=Optimiser(learning_rate=1e-3, schedule="steps"),
    batch_size=64,
    steps=312_500,
    validate_every=1500,
    lighter_config="ssmnet_short.py",
)

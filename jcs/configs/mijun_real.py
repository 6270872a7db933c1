"""MiJUN for real captures: 384² crops of the rig's own mask, with 11-bit shot noise. For GPUs.

    python train.py --config mijun_real.py --data CAVE --extra-data KAIST --mask mask.mat

Real captures have no ground truth, so the paper gives no score.
"""

from jcs.configs import mijun
from jcs.instruments import CassiConfig
from jcs.models import MiJUNConfig

config = mijun.config.replace(
    model=MiJUNConfig(tile=384, match_exposure=True),
    instrument=CassiConfig(shot_bits=11),
    patches=mijun.config.patches.replace(size=384, mosaic=0.0, relight=1.0),
)

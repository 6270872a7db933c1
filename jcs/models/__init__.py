"""Networks and classical solvers."""

from jcs.models.base import Model, ModelConfig
from jcs.models.mijun import MiJUNConfig
from jcs.models.mijun_fast import MiJUNFastConfig
from jcs.models.ssmnet import SSMNetConfig
from jcs.models.ssmnet_fast import SSMNetFastConfig

__all__ = ["MiJUNConfig", "MiJUNFastConfig", "Model", "ModelConfig", "SSMNetConfig", "SSMNetFastConfig"]

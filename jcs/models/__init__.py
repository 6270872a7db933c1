"""Networks and classical solvers."""

from jcs.models.base import Model, ModelConfig
from jcs.models.mijun.fast import MiJUNFastConfig
from jcs.models.mijun.paper import MiJUNConfig
from jcs.models.ssmnet.any import SSMNetAnyConfig
from jcs.models.ssmnet.fast import SSMNetFastConfig
from jcs.models.ssmnet.paper import SSMNetConfig

__all__ = [
    "MiJUNConfig",
    "MiJUNFastConfig",
    "Model",
    "ModelConfig",
    "SSMNetAnyConfig",
    "SSMNetConfig",
    "SSMNetFastConfig",
]

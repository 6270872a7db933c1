"""Networks and classical solvers."""

from jcs.models.base import Model, ModelConfig
from jcs.models.ssmnet import SSMNetConfig

__all__ = ["Model", "ModelConfig", "SSMNetConfig"]

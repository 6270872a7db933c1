"""One trainer for every model."""

from jcs.training.experiment import Experiment
from jcs.training.losses import Loss
from jcs.training.optimiser import Optimiser

__all__ = ["Experiment", "Loss", "Optimiser"]

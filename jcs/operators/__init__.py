"""What serves every instrument: linear operators as pytrees, stacks of them, and the Gaussian data step."""

from jcs.operators.base import Operator, adjoint_error, static
from jcs.operators.gaussian import gaussian_step
from jcs.operators.stacked import Stacked

__all__ = ["Operator", "Stacked", "adjoint_error", "gaussian_step", "static"]

"""Linear measurement operators, as pytrees."""

from jcs.operators.base import Operator, adjoint_error, static
from jcs.operators.block import BlockOperator
from jcs.operators.cassi import CassiOperator

__all__ = ["BlockOperator", "CassiOperator", "Operator", "adjoint_error", "static"]

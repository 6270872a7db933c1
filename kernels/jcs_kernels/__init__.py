"""The selective scan and convolutions behind jcs. This package imports only JAX."""

from jcs_kernels.conv import conv2d, depthwise_conv2d
from jcs_kernels.scan.api import ScanChoiceError, choose_implementation, default_implementation, selective_scan

__all__ = [
    "ScanChoiceError",
    "choose_implementation",
    "conv2d",
    "default_implementation",
    "depthwise_conv2d",
    "selective_scan",
]

"""The selective scans and convolutions behind jcs. This package imports only JAX."""

from jcs_kernels.conv import conv2d, depthwise_conv2d
from jcs_kernels.scan.api import ScanChoiceError, choose_implementation, default_implementation, selective_scan
from jcs_kernels.scan.mamba_ssm import selective_scan_fn
from jcs_kernels.scan.ssd import ssd_scan

__all__ = [
    "ScanChoiceError",
    "choose_implementation",
    "conv2d",
    "default_implementation",
    "depthwise_conv2d",
    "selective_scan",
    "selective_scan_fn",
    "ssd_scan",
]

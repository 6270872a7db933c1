"""The selective scan and convolutions behind jcs. This package imports only JAX."""

from jcs_kernels.scan.api import choose_implementation, default_implementation, selective_scan

__all__ = ["choose_implementation", "default_implementation", "selective_scan"]

"""The selective scan beside its peers, forward and with gradients, on shapes from both networks.

    pip install torch mambapy
    python benchmarks/scan.py

The peer is mambapy. A GPU adds our associative path, the floor, and mamba-ssm if it is installed.
Mamba-2's ssd_scan gets the same tokens, B and C, with the channels in heads as the Mamba-2 layers have them.
"""

import argparse
import functools
import importlib.util
import math
import os
from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leaves PyTorch room

import jax
import numpy as np
from timing import best_times, hardware, print_row, print_titles

from jcs.jit import jit
from jcs.layers.mamba import count_heads
from jcs_kernels import choose_implementation, selective_scan, ssd_scan
from jcs_kernels.scan.check import example_inputs

SHAPES = (
    (1, 65536, 56, 16),  # MiJUN's channel mode at its three levels
    (1, 16384, 112, 16),
    (1, 4096, 224, 16),
    (1, 7168, 512, 16),  # its spatial modes
    (2, 7168, 128, 16),
    (4, 1024, 128, 16),  # SSM-Net on one 256² image, and on 16 patches
    (64, 144, 128, 16),
)
WIDE_GPU_SHAPES = ((4, 7168, 512, 16), (256, 144, 128, 16))
# An H100 takes 16 exponentials a clock on each of 132 multiprocessors, at 1.98 GHz.
H100_EXPONENTIALS, H100_BYTES = 16 * 132 * 1.98e9, 3.35e12


class Contender(NamedTuple):
    forward: Callable[[], Any]
    with_gradients: Callable[[], Any]
    output: np.ndarray
    temporaries: int = 0  # the gradient's, in bytes


def in_jax(scan: Callable, inputs: tuple) -> Contender:
    inputs = jax.device_put(inputs)
    forward = functools.partial(jit(scan), *inputs)
    both = jit(jax.value_and_grad(lambda *x: (scan(*x) ** 2).sum(), range(6))).lower(*inputs).compile()
    temporaries = both.memory_analysis().temp_size_in_bytes
    return Contender(forward, functools.partial(both, *inputs), np.asarray(forward()), temporaries)


def in_heads(inputs: tuple) -> tuple:
    """The arguments of `ssd_scan` for the same sizes. Each head takes its Δ and D from its first channel."""
    u, delta, A, B, C, D = inputs
    heads = count_heads(len(A))
    first = slice(None, None, len(A) // heads)
    rates = np.linspace(A.max(), A.min(), heads, dtype=A.dtype)
    return u.reshape(*u.shape[:2], heads, -1), delta[..., first], rates, B[:, :, None], C[:, :, None], D[first]


def in_torch(name: str, inputs: tuple) -> Contender:
    import torch

    device = "cpu" if jax.default_backend() == "cpu" else "cuda"
    if name == "mambapy":
        from mambapy.mamba import MambaBlock

        scan = functools.partial(MambaBlock.selective_scan, None)
        tensors = [torch.tensor(x, device=device) for x in inputs]
    else:  # it gets its own layout, channels first, for free
        from mamba_ssm.ops.selective_scan_interface import selective_scan_fn as scan

        tensors = [torch.tensor(x.mT.copy() if x.ndim == 3 else x, device=device) for x in inputs]
    # JAX waits for anything with this method, so PyTorch's calls queue up as its own do.
    done = SimpleNamespace(block_until_ready=getattr(torch, device).synchronize)
    tracked = [tensor.detach().requires_grad_() for tensor in tensors]
    y = scan(*tensors).cpu().numpy()
    return Contender(
        lambda: (scan(*tensors), done),
        lambda: (torch.autograd.grad((scan(*tracked) ** 2).sum(), tracked), done),
        y if name == "mambapy" else y.mT,
    )


def prepare(peer: str, inputs: tuple, expected: np.ndarray) -> Contender:
    if peer == "ssd_scan":
        return in_jax(ssd_scan, in_heads(inputs))
    scan = functools.partial(selective_scan, implementation=peer)
    contender = in_jax(scan, inputs) if peer == "associative" else in_torch(peer, inputs)
    np.testing.assert_allclose(expected, contender.output, atol=2e-3, rtol=2e-3)
    return contender


def h100_floor(shape: tuple[int, ...]) -> tuple[float, float]:
    """Each array moved once, or one exponential a state value and pass, whichever takes longer."""
    batch, length, channels, state = shape
    inputs, output = 4 * batch * length * (2 * channels + 2 * state), 4 * batch * length * channels
    exponentials = math.prod(shape) / H100_EXPONENTIALS
    forward = max((inputs + output) / H100_BYTES, exponentials)
    return forward, forward + max((2 * inputs + output) / H100_BYTES, exponentials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shape", type=int, nargs=4, action="append", help="batch length channels state")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--peers", nargs="+", choices=["mambapy", "mamba_ssm", "associative", "floor", "ssd_scan"])
    options, on_cpu = parser.parse_args(), jax.default_backend() == "cpu"
    installed = [name for name in ["mambapy"] + ["mamba_ssm"] * (not on_cpu) if importlib.util.find_spec(name)]
    peers = options.peers or installed + ([] if on_cpu else ["associative", "floor"]) + ["ssd_scan"]

    print(f"The {choose_implementation()} path on {hardware()}. Milliseconds, forward / with gradients.")
    print("A ratio is the other scan's time over that of `selective_scan`.\n")
    print_titles("Shape", "selective_scan", "Temporaries (MB)", *(title for peer in peers for title in (peer, "Ratio")))
    ratios = defaultdict(list)
    for shape in map(tuple, options.shape or SHAPES + (() if on_cpu else WIDE_GPU_SHAPES)):
        inputs = example_inputs(shape)
        own = in_jax(selective_scan, inputs)
        contenders = {"own": own} | {peer: prepare(peer, inputs, own.output) for peer in peers if peer != "floor"}
        calls = [call for contender in contenders.values() for call in (contender.forward, contender.with_gradients)]
        seconds = best_times(calls, options.repeats, queued=1 if on_cpu else 10)
        times = dict(zip(contenders, 1e3 * seconds.reshape(-1, 2), strict=True))
        times["floor"] = 1e3 * np.array(h100_floor(shape))
        cells = [shape, "{:.4g} / {:.4g}".format(*times["own"]), round(own.temporaries / 1e6)]
        for peer in peers:
            ratios[peer].append(times[peer] / times["own"])
            cells += ["{:.4g} / {:.4g}".format(*times[peer]), "{:.3g}x / {:.3g}x".format(*ratios[peer][-1])]
        print_row(*cells)
    for peer, values in ratios.items():
        forward, both = np.exp(np.log(values).mean(0))
        print(f"\nAs a geometric mean, {peer} takes {forward:.3g}x as long forward and {both:.3g}x with gradients.")


if __name__ == "__main__":
    main()

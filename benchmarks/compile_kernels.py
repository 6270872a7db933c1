"""Compile the scan kernels for NVIDIA GPUs on a machine that has none; print registers, spills and memory.

    pip install ".[cuda12]"
    python benchmarks/compile_kernels.py [--arch 90] [--shape 1 65536 56 16] [--dtype bfloat16]

Exits with an error if a kernel spills, or if the long scan's gradient needs too much memory. From JAX 0.12.2 it does
unless XLA may use the outputs' memory too; docs/kernel.md has the flag.
"""

import argparse
import contextlib
import functools
import multiprocessing
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import IO, Any

# Both are read when JAX starts.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["MOSAIC_GPU_DUMP_PTXAS"] = "1"

import jax
from jax.experimental import topologies

from jcs_kernels.scan.api import kernel_mode, selective_scan

LONG_SCAN = (1, 65536, 56, 16)
SHAPES = (LONG_SCAN, (4, 7168, 512, 16), (256, 144, 128, 16))
LONG_SCAN_MAX_BYTES = 150e6

# Only the compute capability decides the machine code. XLA needs the rest filled in; these are an H100's.
DEVICE_FIGURES = {
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "l2_cache_size": 50 * 2**20,
    "memory_bandwidth": 3350 * 10**9,
    "device_memory_size": 80 * 10**9,
}
PTXAS_REPORT = re.compile(
    r"Function properties for \w*?(scan_[a-z_]+?)(?:_mosaic_gpu_kernel)?\n"
    r".*?(\d+) bytes spill stores, (\d+) bytes spill loads.*?Used (\d+) registers",
    re.DOTALL,
)


def absent_device(arch: int) -> Any:
    """A device that can be compiled for and not run on."""
    capability = f"cuda_compute_capability {{ major: {arch // 10} minor: {arch % 10} }}"
    figures = " ".join(f"{name}: {value}" for name, value in DEVICE_FIGURES.items())
    target = f'platform_name: "CUDA" dnn_version_info {{ major: 9 }} gpu_device_info {{ {capability} {figures} }}'
    return topologies.get_topology_desc(platform="cuda", target_config=target, topology="1x1x1").devices[0]


@contextlib.contextmanager
def redirect_native_output(log: IO[str]) -> Iterator[None]:
    """ptxas's report is printed from C++, which `contextlib.redirect_stdout` does not catch."""
    sys.stdout.flush()
    originals = {stream: os.dup(stream) for stream in (1, 2)}
    for stream in originals:
        os.dup2(log.fileno(), stream)
    try:
        yield
    finally:
        for stream, original in originals.items():
            os.dup2(original, stream)
            os.close(original)


def compile_gradient(arch: int, shape: tuple[int, ...], dtype: str) -> tuple[str, int]:
    """ptxas's report on the forward and backward kernels, and the bytes of temporaries."""

    def loss(*inputs: jax.Array) -> jax.Array:
        # Squared, so that y and its gradient count among the temporaries.
        return (selective_scan(*inputs, implementation="pallas") ** 2).sum()

    device = absent_device(arch)
    batch, length, channels, states = shape
    tokens, coefficients = ((batch, length, channels), dtype), ((batch, length, states), dtype)
    A, D = ((channels, states), "float32"), ((channels,), "float32")
    arguments = [
        jax.ShapeDtypeStruct(*kind, sharding=jax.sharding.make_single_device_sharding(device))
        for kind in (tokens, tokens, A, coefficients, coefficients, D)
    ]
    # Mosaic takes its target from the default device.
    with jax.default_device(device), kernel_mode("lower"), tempfile.TemporaryFile("w+") as log:
        lowered = jax.jit(jax.grad(loss, range(len(arguments)))).lower(*arguments)
        with redirect_native_output(log):
            compiled = lowered.compile()
        log.seek(0)
        return log.read(), compiled.memory_analysis().temp_size_in_bytes


def report(arch: int, shape: tuple[int, ...], dtype: str) -> bool:
    """Print one compilation's figures, and return whether they meet the targets."""
    log, temporary_bytes = compile_gradient(arch, shape, dtype)
    kernels: dict[str, tuple[int, int]] = {}
    for name, stored, loaded, registers in PTXAS_REPORT.findall(log):
        kernels[name] = max(kernels.get(name, (0, 0)), (int(stored) + int(loaded), int(registers)))
    if not {"scan_forward", "scan_backward"} <= kernels.keys():
        sys.exit(f"ptxas did not report on both kernels:\n{log}")

    print(f"sm_{arch} {shape} {dtype}: {temporary_bytes / 1e6:.1f} MB of temporaries")
    for name, (spilled, registers) in sorted(kernels.items()):
        print(f"  {name:<22} {registers:>3} registers, {spilled} bytes of spills", flush=True)
    fits = shape != LONG_SCAN or temporary_bytes < LONG_SCAN_MAX_BYTES
    return fits and not any(spilled for spilled, _ in kernels.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--arch", type=int, nargs="+", default=[80, 89, 90], help="90 means sm_90")
    parser.add_argument("--shape", type=int, nargs=4, action="append", help="batch length channels state")
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16", "float16"])
    args = parser.parse_args()
    met: list[bool] = []
    for arch in args.arch:
        # Mosaic keeps the first architecture that a process compiles for, so each gets its own process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            shapes = map(tuple, args.shape or SHAPES)
            met += worker.map(functools.partial(report, arch, dtype=args.dtype), shapes)
    if not all(met):
        sys.exit("a kernel spills registers, or the gradient needs too much memory")


if __name__ == "__main__":
    main()

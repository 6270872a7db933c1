"""Setting up the process for long work: joining a cluster, and keeping memory."""

import ctypes
import os
import platform

import jax

from jcs.cli import terminal
from jcs.errors import InputError


def join_hosts() -> None:
    """JAX finds SLURM and Open MPI by itself. Elsewhere, three environment variables describe the job."""
    count, index = os.environ.get("JAX_NUM_PROCESSES"), os.environ.get("JAX_PROCESS_ID")
    # JAX's preemption service would swallow SIGTERM, which training handles itself.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            num_processes=int(count) if count else None,
            process_id=int(index) if index else None,
            local_device_ids=slurm_devices(),
        )
    except ValueError as error:
        raise InputError(
            "--distributed needs a SLURM or Open MPI job, or JAX_COORDINATOR_ADDRESS, "
            "JAX_NUM_PROCESSES and JAX_PROCESS_ID"
        ) from error
    terminal.quiet = jax.process_index() > 0


def slurm_devices() -> list[int] | None:
    """All of its GPUs for a task that has a node to itself. JAX would give each of SLURM's tasks one."""
    tasks, nodes = os.environ.get("SLURM_NTASKS"), os.environ.get("SLURM_STEP_NUM_NODES")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    alone = tasks is not None and tasks == nodes and "JAX_LOCAL_DEVICE_IDS" not in os.environ
    return list(range(len(visible.split(",")))) if alone and visible else None


def keep_freed_memory() -> None:
    """XLA allocates its scratch memory anew for each call. Having glibc reuse it saves a quarter of a step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # from malloc.h
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)

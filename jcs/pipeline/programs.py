"""Compiled reconstructions, kept on disk by what they were made from.

JAX's own cache finds a program by its traced text, and tracing a network takes longer than running it on a small
scene. This one needs no trace, so it holds only where files and configs decide the whole program: on the command
line, with no plugin.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import flax
import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
from jax.experimental import serialize_executable
from jax.experimental.compilation_cache import compilation_cache

import jcs
import jcs_kernels
from jcs.errors import InputError
from jcs.io.atomic import atomic_output
from jcs.jit import network_jit
from jcs.models import Model

_loaded: dict[str, Callable] | None = None


@contextlib.contextmanager
def kept_on_disk() -> Iterator[None]:
    """Within this, programs for a CPU are kept beside JAX's compilation cache, if that is on."""
    global _loaded
    has_cache = jax.config.jax_enable_compilation_cache and jax.config.jax_compilation_cache_dir
    _loaded = {} if has_cache and jax.default_backend() == "cpu" else None
    try:
        yield
    finally:
        _loaded = None


def program(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """`jit`, for a function of a model and further pytrees that returns one array."""
    jitted = functools.cache(lambda: network_jit(function))

    @functools.wraps(function)
    def call(model: Model, *arguments: Any) -> jax.Array:
        if _loaded is None:
            return jitted()(model, *arguments)
        leaves, tree = jax.tree.flatten((model, *arguments))
        configs = [part.config for part in (model, model.instrument) if part is not None]
        inputs = function.__name__, configs, jax.tree.structure(arguments), [jax.typeof(leaf) for leaf in leaves]
        name = hashlib.sha256(repr((inputs, _surroundings())).encode()).hexdigest()
        if name not in _loaded:
            path = Path(jax.config.jax_compilation_cache_dir) / "jcs-programs" / name
            _loaded[name] = _read(path) or _make(
                path, lambda *leaves: function(*jax.tree.unflatten(tree, leaves)), leaves
            )
        return _loaded[name](*leaves)

    return call


def _make(path: Path, function: Callable, leaves: list[Any]) -> Callable:
    lowered = network_jit(function).lower(*leaves)
    with _without_jax_cache():  # a program from there is serialised without its machine code
        compiled = lowered.compile()
    data = pickle.dumps((serialize_executable.serialize(compiled), "lapack_" in lowered.as_text()))
    with contextlib.suppress(InputError), atomic_output(path) as temporary:  # a cache may be read-only or full
        temporary.write_bytes(hashlib.sha256(data).digest() + data)
    return compiled


@contextlib.contextmanager
def _without_jax_cache() -> Iterator[None]:
    def switch(on: bool) -> None:
        jax.config.update("jax_enable_compilation_cache", on)
        compilation_cache.reset_cache()

    switch(False)
    try:
        yield
    finally:
        switch(True)


def _read(path: Path) -> Callable | None:
    """None if it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, data = stored[:32], stored[32:]
    if hashlib.sha256(data).digest() != checksum:
        return None
    (code, inputs, outputs), needs_lapack = pickle.loads(data)
    if needs_lapack:  # JAX binds LAPACK's routines when it first lowers one
        jax.jit(jnp.linalg.cholesky).lower(np.ones((1, 1), np.float32))
    return serialize_executable.deserialize_and_load(code, inputs, outputs, execution_devices=jax.devices()[:1])


@functools.cache
def _surroundings() -> tuple:
    """All else that a program depends on: our code, the libraries, their settings, and the processor."""
    files = sorted(path for package in (jcs, jcs_kernels) for path in Path(package.__path__[0]).rglob("*.py"))
    return (
        hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest(),
        [library.__version__ for library in (jax, jaxlib, flax, np)],
        sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "JCS_", "XLA_"))),
        _processor(),
    )


def _processor() -> list[str]:
    """Its instruction sets, where the system lists them, so that like machines share programs."""
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    return [line for line in lines if line.startswith(("flags", "Features"))] or [platform.node()]

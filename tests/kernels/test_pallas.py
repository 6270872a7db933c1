"""The kernels lower for CUDA on any machine, and each kind of device gets a path it can run."""

import contextlib
import functools
import os
import subprocess
import sys
import types

import jax
import jax.extend
import jax.numpy as jnp
import pytest
from jax import lax
from jax.sharding import PartitionSpec

from jcs_kernels import ScanChoiceError, choose_implementation, default_implementation, selective_scan
from jcs_kernels.scan import api, check, pallas, reference
from jcs_kernels.scan.api import kernel_mode
from jcs_kernels.scan.pallas import layout

SMALL = (2, 100, 1, 2)
REGIMES = [(1, 65536, 56, 16), (4, 7168, 512, 16), (256, 144, 128, 16)]

kernel = functools.partial(selective_scan, implementation="pallas")


def arguments(batch, length, channels, states, dtype=jnp.float32):
    tokens = jax.ShapeDtypeStruct((batch, length, channels), dtype)
    coefficients = jax.ShapeDtypeStruct((batch, length, states), dtype)
    return tokens, tokens, jax.ShapeDtypeStruct((channels, states), jnp.float32), coefficients, coefficients


def gradient(function):
    return jax.grad(lambda *inputs: (function(*inputs) ** 2).sum(), range(5))


def lowered_kernels(function, inputs):
    """Which of the two main kernels the function's CUDA program launches."""
    with kernel_mode("lower"):
        text = jax.jit(function).trace(*inputs).lower(lowering_platforms=("cuda",)).as_text()
    return [name for name in ("forward", "backward") if f"scan_{name}_mosaic_gpu" in text]


def under_vmap(u, *rest):
    return jax.vmap(lambda u: kernel(u, *rest))(jnp.stack([u, -u]))


def under_scan(u, *rest):
    return lax.scan(lambda u, _: (kernel(u, *rest), None), u, length=2)[0]


def under_shard_map(*inputs):
    mesh = jax.sharding.Mesh(jax.devices()[:2], ("batch",))
    split, shared = PartitionSpec("batch"), PartitionSpec()
    specs = (split, split, shared, split, split)
    return jax.shard_map(kernel, mesh=mesh, in_specs=specs, out_specs=split)(*inputs)


def test_forward_lowers_alone():
    assert lowered_kernels(kernel, arguments(*SMALL)) == ["forward"]


@pytest.mark.parametrize(("shape", "dtype"), [(REGIMES[0], jnp.float32), (SMALL, jnp.bfloat16)], ids=str)
def test_gradient_lowers(shape, dtype):
    assert lowered_kernels(gradient(kernel), arguments(*shape, dtype)) == ["forward", "backward"]


@pytest.mark.parametrize("function", [under_vmap, jax.checkpoint(kernel), under_scan, under_shard_map])
def test_gradient_lowers_under_transformations(function):
    assert lowered_kernels(gradient(function), arguments(*SMALL)) == ["forward", "backward"]


@pytest.mark.parametrize("shape", REGIMES, ids=str)
def test_each_regime_has_a_block_for_every_multiprocessor_and_no_padding(shape):
    plan = layout.make_plan(*shape, interpret=False)
    assert plan.groups * plan.chunks * plan.tiles >= 132
    assert plan.groups * layout.LANES * plan.chunks * plan.steps == shape[0] * shape[1]


@pytest.fixture(autouse=True)
def no_choice_from_the_environment(monkeypatch):
    monkeypatch.delenv("JCS_SCAN", raising=False)


def pretend_device(monkeypatch, platform, capability, version=(0, 12, 0)):
    device = types.SimpleNamespace(platform=platform, device_kind=platform)
    if capability:
        device.compute_capability = capability
    monkeypatch.setattr(api, "_default_device", lambda: device)
    monkeypatch.setattr(api, "_kernel_is_right", lambda _: True)
    monkeypatch.setattr(jax, "__version_info__", version)


@pytest.mark.parametrize(
    ("platform", "capability", "version", "expected"),
    [
        ("cpu", None, (0, 12, 0), "cpu"),
        ("gpu", "7.5", (0, 12, 0), "associative"),
        ("gpu", "8.0", (0, 11, 2), "associative"),
        ("gpu", "8.0", (0, 12, 0), "pallas"),
        ("gpu", "8.9", (0, 10, 2), "associative"),
        ("gpu", "8.9", (0, 12, 2), "pallas"),
        ("gpu", "9.0", (0, 10, 2), "pallas"),
        ("gpu", "10.0", (0, 11, 2), "pallas"),
        ("gpu", "12.0", (0, 12, 2), "associative"),
        ("gpu", "gfx942", (0, 12, 2), "associative"),
        ("tpu", None, (0, 12, 2), "associative"),
    ],
)
def test_choice_for_each_device(monkeypatch, platform, capability, version, expected):
    pretend_device(monkeypatch, platform, capability, version)
    assert choose_implementation() == expected
    if expected != "pallas":
        with pytest.raises(ValueError, match=f"cannot run on {platform}"):
            choose_implementation("pallas")


def test_float64_never_reaches_the_kernel(monkeypatch):
    pretend_device(monkeypatch, "gpu", "9.0")
    with jax.enable_x64():
        inputs = arguments(*SMALL, jnp.float64)
        assert lowered_kernels(lambda *x: selective_scan(*x), inputs) == []
        with pytest.raises(ValueError, match="computes in float32"):
            jax.eval_shape(kernel, *inputs)


@pytest.mark.parametrize("device", ["cpu", jax.devices("cpu")[-1]], ids=["name", "device"])
def test_auto_follows_the_default_device(monkeypatch, device):
    gpu = types.SimpleNamespace(platform="gpu", compute_capability="9.0")
    monkeypatch.setattr(jax, "local_devices", lambda backend: jax.devices(backend) if backend else [gpu])
    monkeypatch.setattr(api, "_kernel_is_right", lambda _: True)
    assert choose_implementation() == "pallas"
    with jax.default_device(device):
        assert choose_implementation() == "cpu"


def test_jit_does_not_hide_a_change_of_context():
    inputs = arguments(*SMALL)
    model = jax.jit(lambda *x: selective_scan(*x))
    with jax.default_device("cpu"):
        assert lowered_kernels(model, inputs) == []
        with default_implementation("pallas"):
            assert lowered_kernels(model, inputs) == ["forward"]
            with pytest.raises(ValueError, match="cannot run"):
                model.trace(*inputs)


def right_kernel(*arguments, interpret):
    return reference.scan(*arguments)


def wrong_values(u, *rest, interpret):
    return reference.scan(u * jnp.nan, *rest)


def wrong_gradients(u, delta, *rest, interpret):
    return reference.scan(u, lax.stop_gradient(delta), *rest)


def does_not_compile(*arguments, interpret):
    raise RuntimeError("ptxas\nexited")


@pytest.fixture
def unchecked_gpu(monkeypatch, tmp_path):
    """The default device passes for a GPU whose kernel has not been checked."""
    device = types.SimpleNamespace(platform="gpu", device_kind="Test GPU", compute_capability="9.0")
    monkeypatch.setattr(api, "_default_device", lambda: device)
    monkeypatch.setattr(jax, "default_device", lambda _: contextlib.nullcontext())
    monkeypatch.setattr(check, "KERNEL_CHECK_SHAPE", (1, 3, 1, 1))
    monkeypatch.setattr(check, "_verdicts", {})
    record = check._record_of_pass
    monkeypatch.setattr(check, "_record_of_pass", lambda key: tmp_path / record(key).name)


@pytest.mark.parametrize(
    ("faulty", "message"),
    [(wrong_values, "by nan in values"), (wrong_gradients, "1.0e.00 in gradients"), (does_not_compile, "ptxas exited")],
)
def test_auto_leaves_a_faulty_kernel_with_one_warning(unchecked_gpu, monkeypatch, faulty, message):
    monkeypatch.setattr(pallas, "scan", faulty)
    ones = jnp.ones((1, 3, 1))
    with pytest.warns(RuntimeWarning, match=f"{message}.* on Test GPU") as warned:
        y = jax.jit(jax.vmap(lambda u: selective_scan(u, ones, jnp.zeros((1, 1)), ones, ones)))(ones[None])
        assert choose_implementation() == "associative"
    assert len(warned) == 1 and y.ravel().tolist() == [1, 2, 3]
    assert choose_implementation("pallas") == "pallas"


def test_a_pass_while_tracing_holds_for_later_processes_until_jax_changes(unchecked_gpu, monkeypatch):
    monkeypatch.setattr(pallas, "scan", right_kernel)
    jax.eval_shape(gradient(jax.checkpoint(lambda *x: selective_scan(*x))), *arguments(*SMALL))
    monkeypatch.setattr(pallas, "scan", does_not_compile)
    check._verdicts.clear()
    assert choose_implementation() == "pallas"
    monkeypatch.setattr(jax, "__version__", "99.0")
    with pytest.warns(RuntimeWarning, match="JAX 99.0"):
        assert choose_implementation() == "associative"


def test_the_check_cuts_its_scan_in_every_way():
    plan = layout.make_plan(*check.KERNEL_CHECK_SHAPE, interpret=False)
    assert min(plan.strands, plan.chunks, plan.segments, plan.tiles, plan.tile) > 1


def test_jcs_scan_decides_auto_and_nothing_else(unchecked_gpu, monkeypatch):
    monkeypatch.setenv("JCS_SCAN", "associative")
    assert (choose_implementation(), choose_implementation("cpu"), check._verdicts) == ("associative", "cpu", {})
    with default_implementation("reference"):
        assert choose_implementation() == "reference"
    monkeypatch.setenv("JCS_SCAN", "fast")
    with pytest.raises(ScanChoiceError, match="unknown JCS_SCAN 'fast': use auto, reference"):
        choose_implementation()


def test_only_a_kernel_that_never_reads_its_outputs_goes_without_barriers():
    with kernel_mode("lower"):
        program = jax.make_jaxpr(gradient(kernel))(*arguments(*SMALL))

    def kernels(jaxpr):
        for equation in jaxpr.eqns:
            for inner in jax.extend.core.jaxprs_in_params(equation.params):
                parameters = equation.params.get("compiler_params")
                yield from [(parameters, inner)] if parameters else kernels(inner)

    found = set()
    for parameters, body in kernels(program.jaxpr):
        read, written = ({e.input for e in body.effects if k in type(e).__name__} for k in ("Read", "Write"))
        found.add((bool(read & written), parameters.unsafe_no_auto_barriers))
    assert found == {(True, False), (False, True)}


def test_unknown_names_are_refused():
    with pytest.raises(ValueError, match="unknown implementation 'cuda': use auto"):
        choose_implementation("cuda")
    with pytest.raises(ValueError, match="unknown implementation"), default_implementation("cuda"):
        pass
    with pytest.raises(ValueError, match="unknown kernel mode"), kernel_mode("emulate"):
        pass


def test_a_cpu_run_does_not_import_pallas():
    program = (
        "import sys, numpy, jcs_kernels; x = numpy.ones((1, 2, 1), 'f');"
        "jcs_kernels.selective_scan(x, x, -x[0, :1], x, x);"
        "print([name for name in sys.modules if 'pallas' in name and 'jax._src' not in name])"
    )
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "[]\n"

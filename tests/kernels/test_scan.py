"""One suite for every back end of the selective scan and for Mamba-2's scan, against a float64 NumPy loop.

The Pallas kernels run on the GPU if it supports them, and otherwise in the interpreter.
"""

import contextlib
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

from jcs_kernels import choose_implementation, selective_scan, ssd_scan
from jcs_kernels.scan import associative, ssd
from jcs_kernels.scan.api import IMPLEMENTATIONS, kernel_mode
from jcs_kernels.scan.pallas import layout

KERNEL_RUNS = choose_implementation() == "pallas"
PATHS = (*IMPLEMENTATIONS, "ssd")
FLOAT64_PATHS = [name for name in PATHS if name != "pallas"]
COMPILED_PATHS = PATHS if KERNEL_RUNS else FLOAT64_PATHS
NAMES = ("u", "delta", "A", "B", "C", "D", "initial_state")


@pytest.fixture(params=PATHS)
def implementation(request):
    with contextlib.nullcontext() if KERNEL_RUNS else kernel_mode("interpret"):
        yield request.param


def make_inputs(batch, length, channels, states, directions=(), seed=0, dtype=np.float32):
    """Δ spans three decades, so some states forget within a few tokens and others outlast a chunk."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return rng.normal(size=(*directions, *shape))

    u = normal(batch, length, channels)
    values = (
        u,
        10 ** rng.uniform(-3, 0, u.shape),
        -np.exp(2 * normal(channels, states) - 1),
        normal(batch, length, states),
        normal(batch, length, states),
        normal(channels),
        normal(batch, channels, states),
    )
    return {name: value.astype(dtype) for name, value in zip(NAMES, values, strict=True)}


def numpy_scan(inputs, reverse=False):
    u, delta, A, B, C, D, h = (np.asarray(inputs[name], np.float64) for name in NAMES)
    y = D[..., None, None, :] * u
    for t in range(u.shape[-2])[:: -1 if reverse else 1]:
        dt = delta[..., t, :, None]
        h = np.exp(dt * A[..., None, :, :]) * h + dt * u[..., t, :, None] * B[..., t, None, :]
        y[..., t, :] += np.einsum("...dn,...n->...d", h, C[..., t, :])
    return y, h


@functools.partial(jax.jit, static_argnames="reverse")
def through_ssd(u, delta, A, B, C, D, initial_state, reverse):
    """Any selective scan is a Mamba-2 scan with a group for each state and a head for each of its channels."""
    channels, states = A.shape[-2:]

    def heads(x):
        return x.mT.reshape(*x.shape[:-2], -1)

    y, state = ssd_scan(
        jnp.tile(u.astype(A.dtype), states)[..., None],
        jnp.tile(delta, states),
        heads(A),
        B[..., None],
        C[..., None],
        None if D is None else jnp.tile(D / states, states),
        reverse=reverse,
        initial_state=None if initial_state is None else heads(initial_state)[..., None, None],
        return_final_state=True,
    )
    y = y.reshape(*u.shape[:-1], states, channels).sum(-2)
    return y.astype(u.dtype), state.reshape(*u.shape[:-2], states, channels).mT


def run(implementation, inputs, reverse=False):
    if implementation == "ssd":
        return through_ssd(**inputs, reverse=reverse)
    return selective_scan(**inputs, implementation=implementation, reverse=reverse, return_final_state=True)


def output_weights(inputs):
    """Cotangents for y and the final state, in sixteenths so that bfloat16 holds them exactly."""
    rng = np.random.default_rng(1)
    return [rng.integers(-16, 17, inputs[name].shape) / 16 for name in ("u", "initial_state")]


@functools.partial(jax.jit, static_argnames=("implementation", "reverse"))
def outputs_and_gradients(implementation, inputs, reverse=False):
    outputs, pull_back = jax.vjp(lambda x: run(implementation, x, reverse), inputs)
    weights = tuple(jnp.asarray(w, y.dtype) for w, y in zip(output_weights(inputs), outputs, strict=True))
    return outputs, pull_back(weights)[0]


def assert_close(actual, expected, tolerance=2e-5, name=""):
    assert actual.shape == expected.shape, name
    scale = np.abs(expected).max()
    np.testing.assert_allclose(np.asarray(actual, np.float64), expected, 0, tolerance * scale, err_msg=name)


def assert_outputs(outputs, inputs, reverse=False, tolerance=2e-5):
    for name, actual, expected in zip(("y", "state"), outputs, numpy_scan(inputs, reverse), strict=True):
        assert_close(actual, expected, tolerance, name)


def check_values_and_gradients(implementation, inputs, reverse=False, tolerance=2e-5):
    outputs, gradients = jax.device_get(outputs_and_gradients(implementation, inputs, reverse))
    assert_outputs(outputs, inputs, reverse, tolerance)
    with jax.enable_x64():
        wide = {name: np.asarray(value, np.float64) for name, value in inputs.items()}
        _, expected = jax.device_get(outputs_and_gradients("reference", wide, reverse))
    for name in NAMES:
        assert gradients[name].dtype == inputs[name].dtype
        assert_close(gradients[name], expected[name], tolerance, f"gradient of {name}")
    return outputs


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (131, 11, 1, 2)], ids=str)
def test_values_and_gradients_at_awkward_sizes(implementation, shape):
    check_values_and_gradients(implementation, make_inputs(*shape))


def test_values_and_gradients_across_chunks_and_tiles(implementation, monkeypatch):
    # A tiny device, so that a scan small enough to interpret is cut up in every way that a large one is.
    monkeypatch.setattr(associative, "CHUNK_VALUES", 2**13)
    monkeypatch.setattr(layout, "RESIDENT_BLOCKS", 4)
    monkeypatch.setattr(layout, "TILE", 2)
    monkeypatch.setattr(ssd, "CPU_SIZES", ssd.CPU_SIZES._replace(steps=8, chunks=5))
    shape = (64, 93, 5, 2)
    plan = layout.make_plan(*shape, interpret=True)
    assert min(plan.strands, plan.chunks, plan.segments, plan.tile, plan.tiles_per_share) > 1
    assert plan.tiles % plan.tiles_per_share == 1
    check_values_and_gradients(implementation, make_inputs(*shape))


def test_reverse_with_weights_for_each_direction(implementation):
    check_values_and_gradients(implementation, make_inputs(3, 149, 1, 2, directions=(2,)), reverse=True)


def test_more_states_than_fit_in_registers(implementation):
    inputs = make_inputs(1, 5, 1, 19)
    assert_outputs(run(implementation, inputs), inputs)


def test_bfloat16_sequences_keep_a_float32_state(implementation):
    inputs = make_inputs(2, 53, 1, 2)
    inputs |= {name: inputs[name].astype(jnp.bfloat16) for name in ("u", "delta", "B", "C")}
    y, state = check_values_and_gradients(implementation, inputs, tolerance=1e-2)
    assert (y.dtype, state.dtype) == (jnp.bfloat16, jnp.float32)
    assert_close(state, numpy_scan(inputs)[1])


def test_vmap_of_gradient_with_shared_weights(implementation):
    inputs = make_inputs(1, 13, 1, 1)
    us = np.stack([inputs["u"], 1 - inputs["u"]])

    def mapped(name):
        return jax.jit(jax.vmap(lambda u: outputs_and_gradients(name, inputs | {"u": u})))(us)

    jax.tree.map(assert_close, mapped(implementation), mapped("reference"))


@pytest.mark.parametrize("seed", range(3))
def test_properties(implementation, seed):
    inputs = make_inputs(2, 17, 2, 3, seed=seed)
    y, state = jax.device_get(run(implementation, inputs))
    assert_outputs((y, state), inputs)

    def changed(**changes):
        return jax.device_get(run(implementation, inputs | changes))

    # The default state is zero and the default D term is absent; y is linear in the state and u.
    from_state, _ = changed(u=0 * inputs["u"])
    from_input, _ = changed(D=None, initial_state=None)
    assert_close(from_state + from_input + inputs["D"] * inputs["u"], y)

    # No token affects an earlier output.
    cut = np.random.default_rng(seed).integers(1, 17)
    early = (np.arange(17) < cut)[:, None]
    np.testing.assert_array_equal(changed(u=inputs["u"] * early)[0][:, :cut], y[:, :cut])

    # Δ = 0 skips a token, and a scan resumes from its final state.
    _, middle = changed(delta=inputs["delta"] * early)
    resumed, final = changed(delta=inputs["delta"] * ~early, initial_state=middle)
    assert_close(resumed[:, cut:], y[:, cut:])
    assert_close(final, state)


def test_gradients_repeat_bit_for_bit(implementation):
    inputs = make_inputs(*((4, 4099, 56, 16) if KERNEL_RUNS else (131, 11, 1, 2)))
    first, second = (jax.device_get(outputs_and_gradients(implementation, inputs)) for _ in range(2))
    jax.tree.map(np.testing.assert_array_equal, first, second)


@pytest.mark.parametrize("name", FLOAT64_PATHS)
def test_float64_gradients_match_finite_differences(name):
    inputs = make_inputs(2, 71, 3, 2, dtype=np.float64)
    with jax.enable_x64():
        outputs, gradients = jax.device_get(outputs_and_gradients(name, inputs))
    assert_outputs(outputs, inputs, tolerance=1e-12)

    def loss(key, change):
        moved = numpy_scan(inputs | {key: inputs[key] + change})
        return sum(np.vdot(w, y) for w, y in zip(output_weights(inputs), moved, strict=True))

    rng = np.random.default_rng(2)
    for key in NAMES:
        step = 1e-6 * rng.normal(size=inputs[key].shape)
        difference = (loss(key, step) - loss(key, -step)) / 2
        assert np.vdot(gradients[key], step) == pytest.approx(difference, rel=1e-6), key


@pytest.mark.parametrize("name", COMPILED_PATHS)
@pytest.mark.parametrize("delta", [[1e-12], [1e4], [0, 1e-12, 1, 1e4]], ids=["tiny", "huge", "mixed"])
def test_long_scans_stay_finite_at_extreme_delta(name, delta):
    inputs = make_inputs(1, 65536, 2, 2)
    inputs["delta"] = np.random.default_rng(3).choice(np.float32(delta), inputs["u"].shape)
    for value in jax.tree.leaves(outputs_and_gradients(name, inputs)):
        assert np.isfinite(value).all()


@pytest.mark.skipif(not KERNEL_RUNS, reason="too large to interpret")
@pytest.mark.parametrize(
    "shape", [(1, 65536, 56, 16), (4, 7168, 512, 16), (256, 144, 128, 16), (3, 4099, 37, 21)], ids=str
)
def test_kernel_at_full_size(shape):
    check_values_and_gradients("pallas", make_inputs(*shape), tolerance=2e-4)


@pytest.mark.parametrize("name", FLOAT64_PATHS)
def test_gradient_under_shard_map_with_shared_weights(name):
    inputs = make_inputs(2, 5, 3, 2) | {"initial_state": None}
    specs = {key: PartitionSpec() if key in "AD" else PartitionSpec("batch") for key in inputs}
    mesh = jax.sharding.Mesh(jax.devices()[:2], ("batch",))
    sharded = jax.shard_map(lambda x: run(name, x)[0], mesh=mesh, in_specs=(specs,), out_specs=specs["u"])
    assert jax.eval_shape(jax.grad(lambda x: sharded(x).sum()), inputs)["A"].shape == (3, 2)


def make_heads(batch, length, heads, width, groups, states):
    rng = np.random.default_rng(0)
    x, B, C = (rng.normal(size=(batch, length, *shape)) for shape in [(heads, width)] + 2 * [(groups, states)])
    values = {"x": x, "delta": 10 ** rng.uniform(-3, 0, x.shape[:3]), "A": -np.exp(rng.normal(size=heads) - 1)}
    values |= {"B": B, "C": C, "D": rng.normal(size=heads)}
    return jax.tree.map(np.float32, values | {"initial_state": rng.normal(size=(batch, heads, width, states))})


def numpy_heads(inputs):
    """Each head is a selective scan whose channels share Δ and D, and whose states all share A."""
    x, delta, A, B, C, D, state = (np.asarray(inputs[name], np.float64) for name in ("x", *NAMES[1:]))
    results = []
    for head in range(len(A)):
        group = head * B.shape[2] // len(A)
        own = x[:, :, head], delta[..., [head]], A[[head], None], B[:, :, group], C[:, :, group], D[[head]]
        results.append(numpy_scan(dict(zip(NAMES, (*own, state[:, head]), strict=True))))
    ys, states = zip(*results, strict=True)
    return np.stack(ys, 2), np.stack(states, 1)


def test_ssd_with_wide_heads_in_groups_as_an_accelerator_runs_it(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(ssd, "ACCELERATOR_SIZES", ssd.ACCELERATOR_SIZES._replace(steps=8, chunks=3))
    inputs, rng = make_heads(2, 53, 6, 5, 2, 3), np.random.default_rng(1)
    expected = numpy_heads(inputs)
    weights = tuple(np.float32(rng.normal(size=output.shape)) for output in expected)

    @jax.jit
    def run_heads(inputs):
        outputs, pull_back = jax.vjp(lambda x: ssd_scan(**x, return_final_state=True), inputs)
        return outputs, pull_back(weights)[0]

    outputs, gradients = run_heads(inputs)
    jax.tree.map(assert_close, outputs, expected)
    for name, value in inputs.items():
        step = 1e-6 * rng.normal(size=value.shape)
        up, down = (sum(map(np.vdot, weights, numpy_heads(inputs | {name: value + s}))) for s in (step, -step))
        assert np.vdot(gradients[name], step) == pytest.approx((up - down) / 2, rel=1e-3), name


def test_ssd_keeps_small_steps_after_a_huge_one():
    inputs = make_heads(1, 70, 1, 2, 1, 2)
    inputs["delta"][:, 3::32], inputs["x"][:, 3::32] = 1e6, 0
    assert_close(jax.jit(lambda x: ssd_scan(**x))(inputs), numpy_heads(inputs)[0])


def test_ssd_in_bfloat16_lowers_for_accelerators_and_saves_little_for_its_gradient(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    x, B = (jax.ShapeDtypeStruct((4, 2**17, *shape), jnp.bfloat16) for shape in [(8, 64), (1, 64)])
    inputs = x, jax.ShapeDtypeStruct(x.shape[:3], x.dtype), jax.ShapeDtypeStruct((8,), jnp.float32), B, B
    y, saved = jax.eval_shape(functools.partial(jax.vjp, ssd_scan), *inputs)
    assert y.dtype == jnp.bfloat16
    assert sum(leaf.size for leaf in jax.tree.leaves(saved)) < 1.5 * x.size
    traced = jax.jit(jax.grad(lambda *x: ssd_scan(*x).sum(), range(5))).trace(*inputs)
    for platform in ("cuda", "tpu"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "dot_general" in text and "custom_call" not in text


@pytest.mark.parametrize("name", NAMES[1:])
def test_ssd_names_a_wrong_shape(name):
    inputs = make_heads(2, 5, 4, 3, 2, 3)
    with pytest.raises(ValueError, match=f"{name} must be"):
        ssd_scan(**inputs | {name: inputs[name][1:]})


def test_ssd_refuses_groups_that_do_not_divide_the_heads():
    with pytest.raises(ValueError, match="3 groups must divide x's 4 heads"):
        ssd_scan(**make_heads(2, 5, 4, 3, 3, 3))


@pytest.mark.parametrize("name", NAMES[1:])
def test_a_wrong_shape_is_named(name):
    inputs = make_inputs(2, 5, 3, 4)
    with pytest.raises(ValueError, match=f"{name} must be"):
        selective_scan(**inputs | {name: inputs[name][1:]})


@pytest.mark.parametrize(
    ("u", "message"),
    [
        (np.ones((5, 3)), "u must be .batch"),
        (np.ones((2, 0, 3)), "u must be .batch"),
        (np.ones((2, 5, 3), int), "floating point"),
    ],
)
def test_bad_u_is_refused(u, message):
    with pytest.raises(ValueError, match=message):
        selective_scan(**make_inputs(2, 5, 3, 4) | {"u": u})

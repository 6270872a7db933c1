"""One suite for every back end of the selective scan, against a float64 NumPy loop.

The Pallas kernels run on the GPU if it supports them, and otherwise in the interpreter.
"""

import contextlib
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jcs_kernels import choose_implementation, selective_scan
from jcs_kernels.scan import associative
from jcs_kernels.scan.api import IMPLEMENTATIONS, kernel_mode
from jcs_kernels.scan.pallas import layout

KERNEL_RUNS = choose_implementation() == "pallas"
FLOAT64_PATHS = [name for name in IMPLEMENTATIONS if name != "pallas"]
COMPILED_PATHS = IMPLEMENTATIONS if KERNEL_RUNS else FLOAT64_PATHS
NAMES = ("u", "delta", "A", "B", "C", "D", "initial_state")


@pytest.fixture(params=IMPLEMENTATIONS)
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


def run(implementation, inputs, reverse=False):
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

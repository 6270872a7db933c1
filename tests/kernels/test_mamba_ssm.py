"""`selective_scan_fn` against what mamba-ssm's reference function does, as a float64 loop over single channels."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jcs_kernels import selective_scan_fn

BATCH, CHANNELS, LENGTH, STATE = 2, 6, 5, 3
TOKENS, SHARED, CONSTANT = (BATCH, CHANNELS, LENGTH), (BATCH, STATE, LENGTH), (CHANNELS, STATE)


def make_inputs(B=SHARED, C=SHARED):
    rng = np.random.default_rng(0)
    shapes = {"u": TOKENS, "delta": TOKENS, "A": CONSTANT, "B": B, "C": C}
    shapes |= {"D": CHANNELS, "z": TOKENS, "delta_bias": CHANNELS}
    inputs = {name: np.float32(rng.normal(size=shape)) for name, shape in shapes.items()}
    return inputs | {"A": -np.exp(inputs["A"]), "delta": abs(inputs["delta"])}


def loop(u, delta, A, B, C, D=None, z=None, delta_bias=None, delta_softplus=False):
    def pick(x, b, d, t):
        return x[d] if x.ndim == 2 else x[b, :, t] if x.ndim == 3 else x[b, d * x.shape[1] // CHANNELS, :, t]

    y, h = np.zeros(TOKENS), np.zeros((BATCH, CHANNELS, STATE))
    for b, d, t in np.ndindex(TOKENS):
        step = np.float64(delta[b, d, t]) + (0 if delta_bias is None else delta_bias[d])
        step = np.log1p(np.exp(step)) if delta_softplus else step
        h[b, d] = np.exp(step * A[d]) * h[b, d] + step * u[b, d, t] * pick(B, b, d, t)
        y[b, d, t] = h[b, d] @ pick(C, b, d, t) + (0 if D is None else D[d] * u[b, d, t])
    return y if z is None else y * z / (1 + np.exp(-z)), h


@pytest.mark.parametrize(
    ("B", "C"), [((BATCH, 2, STATE, LENGTH), (BATCH, 3, STATE, LENGTH)), (CONSTANT, SHARED)], ids=["groups", "constant"]
)
def test_values_with_every_option_in_mamba_ssms_order(B, C):
    inputs = make_inputs(B, C).values()
    found = jax.jit(lambda *x: selective_scan_fn(*x, True, True))(*inputs)
    for actual, expected in zip(found, loop(*inputs, True), strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-5)


def test_no_option_is_on_by_default():
    inputs = list(make_inputs().values())[:5]
    np.testing.assert_allclose(jax.jit(selective_scan_fn)(*inputs), loop(*inputs)[0], atol=2e-5)


def test_gradients_match_finite_differences():
    inputs, rng = make_inputs(B=(BATCH, 2, STATE, LENGTH)), np.random.default_rng(1)
    gradients = jax.jit(jax.grad(lambda x: selective_scan_fn(**x, delta_softplus=True).sum()))(inputs)
    for name, value in inputs.items():
        step = 1e-5 * rng.normal(size=value.shape)
        up, down = (loop(**inputs | {name: value + s}, delta_softplus=True)[0].sum() for s in (step, -step))
        assert np.vdot(gradients[name], step) == pytest.approx((up - down) / 2, rel=1e-3), name


def test_bfloat16_is_rounded_once_and_keeps_a_float32_state():
    inputs = make_inputs()
    inputs |= {name: inputs[name].astype(jnp.bfloat16) for name in ("u", "delta", "B", "C", "z")}
    y, state = jax.jit(lambda x: selective_scan_fn(**x, delta_softplus=True, return_last_state=True))(inputs)
    expected = loop(**{name: np.float64(value) for name, value in inputs.items()}, delta_softplus=True)
    assert (y.dtype, state.dtype) == (jnp.bfloat16, jnp.float32)
    np.testing.assert_allclose(np.float64(y), expected[0], rtol=2**-8, atol=1e-5)
    np.testing.assert_allclose(state, expected[1], atol=2e-5)


@pytest.mark.parametrize(
    ("name", "value"),
    [(name, value[1:]) for name, value in make_inputs().items() if name != "u"]
    + [("u", np.ones(3)), ("A", np.ones(CONSTANT, complex)), ("B", np.ones((BATCH, 4, STATE, LENGTH)))],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        selective_scan_fn(**make_inputs() | {name: value})

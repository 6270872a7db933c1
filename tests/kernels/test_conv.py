"""The convolutions and their hand-written gradients, against XLA's own."""

import jax
import numpy as np
import pytest

from jcs_kernels import conv2d, depthwise_conv2d


def assert_same_values_and_gradients(ours, theirs, shapes):
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=shape).astype(np.float32) for shape in shapes]

    def run(function):
        y, pull_back = jax.vjp(function, *inputs)
        return y, *pull_back(jax.numpy.sin(jax.numpy.arange(y.size, dtype="float32")).reshape(y.shape))

    with jax.default_matmul_precision("highest"):
        for found, expected in zip(jax.jit(lambda: run(ours))(), jax.jit(lambda: run(theirs))(), strict=True):
            assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)


def xla(x, kernel, padding, groups=1):
    numbers = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        x, kernel, (1, 1), padding, dimension_numbers=numbers, feature_group_count=groups
    )


@pytest.mark.parametrize(
    ("image", "kernel", "padding"),
    [
        ((2, 5, 7, 3), (3, 3, 3, 4), None),
        ((1, 8, 4, 64), (3, 3, 64, 65), None),
        ((1, 5, 6, 2), (2, 2, 2, 3), ((0, 0), (0, 0))),
    ],
)
def test_dense(image, kernel, padding):
    assert_same_values_and_gradients(
        lambda x, k: conv2d(x, k, padding), lambda x, k: xla(x, k, padding or "SAME"), (image, kernel)
    )


@pytest.mark.parametrize(("taps", "padding"), [((3, 3, 5), None), ((1, 4, 5), ((0, 0), (3, 0)))])
@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_depthwise(taps, padding, backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    program = jax.make_jaxpr(lambda x, k: depthwise_conv2d(x, k, padding))(np.ones((2, 4, 7, 5)), np.ones(taps))
    assert ("feature_group_count=5" in str(program)) == (backend == "gpu")
    assert_same_values_and_gradients(
        lambda x, k: depthwise_conv2d(x, k, padding),
        lambda x, k: xla(x, k[:, :, None], padding or "SAME", 5),
        ((2, 4, 7, 5), taps),
    )

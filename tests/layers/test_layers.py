import jax
import numpy as np
import pytest
from flax import nnx
from scipy.special import softmax

from jcs.layers.attention import GLAM
from jcs.layers.basic import Conv
from jcs.layers.mamba import SS2D, Mamba, ModeKMamba, SSDScan, count_heads
from jcs.layers.orders import scan_orders, sum_on_grid, to_sequences
from jcs.unfolding import fista_momentum, unfold

run = jax.jit(lambda layer, x: layer(x))


def test_the_four_directions_of_ssmnet():
    rows, columns, diagonals, antidiagonals = scan_orders(2, 3, "diagonal").tolist()
    assert (rows, columns) == ([0, 1, 2, 3, 4, 5], [0, 3, 1, 4, 2, 5])
    assert (diagonals, antidiagonals) == ([3, 0, 4, 1, 5, 2], [0, 1, 3, 2, 4, 5])


@pytest.mark.parametrize("kind", ["two-way", "diagonal"])
def test_sequences_go_back_to_their_places_and_so_do_gradients(kind):
    grid = np.random.default_rng(0).random((2, 3, 5, 2), np.float32)
    back, pull_back = jax.vjp(lambda x: sum_on_grid(to_sequences(x, kind), 3, 5, kind), grid)
    np.testing.assert_allclose([back, pull_back(grid)[0]], [4 * grid] * 2, rtol=1e-6)


@pytest.mark.parametrize("size", [3, 4])
def test_strided_convolution(size):
    layer, x = Conv(2, 3, nnx.Rngs(0), size=size, stride=2), np.random.default_rng(0).random((1, 6, 8, 2), np.float32)
    kernel = layer.kernel[...].reshape(size, size, 2, 3)
    expected = jax.lax.conv_general_dilated(x, kernel, (2, 2), [(1, 1)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC"))
    np.testing.assert_allclose(run(layer, x), expected, atol=1e-3)


def test_mamba_follows_its_equations():
    layer, x = Mamba(4, "rows", nnx.Rngs(0), state=3), np.random.default_rng(0).normal(size=(1, 2, 5, 4))
    scan, silu = layer.scan, lambda v: v / (1 + np.exp(-v))
    u, gate = np.split(x.reshape(10, 4) @ layer.expand.kernel[...], 2, 1)
    earlier = np.pad(u, ((3, 0), (0, 0)))
    h, y = np.zeros((8, 3)), []
    for t in range(10):
        token = silu((earlier[t : t + 4] * layer.taps[...][0]).sum(0))
        step, B, C = np.split(token @ scan.selection[...][0], (1, 4))
        delta = np.log1p(np.exp(step @ scan.step_weight[...][0] + scan.step_bias[...][0]))[:, None]
        h = np.exp(-delta * np.exp(scan.A_log[...][0])) * h + delta * np.outer(token, B)
        y.append(h @ C + token)
    expected = (np.array(y) * silu(gate)) @ layer.reduce.kernel[...]
    np.testing.assert_allclose(run(layer, x).reshape(10, 4), expected, atol=1e-3)


@pytest.mark.parametrize("scan", ["mamba", "mamba2"])
def test_mamba_and_its_gradients_are_the_same_in_a_cpus_loops_and_an_accelerators_one_batch(scan, monkeypatch):
    layer = Mamba(4, "two-way", nnx.Rngs(0), state=3, scan=scan)
    x, weights = np.random.default_rng(0).standard_normal((2, 2, 3, 5, 4), np.float32)

    def on(backend):
        monkeypatch.setattr(jax, "default_backend", lambda: backend)
        loss = jax.value_and_grad(lambda layer, x: (layer(x) * weights).sum(), (0, 1))
        return jax.tree.leaves(jax.jit(loss)(layer, x))

    for looped, batched in zip(on("cpu"), on("gpu"), strict=True):
        np.testing.assert_allclose(looped, batched, rtol=1e-3, atol=1e-4)


def test_the_mamba2_scan_follows_its_equations():
    layer, u = SSDScan(66, 3, 2, nnx.Rngs(0)), np.random.default_rng(0).normal(size=(2, 1, 7, 66))
    expected = np.zeros((2, 7, 2, 33))
    for direction, head in np.ndindex(2, 2):
        h = np.zeros((33, 3))
        for t, token in enumerate(u[direction, 0]):
            step, B, C = np.split(token @ layer.selection[...][direction], (2, 5))
            delta, x = np.log1p(np.exp(step + layer.step_bias[...][direction]))[head], token.reshape(2, 33)[head]
            h = np.exp(-delta * np.exp(layer.A_log[...][direction, head])) * h + delta * np.outer(x, B)
            expected[direction, t, head] = h @ C + x
    np.testing.assert_allclose(run(layer, u), expected.reshape(u.shape), atol=1e-3)
    assert [count_heads(channels) for channels in (8, 56, 112, 128, 224, 512)] == [1, 1, 2, 2, 4, 8]


def test_every_block_takes_the_mamba2_scan():
    rngs, x = nnx.Rngs(0), np.zeros((1, 4, 4, 6), np.float32)
    for block, scans in [
        (Mamba(6, "rows", rngs, scan="mamba2"), 1),
        (SS2D(6, "diagonal", rngs, scan="mamba2"), 1),
        (ModeKMamba(6, 4, "two-way", rngs, state=2, deviation=None, scan="mamba2"), 2),
    ]:
        assert sum(isinstance(module, SSDScan) for _, module in nnx.iter_modules(block)) == scans
        assert run.eval_shape(block, x).shape == x.shape
    with pytest.raises(ValueError, match="unknown scan 'mamba3'"):
        Mamba(6, "rows", rngs, scan="mamba3")


def test_glam_attends_within_windows_and_adds_one_global_value():
    layer, x = (
        GLAM(4, 1, nnx.Rngs(0), global_token=True, deviation=0.5),
        np.random.default_rng(0).normal(size=(8, 16, 4)),
    )
    query, key, value = np.split(x @ layer.qkv.kernel[...], 3, -1)
    table, expected = layer.position_bias[...].reshape(15, 15), np.zeros_like(x)
    for row, column in np.ndindex(8, 16):
        window = np.s_[:, column // 8 * 8 : column // 8 * 8 + 8]
        bias = table[row + 7 - np.arange(8)[:, None], column % 8 + 7 - np.arange(8)]
        expected[row, column] = np.tensordot(softmax(key[window] @ query[row, column] / 2 + bias), value[window])
    expected += value.mean((0, 1)) @ layer.token_value.kernel[...]  # the token starts at zero, so it attends evenly
    np.testing.assert_allclose(run(layer, x[None])[0], expected @ layer.project.kernel[...], atol=5e-3)


def test_the_loop_is_fista():
    rng = np.random.default_rng(0)
    A, y = rng.normal(size=(6, 12)) / 6, rng.normal(size=6)

    def shrink(v):
        return v - v.clip(-0.05, 0.05)

    x = previous = np.zeros(12)
    t = 1
    for _ in range(20):
        t, last = (1 + np.sqrt(1 + 4 * t * t)) / 2, t
        z = x + (last - 1) / t * (x - previous)
        x, previous = shrink(z - A.T @ (A @ z - y)), x
    found = unfold(
        np.zeros(12, np.float32),
        lambda _, at: at.extrapolated - (at.extrapolated @ A.T - y) @ A,
        lambda _, v, memory: (shrink(v), memory),
        fista_momentum(20),
    )
    np.testing.assert_allclose(found, x, atol=2e-3)

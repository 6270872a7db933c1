"""The two papers' networks."""

import jax
import numpy as np
import pytest
from flax import nnx

import jcs
from jcs.config import from_dict
from jcs.evaluation.cost import multiply_adds
from jcs.instruments import CassiConfig
from jcs.layers.mamba import SSDScan
from jcs.models import MiJUNConfig
from jcs.models.mijun.importing import RELEASED, import_mijun, with_averages
from jcs.reproduction import mijun, ssmnet
from jcs.training.experiment import CONFIGS_FOLDER, load_experiment
from jcs.training.step import Layout, initial_state, make_step
from jcs_kernels import default_implementation
from jcs_kernels.scan.api import kernel_mode

SMALL_MIJUN = MiJUNConfig(stages=2, width=4, tile=16, state=2)


def build(experiment):
    camera = experiment.instrument
    return experiment.model.build(camera.build(camera.initial_pattern()), nnx.Rngs(0))


@pytest.mark.parametrize("path", sorted(CONFIGS_FOLDER.glob("[!_]*.py")), ids=lambda path: path.name)
def test_each_bundled_config_survives_storage(path):

    experiment = load_experiment(path.name)
    assert from_dict(experiment.to_dict()) == experiment


def test_ssmnet_has_the_papers_size():
    model = build(load_experiment("ssmnet"))
    model.eval()
    dense, scans = multiply_adds(model)
    assert model.parameter_count() == pytest.approx(1.654e6, rel=0.05)
    assert dense == pytest.approx(26.66e9, rel=0.05)
    assert scans == 3 * 6 * 3 * 4 * 1024 * 128 * 16


def test_mamba2_changes_only_the_projections_in_the_count():
    experiment = load_experiment("ssmnet")
    small = experiment.model.replace(stages=1, mixer_blocks=1, pre_layers=0, post_layers=0)
    models = [build(experiment.replace(model=small.replace(scan=scan))) for scan in ("mamba", "mamba2")]
    for model in models:
        model.eval()
    first, second = map(multiply_adds, models)
    assert first[1] == second[1] == 3 * 4 * 1024 * 128 * 16
    # Mamba finds Δ through a rank of 4 and back, and Mamba-2 directly for its 2 heads.
    assert first[0] - second[0] == 4 * 1024 * 128 * (4 + 4 - 2)


def test_every_mamba_layer_of_mijun_takes_the_mamba2_scan():
    model = SMALL_MIJUN.replace(scan="mamba2").build(CassiConfig(bands=3).build(None), nnx.Rngs(0))
    assert sum(isinstance(module, SSDScan) for _, module in nnx.iter_modules(model)) == 10


def test_the_released_mijun_has_the_authors_mamba_parameters():
    weights = RELEASED.build(CassiConfig().build(None), nnx.Rngs(0)).weights()
    assert sum(weight.size for name, weight in weights.items() if "_mode.layers.1" in name) == 1_299_600


def programs(base, instrument, rows):
    shape = (16, 16, getattr(instrument.config, "bands", 1))
    operator = instrument.operator(shape)
    for changes, _ in rows.values():
        model = base.replace(**changes).build(instrument, nnx.Rngs(0))
        traced = jax.jit(lambda m, y: m(y, operator)).trace(model, np.ones((1, *operator.reading_shape), "float32"))
        assert traced.out_info.shape == (1, *shape)
        yield traced.lower().as_text()


def test_each_ablation_is_another_network(tiny_config):
    experiment = load_experiment(tiny_config)
    camera = build(experiment).instrument
    assert len(set(programs(experiment.model.replace(stages=3, mixer="mamba", state=2), camera, ssmnet.ABLATIONS))) == 5
    assert len(set(programs(SMALL_MIJUN, CassiConfig(bands=3).build(None), mijun.ABLATIONS))) == 6


def test_ssmnets_training_step_lowers_for_cuda_with_both_kernels(tiny_config):
    experiment = load_experiment(tiny_config)
    experiment = experiment.replace(model=experiment.model.replace(mixer="mamba", mixer_blocks=1, patch=2, state=2))
    model, layout = build(experiment), Layout(experiment)
    arguments = initial_state(model, experiment), np.zeros((1, 4, 16, 16, 1), np.float32), np.float32(1e-3)
    with kernel_mode("lower"), default_implementation("pallas"):
        text = make_step(model, experiment, layout).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
    assert "scan_forward_mosaic_gpu" in text and "scan_backward_mosaic_gpu" in text


def authors_state(rng):
    """The released network's names and shapes, written out from its checkpoint, with random values."""
    shapes = {"PP.embedding.weight": (28, 29, 3, 3), "PP.mapping.weight": (28, 28, 3, 3)}

    def layer(name, *shape, bias=True):
        shapes.update({f"{name}.weight": shape} | ({f"{name}.bias": shape[:1]} if bias else {}))

    layer("fusion", 28, 56, 1, 1)
    layer("DP.down_sample", 56, 28, 3, 3)
    for index, outputs in ((0, 56), (2, 56), (4, 2)):
        layer(f"DP.mlp.{index}", outputs, 56, 1, 1)
    for i in range(2):
        layer(f"DP.DL.{i}.0", 64, 56, 1, 1)
        layer(f"DP.DL.{i}.2", 64, 1, 3, 3)
        layer(f"DP.DL.{i}.4", 56 >> i, 64, 1, 1, bias=False)
        layer(f"PP.Downs.{i}.down.0", 56 << i, 28 << i, 4, 4, bias=False)
        layer(f"PP.fusions.{i}", 56 >> i, 112 >> i, 1, 1, bias=False)
        shapes |= {f"PP.Ups.{i}.up.0.weight": (112 >> i, 56 >> i, 2, 2), f"PP.Ups.{i}.up.0.bias": (56 >> i,)}
    for block, level in {"Encoder.0": 0, "Encoder.1": 1, "BottleNeck": 2, "Decoder.0": 1, "Decoder.1": 0}.items():
        at, c, hidden = f"PP.{block}.blocks.0", 28 << level, int(2.66 * (28 << level))
        shapes[f"{at}.0.fn.global_token"] = (1, 1, c)
        shapes[f"{at}.0.fn.attn.relative_position_bias_table"] = (225, 1 << level)
        shapes[f"{at}.0.fn.attn.relative_position_index"] = (4096,)
        for name, shape in {"attn.proj": (c, c), "in_proj": (c, c), "act_proj": (c, c), "dwc": (c, 1, 3, 3)}.items():
            layer(f"{at}.0.fn.{name}", *shape)
        for name in ("0.fn.norm1", "0.norm.body", "1.norm.body", "2.norm.body", "1.fn.norm"):
            layer(f"{at}.{name}", c)
        layer(f"{at}.0.fn.attn.qkv", 3 * c, c, bias=False)
        layer(f"{at}.0.fn.attn.kv_global", 2 * c, c, bias=False)
        layer(f"{at}.1.fn.norm2", 256 >> level)
        for name, d in ((f"{at}.1.fn.mamba", c), (f"{at}.1.fn.mamba2", 256 >> level)):
            shapes |= {f"{name}.A_log": (2 * d, 16), f"{name}.D": (2 * d,)}
            layer(f"{name}.in_proj", 4 * d, d, bias=False)
            layer(f"{name}.conv1d", 2 * d, 1, 4)
            layer(f"{name}.x_proj", -(-d // 16) + 32, 2 * d, bias=False)
            layer(f"{name}.dt_proj", 2 * d, -(-d // 16))
            layer(f"{name}.out_proj", d, 2 * d, bias=False)
        layer(f"{at}.2.fn.project_in", 2 * hidden, c, 1, 1, bias=False)
        layer(f"{at}.2.fn.dwconv", 2 * hidden, 1, 3, 3)
        layer(f"{at}.2.fn.project_out", c, hidden, 1, 1, bias=False)
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def test_import_puts_each_weight_in_its_place_and_refuses_strangers(jcs_command, tmp_path):
    state = authors_state(np.random.default_rng(0))
    np.savez("authors.npz", **state)
    jcs_command("import-mijun", "authors.npz", "-o", "mijun.safetensors")
    model = jcs.load("mijun.safetensors")
    assert (model.config.step_from, model.config.gate, model.config.directions) == ("current", False, 1)
    assert model.denoiser.embed.kernel[(3 * 1 + 2) * 29 + 5, 7] == state["PP.embedding.weight"][7, 5, 1, 2]
    assert model.denoiser.ups[0].kernel[9, (2 * 1 + 0) * 56 + 4] == state["PP.Ups.0.up.0.weight"][9, 4, 1, 0]

    np.savez("more.npz", **state, stranger=np.zeros(3))
    with pytest.raises(jcs.InputError, match="has no stranger"):
        import_mijun(tmp_path / "more.npz")


def test_averages_skip_buffers():
    state = {"a": np.zeros(2), "attn.relative_position_index": np.zeros(2), "b": np.zeros(2)}
    averaged = with_averages(state, [np.ones(2), np.full(2, 2)])
    assert [value[0] for value in averaged.values()] == [1, 0, 2]
    with pytest.raises(jcs.InputError, match="do not match"):
        with_averages(state, [np.ones(2)])

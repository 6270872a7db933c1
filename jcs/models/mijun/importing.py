"""The MiJUN authors' PyTorch checkpoint as one of our models."""

import re
import zipfile
from pathlib import Path

import numpy as np
from flax import nnx

from jcs.errors import InputError, import_extra
from jcs.instruments import CassiConfig
from jcs.io.checks import check_values, reading
from jcs.models.base import Model
from jcs.models.mijun.paper import MiJUNConfig

State = dict[str, np.ndarray]

# The three ways in which their code differs from their paper.
RELEASED = MiJUNConfig(step_from="current", gate=False, directions=1)
BUFFER = "relative_position_index"
COUNTERS = ("total_ops", "total_params")
# Their layers that the forward pass never uses.
UNUSED = re.compile(rf"\.0\.fn\.(cpe1|cpe2|norm2|act_proj|out_proj)\.|{BUFFER}$")

# From the start of one of our weights' names to theirs, applied in this order.
RENAMES = (
    (r"^degradation\.correction\.layers\.(\d)\.expand", r"DP.DL.\1.0"),
    (r"^degradation\.correction\.layers\.(\d)\.local", r"DP.DL.\1.2"),
    (r"^degradation\.correction\.layers\.(\d)\.reduce", r"DP.DL.\1.4"),
    (r"^degradation\.down", "DP.down_sample"),
    (r"^degradation\.head\.(\d)", lambda match: f"DP.mlp.{2 * int(match[1])}"),
    (r"^denoiser\.embed", "PP.embedding"),
    (r"^denoiser\.output", "PP.mapping"),
    (r"^denoiser\.downs\.(\d)", r"PP.Downs.\1.down.0"),
    (r"^denoiser\.ups\.(\d)", r"PP.Ups.\1.up.0"),
    (r"^denoiser\.joins", "PP.fusions"),
    (r"^denoiser\.encoders", "PP.Encoder"),
    (r"^denoiser\.decoders", "PP.Decoder"),
    (r"^denoiser\.bottom", "PP.BottleNeck"),
    (r"norms\.(\d)", r"blocks.0.\1.norm.body"),
    (r"steps\.(\d)", r"blocks.0.\1.fn"),
    (r"0\.fn\.norm", "0.fn.norm1"),
    (r"0\.fn\.embed", "0.fn.in_proj"),
    (r"0\.fn\.local", "0.fn.dwc"),
    (r"glam\.token$", "global_token"),
    (r"glam\.position_bias", "attn.relative_position_bias_table"),
    (r"glam\.qkv", "attn.qkv"),
    (r"glam\.token_value", "attn.kv_global"),
    (r"glam\.project", "attn.proj"),
    (r"2\.fn\.expand", "2.fn.project_in"),
    (r"2\.fn\.local", "2.fn.dwconv"),
    (r"2\.fn\.reduce", "2.fn.project_out"),
    (r"channel_mode\.layers\.0", "norm"),
    (r"spatial_mode\.layers\.0", "norm2"),
    (r"channel_mode\.layers\.1", "mamba"),
    (r"spatial_mode\.layers\.1", "mamba2"),
    (r"\.expand", ".in_proj"),
    (r"\.reduce", ".out_proj"),
    (r"(mamba2?)\.taps$", r"\1.conv1d.weight"),
    (r"taps_bias", "conv1d.bias"),
    (r"scan\.selection", "x_proj.weight"),
    (r"scan\.step_", "dt_proj."),
    (r"scan\.", ""),
    (r"(kernel|taps|scale)$", "weight"),
)


def import_mijun(path: Path, stages: int = 5) -> tuple[Model, bool]:
    """The model, and whether its weights are the checkpoint's moving averages."""
    model = RELEASED.replace(stages=stages).build(CassiConfig().build(None), nnx.Rngs(0))
    with reading(path):
        state, averaged = _read_state(path)
        weights = {}
        for name, like in model.weights().items():
            theirs = name
            for pattern, replacement in RENAMES:
                theirs = re.sub(pattern, replacement, theirs)  # type: ignore[call-overload]
            if theirs not in state:
                raise InputError(f"it has no {theirs}: give a checkpoint of the released MiJUN")
            check_values(state[theirs])
            weight = _in_our_layout(theirs, state.pop(theirs).astype(np.float32))
            if weight.size != like.size:
                raise InputError(f"its {theirs} has another size than in the released MiJUN, of 256² and 28 bands")
            weights[name] = weight.reshape(like.shape)
        if unknown := [name for name in state if not UNUSED.search(name)]:
            raise InputError(f"the released MiJUN has no {unknown[0]}: give a checkpoint of that network")
    return model.with_weights(weights), averaged


def _in_our_layout(name: str, weight: np.ndarray) -> np.ndarray:
    """PyTorch keeps (outputs, inputs, *window), and we keep (*window, inputs, outputs)."""
    if ".up.0.weight" in name:
        return weight.transpose(0, 2, 3, 1)
    if "kv_global" in name:
        weight = weight[len(weight) // 2 :]  # attention to a single token never uses its key
    if name.endswith("weight") and weight.ndim > 1:
        return weight.transpose(*range(2, weight.ndim), 1, 0)
    return weight


def _read_state(path: Path) -> tuple[State, bool]:
    averages = None
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 2**28:
                raise InputError("it is over the limit of 256 MiB, far more than MiJUN's weights: check the file")
        with np.load(path) as arrays:
            state = dict(arrays)
    else:
        torch = import_extra("torch", "torch", "reading a .pth file")
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        state = {name: tensor.float().numpy() for name, tensor in checkpoint.get("model", checkpoint).items()}
        if checkpoint.get("ema"):
            averages = [tensor.detach().float().numpy() for tensor in checkpoint["ema"]["shadow_params"]]
    # The prefix comes from multi-GPU training, and the counters from profiling with thop.
    state = {name.removeprefix("module."): value for name, value in state.items() if not name.endswith(COUNTERS)}
    return (state, False) if averages is None else (with_averages(state, averages), True)


def with_averages(state: State, averages: list[np.ndarray]) -> State:
    """The averages have no names: they follow the parameters' order, which skips buffers."""
    names = [name for name in state if not name.endswith(BUFFER)]
    if [state[name].shape for name in names] != [average.shape for average in averages]:
        raise InputError("its EMA values do not match its parameters: save the state dict alone")
    return state | dict(zip(names, averages, strict=True))

"""One training step, as a pure function that runs on every device at once."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, PRNGKeyArray

from jcs.errors import InputError
from jcs.instruments import Instrument
from jcs.jit import network_jit
from jcs.layers.basic import SensingParam, is_kernel
from jcs.models import Model
from jcs.training.experiment import Experiment
from jcs.training.optimiser import global_norm

Weights = dict[str, Any]
Batch = Float[Array, "microbatches patches height width channels"]

AXIS = "patches"
# More pixels at once only spill a CPU's caches and fill its memory.
CPU_PIXELS = 2**16


class TrainState(NamedTuple):
    step: Any
    parameters: Weights
    buffers: Weights  # what no gradient changes: a fixed matrix or mask, normalisation statistics
    averaged: Weights  # the moving average of the parameters
    optimiser: Any
    failures: Any  # how many steps in a row were dropped for not being finite

    def weights(self) -> Weights:
        """The weights to validate and export."""
        return self.buffers | self.averaged


def initial_state(model: Model, experiment: Experiment) -> TrainState:
    parameters = model.weights(nnx.Param)
    if not parameters:
        raise InputError(f"{model.config.kind} has no weights to train")
    buffers = {name: value for name, value in model.weights().items() if name not in parameters}
    optimiser = jax.jit(experiment.optimiser.build(model.weights(SensingParam)).init)(parameters)
    return jax.device_get(TrainState(np.int32(0), parameters, buffers, parameters, optimiser, np.int32(0)))


class Layout:
    """How a batch is cut into microbatches, and each of those over the devices."""

    def __init__(self, experiment: Experiment):
        size, most = experiment.batch_size, experiment.microbatch or experiment.batch_size
        if experiment.microbatch is None and jax.default_backend() == "cpu":
            most = max(CPU_PIXELS // (experiment.patches.row * experiment.patches.size**2), jax.process_count())
        self.microbatch = max(count for count in range(1, most + 1) if size % count == 0)
        used = max(count for count in range(1, jax.device_count() + 1) if self.microbatch % count == 0)
        if jax.process_count() > 1 and used < jax.device_count():
            raise InputError(
                f"{self.microbatch} patches at once cannot be shared by {jax.device_count()} devices: "
                "set --batch-size and --microbatch to multiples of that"
            )
        self.mesh = Mesh(np.array(jax.devices()[:used]), (AXIS,))

    def replicate(self, tree: Any) -> Any:
        return jax.tree.map(lambda leaf: self._place(np.array(leaf), PartitionSpec()), tree)

    def shard(self, batch: np.ndarray) -> Batch:
        return self._place(batch.reshape(-1, self.microbatch, *batch.shape[1:]), PartitionSpec(None, AXIS))

    def _place(self, array: np.ndarray, spec: PartitionSpec) -> Array:
        return jax.make_array_from_callback(array.shape, NamedSharding(self.mesh, spec), array.__getitem__)


def make_step(
    model: Model, experiment: Experiment, layout: Layout, variant: Instrument | None = None
) -> jax.stages.Wrapped:
    """Returns step(state, batch, learning_rate) -> (state, loss). A step that is not finite changes no weight.

    A `variant` measures in place of the model's own instrument.
    """
    optimiser = experiment.optimiser.build(model.weights(SensingParam))
    template = nnx.clone(model)
    template.eval() if experiment.freeze_statistics else template.train()
    template.set_attributes(nnx.BatchNorm, axis_name=AXIS, raise_if_not_found=False)

    def loss_of(parameters: Weights, buffers: Weights, x: Array, keys: PRNGKeyArray) -> tuple[Array, Weights]:
        working = {k: w.astype(experiment.precision) if is_kernel(k) else w for k, w in parameters.items()}
        network = template.with_weights(working | buffers)
        instrument = variant or network.instrument
        assert instrument is not None
        x = instrument.training_truth(x)
        y, operator = instrument.measure_for_training(x, keys)
        # With no exposure step, so that the network learns a range of brightness.
        y, operator, restore = operator.canonical(y)
        estimate = restore(network.solve(y, operator))
        return experiment.loss(estimate, x), {k: w for k, w in network.weights().items() if k in buffers}

    def step(state: TrainState, batch: Batch, learning_rate: Array) -> tuple[TrainState, Array]:
        def accumulate(carry: tuple, microbatch: tuple[Array, PRNGKeyArray]) -> tuple[tuple, Array]:
            total, buffers = carry
            (loss, buffers), gradients = jax.value_and_grad(loss_of, has_aux=True)(
                state.parameters, buffers, *microbatch
            )
            return (optax.tree.add_scale(total, 1 / len(batch), gradients), buffers), loss

        keys = _patch_keys(experiment.seed, state.step, batch.shape[:2], layout.microbatch)
        start = (optax.tree.zeros_like(state.parameters), state.buffers)
        (gradients, buffers), losses = jax.lax.scan(accumulate, start, (batch, keys))
        gradients, loss = jax.lax.pmean((gradients, losses.mean()), AXIS)

        def take() -> TrainState:
            updates, moments = optimiser.update(gradients, state.optimiser, state.parameters)
            parameters = optax.tree.add_scale(state.parameters, learning_rate, updates)
            # A short memory at first, or the average would hold on to the random start.
            decay = jnp.minimum(experiment.ema, state.step / (state.step + 20))
            averaged = optax.incremental_update(parameters, state.averaged, 1 - decay)
            return TrainState(state.step + 1, parameters, buffers, averaged, moments, 0 * state.failures)

        def drop() -> TrainState:
            return state._replace(step=state.step + 1, failures=state.failures + 1)

        return jax.lax.cond(jnp.isfinite(global_norm((loss, gradients, buffers))), take, drop), loss

    everywhere, by_patch = PartitionSpec(), PartitionSpec(None, AXIS)
    sharded = jax.shard_map(
        step, mesh=layout.mesh, in_specs=(everywhere, by_patch, everywhere), out_specs=everywhere, check_vma=False
    )
    return network_jit(sharded, donate_argnums=0)


def _patch_keys(seed: int, step: Array, shape: tuple[int, ...], microbatch: int) -> PRNGKeyArray:
    """A key for each of this device's patches, from its place in the whole batch."""
    microbatches, local = shape
    places = microbatch * jnp.arange(microbatches)[:, None] + local * jax.lax.axis_index(AXIS) + jnp.arange(local)
    key = jax.random.fold_in(jax.random.key(seed), step)
    return jax.vmap(jax.random.fold_in, (None, 0))(key, places.ravel()).reshape(shape)

"""What every model offers. A new one needs only `solve`."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax
from flax import nnx

from jcs.config import Config
from jcs.errors import InputError
from jcs.instruments import Instrument
from jcs.jit import is_traced
from jcs.operators import Operator, readings
from jcs.operators.readings import PerSignal, Readings, Signals, array_module


class ModelConfig(Config):
    # The last part of a weight's name in older files, and what it is called now.
    renamed_weights: ClassVar[dict[str, str]] = {}

    def build(self, instrument: Instrument, rngs: nnx.Rngs) -> "Model":
        raise NotImplementedError


class Model(nnx.Module):
    """A way from measurements back to signals. A network owns the instrument that it was trained with."""

    # Larger scenes are reconstructed in tiles of about this side, to bound memory.
    largest_tile: ClassVar[int] = 1024
    # Pixels of context around each tile, which are reconstructed and thrown away.
    tile_margin: ClassVar[int] = 32
    # How bright a scene's brightest part should be when `solve` sees it. None: leave it as it is.
    exposure: ClassVar[float | None] = None
    # Whether its result depends on how noisy it is told that the readings are.
    reads_noise: ClassVar[bool] = True
    # The kind of instrument to simulate for a model that has none, if nothing else decides.
    usual_instrument: ClassVar[str | None] = None
    # Weights that start afresh when the model is adapted to another matrix or mask.
    tied_to_pattern: ClassVar[tuple[str, ...]] = ()
    # The starts of the names of weights that a file may lack. As they start, they change no result.
    optional_weights: ClassVar[tuple[str, ...]] = ()

    def __init__(self, config: Any, instrument: Instrument | None):
        self.config = config
        self.instrument = instrument

    def __call__(self, y: Readings, operator: Operator) -> Signals:
        """The whole reconstruction of a batch: a pure function, fine under `jit`, `vmap` and `grad`.

        Args:
            y: The readings, (batch, *operator.reading_shape), in any units.
            operator: What took them.

        Returns:
            (batch, height, width, channels), in y's units and not clipped.

        >>> import jcs, numpy as np
        >>> model = jcs.load("tv")
        >>> measurement = jcs.simulate(np.full((32, 32), 0.5), model)
        >>> jax.jit(lambda y: model(y, measurement.operator))(measurement.y[None]).shape
        (1, 32, 32, 1)
        """
        y, operator, restore = operator.canonical(y)
        self.accept(y, operator)
        return restore(_solve(self, y, operator, self.gain(y, operator)))

    def solve(self, y: Readings, operator: Any) -> Signals:
        """Reconstruct a batch from measurements in the operator's canonical form, at the model's exposure."""
        raise NotImplementedError

    def accept(self, y: Readings, operator: Any) -> None:
        """Raise an InputError if a canonical measurement does not suit this model."""
        if self.instrument is not None and not is_traced(self.instrument):
            self.check_kind(operator, self.instrument.operator(operator.shape).instrument_kind)

    def gain(self, y: Readings, operator: Operator) -> PerSignal:
        """How many times too bright each scene is for `solve`."""
        if self.exposure is None:
            return array_module(y).ones(readings.batch_size(y), "float32")
        brightness = operator.brightness(y)
        return array_module(brightness).where(self.suits_as_it_is(brightness), 1, brightness / self.exposure)

    def suits_as_it_is(self, brightness: PerSignal) -> Any:
        return brightness < 1e-18

    def solve_with_gain(self, y: Readings, operator: Operator, gain: PerSignal) -> Signals:
        return readings.scale(self.solve(*operator.scaled(operator.drop_left_out(y), 1 / gain)), gain)

    def check_kind(self, operator: Operator, expected: str) -> None:
        if operator.instrument_kind != expected:
            raise InputError(
                f"{self.config.kind} reconstructs {expected} measurements and this is a {operator.instrument_kind} "
                "one: leave --model out, or see jcs models"
            )

    def weights(self, kind: type[nnx.Variable] = nnx.Variable) -> dict[str, Any]:
        """Every array of the model, or only those of one kind, by its dotted path."""
        return {name: v.get_value() for name, v in self._variables().items() if isinstance(v, kind)}

    def with_weights(self, weights: Mapping[str, Any]) -> Self:
        """A copy with these weights, which must be exactly the ones that `weights` names."""
        model = nnx.merge(*nnx.split(self), copy=True)
        variables = model._variables()
        if unmatched := sorted(variables.keys() ^ weights.keys()):
            raise InputError(f"the weights do not fit the model: only one of them has {unmatched[0]}")
        for name, variable in variables.items():
            if variable.shape != weights[name].shape:
                raise InputError(
                    f"the weights do not fit the model: {name} is {weights[name].shape}, not {variable.shape}"
                )
            variable.set_value(weights[name])
        return model

    def with_stored_weights(self, stored: Mapping[str, Any]) -> Self:
        """As `with_weights`, for those of a file. The instrument has its own pattern already."""
        own = self.weights()
        kept = {name: own[name] for name in own if name.startswith(self.optional_weights) and name not in stored}
        return self.with_weights({**stored, **kept, **self._named(own, ("instrument.pattern",))})

    def adapted_from(self, donor: "Model", same_pattern: bool) -> Self:
        """With another model's weights, and this one's instrument."""
        fresh = ("instrument.pattern", *(() if same_pattern else self.tied_to_pattern))
        given = {name: weight for name, weight in donor.weights().items() if name not in fresh}
        return self.with_stored_weights(given | self._named(self.weights(), fresh))

    @staticmethod
    def _named(weights: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
        return {name: weights[name] for name in names if name in weights}

    def parameter_count(self) -> int:
        return sum(weight.size for weight in self.weights(nnx.Param).values())

    def _variables(self) -> dict[str, nnx.Variable]:
        return {".".join(map(str, path)): node for path, node in nnx.iter_graph(self) if isinstance(node, nnx.Variable)}


_solve = jax.jit(lambda model, *problem: model.solve_with_gain(*problem))

"""What every model offers. A new one needs only `solve`."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from flax import nnx

from jcs.config import Config
from jcs.errors import InputError
from jcs.instruments import Instrument
from jcs.operators import CassiOperator, Operator
from jcs.operators.base import Readings, Signals


class ModelConfig(Config):
    def build(self, instrument: Instrument, rngs: nnx.Rngs) -> "Model":
        raise NotImplementedError


class Model(nnx.Module):
    """A way from measurements back to signals. A network owns the instrument that it was trained with."""

    # Larger scenes are reconstructed in overlapping tiles of this side, to bound memory.
    largest_tile: ClassVar[int] = 1024
    tile_overlap: ClassVar[int] = 64
    # How bright a scene's brightest part should be when `solve` sees it. None: leave it as it is.
    exposure: ClassVar[float | None] = None
    # Weights that start afresh when the model is adapted to another matrix or mask.
    tied_to_pattern: ClassVar[tuple[str, ...]] = ()

    def __init__(self, config: Any, instrument: Instrument | None):
        self.config = config
        self.instrument = instrument

    def __call__(self, y: Readings, operator: Operator) -> Signals:
        y, operator, restore = operator.canonical(y)
        return restore(self.solve(y, operator))

    def solve(self, y: Readings, operator: Any) -> Signals:
        """Reconstruct a batch from measurements in the operator's canonical form."""
        raise NotImplementedError

    def accept(self, y: np.ndarray, operator: Any) -> tuple[np.ndarray, Operator]:
        """Check, outside jit, that a canonical measurement suits this model; return it as `solve` wants it."""
        if self.instrument is not None:
            self.check_kind(operator, type(self.instrument.operator(operator.shape)))
        return y, operator

    def complete(self, y: np.ndarray, operator: Any) -> tuple[np.ndarray, Operator]:
        """An accepted measurement, with a value for each reading that was left out."""
        return operator.fill_holes(y) if isinstance(operator, CassiOperator) else y, operator

    def gain(self, y: np.ndarray, operator: Operator) -> float:
        """What to divide y by, and multiply the result by, for a model that knows only one exposure."""
        return 1.0 if self.exposure is None else operator.brightness(y) / self.exposure or 1.0

    @property
    def fixed_tile(self) -> int | None:
        """The one scene size that the weights fit, if they fit only one."""
        return None

    @property
    def spectral_rank(self) -> int | None:
        """How many smooth spectra it builds a cube from, if it does."""
        return None

    def check_kind(self, operator: Operator, expected: type[Operator]) -> None:
        if not isinstance(operator, expected):
            raise InputError(
                f"{self.config.kind} reconstructs {expected.kind} measurements and this is a {operator.kind} "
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

    def parameter_count(self) -> int:
        return sum(weight.size for weight in self.weights(nnx.Param).values())

    def _variables(self) -> dict[str, nnx.Variable]:
        return {".".join(map(str, path)): node for path, node in nnx.iter_graph(self) if isinstance(node, nnx.Variable)}


class SolverConfig(Config):
    """The constants of a model with no weights."""


class Solver(Model):
    """A model with no weights and no instrument of its own. Its constants suit one exposure."""

    summary: ClassVar[str]
    exposure = 0.8

    def __init__(self, config: SolverConfig):
        super().__init__(config, None)

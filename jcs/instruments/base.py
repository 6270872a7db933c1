"""What every instrument offers. A new one needs only its config's `build`, and `operator`."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import PRNGKeyArray

from jcs.config import Config
from jcs.data.signals import Luma, Signal, as_signal, is_picture
from jcs.errors import InputError
from jcs.instruments.reader import Reader
from jcs.io.scene import Scene
from jcs.io.values import Values, is_file, read_values
from jcs.layers.basic import SensingParam
from jcs.measurement import Measurement, SceneInfo
from jcs.operators import Operator, readings
from jcs.operators.base import Shape
from jcs.operators.readings import Readings, Signals

# Called with a count and a size, gives that many square training patches.
Examples = Callable[[int, int], np.ndarray]


class InstrumentConfig(Config):
    """Its fields are the options of `simulate` and `evaluate`, and of `train` behind `--instrument.`."""

    noise: float = 0.0
    """Add Gaussian noise of this standard deviation to the measurement."""
    vary_noise: bool = False
    """Train on every noise level up to the one set, and on none half of the time."""

    # Whether a result is a spectral cube, which gets a colour picture beside it.
    measures_cubes: ClassVar[bool] = False
    # Its measurements get the first of these that accepts them.
    default_models: ClassVar[tuple[str, ...]] = ("tv",)
    # The names under which a user gives its pattern, the array that `build` gets.
    pattern_options: ClassVar[tuple[str, ...]] = ("mask", "matrix")
    # Fields that mean nothing outside training.
    training_fields: ClassVar[tuple[str, ...]] = ("vary_noise",)
    # Reads its bare captures. None: they are the operator's readings as they stand.
    reader: ClassVar[type[Reader] | None] = None

    def __post_init__(self) -> None:
        self.require(0 <= self.noise < float("inf"), "noise", "zero or more")

    def build(self, pattern: np.ndarray | None) -> "Instrument":
        raise NotImplementedError

    # What it measures

    @property
    def band_centres(self) -> tuple[float, ...] | None:
        """The wavelengths in nm that scenes are resampled to, if it tells them apart."""
        return None

    @property
    def channels(self) -> int:
        """How many channels it measures at once. With one, each channel of a scene is a grey image."""
        return 1 if self.band_centres is None else len(self.band_centres)

    def signal(self, scene: Scene, luma: Luma = "full") -> Signal:
        """What it is trained and scored on. A picture is repeated to fill several channels."""
        signal = as_signal(scene, self.band_centres, luma)
        if self.channels == 1 or signal.shape[2] == self.channels:
            return signal
        if not is_picture(scene):
            raise InputError(f"{self.kind} measures {self.channels} channels but a scene has {scene.channels}")
        return signal.repeat(self.channels, 2)

    @property
    def is_stand_in(self) -> bool:
        """Whether it only trains a network, which is then simulated as a solver is: with any instrument."""
        return False

    def training_signal(self, scene: Scene) -> Signal:
        """As `signal`, but it may refuse a scene that is no use as ground truth."""
        return self.signal(scene)

    @classmethod
    def suits(cls, scene: Scene) -> bool:
        """Whether this scene alone is reason to choose it."""
        return False

    # Its settings

    @classmethod
    def options(cls) -> set[str]:
        return {*cls.field_types(), *cls.pattern_options}

    @classmethod
    def simulation_fields(cls) -> list[str]:
        return [name for name in cls.field_types() if name not in cls.training_fields]

    @classmethod
    def default(cls) -> Self:
        """For simulating, where nothing is learned."""
        return cls()

    @classmethod
    def borrows_pattern(cls, settings: dict[str, Any]) -> bool:
        """Whether, with no model and only these settings, a shipped network's own instrument should measure."""
        return False

    def lends_pattern(self, settings: dict[str, Any]) -> bool:
        """Whether this, a shipped network's instrument, can."""
        return False

    def fitted_to(self, scene: Scene, given: Collection[str], trained: bool) -> Self:
        """With what the scene says of the fields that are not `given`. A `trained` one changes only if it must."""
        return self

    def with_settings(self, **settings: Any) -> Self:
        return self.replace(**settings)

    @property
    def is_noisy(self) -> bool:
        return self != self.without_noise()

    def without_noise(self) -> Self:
        return self.replace(noise=0.0, vary_noise=False)

    # Its pattern

    def read_pattern(self, source: Values, scene_size: Sequence[int] | None = None) -> np.ndarray:
        """A mask or matrix, from a file or an array."""
        return read_values(source, (1, 2, 3, 4))

    def initial_pattern(self, examples: Examples | None = None, seed: int = 0) -> np.ndarray | None:
        """The pattern to build with, if there is one that a model file would have to keep."""
        files = (file for name in self.pattern_options if is_file(file := getattr(self, name, None)))
        return next(map(self.read_pattern, files), None)

    def keeps_pattern_of(self, other: "InstrumentConfig") -> bool:
        """Whether training that starts from a model with the `other` instrument keeps its pattern."""
        return self.kind == other.kind and not any(getattr(self, name, None) for name in self.pattern_options)


class Instrument(nnx.Module):
    """Makes operators for scenes of any size, adds noise, and owns a pattern that is learned or stored."""

    def __init__(self, config: Any, pattern: np.ndarray | None = None, learned: bool = False):
        self.config = config
        variable = SensingParam if learned else nnx.Variable
        self.pattern = None if pattern is None else variable(np.asarray(pattern, np.float32))

    def operator(self, shape: Shape) -> Operator:
        """The operator for scenes of this height, width and number of channels."""
        raise NotImplementedError

    @property
    def stored_pattern(self) -> np.ndarray | None:
        return None if self.pattern is None else np.asarray(self.pattern[...])

    @property
    def compact_pattern(self) -> np.ndarray | None:
        """The pattern for a small model file, in a form that the config's `build` takes."""
        return self.stored_pattern

    def changed(self, pattern: np.ndarray | None = None, **settings: Any) -> "Instrument":
        """This instrument with another pattern, or with other values for its config's fields."""
        return self.config.with_settings(**settings).build(self.stored_pattern if pattern is None else pattern)

    def capture(self, scene: Scene, seed: int = 0) -> Measurement:
        """Measure a scene. The seed fixes the noise."""
        if self.config.channels > 1:
            scene = scene.replace(values=self.config.signal(scene), wavelengths=self.config.band_centres)
        operator = self.operator((scene.values.shape[0], scene.values.shape[1], scene.channels))
        y = operator.measure(scene.values)
        if self.config.is_noisy:
            y, variance = jax.device_get(self.add_noise(jax.device_put(y), jax.random.key(seed % 2**31)))
            operator = operator.with_variances(readings.spread(variance, y))
        return Measurement(y, operator, SceneInfo.of(scene))

    def prepared_for(self, parts: Iterable[tuple[Scene, int]]) -> "Instrument":
        """Ready to capture these parts of one scene, each with its seed, so that their measurements fit together."""
        return self

    def add_noise(self, y: Any, key: PRNGKeyArray) -> tuple[Any, Any]:
        """One signal's noisy readings, and their variance."""
        leaves, structure = jax.tree.flatten(y)
        keys = [key] if len(leaves) == 1 else jax.random.split(key, len(leaves))
        noise = [self.config.noise * jax.random.normal(k, leaf.shape) for k, leaf in zip(keys, leaves, strict=True)]
        return readings.add(y, jax.tree.unflatten(structure, noise)), self.config.noise**2

    # Training

    def variants(self) -> list["Instrument"]:
        """Training takes these in turn, and compiles a step for each distinct one."""
        return [self]

    def training_truth(self, x: Signals) -> Signals:
        """What a variant makes of the patches that were drawn for the instrument that it came from."""
        return x

    def training_operator(self, shape: Shape, keys: PRNGKeyArray) -> Operator:
        """An operator that may differ at random between the signals of a batch, which have a key each."""
        return self.operator(shape)

    def measure_with_flaws(self, x: Signals, operator: Any, keys: PRNGKeyArray) -> Readings:
        """What the hardware really reads, which may stray from the operator that the model is told of."""
        return operator.forward(x)

    def measure_for_training(self, x: Signals, keys: PRNGKeyArray) -> tuple[Readings, Operator]:
        """A key for each signal keeps the result the same however a batch is split over devices."""
        operator_keys, flaw_keys, level_keys, noise_keys = split_each(keys, 4)
        operator = self.training_operator((x.shape[1], x.shape[2], x.shape[3]), operator_keys)
        ideal, flawed = operator.forward(x), self.measure_with_flaws(x, operator, flaw_keys)
        noisy, variance = jax.vmap(self.add_noise)(flawed, noise_keys)
        variance = jax.tree.map(_aligned, readings.spread(variance, noisy), noisy)
        variance = readings.add(variance, _model_error(readings.subtract(flawed, ideal), operator.local_light(noisy)))
        variance = jax.lax.stop_gradient(variance)
        if not self.config.vary_noise:
            return noisy, operator.with_variances(variance)
        level = jnp.maximum(2 * jax.vmap(jax.random.uniform)(level_keys) - 1, 0) ** 2
        y = readings.add(ideal, readings.scale(readings.subtract(noisy, ideal), level))
        return y, operator.with_variances(readings.scale(variance, level**2))


def split_each(keys: PRNGKeyArray, count: int) -> PRNGKeyArray:
    """(count, batch) keys from (batch,)."""
    return jax.vmap(lambda key: jax.random.split(key, count), out_axes=1)(keys)


def _aligned(variance: Any, like: Any) -> Any:
    return variance if variance.ndim == like.ndim else readings.per_signal(variance, like)


def _model_error(error: Readings, light: Readings | None) -> Readings:
    """The error as a variance: even, or with its standard deviation in proportion to the light."""
    if light is None:
        mean = readings.dot(error, error) / readings.count(error)
        return jax.tree.map(lambda leaf: readings.per_signal(mean, leaf), error)
    share = readings.safe_divide(readings.dot(error, error), readings.dot(light, light))
    return readings.scale(readings.multiply(light, light), share)

"""How noisy a measurement is, for any instrument: by generalised cross-validation, unless it shows a noise floor.

A model that is told too little noise fits the readings closely, but only by following each one. The best level has the
least residual for the freedom that it leaves: mean (Ax - y)² / (1 - d)², where d is how far Ax follows a change in y.
"""

import functools
from pathlib import Path

import jax
import numpy as np

from jcs.errors import announce
from jcs.jit import jit
from jcs.measurement import Measurement
from jcs.models import Model
from jcs.models.loading import load
from jcs.operators import Operator, Stacked, readings
from jcs.operators.readings import Readings
from jcs.pipeline.solving import solve
from jcs.pipeline.tiling import cover, round_up
from jcs.progress import track

# Standard deviations to try, relative to the brightest part of the scene as one reading sees it.
LEVELS = 0.003 * 2.5 ** np.arange(6)
# A higher level must lower the error by this share, as too much noise costs more than too little.
PENALTY = 0.02
# The level is chosen on a part of the scene with about this many pixels.
TRIAL_PIXELS = 160**2
# The variance may grow with these powers of the light: read noise, shot noise, and errors in the optics.
POWERS = (0, 1, 2)
# Readings are judged in this many groups, by their light, so that the bright ones do not decide alone.
GROUPS = 4


def estimate_noise(measurement: Measurement, model: Model | str | Path) -> Measurement:
    """The measurement, with the noise that suits a model best. `reconstruct` does this for bare readings.

    Args:
        measurement: Readings that are left out stay so. Any other noise that it states is replaced.
        model: A model, its name or its path. For one that ignores noise, the measurement is returned as it is.

    >>> import jcs
    >>> noisy = jcs.simulate(np.full((64, 64), 0.5), noise=0.05)
    >>> 0.02 < float(np.sqrt(estimate_noise(noisy, "ssmnet-fast").operator.variance)) < 0.2
    True
    """
    if not (model := load(model)).reads_noise:
        return measurement
    y, operator = readings.as_batch(measurement.y), measurement.operator
    ys, parts = (y, operator.parts) if isinstance(operator, Stacked) else ((y,), (operator,))
    trial = _Trial(model, ys[0], parts[0])
    level, power = trial.best() if trial.unit > 0 else (0.0, 0)
    # Parts of one kind share a sensor. Any other keeps the noise that it states.
    parts = tuple(
        trial.applied(own, part, level, power) if part.kind == parts[0].kind else part
        for own, part in zip(ys, parts, strict=True)
    )
    deviation = float(np.sqrt(parts[0].mean_variance(ys[0])[0]))
    growth = ", growing with the light" * (power > 0)
    announce(f"the noise's standard deviation is estimated as {deviation:.3g}{growth}: --noise sets it")
    operator = Stacked.of(*parts) if isinstance(operator, Stacked) else parts[0]
    return measurement.replace(operator=operator, noise_known=True)


class _Trial:
    """Scores noise levels on the busiest part of a measurement."""

    def __init__(self, model: Model, y: Readings, operator: Operator):
        plain, canonical, _ = operator.with_variances(_where_kept(y, operator, 1.0)).canonical(y)
        model.accept(plain, canonical)
        index = int(np.argmax(readings.dot(plain, plain)))
        plain, canonical = canonical.select(plain, index)
        self.model, self.gain = model, np.float32(model.gain(plain, canonical))
        self.floor = canonical.noise_floor(plain)
        self.y, self.operator = _busiest_part(plain, canonical)
        # How much the canonical form multiplies a variance by, as in subtracting pairs.
        self.growth = float(canonical.mean_variance(plain)[0])
        self.unit = float((canonical.brightness(plain) * canonical.row_power(plain) ** 0.5)[0])
        self.kept = _flat(self.operator.drop_left_out(jax.tree.map(np.ones_like, self.y))) > 0
        self.light = _local_light(self.operator, self.y)
        light = np.zeros(self.kept.sum()) if self.light is None else _flat(self.light)[self.kept]
        self.typical_light = float(light.mean())
        self.groups = np.array_split(np.argsort(light, kind="stable"), GROUPS if self.typical_light else 1)

    def best(self) -> tuple[float, int]:
        """The level, and the power of the light."""
        if self.floor is not None:
            return self.floor / self.unit, 0
        power = 1 if self.typical_light else 0
        score = functools.cache(self.score)
        scores: list[float] = []
        for level in track(LEVELS.tolist(), "estimating the noise"):
            scores.append(score(level, power) + PENALTY * len(scores))
            if len(scores) > 2 and scores[-1] > scores[-2] > min(scores):
                break
        if (best := int(np.argmin(scores))) == 0:
            return 0.0, 0
        level = float(LEVELS[best])
        if self.typical_light:
            power = min(POWERS, key=lambda power: score(level, power))
        if best + 1 < len(scores):  # the lowest point of the parabola through three
            below, at, above = scores[best - 1 : best + 2]
            level *= (LEVELS[1] / LEVELS[0]) ** (0.5 * (below - above) / (below - 2 * at + above))
        return level, power

    def score(self, level: float, power: int) -> float:
        """The logarithm of the error to expect on readings that the model has not seen."""
        variances = _where_kept(self.y, self.operator, self._variance(level, power, self.light))
        if self.light is not None:  # a map for every power, so that the model compiles once
            variances = jax.tree.map(lambda leaf, variance: variance * np.ones_like(leaf), self.y, variances)
        operator, step = self.operator.with_variances(variances), 0.5 * level * self.unit
        probe = readings.signs(self.y)
        fitted, moved = (
            _flat(operator.measure(np.asarray(solve(self.model, y, operator, self.gain))[0]))[self.kept]
            for y in (self.y, readings.add(self.y, readings.scale(probe, step)))
        )
        misses = (_flat(self.y)[self.kept] - fitted) ** 2
        freedom = 1 - (moved - fitted) * _flat(probe)[self.kept] / step
        errors = [misses[group].mean() / max(freedom[group].mean(), 1e-6) ** 2 for group in self.groups]
        return float(np.mean(np.log(np.add(errors, 1e-300))))

    def applied(self, y: Readings, operator: Operator, level: float, power: int) -> Operator:
        """The whole measurement's operator, as it was given, with this noise."""
        light = _local_light(operator, y) if power else None
        variances = _where_kept(y, operator, self._variance(level / self.growth**0.5, power, light))
        return operator.with_variances(jax.tree.map(lambda own, v: v[0] if v.ndim == own.ndim else v, y, variances))

    def _variance(self, level: float, power: int, light: Readings | None) -> Readings:
        variance = (level * self.unit) ** 2
        if not power:
            return variance
        return jax.tree.map(lambda leaf: variance * (0.1 + 0.9 * np.asarray(leaf) / self.typical_light) ** power, light)


def _busiest_part(y: Readings, operator: Operator) -> tuple[Readings, Operator]:
    (height, width, _), (down, across) = operator.shape, operator.tile_units
    if down is None or height * width <= TRIAL_PIXELS:
        return y, operator
    columns = width if across is None else min(width, round_up(int(TRIAL_PIXELS**0.5), across))
    rows = min(height, round_up(max(TRIAL_PIXELS // columns // 16, 2) * 16, down))
    parts = (operator.crop(y, tile.context) for tile in cover(operator.shape, (rows, columns), 0, (down, across)))
    return max(parts, key=lambda part: _flat(part[1].drop_left_out(part[0])).std())


def _where_kept(y: Readings, operator: Operator, variance: Readings) -> Readings:
    def choose(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return np.asarray(np.where(np.isinf(old), np.inf, new) if np.isinf(old).any() else new, np.float32)

    return jax.tree.map(choose, operator.variances(y), readings.spread(variance, y))


def _flat(y: Readings) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(y)], dtype=np.float64)


@jit
def _local_light(operator: Operator, y: Readings) -> Readings | None:
    return operator.local_light(y)

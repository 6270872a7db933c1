"""From an image or cube to the measurement that an instrument would take of it."""

from pathlib import Path
from typing import Any

import numpy as np

from jcs.instruments import Instrument, InstrumentConfig, kind_named, kinds_with, misfit_error
from jcs.io.scene import Scene
from jcs.io.values import is_file
from jcs.measurement import Measurement
from jcs.models import Model
from jcs.models.loading import SHIPPED, load


def simulate(
    image: np.ndarray | Scene,
    model: Model | str | Path | None = None,
    *,
    instrument: InstrumentConfig | str | None = None,
    seed: int = 0,
    **settings: Any,
) -> Measurement:
    """Measure an image or cube.

    Args:
        image: An array or a scene. 8- and 16-bit integers are scaled to 0..1.
        model: Measure with this network's own instrument.
        instrument: A config or a kind's name. Default: the model's, or the one that the settings and the scene imply.
        seed: Fixes the noise. There is none unless you ask for it.
        settings: Your own `matrix` or `mask`, as a file or an array, and fields of the instrument's config, such
            as `rate`, `noise`, `step` or `shot_bits`.

    >>> simulate(np.zeros((64, 64)), rate=0.25).y.shape
    (2, 2, 1, 256)
    >>> simulate(np.zeros((8, 8, 5)), mask=np.eye(8), step=1).y.shape
    (8, 12)
    """
    scene = image if isinstance(image, Scene) else Scene.from_array(image)
    return choose_instrument(scene, model, instrument=instrument, **settings).capture(scene, seed)


def choose_instrument(
    scene: Scene, model: Model | str | Path | None, *, instrument: InstrumentConfig | str | None = None, **settings: Any
) -> Instrument:
    """The instrument that `simulate` takes, with these settings."""
    settings = {name: value for name, value in settings.items() if value is not None}
    model = None if model is None else load(model)
    own = model.instrument if model and model.instrument and not model.instrument.config.is_stand_in else None
    if isinstance(instrument, InstrumentConfig):
        config, pattern = instrument, None
    elif own is not None and instrument in (None, own.config.kind):
        config, pattern = own.config.without_noise().fitted_to(scene, settings, trained=True), own.stored_pattern
    else:
        config, pattern = _default_instrument(scene, model, instrument, settings)
    if misfits := settings.keys() - config.options():
        raise misfit_error(min(misfits), type(config))

    given = {name: settings.pop(name) for name in config.pattern_options if name in settings}
    # A plugin may read its own file, if its config has a field for it.
    files = {name: str(file) for name, file in given.items() if name in config.field_types() and is_file(file)}
    if not given:
        pattern = config.with_settings(**settings).initial_pattern() if pattern is None else pattern
        return config.build(pattern).changed(**settings)
    pattern = config.with_settings(**settings).read_pattern(given[min(given)], scene.values.shape[:2])
    built = config.build(pattern).changed(pattern, **settings | files)
    if built.pattern is None and not files:
        raise misfit_error(min(given), type(config))
    return built


def _default_instrument(
    scene: Scene, solver: Model | None, name: str | None, settings: dict[str, Any]
) -> tuple[InstrumentConfig, np.ndarray | None]:
    kinds = [kind_named(name)] if name else kinds_with(settings, lambda kind: kind.options())
    kind = max(kinds, key=lambda kind: (solver is not None and solver.usual_instrument == kind.kind, kind.suits(scene)))
    if solver is None and kind.borrows_pattern(settings):
        for network in (load(name) for name in kind.default_models if name in SHIPPED):
            if network.instrument is not None and network.instrument.config.lends_pattern(settings):
                return network.instrument.config.without_noise(), network.instrument.stored_pattern
    return kind.default().fitted_to(scene, settings, trained=False), None

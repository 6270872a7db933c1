"""Instruments: the hardware behind an operator, described by a config, for scenes of any size."""

from collections.abc import Callable, Collection

from jcs.config import config_kinds
from jcs.errors import InputError
from jcs.instruments.base import Instrument, InstrumentConfig
from jcs.instruments.block.camera import BlockCamera, BlockCameraConfig
from jcs.instruments.block.operator import BlockOperator
from jcs.instruments.cassi.camera import Cassi, CassiConfig
from jcs.instruments.cassi.operator import CassiOperator
from jcs.instruments.mixture.camera import MixtureConfig
from jcs.instruments.single_pixel.camera import SinglePixelCamera, SinglePixelConfig
from jcs.instruments.single_pixel.operator import SinglePixelOperator

__all__ = [
    "BlockCamera",
    "BlockCameraConfig",
    "BlockOperator",
    "Cassi",
    "CassiConfig",
    "CassiOperator",
    "Instrument",
    "InstrumentConfig",
    "MixtureConfig",
    "SinglePixelCamera",
    "SinglePixelConfig",
    "SinglePixelOperator",
]

Kind = type[InstrumentConfig]

# Options imply the first of these that has them all. A plugin's instrument has to be named.
BUILT_IN: tuple[Kind, ...] = (BlockCameraConfig, CassiConfig, SinglePixelConfig)


def instrument_kinds() -> dict[str, Kind]:
    """Ours, and those of every plugin that has been imported."""
    kinds = {name: kind for name, kind in config_kinds.items() if issubclass(kind, InstrumentConfig)}
    return {name: kind for name, kind in kinds.items() if kind is not InstrumentConfig}


def kind_named(name: str) -> Kind:
    if name not in (kinds := instrument_kinds()):
        raise InputError(f"there is no instrument '{name}': use one of {', '.join(kinds)}, or pass its --plugin")
    return kinds[name]


def kinds_with(given: Collection[str], options: Callable[[Kind], Collection[str]]) -> list[Kind]:
    """Those of our instruments that have all of these options."""
    if kinds := [kind for kind in BUILT_IN if set(given) <= set(options(kind))]:
        return kinds
    nearest = min(BUILT_IN, key=lambda kind: len(set(given) - set(options(kind))))
    raise misfit_error(min(set(given) - set(options(nearest))), nearest)


def misfit_error(option: str, kind: Kind) -> InputError:
    return InputError(f"{option.replace('_', '-')} does not apply to {kind.kind} sensing: leave it out")

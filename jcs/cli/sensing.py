"""The options that say how a scene is measured, shared by simulate and evaluate."""

import dataclasses
from typing import Any, Literal

from jcs.lab.values import Values, is_file, read_values


@dataclasses.dataclass(frozen=True)
class Sensing:
    matrix: str | None = None
    """Block sensing with your own matrix, a row a pattern."""
    mask: str | None = None
    """CASSI with your own 2-D or 3-D mask. Default for a cube: a seeded random one."""
    step: float | None = None
    """CASSI: pixels between bands, negative to reverse the dispersion. Default: 2."""
    bands: int | None = None
    """CASSI: resample the cube to this many bands."""
    axis: Literal[0, 1] | None = None
    """CASSI: 1 disperses sideways, 0 up and down."""
    offsets: Values = None
    """CASSI: each band's shift in pixels, in place of --step."""
    wavelengths: Values = None
    """CASSI: resample the cube to these band centres, in nm."""
    shot_bits: int | None = None
    """CASSI: add the shot noise of a sensor this many bits deep."""

    @property
    def files(self) -> list[str]:
        return [str(v) for v in (self.matrix, self.mask, self.offsets, self.wavelengths) if is_file(v)]

    def settings(self) -> dict[str, Any]:
        settings = dataclasses.asdict(self)
        for name in ("offsets", "wavelengths"):
            if settings[name] is not None:
                settings[name] = tuple(read_values(settings[name], (1,)).astype(float).tolist())
                settings["bands"] = settings["bands"] or len(settings[name])
        return settings

"""How a rig's images are turned and mirrored, so that models see later bands fall further right."""

from typing import Any, NamedTuple


class Orientation(NamedTuple):
    turned: bool = False
    mirrored: bool = False

    def planes(self, planes: Any) -> Any:
        """For arrays whose last two axes are height and width."""
        planes = planes.swapaxes(-1, -2) if self.turned else planes
        return planes[..., ::-1] if self.mirrored else planes

    def restore(self, x: Any) -> Any:
        """A batch of cubes, back as the rig saw them."""
        x = x[:, :, ::-1] if self.mirrored else x
        return x.swapaxes(1, 2) if self.turned else x

import numpy as np
import pytest

from jcs.data import pipeline
from jcs.data.patches import Patches
from jcs.data.signals import as_cube, as_grey
from jcs.data.sources import Source, open_source
from jcs.io.scene import Scene


def test_a_resumed_stream_repeats_the_unbroken_one():
    pools, patches = (
        [pipeline.ScenePool(open_source("samples"), as_grey, True, 0)],
        Patches(size=24, rotate=0.5, zoom=0.5),
    )
    whole, resumed = (list(pipeline.batches(pools, patches, 3, 7, start, 5)) for start in (0, 3))
    np.testing.assert_array_equal(whole[3:], resumed)
    assert not np.array_equal(whole[0], whole[1])


@pytest.mark.parametrize("change", ["rotate", "zoom", "shrink", "mosaic"])
@pytest.mark.parametrize("size", [(5, 9), (80, 70)])
def test_geometric_changes_bring_in_no_border(change, size):
    flat, rng = np.full((*size, 2), 0.6, np.float32), np.random.default_rng(0)
    drawn = [Patches(size=17, **{change: 1.0}).draw(lambda: flat, rng) for _ in range(20)]
    np.testing.assert_allclose(drawn, np.full((20, 17, 17, 2), 0.6), atol=1e-6)


def test_a_large_set_is_covered_without_being_held(monkeypatch):
    monkeypatch.setattr(pipeline, "CACHE_BYTES", 4 * 4 * 8 * 8)
    source = Source("numbered", [""] * 50, lambda index: Scene(np.full((8, 8), index, np.float32)))
    pool = pipeline.ScenePool(source, as_grey, True, 0)
    seen = {int(patch[0, 0, 0]) for i in range(100) for patch in pipeline.draw_batch([pool], Patches(size=4), 8, 0, i)}
    assert len(seen) == 50 and pool.decode.cache_info().currsize < 10


def test_cubes_are_resampled_linearly_and_colour_becomes_luma():
    cube = Scene(np.float32([[[0, 1, 3]]]), wavelengths=(400, 500, 600))
    np.testing.assert_allclose(as_cube(cube, (425, 550)), [[[0.25, 2]]])
    red = Scene(np.float32([[[1, 0, 0]]]))
    assert (as_grey(red).item(), as_grey(red, "studio").item()) == pytest.approx((0.299, 81 / 255))

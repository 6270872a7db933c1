import atexit
import os
import shutil
import tempfile

import numpy as np
import pytest

# One fresh compilation cache for the workers and the processes they start, away from the user's own.
if "JCS_TEST_CACHE" not in os.environ:
    os.environ["JCS_TEST_CACHE"] = tempfile.mkdtemp(prefix="jcs-tests-")
    atexit.register(shutil.rmtree, os.environ["JCS_TEST_CACHE"], ignore_errors=True)
os.environ["JAX_COMPILATION_CACHE_DIR"] = os.environ["JCS_TEST_CACHE"]
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
# Most of the suite's time is compiling programs that then run once, on small inputs.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")

from jcs.cli import main
from jcs.data.signals import as_cube, as_grey
from jcs.data.sources import sample_path
from jcs.instruments.cassi.geometry import STANDARD_WAVELENGTHS
from jcs.io.read import read_scene

TINY_CONFIG = """
from jcs.data.patches import Patches
from jcs.instruments import BlockCameraConfig
from jcs.models import SSMNetConfig
from jcs.training import Experiment, Optimiser

config = Experiment(
    model=SSMNetConfig(stages=2, width=4, pre_layers=0, post_layers=0, mixer="none"),
    instrument=BlockCameraConfig(rate=0.25, block_size=8, noise=0.01),
    patches=Patches(size=16, rotate=0.25, zoom=0.25),
    optimiser=Optimiser(learning_rate=3e-3),
    batch_size=4,
    steps=6,
    validate_every=1000,
    save_every=2,
)
"""


@pytest.fixture(scope="session")
def photo():
    """96 x 96, grey."""
    return as_grey(read_scene(sample_path("camera")))[40:136, 72:168, 0].copy()


@pytest.fixture(scope="session")
def cube():
    """96 x 96 x 28, made up from a photograph that is redder than white."""
    return as_cube(read_scene(sample_path("astronaut")), STANDARD_WAVELENGTHS)[24:120, 64:160].copy()


@pytest.fixture(scope="session")
def mask():
    return np.float32(np.random.default_rng(5).random((96, 96)) < 0.5)


@pytest.fixture(scope="session")
def tiny_config(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "tiny.py"
    path.write_text(TINY_CONFIG)
    return path


class Command:
    """Runs `jcs` in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *arguments):
        code = main(list(map(str, arguments)))
        printed = self.capsys.readouterr()
        assert code == 0, printed.err
        return printed.out + printed.err

    def fails(self, *arguments):
        code = main(list(map(str, arguments)))
        error = self.capsys.readouterr().err
        assert code != 0
        assert len(error.splitlines()) == 1, error
        return error


@pytest.fixture
def jcs_command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)

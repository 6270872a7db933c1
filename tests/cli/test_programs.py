"""Programs kept on disk give what a fresh trace gives, and only to the problem they were made for."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import jcs
from jcs.models import Model
from jcs.pipeline import programs


@pytest.fixture
def kept(tmp_path):
    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "cache"))
    yield tmp_path / "cache" / "jcs-programs"
    jax.config.update("jax_compilation_cache_dir", before)


def solved(measurement, model="gap-tv"):
    with programs.kept_on_disk():
        return jcs.reconstruct(measurement, model)


def test_a_kept_program_needs_no_trace_and_takes_new_values(kept, photo, monkeypatch):
    first, second = (jcs.simulate(scene, rate=0.25) for scene in (photo[:32, :32], photo[32:64, :32]))
    expected = jcs.reconstruct(second, "gap-tv")
    solved(first)
    monkeypatch.delattr(Model, "solve_with_gain")
    np.testing.assert_allclose(solved(second), expected, atol=1e-6)


def test_another_config_or_geometry_gets_its_own_program(kept, cube):
    scene, solver = cube[:16, :16, :3], jcs.load("gap-tv")
    shorter = type(solver)(solver.config.replace(iterations=1))
    for offsets, model in (((0, 1, 4), solver), ((0, 3, 4), solver), ((0, 3, 4), shorter)):
        measurement = jcs.simulate(scene, offsets=offsets)
        np.testing.assert_allclose(solved(measurement, model), jcs.reconstruct(measurement, model), atol=1e-6)
    assert len(list(kept.iterdir())) == 3


def test_a_damaged_or_unwritable_cache_changes_nothing(kept, photo):
    measurement = jcs.simulate(photo[:32, :32], rate=0.25)
    expected = solved(measurement)
    (path,) = kept.iterdir()
    path.write_bytes(path.read_bytes()[:-100])
    np.testing.assert_array_equal(solved(measurement), expected)
    path.unlink()
    kept.rmdir()
    kept.write_text("in the folder's way")
    np.testing.assert_array_equal(solved(measurement), expected)


def test_a_new_process_runs_a_program_that_calls_lapack_and_was_made_twice(tmp_path, photo):
    jcs.save_measurement(tmp_path / "m.h5", jcs.simulate(photo[:32, :32], "ssmnet-fast"))
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}

    def run():
        command = [sys.executable, "-m", "jcs", "reconstruct", "m.h5", "-o", "x.npy", "--force"]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
        return np.load(tmp_path / "x.npy")

    expected = run()
    (program,) = (tmp_path / "cache" / "jcs-programs").iterdir()
    program.unlink()
    run()
    np.testing.assert_array_equal(run(), expected)

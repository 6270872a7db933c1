"""Each table and figure, on tiny networks."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import jcs
from jcs.cli import reproduce
from jcs.io.run_folder import RunFolder
from jcs.reproduction import study

TABLE_ROWS = {
    "ssmnet-rates --model tv --rates 0.1 0.25 --test photo.npy": 2,
    "mijun-scenes --model gap-tv --test cube.npy": 2,
    "mijun-unseen --model gap-tv --test cube.npy": 1,
    "cost --config TINY": 1,
}


@pytest.fixture
def run(jcs_command, photo, cube, mask, tiny_config):
    np.save("photo.npy", photo[:32, :32])
    np.save("cube.npy", cube[:16, :16])
    np.save("mask.npy", mask[:16, :16])
    np.save("capture.npy", jcs.simulate(cube[:16, :16], mask="mask.npy").y)
    return lambda line: jcs_command("reproduce", *(tiny_config if word == "TINY" else word for word in line.split()))


def rows(name):
    assert "\\toprule" in Path(f"results/{name}.tex").read_text()
    return list(csv.reader(Path(f"results/{name}.csv").read_text("utf-8-sig").splitlines()))[1:]


@pytest.mark.parametrize("line", TABLE_ROWS)
def test_tables_of_given_models(run, line):
    run(line)
    assert len(rows(line.split()[0])) == TABLE_ROWS[line]


def test_a_noise_table_is_by_variance(run):
    run("ssmnet-noise --model tv --rates 0.25 --test photo.npy")
    expected = jcs.evaluate("tv", "photo.npy", rate=0.25, noise=0.002**0.5).mean("psnr")
    assert rows("ssmnet-noise")[0][4].startswith(f"{expected:.2f} / ")


def test_a_budget_gives_every_run_the_same_steps(run):
    data = "--data photo.npy --val photo.npy --test photo.npy"
    run(f"ssmnet-rates --config TINY {data} --rates 0.25 --seeds 2 --budget 0.002")
    first, second = sorted(Path("results/runs").iterdir())
    assert RunFolder(first).steps("latest")[-1] == RunFolder(second).steps("latest")[-1]
    mean = np.mean([jcs.evaluate(folder, "photo.npy").mean("psnr") for folder in (first, second)])
    assert rows("ssmnet-rates")[0][-1].startswith(f"{mean:.2f} ± ")
    run(f"ssmnet-convergence --model {first} {second}")
    assert Image.open("results/ssmnet-convergence.png").width > 500


@pytest.mark.parametrize(("name", "count"), [("ssmnet-ablations", 5), ("mijun-ablations", 6), ("mijun-stages", 3)])
def test_each_row_of_an_ablation_asks_for_its_own_network(run, monkeypatch, name, count):
    """Compiling them all would take minutes, so a solver stands in for what training returns."""
    asked = []
    monkeypatch.setattr(reproduce, "train_with_progress", lambda experiment, _: asked.append(experiment))
    solver, data = ("tv", "photo.npy") if "ssmnet" in name else ("gap-tv", "cube.npy")
    monkeypatch.setattr(study, "evaluate", lambda _, *given, **options: jcs.evaluate(solver, *given, **options))
    run(f"{name} --steps 7 --test {data}")
    assert len(rows(name)) == len({experiment.model for experiment in asked}) == count
    assert {experiment.steps for experiment in asked} == {7}


def test_real_captures_are_drawn(run):
    run("mijun-real --model gap-tv --mask mask.npy --test capture.npy")
    assert np.asarray(Image.open("results/mijun-real.png")).std() > 10

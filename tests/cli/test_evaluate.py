import csv
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import jcs

HOSTILE = "=1+<script>&$x_|[b]"


@pytest.fixture
def photos(jcs_command, photo):
    Path("set").mkdir()
    pixels = np.uint8(np.round(255 * photo))
    Image.fromarray(pixels).save("set/plain.png")
    Image.fromarray(np.dstack([pixels, pixels.T, pixels[::-1]])).save(f"set/{HOSTILE}.png")
    return pixels


def test_scores_match_a_reconstruction_and_names_stay_text(jcs_command, photos):
    outputs = ["--json", "s.json", "--csv", "s.csv", "--markdown", "s.md", "--latex", "s.tex", "--report", "s.html"]
    printed = jcs_command("evaluate", "--model", "ssmnet-fast", "--data", "set", "--noise", 0, 0.05, *outputs)
    scores = json.loads(Path("s.json").read_text())
    expected = peak_signal_noise_ratio(photos / 255, jcs.reconstruct(jcs.simulate(photos)), data_range=1)
    assert scores["items"][1]["psnr"] == pytest.approx(expected, abs=1e-3)
    assert scores["psnr"] == pytest.approx(np.mean([item["psnr"] for item in scores["items"]]))
    assert scores["protocol"] == "default" and scores["results"][1]["psnr"] < scores["psnr"]

    assert HOSTILE in printed
    assert list(csv.reader(Path("s.csv").read_text().splitlines()))[1][1] == "'" + HOSTILE
    assert r"=1+\<script\>\&\$x\_\|\[b\]" in Path("s.md").read_text()
    content = re.search(r'application/json">(.*?)</script>', Path("s.html").read_text())[1]
    assert "<" not in content and json.loads(content)["runs"][0]["items"][0]["name"] == HOSTILE
    assert "--force" in jcs_command.fails("evaluate", "--model", "tv", "--data", "set", "--json", "s.json")


def test_studio_luma_reads_higher_on_colour_only(photos):
    full, studio, tiled = (
        jcs.evaluate("ssmnet-fast", "set", protocol=p).items for p in ("default", "studio", "ssmnet")
    )
    assert studio[0]["psnr"] - full[0]["psnr"] == pytest.approx(20 * np.log10(255 / 219), abs=0.15)
    assert studio[1]["psnr"] == full[1]["psnr"]
    assert tiled[0]["psnr"] == pytest.approx(studio[0]["psnr"], abs=0.05)


def test_cubes_get_a_spectral_angle(jcs_command, cube, mask):
    np.save("cube.npy", cube)
    np.save("mask.npy", mask)
    jcs_command("evaluate", "--model", "mijun-fast", "--data", "cube.npy", "--mask", "mask.npy", "--json", "s.json")
    scores = json.loads(Path("s.json").read_text())
    assert 0 < scores["sam"] < 20 and scores["ms_ssim"] is None


def test_two_hosts_of_two_devices_give_the_same_scores(jcs_command, photo):
    Path("crops").mkdir()
    for index in range(5):
        np.save(f"crops/{'abcde'[index]}.npy", photo[12 * index :][:32, :32])
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        job = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{probe.getsockname()[1]}", "JAX_NUM_PROCESSES": "2"}
    job = os.environ | job | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    command = [sys.executable, "-m", "jcs", "evaluate", "--model", "tv", "--data", "crops", "--noise", "0.02"]
    hosts = [
        subprocess.Popen([*command, "--json", "s.json", "--distributed"], env=job | {"JAX_PROCESS_ID": rank})
        for rank in "01"
    ]
    try:
        assert [host.wait(300) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    shared, alone = json.loads(Path("s.json").read_text())["items"], jcs.evaluate("tv", "crops", noise=0.02).items
    assert [item["name"] for item in shared] == list("abcde")
    assert [item["psnr"] for item in shared] == pytest.approx([item["psnr"] for item in alone], abs=1e-3)

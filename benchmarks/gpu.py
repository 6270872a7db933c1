"""Everything to run on a GPU machine that has no network, in steps of under 8 minutes that stand alone.

Where there is a network, make a pack of at most 40 MB of scenes, plus the wheels that GPU images lack:

    python benchmarks/gpu.py pack --data TRAIN --val VAL [--extra-data PHOTOS]

Then copy the repository with its gpu-pack folder, and run any of these. Logs and models go to --out.

    python benchmarks/gpu.py test        the scan and convolution tests, and jcs doctor
    python benchmarks/gpu.py scan        beside ssd_scan, the associative path, the floor, and mamba-ssm if installed
    python benchmarks/gpu.py networks    latency and training steps, with both scans, in float32 and bfloat16
    python benchmarks/gpu.py train --model ssmnet-fast --minutes 13 [--init] [options of jcs train]

Other options go to the step's own program, such as --config mijun for networks or --model.scan mamba2 for train.
train stops after --limit seconds and writes the best model so far; run it again to go on.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACK_BYTES = 40e6
# Beyond JAX, Flax, Optax, Orbax and the usual scientific packages.
WHEELS = ("grain", "array-record", "portpicker", "tyro", "docstring-parser", "typeguard", "tensorboardX")
WHEELS += ("constriction", "mambapy")
# The paper networks' own recipes take days. Every other model has a config of its own name.
SHORT_CONFIGS = {"ssmnet": "ssmnet_short", "mijun": "mijun_small"}


def pack(options: argparse.Namespace) -> None:
    from jcs.data.sources import find_scenes

    if options.pack.exists() or not (options.data and options.val):
        sys.exit(f"pack needs --data and --val, and {options.pack} must not exist yet")
    room = PACK_BYTES
    for name in ("val", "data", "extra_data"):
        folder, kept = getattr(options, name), 0
        for scene in find_scenes(folder) if folder else ():
            size = sum(file.stat().st_size for file in (scene.rglob("*") if scene.is_dir() else [scene]))
            if size < room:
                room, kept, target = room - size, kept + 1, options.pack / name / scene.relative_to(folder)
                target.parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if scene.is_dir() else shutil.copyfile)(scene, target)
        print(f"{name}: {kept} scenes")
    target = ["--only-binary=:all:", "--python-version", options.python_version, "-d", options.pack / "wheels"]
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", *target, *WHEELS], check=True)


def run(options: argparse.Namespace, *arguments: object, limit: float | None = None) -> int:
    """Run Python with the repository and the pack's wheels on its path, and keep a log."""
    libraries, wheels = options.work / "libraries", sorted(options.pack.glob("wheels/*.whl"))
    if wheels and not libraries.exists():
        install = ["pip", "install", "-q", "--no-index", "--no-deps", "--target", libraries, *wheels]
        subprocess.run([sys.executable, "-m", *install], check=True)
    paths = os.pathsep.join(str(path.absolute()) for path in (ROOT, ROOT / "kernels", libraries))
    settings = {"PYTHONPATH": paths, "PYTHONUNBUFFERED": "1", "JAX_COMPILATION_CACHE_DIR": str(options.work / "cache")}
    log = options.out / f"{options.step}.log"
    with log.open("a") as file:
        start = file.tell()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], env=os.environ | settings, stdout=file, stderr=file
        )
        try:
            process.wait(limit)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGTERM)  # training saves first
            process.wait()
    print(log.read_bytes()[start:].decode(errors="replace"), end="", flush=True)
    return process.returncode


def train(options: argparse.Namespace, extra: list[str]) -> int:
    folder, on_gpu = options.work / options.model, shutil.which("nvidia-smi") is not None
    names = [name for name in ("data", "extra_data", "val") if (options.pack / name).exists()]
    arguments = [word for name in names for word in (f"--{name.replace('_', '-')}", options.pack / name)]
    arguments += ["--config", SHORT_CONFIGS.get(options.model, options.model), "--workdir", folder]
    arguments += ["--minutes", options.minutes]
    arguments += ["--steps", 10**8, "--validate-every", 2000, "--save-every", 2000]
    arguments += ["--init", options.model] * options.init
    arguments += ["--batch-size", 8 if "mijun" in options.model else 48] * on_gpu
    code = run(options, "-m", "jcs", "train", *arguments, *extra, limit=options.limit)
    if code not in (0, 128 + signal.SIGTERM):
        return code
    return run(
        options, "-m", "jcs", "export", folder, "-o", options.out / f"{options.model}.safetensors", "--half", "--force"
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("step", choices=["pack", "test", "scan", "networks", "train"])
    for name, default in {"pack": ROOT / "gpu-pack", "work": ROOT / "runs" / "gpu", "out": Path("results")}.items():
        parser.add_argument(f"--{name}", type=Path, default=default)
    for name in ("data", "val", "extra-data"):
        parser.add_argument(f"--{name}", type=Path, help="pack: a folder of scenes")
    parser.add_argument("--python-version", default="3.12", help="pack: the GPU machine's")
    parser.add_argument("--model", default="ssmnet-fast", help="train: a network that jcs models lists")
    parser.add_argument("--minutes", type=float, default=6, help="train: in all, over however many calls")
    parser.add_argument("--init", action="store_true", help="train: start from the shipped weights")
    parser.add_argument("--limit", type=float, default=440, help="seconds before a step is stopped")
    options, extra = parser.parse_known_args()
    if options.step == "pack":
        pack(options)
        return 0
    options.out.mkdir(parents=True, exist_ok=True)
    if options.step == "train":
        return train(options, extra)
    arguments = {
        "test": [
            "-m",
            "pytest",
            "-q",
            *(ROOT / f"tests/kernels/test_{name}.py" for name in ("scan", "mamba_ssm", "conv")),
        ],
        "scan": [ROOT / "benchmarks/scan.py"],
        "networks": [ROOT / "benchmarks/networks.py", "--precision", "float32", "bfloat16"],
    }[options.step]
    started = time.monotonic()
    doctor = run(options, "-m", "jcs", "doctor", limit=120) if options.step == "test" else 0
    return run(options, *arguments, *extra, limit=options.limit - (time.monotonic() - started)) or doctor


if __name__ == "__main__":
    sys.exit(main())

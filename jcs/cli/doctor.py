"""jcs doctor"""

import dataclasses
import importlib.metadata
import platform
import re

from jcs.cli import options
from jcs.cli.terminal import say
from jcs.errors import InputError

PACKAGES = ("jcs-imaging", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")
CUDA_PLUGIN = re.compile(r"jax-(cuda\d+)-(plugin|pjrt)")


@dataclasses.dataclass(frozen=True)
class Doctor:
    """Show versions and devices, and check JAX's plugins and the selective scan."""

    def run(self) -> None:
        versions = _installed_versions()
        plugins = sorted(filter(CUDA_PLUGIN.fullmatch, versions))
        say(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
        say(", ".join(f"{name} {versions.get(name, 'not installed')}" for name in (*PACKAGES, *plugins)))
        _check_plugins(plugins, versions)
        _check_scan()
        say("OK")


def _installed_versions() -> dict[str, str]:
    # Reversed, so that of two copies the one that Python imports is kept.
    packages = reversed(list(importlib.metadata.distributions()))
    return {package.name.lower().replace("_", "-"): package.version for package in packages if package.name}


def _check_plugins(plugins: list[str], versions: dict[str, str]) -> None:
    """From the packages' records alone, because a wrong plugin can keep JAX from starting."""

    def release(name: str) -> str:
        """As jaxlib compares versions: without a suffix such as .dev1 or +local."""
        return re.split(r"[^\d.]", versions.get(name, ""))[0].rstrip(".")

    if wrong := [name for name in plugins if release(name) != release("jaxlib")]:
        extras = ",".join(sorted({name.split("-")[1] for name in wrong}))
        named = ", ".join(f"{name} {versions[name]}" for name in wrong)
        raise InputError(
            f"jaxlib {versions.get('jaxlib')} does not match {named}: "
            f'run pip install "jax[{extras}]=={versions.get("jax")}", or for the CPU pip uninstall {" ".join(wrong)}'
        )


def _check_scan() -> None:
    import jax

    from jcs_kernels import ScanChoiceError, choose_implementation
    from jcs_kernels.scan.check import KERNEL_CHECK_SHAPE, TOLERANCE, example_inputs, scan_errors

    for device in jax.local_devices():
        capability = getattr(device, "compute_capability", None)
        say(f"Device {device.id}: {device.device_kind}" + f", compute capability {capability}" * bool(capability))
    try:
        path = choose_implementation()
    except ScanChoiceError as error:
        raise InputError(error) from error
    values, gradients = scan_errors(path, example_inputs(KERNEL_CHECK_SHAPE if path == "pallas" else (2, 331, 6, 16)))
    say(f"Selective scan: {path}; off the reference by {values:.1e} in values, {gradients:.1e} in gradients")
    if not (values < TOLERANCE and gradients < TOLERANCE):
        raise InputError(f"the {path} scan is wrong on this machine: please report the lines above")


def main(arguments: list[str]) -> None:
    options.run(Doctor, arguments, "doctor")

"""jcs doctor"""

import dataclasses
import importlib.metadata
import platform

import jax

from jcs.cli import options
from jcs.cli.terminal import say
from jcs.errors import InputError
from jcs_kernels import choose_implementation
from jcs_kernels.scan.check import TOLERANCE, example_inputs, scan_errors

PACKAGES = ("jcs-imaging", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")


@dataclasses.dataclass(frozen=True)
class Doctor:
    """Show versions and devices, and check the selective scan against its reference."""

    def run(self) -> None:
        found = {d.name.lower().replace("_", "-"): d.version for d in importlib.metadata.distributions() if d.name}
        say(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
        say(", ".join(f"{name} {found.get(name, 'not installed')}" for name in PACKAGES))
        for device in jax.local_devices():
            capability = getattr(device, "compute_capability", None)
            say(f"Device {device.id}: {device.device_kind}" + f", compute capability {capability}" * bool(capability))
        path = choose_implementation()
        values, gradients = scan_errors(path, example_inputs((2, 331, 6, 16)))
        say(f"Selective scan: {path}; off the reference by {values:.1e} in values, {gradients:.1e} in gradients")
        if not (values < TOLERANCE and gradients < TOLERANCE):
            raise InputError(f"the {path} scan is wrong on this machine: please report the lines above")
        say("OK")


def main(arguments: list[str]) -> None:
    options.run(Doctor, arguments, "doctor")

"""The packages of the optional extras."""

import importlib.util

from wavefold.support.errors import InputError


def is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def require(package: str = "torch", extra: str = "torch") -> None:
    """Say what to install, if a package of the optional extra is missing."""
    if not is_installed(package):
        raise InputError(
            f"this needs {package}, which is not installed; pip install 'wavefold[{extra}]'"
        )

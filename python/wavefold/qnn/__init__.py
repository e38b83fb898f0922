"""Qualcomm's compiler and emulator, which run only in child processes."""

import importlib.util
import os
import platform
from pathlib import Path

import platformdirs

from wavefold.support.errors import InputError


def library_folder() -> Path | None:
    """The folder of onnxruntime-qnn, or None if it is not installed. Some systems have no wheel."""
    spec = importlib.util.find_spec("onnxruntime_qnn")
    return Path(spec.origin).parent if spec and spec.origin else None


def cache_root() -> Path:
    return Path(os.environ.get("WAVEFOLD_CACHE_DIR") or platformdirs.user_cache_dir("wavefold"))


def why_missing() -> str:
    """Completes "onnxruntime-qnn ...", or is empty if the library can compile on this machine."""
    if library_folder() is None:
        return "is not installed"
    if platform.machine().lower() not in ("aarch64", "arm64"):
        return ""
    # The build for Arm has no emulator, and compiles only beside a real NPU.
    from wavefold.qnn.child import qnn_devices

    try:
        return "" if qnn_devices() else "does not work on an Arm machine with no Qualcomm NPU"
    except ImportError:
        return "does not load on this machine"


def is_installed() -> bool:
    """Whether onnxruntime-qnn is installed and works on this machine."""
    return not why_missing()


def require_installed(purpose: str, remedy: str) -> None:
    if why := why_missing():
        raise InputError(f"{purpose} needs onnxruntime-qnn, which {why}; {remedy}")

"""Finds a Qualcomm SDK for ExecuTorch, or links onnxruntime-qnn's libraries in an SDK's layout."""

from __future__ import annotations

import hashlib
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs

from wavefold import qnn
from wavefold.support.errors import InputError

_LIBRARIES = Path("lib", "x86_64-linux-clang")
_BACKEND = "libQnnHtp.so"


def _users_sdk(root: Path) -> Path:
    if not (root / _LIBRARIES / _BACKEND).is_file():
        raise InputError(
            f"QNN_SDK_ROOT is '{root}', which has no {_LIBRARIES / _BACKEND}; point it at "
            "Qualcomm's SDK, or unset it to use the libraries of onnxruntime-qnn"
        )
    return root


def _wheel_as_sdk() -> Path:
    wheel = qnn.library_folder()
    if wheel is None:
        raise InputError("there is no Qualcomm SDK; set QNN_SDK_ROOT, or install onnxruntime-qnn")
    # Each installation gets its own folder, so that virtual environments do not share one link.
    name = hashlib.sha256(os.fsencode(wheel)).hexdigest()[:12]
    root = platformdirs.user_data_path("wavefold") / f"qnn-sdk-{name}"
    link = root / _LIBRARIES
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(wheel, target_is_directory=True)
    if not (link / _BACKEND).is_file():
        raise InputError(f"'{link}' has no {_BACKEND}; delete '{root}' and try again")
    return root


def exports() -> dict[str, str]:
    """Return the variables that ExecuTorch's QNN backend needs before Python starts."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise InputError("ExecuTorch compiles for Qualcomm only on x86-64 Linux; run this there")
    given = os.environ.get("QNN_SDK_ROOT")
    root = _users_sdk(Path(given).absolute()) if given else _wheel_as_sdk()
    folders = [str(root / _LIBRARIES), *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)]
    search_path = os.pathsep.join(folder for folder in dict.fromkeys(folders) if folder)
    return {"QNN_SDK_ROOT": str(root), "LD_LIBRARY_PATH": search_path}

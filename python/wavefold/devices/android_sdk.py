"""Finds the Android programs and libraries of Qualcomm's SDK, which its wheel does not hold."""

import os
import re
from pathlib import Path

from wavefold import qnn
from wavefold.support.errors import InputError

PROGRAMS = ("qnn-net-run", "qnn-profile-viewer", "qnn-context-binary-utility")
BACKEND = "libQnnHtp.so"
EXTENSION = "libQnnHtpNetRunExtensions.so"  # qnn-net-run needs it to set the power mode

_ANDROID = "aarch64-android"


def _release(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in version.split(".")[:2])


def android_files(architecture: int) -> list[Path]:
    """The SDK files that a phone needs to run a compiled context on Hexagon `architecture`."""
    qnn.require_installed("compiling for a phone", "choose 'aihub' instead")
    from onnxruntime_qnn.build_and_package_info import qnn_version

    remedy = f"point QNN_SDK_ROOT at Qualcomm's QAIRT SDK, version {qnn_version} or later"
    if not os.environ.get("QNN_SDK_ROOT"):
        raise InputError(f"timing on a phone needs the SDK's qnn-net-run; {remedy}")
    root = Path(os.environ["QNN_SDK_ROOT"]).absolute()
    libraries = (BACKEND, EXTENSION, "libQnnSystem.so", f"libQnnHtpV{architecture}Stub.so")
    files = [
        *(root / "bin" / _ANDROID / name for name in PROGRAMS),
        *(root / "lib" / _ANDROID / name for name in libraries),
        root / f"lib/hexagon-v{architecture}/unsigned/libQnnHtpV{architecture}Skel.so",
    ]
    for file in (*files, root / "sdk.yaml"):
        if not file.is_file():
            raise InputError(f"'{root}' has no {file.relative_to(root)}; {remedy}")
    manifest = (root / "sdk.yaml").read_text(encoding="utf-8", errors="replace")
    found = re.search(r"^version:\W*(\d+\.\d+)", manifest, re.MULTILINE)
    if found and _release(found[1]) < _release(qnn_version):
        raise InputError(
            f"'{root}' is QAIRT {found[1]}, which cannot load what a newer one compiles; {remedy}"
        )
    return files

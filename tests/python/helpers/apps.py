"""Runs the C and the Java program in runtime/tests, which scripts/test_runtime.sh builds."""

import os
import subprocess
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from tools import require_tool

BUILD = Path(__file__).parents[3] / "build"
LANGUAGES = ("c", "java")
_JARS = (BUILD / "runtime/wavefold.jar", BUILD / "runtime/tests/java_driver.jar")
_COMMANDS = {
    "c": [BUILD / "runtime/tests/c_driver"],
    "arm": ["qemu-aarch64", "-L", BUILD / "aarch64/root", BUILD / "runtime-arm/tests/c_driver"],
    "java": [
        *("java", "-Xcheck:jni", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
        *(f"-Djava.library.path={BUILD / 'runtime'}", "-cp", ":".join(map(str, _JARS)), "Driver"),
    ],
}


@cache
def _asan():
    return subprocess.check_output(["c++", "-print-file-name=libasan.so"], text=True).strip()


def environment_of(language):
    if language != "java":
        # ONNX Runtime never frees what it learns of the CPU, and its plug-in is never unloaded.
        Path("leaks.txt").write_text("leak:cpuinfo_\nleak:libQnn\nleak:libHtp\nleak:providers_qnn")
        return os.environ | {"LSAN_OPTIONS": "suppressions=leaks.txt"}
    # The libraries are built with ASan, and ONNX Runtime needs the libstdc++ that lies beside it.
    preloaded = f"{_asan()} {BUILD / 'onnxruntime/lib/libstdc++.so.6'}"
    return os.environ | {"LD_PRELOAD": preloaded, "ASAN_OPTIONS": "detect_leaks=0:handle_segv=0"}


def drive(language, words, feeds=None, **options):
    """Gives the status, the message, the first output's values, and the other lines by key."""
    require_tool(_JARS[1].exists(), "scripts/test_runtime.sh builds the programs")
    words = [*words.split(), *(f"{key}={value}" for key, value in options.items())]
    for name, array in (feeds or {}).items():
        array.tofile(f"{name}.raw")
        fields = (name, np_dtype_to_tensor_dtype(array.dtype), *array.shape)
        words.append("+" + ",".join(map(str, fields)))
    command = [*_COMMANDS[language], *words]
    printed = subprocess.check_output(command, env=environment_of(language), text=True, timeout=300)
    assert "WARNING" not in printed, printed  # from -Xcheck:jni
    lines = {}
    for line in printed.splitlines():
        key, _, rest = line.partition(" ")
        lines.setdefault(key, []).append(rest.strip())
    (status,) = lines.keys() & {"ok", "cancelled", "bad_input", "no_npu"}
    samples = np.fromfile("out.raw", np.float32)
    return SimpleNamespace(status=status, message=lines[status][0], samples=samples, lines=lines)

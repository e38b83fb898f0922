"""Measure how `wavefold optimize --effort fast` grows with the number of layers.

Usage: python benchmarks/scaling.py [LAYERS ...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from wavefold.networks import Network

CHANNELS, LENGTH = 16, 512


def residual_stack(layers: int) -> bytes:
    """One region, the hardest case: blocks of LeakyRelu, dilated Conv, Mul and Add."""
    network, x = Network("1d", CHANNELS, LENGTH), "x"
    damping = network.constant(np.array(1 / layers, np.float32))
    for block in range(layers // 4):
        branch = network.conv(network.leaky_relu(x), CHANNELS, 3, dilation=3 ** (block % 3))
        x = network.op("Add", x, network.op("Mul", branch, damping))
    return network.model(x).SerializeToString()


def cost_of_optimizing(model: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes of the whole command, with Qualcomm's compiler hidden."""
    script = "import sys; sys.modules['onnxruntime_qnn'] = None; import wavefold.__main__"
    command = [sys.executable, "-c", script, "optimize", str(model), "--effort", "fast"]
    child = subprocess.Popen([*command, "-o", f"{model}.out"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"optimize failed on {model.name}")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * bytes_per_unit / 1e6


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for layers in [int(word) for word in sys.argv[1:]] or [100, 1_000, 10_000]:
            model = Path(folder, f"{layers}.onnx")
            model.write_bytes(residual_stack(layers))
            seconds, megabytes = cost_of_optimizing(model)
            rows.append(f"| {layers:,} | {seconds:.1f} | {megabytes:,.0f} |")
    print("| layers | CPU seconds | peak MB |", "|---:|---:|---:|", *rows, sep="\n")


if __name__ == "__main__":
    main()

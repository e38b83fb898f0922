"""The figures and the chart of docs/orientation.md.

    python benchmarks/orientation.py [sweep] [experiments] [results]

compiles the parts that are named and stores their figures in orientation.json. Then, with or
without parts, it draws the chart and prints the tables from that file.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

import wavefold
from wavefold.networks import Network, long_stage, short_chain

FIGURES = Path(__file__).with_suffix(".json")
CHART = Path(__file__).parents[1] / "docs" / "images" / "orientation.png"

ESTIMATORS = ("SA8255", "SA8797")
FORMS = ("1xw", "hx1")
LENGTHS = (32, 64, 128, 256, 512, 1024, 2048)
CHANNELS_AND_KERNELS = ((32, 5), (128, 5), (256, 5), (512, 5), (128, 11))
SHORT_CHAIN_CHANNELS = [64, 128, 256, 512, 1024, 512, 256, 128, 64]
OPTIMIZED = (("short_chain", "SM8650"), ("short_chain", "SA8797"), ("long_stage", "SM8650"))

Build = Callable[[str], onnx.ModelProto]
Row = dict[str, Any]


def chain(form: str, channels: list[int], length: int, kernel: int) -> onnx.ModelProto:
    network = Network(form, channels[0], length)
    x = network.conv("x", channels[1], kernel)
    for count in channels[2:]:
        x = network.conv(network.leaky_relu(x), count, kernel)
    return network.model(x)


def short_long_stage(form: str) -> onnx.ModelProto:
    return long_stage(form, 200)


def bypassing(model: onnx.ModelProto, op: str, after: str = "") -> onnx.ModelProto:
    """Skip each `op` whose first input has a name that starts with `after`."""
    for node in model.graph.node:
        if node.op_type == op and node.input[0].startswith(after):
            node.op_type = "Identity"
            del node.input[1:], node.attribute[:]
    return model


def with_kernels_up_to(model: onnx.ModelProto, longest: int) -> onnx.ModelProto:
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Conv":
            weight = weights[node.input[1]]
            cropped = numpy_helper.to_array(weight)[:, :, :longest, :longest]
            weight.CopyFrom(numpy_helper.from_array(cropped, weight.name))
            pads = next(attribute for attribute in node.attribute if attribute.name == "pads")
            pads.ints[:] = [min(pad, longest // 2) for pad in pads.ints]
    return model


class Noise(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, model: onnx.ModelProto) -> None:
        shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
        self._feeds = iter([{"x": np.random.default_rng(0).standard_normal(shape, np.float32)}])

    def get_next(self) -> dict[str, Any] | None:
        return next(self._feeds, None)


def in_8_bits(model: onnx.ModelProto) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "w8a8.onnx")
        onnx.save(model, source)
        types = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
        quantize(source, target, get_qnn_qdq_config(source, Noise(model), **types))
        return onnx.load(target)


EXPERIMENTS: dict[str, Build] = {
    "short_chain": short_chain,
    "short_chain, no activations": lambda form: bypassing(short_chain(form), "LeakyRelu"),
    "short_chain, 8-bit": lambda form: in_8_bits(short_chain(form)),
    "short_chain, 199 samples": lambda form: chain(form, SHORT_CHAIN_CHANNELS, 199, 5),
    "short_chain, only 512 to 1,024": lambda form: chain(form, [512, 1024], 200, 5),
    "long_stage": short_long_stage,
    "long_stage, no activations": lambda form: bypassing(short_long_stage(form), "LeakyRelu"),
    "long_stage, no residuals": lambda form: bypassing(short_long_stage(form), "Add", "Conv"),
    "long_stage, 8-bit": lambda form: in_8_bits(short_long_stage(form)),
    "long_stage, kernel 7 for 11": lambda form: with_kernels_up_to(short_long_stage(form), 7),
    "long_stage, one conv of kernel 7": lambda form: chain(form, [128, 128], 600, 7),
    "long_stage, one conv of kernel 11": lambda form: chain(form, [128, 128], 600, 11),
}


def measure(build: Build, optimize_for: str | None = None) -> Row:
    """Each form's estimates, and how the first estimator divides its largest conv."""
    row: Row = {}
    for form in FORMS:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            onnx.save(build(form), path)
            if optimize_for:
                source, path = path, Path(folder, "optimized.onnx")
                wavefold.optimize(source, path, soc=optimize_for)
            reports = [wavefold.explain(path, soc=soc).models[0] for soc in ESTIMATORS]
        largest = max(reports[0].layers, key=lambda layer: layer.macs)
        row[form] = {"layout": largest.layout, "ops": reports[0].ops}
        for soc, report in zip(ESTIMATORS, reports, strict=True):
            if report.estimate is None:
                raise SystemExit(f"no estimate for {soc}: {report.not_compiled_because}")
            row[form][soc] = round(report.estimate.microseconds)
    return row


def sweep_name(channels: int, kernel: int, length: int) -> str:
    return f"{channels} channels, kernel {kernel}, {length} samples"


def sweep() -> dict[str, Row]:
    return {
        sweep_name(channels, kernel, length): measure(
            partial(chain, channels=[channels] * 5, length=length, kernel=kernel)
        )
        for channels, kernel in CHANNELS_AND_KERNELS
        for length in LENGTHS
    }


def experiments() -> dict[str, Row]:
    return {name: measure(build) for name, build in EXPERIMENTS.items()}


def results() -> dict[str, Row]:
    return {
        f"{name}, optimized for {soc}": measure(EXPERIMENTS[name], optimize_for=soc)
        for name, soc in OPTIMIZED
    }


def draw(rows: dict[str, Row]) -> None:
    figure, panels = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True, layout="constrained")
    for soc, panel in zip(ESTIMATORS, panels, strict=True):
        for channels, kernel in CHANNELS_AND_KERNELS:
            points = [rows[sweep_name(channels, kernel, length)] for length in LENGTHS]
            ratios = [point["hx1"][soc] / point["1xw"][soc] for point in points]
            style = "o-" if kernel == 5 else "s--"
            panel.plot(LENGTHS, ratios, style, ms=4, label=f"{channels} channels, kernel {kernel}")
        panel.set(title=f"Estimated for {soc}", xlabel="Length in samples", ylim=(0.25, 64))
        panel.set_xscale("log", base=2)
        panel.set_yscale("log", base=2)
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.yaxis.set_major_formatter("{x:g}")
        panel.axhspan(0.25, 1, color="0.92", zorder=0)
        panel.axhline(1, color="0.3", linewidth=0.8)
        panel.text(0.02, 0.03, "Hx1 is faster", transform=panel.transAxes)
        panel.text(0.02, 0.94, "1xW is faster", transform=panel.transAxes)
    panels[0].set_ylabel("Time of Hx1 / time of 1xW")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(CHART, dpi=110)


def print_table(rows: dict[str, Row]) -> None:
    print("\n| | 1xW | Hx1 | ops | SA8255 | SA8797 |\n|---|---|---|---|---|---|")
    for name, row in rows.items():
        pairs = [
            " / ".join(f"{row[form][key]:,}" for form in FORMS) for key in ("ops", *ESTIMATORS)
        ]
        print(f"| {' | '.join([name, *(row[form]['layout'] for form in FORMS), *pairs])} |")


def main() -> None:
    parts = {part.__name__: part for part in (sweep, experiments, results)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    names = parser.parse_args().parts
    if not set(names) <= set(parts):
        parser.error(f"choose parts from {', '.join(parts)}")
    figures = json.loads(FIGURES.read_text()) if FIGURES.exists() else {}
    for name in names:
        figures[name] = parts[name]()
        FIGURES.write_text(json.dumps(figures, indent=1) + "\n")
    draw(figures["sweep"])
    for name in ("experiments", "results"):
        print_table(figures.get(name, {}))


if __name__ == "__main__":
    main()

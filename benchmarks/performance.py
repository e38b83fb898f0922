"""Rebuild the cases, measure them, and write the tables of docs/performance.md.

Figures are kept in benchmarks/performance.json, so naming a few cases measures only those again.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnxsim
import onnxslim
from onnxruntime.quantization.execution_providers.qnn import qnn_preprocess_model

import wavefold
from arguments import chosen_cases
from cases import case_file
from performance_page import COMPARED, NEWER_SOC, PRICES, SOC, WHOLE, write_page
from tables import recorded
from wavefold import _core
from wavefold.formats.onnx import load_model, to_graph
from wavefold.formats.onnx.staging import stage_model
from wavefold.qnn.estimator import Estimator

TIME_LIMIT = 200.0


def _preprocess(source: Path, target: Path) -> None:
    model = onnx.load(source)
    del model.metadata_props[:]  # qnn_preprocess_model raises a TypeError on metadata
    onnx.save(model, target)
    qnn_preprocess_model(target, target)


OTHER_TOOLS: dict[str, Callable[[Path, Path], object]] = {
    "onnxslim": lambda source, target: onnx.save(onnxslim.slim(onnx.load(source)), target),
    "onnxsim": lambda source, target: onnx.save(onnxsim.simplify(onnx.load(source))[0], target),
    "qnn_preprocess_model": _preprocess,
}


def estimates(jobs: dict[str, tuple[Path, str]]) -> dict[str, _core.Estimate]:
    """The compiler's estimate of each unmodified file, by the name of its job."""
    models = {name: load_model(path) for name, (path, _) in jobs.items()}
    graphs = {name: to_graph(model) for name, model in models.items()}
    model_of = {id(graphs[name]): model for name, model in models.items()}
    with Estimator(lambda graph, folder: stage_model(model_of[id(graph)], folder)) as estimator:
        waits = {
            name: estimator.submit(graphs[name], _core.find_chip(soc).target, TIME_LIMIT)
            for name, (_, soc) in jobs.items()
        }
        return {name: wait() for name, wait in waits.items()}


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def optimize(
    source: Path, result: Path, effort: str, soc: str = SOC
) -> tuple[dict[str, Any], float]:
    """The summary, and the CPU seconds that the whole command took."""
    summary = result.with_suffix(".json")
    options = ["-o", result, "--soc", soc, "--effort", effort, "--json", summary]
    start = _children_seconds()
    command = [sys.executable, "-m", "wavefold", "optimize", source, *options]
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return json.loads(summary.read_text(encoding="utf-8")), round(_children_seconds() - start)


def _has_idle_ops(summary: dict[str, Any]) -> bool:
    return any(each["what"].startswith("removed") for each in summary["respelled"])


def _without_idle_ops(source: Path, target: Path) -> None:
    """Leave every conv alone, so that wavefold only removes what does nothing."""
    convs = [node.name for node in onnx.load(source).graph.node if "Conv" in node.op_type]
    wavefold.optimize(source, target, effort="fast", leave_alone=convs)


def gain_on_newer_chip(name: str, folder: Path) -> float | None:
    """The speedup at `--effort fast`, not counting the removal of an export's no-ops."""
    source, result = case_file(name, folder), folder / f"{name}.{NEWER_SOC}.onnx"
    summary = optimize(source, result, "fast", NEWER_SOC)[0]
    before, after = (summary["ranking"][side]["microseconds"] for side in ("before", "after"))
    if _has_idle_ops(summary):
        _without_idle_ops(source, result)
        before = estimates({name: (result, NEWER_SOC)})[name].microseconds
    return before / after if before else None


def measure(name: str, folder: Path, earlier: dict[str, Any]) -> dict[str, Any]:
    """The other tools' figures do not depend on wavefold, so they are kept from `earlier`."""
    source = case_file(name, folder)
    result = folder / f"{name}.{SOC}.onnx"
    fast = optimize(source, result, "fast")[0] if name in COMPARED else {}
    summary, seconds = optimize(source, result, "normal")
    before, after = summary["ranking"]["before"], summary["ranking"]["after"]
    check = summary["check"] or {"verdict": "unchanged", "checks": []}
    emulated: dict[str, Any] = next((c for c in check["checks"] if c["method"] == "emulator"), {})
    figures = {key: earlier[key] for key in (*OTHER_TOOLS, "chip before") if key in earlier} | {
        "prices": PRICES,
        "original": before["microseconds"],
        "normal": after["microseconds"],
        "ops_without_cost": after["ops_without_cost"],
        "cpu_seconds": seconds,
        "newer_gain": gain_on_newer_chip(name, folder),
        "check": check["verdict"],
        "snr_db": [emulated.get(f"{side}_snr_db") for side in ("original", "result")],
    }
    if fast:
        figures["fast"] = fast["ranking"]["after"]["microseconds"]
    tools = dict(OTHER_TOOLS) if name in COMPARED else {}
    if _has_idle_ops(summary):
        tools["without_idle_ops"] = _without_idle_ops
    jobs = {}
    for tool in tools.keys() - figures.keys():
        jobs[tool] = (folder / f"{name}.{tool}.onnx", SOC)
        tools[tool](source, jobs[tool][0])
    if name in COMPARED:
        jobs["chip after"] = (result, "SM8650")
        if before["microseconds"] and "chip before" not in figures:
            jobs["chip before"] = (source, "SM8650")
    for label, estimate in estimates(jobs).items():
        on_chip = {"dram_bytes": estimate.dram_bytes, "seconds": round(estimate.compile_seconds, 1)}
        figures[label] = on_chip if label.startswith("chip") else estimate.microseconds
    return figures


def main() -> None:
    names, folder = chosen_cases(__doc__, "CASE", (*COMPARED, *WHOLE))
    figures = recorded("performance", {})
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WAVEFOLD_CACHE_DIR"] = cache
        for name in names:
            figures = recorded("performance", {name: measure(name, folder, figures.get(name, {}))})
            print(name, figures[name], flush=True)
    write_page(figures)


if __name__ == "__main__":
    main()

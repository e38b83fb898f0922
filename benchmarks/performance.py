"""Rebuild the cases, measure them, and write the tables and the chart of docs/performance.md.

Figures are kept in benchmarks/performance.json, so naming a few cases retakes only those.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnxsim
import onnxslim
from onnxruntime.quantization.execution_providers.qnn import qnn_preprocess_model

import wavefold
from cases import CASES, case_file
from performance_page import COMPARED, ESTIMATORS, PRICES, WHOLE, write_page
from wavefold import _core
from wavefold.formats.onnx import load_model, to_graph
from wavefold.formats.onnx.staging import stage_model
from wavefold.qnn.estimator import Estimator

ROOT = Path(__file__).parents[1]
FIGURES = ROOT / "benchmarks" / "performance.json"
TIME_LIMIT = 200.0


def _preprocess(source: Path, target: Path) -> None:
    model = onnx.load(source)
    del model.metadata_props[:]  # on which it raises a TypeError
    onnx.save(model, target)
    qnn_preprocess_model(target, target)


OTHER_TOOLS: dict[str, Callable[[Path, Path], object]] = {
    "onnxslim": lambda source, target: onnx.save(onnxslim.slim(onnx.load(source)), target),
    "onnxsim": lambda source, target: onnx.save(onnxsim.simplify(onnx.load(source))[0], target),
    "qnn_preprocess_model": _preprocess,
}


def estimates(jobs: dict[str, tuple[Path, str]]) -> dict[str, _core.Estimate]:
    """Of each file as it is, by the name of its job."""
    models = {name: load_model(path) for name, (path, _) in jobs.items()}
    graphs = {name: to_graph(model) for name, model in models.items()}
    model_of = {id(graphs[name]): model for name, model in models.items()}
    with Estimator(lambda graph, folder: stage_model(model_of[id(graph)], folder)) as estimator:
        waits = {
            name: estimator.submit(graphs[name], _core.find_chip(soc).target, TIME_LIMIT)
            for name, (_, soc) in jobs.items()
        }
        return {name: wait() for name, wait in waits.items()}


def optimize(source: Path, result: Path, soc: str, effort: str) -> tuple[dict[str, Any], float]:
    """The summary, and the seconds that the whole command took."""
    summary = result.with_suffix(".json")
    options = ["-o", result, "--soc", soc, "--effort", effort, "--json", summary]
    start = time.monotonic()
    command = [sys.executable, "-m", "wavefold", "optimize", source, *options]
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return json.loads(summary.read_text(encoding="utf-8")), round(time.monotonic() - start, 1)


def _without_idle_ops(source: Path, target: Path) -> None:
    """Leave every conv alone, so that wavefold only removes what does nothing."""
    convs = [node.name for node in onnx.load(source).graph.node if "Conv" in node.op_type]
    wavefold.optimize(source, target, effort="fast", leave_alone=convs)


def measure(name: str, soc: str, folder: Path, earlier: dict[str, Any]) -> dict[str, Any]:
    """The other tools' figures do not depend on wavefold, so `earlier` ones are kept."""
    source = case_file(name, folder)
    result = folder / f"{name}.{soc}.onnx"
    fast, fast_seconds = ({}, None) if name in WHOLE else optimize(source, result, soc, "fast")
    summary, seconds = optimize(source, result, soc, "normal")
    before, after = summary["ranking"]["before"], summary["ranking"]["after"]
    check = summary["check"] or {"verdict": "unchanged", "checks": []}
    emulated: dict[str, Any] = next((c for c in check["checks"] if c["method"] == "emulator"), {})
    figures = {key: earlier[key] for key in (*OTHER_TOOLS, "chip before") if key in earlier} | {
        "prices": PRICES,
        "original": before["microseconds"],
        "normal": after["microseconds"],
        "ops_without_cost": after["ops_without_cost"],
        "macs": sum(region["macs"] for region in summary["regions"]),
        "seconds": [fast_seconds, seconds],
        "check": check["verdict"],
        "snr_db": [emulated.get(f"{side}_snr_db") for side in ("original", "result")],
    }
    if fast:
        figures["fast"] = fast["ranking"]["after"]["microseconds"]
        figures["modelled"] = round(fast["modelled_after_us"])
    tools = dict(OTHER_TOOLS) if name in COMPARED else {}
    if any(each["what"].startswith("removed") for each in summary["respelled"]):
        tools["without_idle_ops"] = _without_idle_ops
    jobs = {}
    for tool in tools.keys() - figures.keys():
        jobs[tool] = (folder / f"{name}.{tool}.onnx", soc)
        tools[tool](source, jobs[tool][0])
    if soc == ESTIMATORS[0] and name not in WHOLE:
        jobs["chip after"] = (result, "SM8650")
        if before["microseconds"] and "chip before" not in figures:
            jobs["chip before"] = (source, "SM8650")
    for label, estimate in estimates(jobs).items():
        on_chip = {"dram_bytes": estimate.dram_bytes, "seconds": round(estimate.compile_seconds, 1)}
        figures[label] = on_chip if label.startswith("chip") else estimate.microseconds
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--soc", choices=ESTIMATORS, help="measure for this estimator alone")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "cases")
    parser.add_argument("--redraw", action="store_true", help="measure nothing")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    figures = json.loads(FIGURES.read_text()) if FIGURES.exists() else {}
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WAVEFOLD_CACHE_DIR"] = cache
        for name in [] if arguments.redraw else arguments.cases or CASES:
            both = name in COMPARED or name in WHOLE or name.startswith("short_chain")
            for soc in ESTIMATORS if both else ESTIMATORS[:1]:
                if arguments.soc in (None, soc):
                    earlier = figures.setdefault(name, {}).get(soc, {})
                    figures[name][soc] = measure(name, soc, arguments.folder, earlier)
                    print(name, soc, figures[name][soc], flush=True)
                    FIGURES.write_text(json.dumps(figures, indent=1) + "\n")
    write_page(figures, ROOT / "docs")


if __name__ == "__main__":
    main()

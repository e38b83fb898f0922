"""`explain --profile`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import wavefold
from onnx_samples import optimize_fast, saved, vocoder
from wavefold.devices.profiles import attribute
from wavefold.qnn.profile_csv import Event

pytestmark = pytest.mark.usefixtures("folder")

HEADINGS = (
    "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier"
)
UP = "/dec/<b>up, 0:1"
ON_THE_EMULATOR = """
import numpy as np
from wavefold.qnn import child
settings = {"profiling_level": "detailed", "profiling_file_path": "profile.csv"}
session = child._session({"model": "out.onnx", "soc_model": 57, "vtcm_mb": 8}, {}, settings)
for _ in range(2):
    session.run(None, {"x": np.ones((1, 32, 64), np.float32)})
"""


def model():
    proto = vocoder(length=64)
    proto.graph.node[0].name = UP
    return proto


def run_of(microseconds, ops):
    return [
        "0,BACKEND,4,COUNT,BACKEND,ROOT,Number of HVX threads used",
        "0,BACKEND,1,CYCLES,BACKEND,ROOT,Accelerator (execute) time (cycles)",
        *(f"0,NODE,{n},CYCLES,BACKEND,SUB-EVENT,{op}OpId_7 (cycles)" for op, n in ops.items()),
        f"0,BACKEND,{microseconds},US,BACKEND,ROOT,Accelerator (execute) time",
    ]


def three_runs():
    ops = {"Input ": 10, f"{UP}_token_1:": 40, f"{UP}/wf_Pad_3:": 20, "Conv_2Reshape:": 25}
    ops["Conv_25:"] = 5
    cold = {op: 9 * cycles for op, cycles in ops.items()}
    return [HEADINGS, *run_of(9000, cold), *run_of(200, ops), HEADINGS, *run_of(200, ops)]


def profiled(lines, encoding="utf-8", ending="\n", **options):
    Path("profile.csv").write_bytes(ending.join(lines).encode(encoding))
    return wavefold.explain(saved(model()), profile="profile.csv", **options)


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-16", ","), ("utf-8", ";")])
def test_a_profile_that_a_spreadsheet_saved_otherwise_is_told_what_is_read(encoding, delimiter):
    with pytest.raises(wavefold.InputError, match="UTF-8, with commas"):
        profiled([line.replace(",", delimiter) for line in three_runs()], encoding)


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", ",\r\n")])
def test_each_layer_gets_the_median_of_its_ops(encoding, ending):
    profile = profiled(three_runs(), encoding, ending).models[0].profile
    assert (profile.runs, profile.microseconds, profile.is_emulated) == (3, 200, False)
    assert [(layer.name, layer.cycles, layer.microseconds) for layer in profile.layers] == [
        (UP, 60, 120),
        ("Conv_2", 25, 50),
        ("(graph inputs)", 10, 20),
        ("(unattributed)", 5, 10),
    ]


def test_the_parts_of_a_split_model_add_up_and_a_cut_run_is_dropped():
    first, second = run_of(30, {"Conv_2:": 3, "Add_3:": 1}), run_of(70, {"Conv_5:": 7})
    profile = profiled([HEADINGS, *first, *second, *first, *second, *first[:3]]).models[0].profile
    assert (profile.runs, profile.microseconds, profile.cycles) == (2, 100, 11)


def test_executorchs_names_are_traced_to_the_layers():
    events = [
        Event("aten_convolution_default:OpId_24 (cycles)", 30),
        Event("aten_add_tensor_1:OpId_30 (cycles)", 10),
        Event("Accelerator (execute) time (us)", 8),
    ]
    sources = {"aten_convolution_default": "dec.up.conv1d", "aten_add_tensor_1": "dec.add_1"}
    profile = attribute(Path("run.etdp"), events, {"dec.up", "dec.add", "dec.add_1"}, sources)
    assert [(each.name, each.microseconds) for each in profile.layers] == [
        ("dec.up", 6),
        ("dec.add_1", 2),
    ]


def test_every_report_keeps_the_measured_apart_from_the_estimated():
    text = str(profiled(three_runs(), html="page.html", json="report.json"))
    assert "MEASURED" in text
    assert "Only the figures from profile.csv were measured" in " ".join(text.split())
    page = Path("page.html").read_text(encoding="utf-8").partition('id="profile"')[2]
    assert "120 us" in page
    assert "<b>" not in page
    assert json.loads(Path("report.json").read_text())["models"][0]["profile"]["cycles"] == 100


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"\x00\xff\n\r", "no time per op"),
        ("\n".join([HEADINGS, *run_of(5, {})]).encode(), "profiling_level=detailed"),
        ("\n".join([HEADINGS, *run_of(5, {"other:": 1})]).encode(), "model that was profiled"),
        (bytes(8) + b"ED00", "give the .pt2"),
    ],
)
def test_a_profile_that_does_not_fit_is_refused(cli, content, words):
    Path("profile").write_bytes(content)
    ran = cli("explain", saved(model()), "--profile", "profile")
    assert (ran.code, ran.out) == (2, "")
    assert words in ran.err


def test_a_profile_needs_one_model_and_is_never_overwritten(cli):
    profiled(three_runs())
    explain = ("explain", "model.onnx", "--profile")
    assert "no profile" in cli(*explain, "missing.csv").err
    assert "overwrite" in cli(*explain, "profile.csv", "--json", "profile.csv").err
    assert "one model" in cli("explain", "model.onnx", *explain[1:], "profile.csv").err


@pytest.mark.qualcomm
def test_the_emulators_profile_of_a_rewritten_model(monkeypatch):
    optimize_fast(model())
    subprocess.run([sys.executable, "-c", ON_THE_EMULATOR], check=True, capture_output=True)
    monkeypatch.setitem(sys.modules, "onnxruntime_qnn", None)  # the estimates are not needed
    explanation = wavefold.explain("out.onnx", profile="profile.csv")
    profile = explanation.models[0].profile
    assert {UP, "Conv_2", "Conv_5", "Tanh_9"} <= {layer.name for layer in profile.layers}
    assert (profile.runs, profile.is_emulated) == (2, True)
    assert "MEASURED" not in str(explanation)

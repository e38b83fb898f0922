"""Each chip gets a result that it can run, and a device may overrule the estimate."""

import onnx
import pytest

import wavefold
from families import FAMILIES
from layers import Layers, count_ops, emulated_snr
from onnx_samples import assert_same_outputs, optimize_fast, quantized, saved, vocoder
from stand_in_adb import StandInPhone
from wavefold import _core
from wavefold.formats.onnx import load_model, to_graph
from wavefold.formats.onnx.staging import stage_graph
from wavefold.formats.torch.executorch.chips import chipset_of
from wavefold.options import make_options
from wavefold.qnn.estimator import Estimator

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize(
    ("typed", "soc_model"),
    [
        *(("QCS9075", 77), ("IQ-9075", 77), ("SA8775P", 52), ("Snapdragon X Plus", 60)),
        *(("QCS8550", 66), ("qcs6490", 93), ("114:v81:8MB", 114), ("114, 81, 8", 114)),
    ],
)
def test_other_names_and_raw_numbers_work(cli, typed, soc_model):
    assert _core.find_chip(typed).target.soc_model == soc_model
    assert cli("optimize", saved(vocoder()), "-o", "out.onnx", "--soc", typed).code == 0


def test_a_chip_with_no_fp16_says_that_a_float_model_needs_quantizing():
    summary = optimize_fast(vocoder(), soc="QCS6490")
    assert summary.must_be_quantized_to == "w8a16"
    assert str(summary).startswith("QCS6490 has no fp16, so this float model must be quantized")
    assert not optimize_fast(quantized(vocoder()), soc="QCS6490").must_be_quantized_to


@pytest.mark.qualcomm
def test_arm_with_no_snapdragon_has_no_compiler(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    monkeypatch.setattr("wavefold.qnn.child.qnn_devices", list)
    summary = wavefold.optimize(saved(vocoder()), "out.onnx")
    assert (summary.changed, summary.ranking) == (True, None)
    assert "an Arm machine with no Qualcomm NPU" in summary.notes[0]


def test_a_chip_that_executorch_lacks_is_refused_before_the_model_is_read(cli):
    ran = cli("optimize", "unread.pt2", "-o", "out.pte", "--soc", "QCS8550")
    assert (ran.code, "ExecuTorch cannot compile for QCS8550" in ran.err) == (2, True)
    assert "such as SM8550" in ran.err
    assert chipset_of("QCS9075") == "QCS9100"


def test_a_chip_with_no_float_where_gets_none():
    for soc, has_where in (("SM8450", True), ("SM8350", False)):
        assert optimize_fast(vocoder(length=251), soc=soc).changed
        assert (count_ops(onnx.load("out.onnx"), "Where") > 0) == has_where
        assert_same_outputs("model.onnx", "out.onnx")


def test_a_logarithm_stays_out_of_regions_where_no_where_can_clear_its_infinities():
    net = Layers()
    x = net.op("Log", net.op("Abs", net.conv(net.input(8, 251), bias=False)))
    summary = optimize_fast(net.model(net.conv(x, kernel=7, dilation=3)), soc="SM8350")
    assert "this chip has no Where" in summary.refusals[0].reason


def test_a_result_has_group_normalization_only_if_its_source_does():
    net = Layers(opset=21)
    x = FAMILIES["reshaped group norm"](net, net.conv(net.input(32, 1024), kernel=7, dilation=3))
    assert optimize_fast(net.model(net.conv(x, kernel=7, dilation=3))).changed
    assert count_ops(onnx.load("out.onnx"), "GroupNormalization") == 0


@pytest.mark.qualcomm
def test_every_chip_compiles_a_float_and_a_quantized_result():
    files = {"float": saved(vocoder(length=251)), "quantized": "quantized.onnx"}
    quantized(vocoder(length=251))
    graphs = {kind: to_graph(load_model(file)) for kind, file in files.items()}
    waits = {}
    with Estimator(stage_graph) as estimator:
        for chip in _core.all_chips():
            for kind in files if chip.has_fp16 else ["quantized"]:
                result = _core.optimize(graphs[kind], make_options(soc=chip.name))
                assert result.changed, (chip.name, kind)
                waits[chip.name, kind] = estimator.submit(result.graph, chip.target, 60)
        estimates = {key: wait() for key, wait in waits.items()}
    assert {key: e.failure for key, e in estimates.items() if e.failure or e.ops_off_chip} == {}


@pytest.mark.qualcomm
def test_products_in_place_of_where_are_right_on_the_emulator():
    optimize_fast(vocoder(length=251), soc="SM8350")
    assert emulated_snr(vocoder(length=251), onnx.load("out.onnx")) > 50


@pytest.mark.qualcomm
def test_the_device_overrules_the_estimate(tmp_path, monkeypatch, cli):
    phone = StandInPhone(tmp_path, monkeypatch)
    monkeypatch.setattr("wavefold.planning.last_round._RUNS", 1)
    # The estimate's favourite comes second. The fastest of all gives wrong outputs.
    phone.set(microseconds=[900, 500, 100, 300, 700], wrong=[2])
    summary = wavefold.optimize(saved(vocoder()), "out.onnx", effort="fast", rank_on="adb")
    assert [each.is_chosen for each in summary.finalists][:4] == [False, False, False, True]
    assert summary.regions[0].plan == summary.finalists[3].plan != summary.finalists[1].plan
    assert summary.ranking.after.microseconds == summary.finalists[3].estimated_microseconds
    assert "plan 3: measured 300 us, estimated" in str(summary)
    assert "is wrong" in summary.finalists[2].failure

    phone.set(microseconds=[100, 500, 500, 500, 500], wrong=[])
    result = cli("optimize", "model.onnx", "-o", "out.onnx", "--effort", "fast", "--rank-on", "adb")
    assert "unchanged, since no plan was faster on the device" in result.out
    assert count_ops(onnx.load("out.onnx"), "ConvTranspose") == 1


def test_a_missing_phone_is_refused_before_the_search(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = cli("optimize", saved(vocoder()), "-o", "out.onnx", "--rank-on", "adb")
    assert (result.code, result.err.count("\n")) == (2, 1)

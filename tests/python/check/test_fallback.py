"""A plan that fails costs only that plan, and a layer that is left alone gets a reason."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import wavefold
from families import FAMILIES
from layers import Layers, count_ops, loaded
from onnx_samples import (
    add_weight,
    assert_same_outputs,
    nodes_of,
    optimize_fast,
    parsed,
    saved,
    vocoder,
)
from wavefold import _core
from wavefold.formats.onnx import source, to_graph
from wavefold.formats.onnx.built import OnnxBuilt
from wavefold.options import make_options
from wavefold.support.errors import RunError

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def spoil(monkeypatch):
    """Call it with a test of a built model. The last LeakyRelu of one that meets it goes wrong."""

    def install(is_hit, layer="LeakyRelu"):
        def with_a_bug(graph, original):
            model = to_model(graph, original)
            ours = [n for n in nodes_of(model.proto, "LeakyRelu") if "/wf_" in n.name]
            ours = [n for n in ours if n.name.startswith(layer)]
            if ours and is_hit(model):
                ours[-1].attribute[0].f = 0.5
            return model

        monkeypatch.setattr(source, "to_model", with_a_bug)

    to_model = source.to_model
    return install


def test_the_next_plan_is_written_when_the_best_is_wrong(spoil):
    best = optimize_fast(vocoder(length=1024))
    built = []
    spoil(lambda model: not built.append(model) and len(built) == 1)
    summary = optimize_fast(vocoder(length=1024))
    assert [(each.check, each.plan) for each in summary.rejected] == [("cpu", best.regions[0].plan)]
    assert (summary.changed, summary.check.verdict) == (True, "passed")
    assert summary.regions[0].stages != best.regions[0].stages
    assert_same_outputs("model.onnx", "out.onnx")


@pytest.mark.parametrize("is_hidden", [False, True])
def test_with_no_right_plan_the_model_is_written_as_it_was(cli, spoil, is_hidden):
    model = vocoder()
    if is_hidden:  # by an op outside the region, whose result the error does not move
        model.graph.node.append(helper.make_node("IsNaN", ["Tanh_9_out"], ["flags"]))
        flags = helper.make_tensor_value_info("flags", TensorProto.BOOL, [1, 1, 1024])
        model.graph.output[0].CopyFrom(flags)
    spoil(lambda _: True)
    ran = cli("optimize", saved(model), "-o", "out.onnx", "--json", "out.json", "--effort", "fast")
    report = json.loads(Path("out.json").read_text())
    assert (ran.code, report["changed"], report["rejected"][0]["check"]) == (0, False, "cpu")
    assert "every faster plan was dropped" in ran.out
    assert "Nothing to gain" not in ran.out
    assert onnx.load("out.onnx").graph.node == model.graph.node


def test_a_wrong_region_does_not_cost_the_others(spoil):
    net = Layers()
    x, starts = net.input(32, 2001), []
    for _ in range(3):
        starts.append(f"Conv{len(net.graph.node)}")
        x = net.op("CumSum", net.conv(net.op("LeakyRelu", net.conv(x, dilation=3), alpha=0.1)), 1)
    spoil(lambda _: True, layer="LeakyRelu5")
    summary = optimize_fast(net.model(x))
    assert [region.rewritten for region in summary.regions] == [True, False, True]
    assert {each.layer for each in summary.rejected} == {starts[1]}
    assert_same_outputs("model.onnx", "out.onnx")


def test_gates_are_left_apart_if_the_plan_that_joins_them_fails(spoil):
    net = Layers()
    x = net.conv(net.input(32, 4001), dilation=3)
    model = net.model(net.conv(FAMILIES["gated"](net, x), dilation=3))
    assert "one Tanh for each gate" in optimize_fast(model).regions[0].plan[-1]
    spoil(lambda built: count_ops(built.proto, "Sigmoid") == 0, layer="")
    summary = optimize_fast(model)
    assert (len(summary.rejected), summary.regions[0].rewritten) == (1, True)
    assert count_ops(onnx.load("out.onnx"), "Sigmoid") > 0
    assert_same_outputs("model.onnx", "out.onnx")


def test_a_runner_up_that_fails_is_only_left_out(spoil):
    built = []
    spoil(lambda model: not built.append(model) and len(built) == 2)
    summary = optimize_fast(vocoder(length=1024), keep_candidates="plans")
    assert len(built) > 2
    for candidate in summary.candidates:
        assert_same_outputs("model.onnx", candidate.file)


@pytest.mark.qualcomm
def test_the_next_plan_is_written_when_the_emulator_rejects_the_best(few_plans, monkeypatch):
    def noisy_at_first(built, feeds, emulator):
        emulated = on_emulator(built, feeds, emulator)
        if built.model is built.original or rewrites.append(built) or len(rewrites) > 1:
            return emulated
        return replace(emulated, outputs={n: np.roll(y, 1) for n, y in emulated.outputs.items()})

    few_plans(6)
    on_emulator, rewrites = OnnxBuilt.on_emulator, []
    options = {"soc": "SA8255"}
    best = wavefold.optimize(saved(vocoder()), "best.onnx", emulator=False, **options)
    monkeypatch.setattr(OnnxBuilt, "on_emulator", noisy_at_first)
    summary = wavefold.optimize("model.onnx", "out.onnx", **options)
    assert [each.check for each in summary.rejected] == ["emulator"]
    assert (summary.check.verdict, summary.check.places) == ("passed", ["CPU", "emulator"])
    assert best.check.places == ["CPU"]
    assert "--no-emulator skips it" in str(best)
    assert "Dropped 1 plan" in str(summary)
    times = best.ranking.after, summary.ranking.after, summary.ranking.before
    assert times[0].microseconds <= times[1].microseconds < times[2].microseconds
    assert Path("best.onnx").read_bytes() != Path("out.onnx").read_bytes()


@pytest.mark.parametrize("patterns", [["/dec/ups.0"], ["*/ups.?/*"], ["/dec/ups.0/", "/dec/ups"]])
def test_layers_that_match_are_left_alone(cli, patterns):
    model = vocoder(length=1024)
    model.graph.node[0].name = "/dec/ups.0/ConvTranspose"
    model.graph.node[2].name = "/dec/upstream/Conv"
    options = ["--effort", "fast", "--leave-alone", *patterns]
    assert (
        "asked to leave it alone" in cli("optimize", saved(model), "-o", "out.onnx", *options).out
    )
    kept = [node for node in onnx.load("out.onnx").graph.node if "/wf_" not in node.name]
    assert kept == [model.graph.node[0]]
    assert_same_outputs("model.onnx", "out.onnx")


def test_a_plan_is_data_too():
    (region,) = optimize_fast(vocoder(length=1024)).regions
    layers = [conv.layer for stage in region.stages for conv in stage.convs]
    assert layers == ["ConvTranspose_0", "Conv_2", "Conv_5", "Conv_8"]
    for stage, words in zip(region.stages, region.plan, strict=True):
        assert stage.rows * stage.width * stage.phases >= stage.length
        assert f"{stage.rows} {'column' if stage.columns else 'row'}" in words


def branching():
    branch = """{} () => (float[1,32,2001] {y}) {{
        {y}1 = Conv<pads = [{p}, {p}], dilations = [{p}]>(x, w) {y} = Relu({y}1) }}"""
    text = f"""g (float[1,32,2001] x, int64 rate) => (float[1,32,2001] y)
        <int64 usual = {{16000}}> {{
        c = Equal(rate, usual)
        y = If<then_branch = {branch.format("wide", y="a", p=3)},
               else_branch = {branch.format("narrow", y="b", p=5)}>(c) }}"""
    return parsed(text, w=(32, 32, 3))


def test_convs_in_branches_are_listed_with_the_remedy():
    refusals = optimize_fast(branching()).refusals
    assert ["--value" in refusal.reason for refusal in refusals] == [True, True]


@pytest.mark.parametrize("rate", [16000, 8000])
def test_a_pinned_value_picks_the_branch(cli, rate):
    options = ["--value", f"rate={rate}"]
    assert cli("optimize", saved(branching()), "-o", "out.onnx", *options).code == 0
    result = onnx.load("out.onnx")
    assert ([value.name for value in result.graph.input], count_ops(result, "If")) == (["x"], 0)
    assert any("/wf_" in node.name for node in result.graph.node)
    assert cli("verify", "model.onnx", "out.onnx", *options).code == 0
    assert cli("verify", "model.onnx", "out.onnx", "--value", f"rate={24000 - rate}").code == 1
    for typed, message in (("rate=0.5", "int64"), ("rat=1", "did you mean"), ("16k", "NAME=")):
        assert message in cli("verify", "model.onnx", "out.onnx", "--value", typed).err


def test_dynamic_quantization_gets_its_remedy():
    model = parsed("""g (float[1,4,64] x) => (int32[1,4,62] y) {
        q, s, z = DynamicQuantizeLinear(x) y = ConvInteger(q, w, z) }""")
    add_weight(model, "w", np.ones((4, 4, 3), np.uint8))
    text = str(optimize_fast(model))
    assert "'ConvInteger_1'" in text
    assert "statically to QDQ" in text
    assert "Nothing to gain" not in text


def test_a_conv_that_nothing_reads_is_listed():
    text = "g (float[1,4,64] x) => (float[1,4,64] y) { unused = Conv(x, w) y = Neg(x) }"
    assert [each.layer for each in optimize_fast(parsed(text, w=(4, 4, 3))).refusals] == ["Conv_0"]


def test_the_cut_out_original_can_be_saved():
    cut = {"inputs": ["Add_3_out"], "outputs": ["Conv_8_out"]}
    optimize_fast(vocoder(), save_original="part.onnx", **cut)
    assert onnx.load("part.onnx").graph.node == vocoder().graph.node[4:9]
    assert wavefold.verify("part.onnx", "out.onnx").passed


def test_a_mask_that_differs_never_passes():
    def masked(op, path):
        net = Layers()
        model = net.model(y := net.conv(net.input(4, 400_000), 16))
        add_weight(model, "zero", np.float32(0))
        model.graph.node.append(helper.make_node(op, [y, "zero"], ["mask"]))
        mask = helper.make_tensor_value_info("mask", TensorProto.BOOL, [1, 16, 400_000])
        model.graph.output.append(mask)
        return saved(model, path)

    assert not wavefold.verify(masked("Greater", "a.onnx"), masked("Less", "b.onnx")).passed


def wide_pool():
    net = Layers()
    window = {"kernel_shape": [101], "strides": [2], "pads": [50, 50]}
    return net.model(net.op("AveragePool", net.input(256, 400), **window))


def test_tidying_that_the_cost_model_calls_slower_is_not_written():
    summary = optimize_fast(wide_pool())
    assert summary.modelled_after_us <= summary.modelled_before_us


def test_tidying_that_fails_its_check_is_reported():
    def refuse_convs(graph, _):
        has_conv = any(node.op == "Conv" for node in graph.nodes())
        return _core.Objection("cpu", "no convs") if has_conv else None

    net = Layers()
    pool = net.op("AveragePool", net.input(32, 4000), kernel_shape=[3], pads=[1, 1])
    result = _core.optimize(to_graph(loaded(net.model(pool))), make_options(), None, refuse_convs)
    assert not result.changed
    assert {each.reason for each in result.rejected} == {"no convs"}


def test_leaving_everything_alone_says_so():
    summary = optimize_fast(vocoder(), leave_alone=["*"])
    assert "every convolution was left alone" in str(summary)


@pytest.mark.qualcomm
def test_a_known_fault_is_named_when_the_emulator_gives_up(few_plans, monkeypatch):
    def giving_up(*_):
        raise RunError("it took too long", gave_up=True)

    few_plans(1)
    monkeypatch.setattr(OnnxBuilt, "on_emulator", giving_up)
    net = Layers()
    x = net.conv(net.input(32, 1001), pads=(5, 5))
    saved(net.model(net.conv(net.op("Relu", net.conv(x, dilation=3)))))
    summary = wavefold.optimize("model.onnx", "out.onnx", soc="SA8255", leave_alone=["Conv0"])
    assert "WARNING: 'Conv0' may come out wrong" in str(summary)


@pytest.mark.qualcomm
def test_channels_last_that_the_chip_gets_wrong_is_not_written(few_plans, monkeypatch):
    def wrong_unless_original(built, feeds, emulator):
        emulated = on_emulator(built, feeds, emulator)
        factor = 1 if built.model is built.original else -1
        return replace(emulated, outputs={n: factor * y for n, y in emulated.outputs.items()})

    few_plans(1)
    on_emulator = OnnxBuilt.on_emulator
    monkeypatch.setattr(OnnxBuilt, "on_emulator", wrong_unless_original)
    net = Layers()
    saved(net.model(net.conv(net.input(8, 101))))
    with pytest.raises(wavefold.MismatchError, match="Leave out --channels-last"):
        wavefold.optimize("model.onnx", "out.onnx", soc="SA8255", channels_last=True)
    assert not Path("out.onnx").exists()

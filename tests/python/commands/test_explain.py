"""`wavefold explain` on the real compiler."""

import json
import re
import shlex
from dataclasses import replace
from functools import partial

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx import helper
from rich.cells import cell_len

import wavefold
from layers import Layers
from wavefold import _core
from wavefold.formats.onnx import load_model
from wavefold.formats.onnx.staging import stage_model
from wavefold.networks import Network, long_stage, short_chain
from wavefold.planning import explanation as build
from wavefold.qnn.compiler import compile_model

# This chip has its own estimate, so that a report takes one compile.
pytestmark = pytest.mark.qualcomm

SOC = "SA8255"
PIPER_DECODER = {
    "inputs": ["/Mul_7_output_0"],
    "outputs": ["/dec/Tanh_output_0"],
    "shapes": {"/Mul_7_output_0": [1, 192, 64]},
}


def saved(model, folder, name="model.onnx"):
    onnx.save(model, folder / name)
    return folder / name


def one_conv(form="1xw", length=64):
    network = Network(form, 32, length)
    return network.model(network.conv("x", 32, 3))


def kinds(report):
    return [finding.kind for finding in report.findings]


def finding(report, kind):
    assert kind in kinds(report)
    return report.findings[kinds(report).index(kind)]


def assert_fits_the_terminal(text):
    assert max(map(cell_len, text.splitlines())) <= 100


@pytest.fixture(scope="module")
def voice():
    return hf_hub_download(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    )


@pytest.fixture(scope="module")
def before_and_after(voice, tmp_path_factory):
    """Piper's decoder, and what `optimize` makes of it."""
    optimized = tmp_path_factory.mktemp("piper") / "decoder.onnx"
    wavefold.optimize(voice, optimized, soc=SOC, effort="fast", **PIPER_DECODER)
    return wavefold.explain(voice, optimized, soc=SOC, **PIPER_DECODER)


def test_two_orientations_lead_with_rows_against_strips_and_the_disagreement(cli, folder):
    paths = [saved(short_chain(form), folder, f"{form}.onnx") for form in ("1xw", "hx1")]
    run = cli("explain", *paths, "--json", "report.json")
    assert run.code == 0
    lead = " ".join(run.out.partition("FINDINGS")[0].split())
    assert "Estimated for SA8255: hx1.onnx is 2.2x faster (359 us against 795 us)" in lead
    assert "The estimators disagree: for SA8797, 1xw.onnx is 3.2x faster" in lead
    assert "1. 8 rows of 25 with halos against 25 strips of 8" in lead
    assert_fits_the_terminal(run.out)

    report = json.loads((folder / "report.json").read_text())
    assert report["format_version"] == 1
    widest = next(each for each in report["models"][1]["layers"] if each["name"] == "Conv_6")
    assert widest["tile_fill"] == 0.25
    assert widest["pieces"] == [
        {
            "kernel": "ConvLayer.fp16.s1.tcm",
            "unit": "matrix",
            "count": 100,
            "shape": [1, 8, 1, 256],
            "split_along": ["height", "channels"],
            "tile": [8, 4, 32],
        }
    ]


def test_long_stage_as_hx1_leads_with_its_thousands_of_strips(tmp_path):
    (report,) = wavefold.explain(saved(long_stage("hx1", 200), tmp_path), soc=SOC).models
    assert kinds(report)[:2] == ["strips", "long_kernel"]
    assert re.match(r"\d,\d{3} pieces, in tiles that are 25% full", report.findings[0].evidence)
    assert report.ops == 16_865


def test_piper_is_slow_in_its_last_stage(before_and_after):
    report = before_and_after.models[0]
    activations = finding(report, "elementwise_at_height_one")
    assert activations in report.findings[:2]
    assert "the 32-channel stage" in activations.title
    assert set(activations.layers[:4]) >= {
        "/dec/resblocks.6/LeakyRelu_1",
        "/dec/resblocks.7/LeakyRelu",
        "/dec/resblocks.8/LeakyRelu",
    }
    assert activations.remedy.startswith("Rewrites")
    assert finding(report, "transposed_conv").layers[0] == "/dec/ups.2/ConvTranspose"
    assert "The 32-channel stage (16,384 samples)" in str(
        replace(before_and_after, models=[report])
    )
    assert {"spills", "thin_dilation"} <= set(kinds(report))


def test_what_optimize_fixed_is_gone_from_its_report(before_and_after):
    before, after = before_and_after.models
    fixed = {"elementwise_at_height_one", "transposed_conv", "compiler_fold"}
    assert fixed <= set(kinds(before))
    assert fixed & set(kinds(after)) <= {"compiler_fold"}
    # A conv on its own may stay in one row, for the compiler to fold. A chain of them may not.
    assert any("resblocks" in layer for layer in finding(before, "compiler_fold").layers)
    folded = [each.layers for each in after.findings if each.kind == "compiler_fold"]
    assert not any("resblocks" in layer for layers in folded for layer in layers)
    assert {layer.name for layer in after.layers if layer.op} <= {x.name for x in before.layers}
    assert after.macs == pytest.approx(before.macs, rel=0.15)
    # The layers at height 1 and the thin dilated convs each make about half of the gap.
    (flat,) = (each for each in before_and_after.differences if each.title.startswith("1 row of "))
    assert flat.modelled_gap_share > 0.4
    assert_fits_the_terminal(str(before_and_after))


def test_a_layers_share_is_what_removing_it_saves(tmp_path):
    kinds = {
        "positional": {"kernel": 128, "groups": 4},
        "wide": {"kernel": 7},
        "pointwise": {"kernel": 1},
    }

    def report_without(removed):
        net = Layers()
        x, names = net.conv(net.input(32, 400), 192), {}
        for kind in (kind for kind in kinds if kind != removed):
            names[kind] = f"Conv{len(net.graph.node)}"
            x = net.op("LeakyRelu", net.conv(x, **kinds[kind]))
        (report,) = wavefold.explain(saved(net.model(net.conv(x, 32)), tmp_path), soc=SOC).models
        shares = {layer.name: layer.modelled_cost_share for layer in report.layers}
        return report.estimate.microseconds, {kind: shares[name] for kind, name in names.items()}

    whole, shares = report_without(None)
    assert shares["positional"] > 0.7
    assert shares == pytest.approx({k: 1 - report_without(k)[0] / whole for k in kinds}, abs=0.1)


def test_a_whole_voice_gets_its_regions_and_a_command_that_works(cli, folder, voice):
    (folder / "my voice.onnx").symlink_to(voice)
    run = cli("explain", "my voice.onnx")
    assert run.code == 0
    assert re.search(r"\n/dec/conv_pre/Conv +/dec/Tanh +23 +1x192x64 ", run.out)
    command = shlex.split(run.out[run.out.index("wavefold optimize") :].replace("\\\n", ""))
    assert command[-6:] == [
        *("--inputs", "/Mul_7_output_0", "--outputs", "/dec/Tanh_output_0"),
        *("--shape", "/Mul_7_output_0=1,192,64"),
    ]
    assert cli(*command[1:], "--effort", "fast").code == 0


def test_a_region_keeps_the_sizes_that_the_model_fixes(tmp_path):
    model = one_conv(length=1000)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    (report,) = wavefold.explain(saved(model, tmp_path), soc="sm8550").models
    assert report.cuts[0].shape == [1, 32, 1, 1000]
    assert "--soc SM8550" in " ".join(report.cuts[0].command)


def test_a_small_part_with_unknown_shapes_is_a_note_on_the_report_of_the_rest(tmp_path):
    network = Network("1d", 64, 1024)
    x = network.op("Identity", network.conv("x", 64, 3))
    model = network.model(network.conv(x, 1, 1))
    model.graph.node[1].domain = model.opset_import.add(domain="custom", version=1).domain
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")
    (report,) = wavefold.explain(saved(model, tmp_path), soc=SOC).models
    assert report.estimate.microseconds > 0
    assert "leave out 1 conv whose shapes are not known" in report.notes[0]


def test_layers_add_up_to_the_schematics_totals(tmp_path):
    network = Network("1d", 64, 8192)
    path = saved(network.model(network.conv_transpose("x", 32, 8, 4, 2)), tmp_path)
    (report,) = wavefold.explain(path, soc=SOC).models

    (tmp_path / "compile").mkdir()
    target = _core.find_chip(SOC).target
    (schematic,) = compile_model(
        partial(stage_model, load_model(path)), target, tmp_path / "compile", 120
    ).schematics
    text = schematic.read_text()
    tiled = text.partition("graph_after_optimization = {")[2]
    ops = len(re.findall(r"'operation':'[^$]", tiled))
    dram_bytes = sum(map(int, re.findall(r'"dram_(?:read|write)": (\d+)', text)))
    assert sum(layer.ops for layer in report.layers) == report.ops == ops
    assert sum(layer.dram_bytes for layer in report.layers) == report.dram_bytes == dram_bytes
    assert 0 < report.spill_bytes < dram_bytes
    with pytest.raises(wavefold.InputError, match="schematic is truncated"):
        _core.read_schematic(text[: len(text) // 2].encode())


def flip(network, x):
    starts_ends_axes_steps = (network.constant(np.array([v])) for v in (-1, -1000, 1, -1))
    return network.op("Slice", x, *starts_ends_axes_steps)


def strided(network, x):
    return network.op("Conv", x, network.constant(np.ones((64, 64, 4), "f4")), strides=[2])


def gelu(network, x):
    """As exporters spell it out, which ONNX Runtime recognises."""
    x = network.op("Mul", x, x)
    erf = network.op("Erf", with_constant("Div", 2**0.5)(network, x))
    return with_constant("Mul", 0.5)(
        network, network.op("Mul", x, with_constant("Add", 1)(network, erf))
    )


def running_sum(network, x):
    y = network.conv(x, 64, 1)
    for _ in range(8):
        x, y = y, network.op("Add", x, y)
    return y


def with_constant(op, value):
    return lambda network, x: network.op(op, x, network.constant(np.asarray(value, "f4")))


@pytest.mark.parametrize(
    ("kind", "length", "layer"),
    [
        ("strided_conv", 1024, strided),
        ("unfolded_conv", 1023, lambda network, x: network.conv(x, 64, 3)),
        ("thin_dilation", 1024, lambda network, x: network.conv(x, 64, 7, dilation=3)),
        ("long_kernel", 1024, lambda network, x: network.conv(x, 64, 11)),
        ("few_channels", 1024, lambda network, x: network.conv(x, 1, 7)),
        ("wrong_fold", 16, lambda network, x: network.conv(x, 64, 7)),
        ("elementwise_at_height_one", 1024, with_constant("Div", 3)),
        ("pow", 1024, with_constant("Pow", 2)),
        ("gelu", 1024, gelu),
        ("sin", 1024, lambda network, x: network.op("Sin", x)),
        ("add_as_conv", 1024, running_sum),
        (
            "per_channel_operand",
            1024,
            lambda network, x: with_constant("Mul", np.arange(64).reshape(64, 1))(
                network, network.op("Mul", x, x)
            ),
        ),
        ("backward_slice", 1024, flip),
    ],
)
def test_each_cause_is_found_in_the_layer_that_has_it(tmp_path, kind, length, layer):
    network = Network("1d", 64, length)
    y = layer(network, network.conv("x", 64, 1))
    model = network.model(network.conv(y, 64, 1))
    (report,) = wavefold.explain(saved(model, tmp_path), soc=SOC).models
    assert set(finding(report, kind).layers) & {node.name for node in model.graph.node[1:-1]}


def test_the_edges_and_an_activation_ahead_of_the_first_conv(tmp_path):
    network = Network("1d", 32, 4096)
    model = network.model(network.conv(network.leaky_relu("x"), 32, 3))
    (report,) = wavefold.explain(saved(model, tmp_path), soc=SOC).models
    assert finding(report, "channel_first").layers == ["LeakyRelu_0"]
    assert "--channels-last" in finding(report, "graph_edges").remedy
    assert not {"strips", "spills", "long_kernel", "wrong_fold"} & set(kinds(report))


def test_an_op_on_the_cpu_comes_first_with_its_reason(tmp_path):
    network = Network("1d", 32, 64)
    x = network.op("Hardmax", network.conv("x", 32, 3))
    explanation = wavefold.explain(saved(network.model(network.conv(x, 32, 3)), tmp_path), soc=SOC)
    (report,) = explanation.models
    (op,) = report.cpu_ops
    assert (op.layer, op.op, kinds(report)[0]) == ("Hardmax_1", "Hardmax", "cpu")
    assert op.reason.split()[0] in str(explanation).partition("On the CPU")[2]
    assert [layer.name for layer in report.layers if layer.tile_fill] == ["Conv_0", "Conv_2"]


def test_a_quantized_model_has_one_line_for_each_layer_and_its_own_tile_width(tmp_path):
    network = Network("hx1", 32, 200)
    scale, zero = network.constant(np.array(0.1, "f4")), network.constant(np.array(128, "u1"))

    def rounded(x):
        return network.op(
            "DequantizeLinear", network.op("QuantizeLinear", x, scale, zero), scale, zero
        )

    stored = helper.make_node(
        "DequantizeLinear", [network.constant(np.ones((32, 32, 1, 1), "u1")), scale, zero], ["w"]
    )
    network._graph.node.append(stored)
    model = network.model(rounded(network.op("Conv", rounded("x"), "w")))
    (report,) = wavefold.explain(saved(model, tmp_path), soc=SOC).models
    (conv,) = (layer for layer in report.layers if layer.op)
    assert (conv.name, conv.layout, conv.pieces[0].tile) == ("Conv_3", "25 strips of 8", [8, 8, 32])
    assert report.cpu_ops == []


def test_out_of_time_the_cost_model_explains_and_says_so(cli, folder):
    run = cli("explain", saved(long_stage("hx1"), folder), "--time-limit", "0.2")
    assert run.code == 0
    assert "explained from its shapes and the cost model alone" in run.out
    assert "1. Hx1 is cut into strips of 8 samples" in run.out
    assert "Expected from the shapes, not compiled" in run.out
    assert "DRAM on" not in run.out


def test_an_unreadable_schematic_is_reported_and_the_cost_model_explains(tmp_path, monkeypatch):
    def compile_and_damage(*arguments):
        compiled = compile_model(*arguments)
        compiled.schematics[0].write_text("a new format")
        return compiled

    monkeypatch.setattr(build, "compile_model", compile_and_damage)
    (report,) = wavefold.explain(saved(one_conv("hx1"), tmp_path), soc=SOC).models
    assert "schematic is in an unknown format" in report.not_compiled_because
    assert kinds(report) == ["strips"]


def test_names_stay_text_in_the_terminal_and_the_json(tmp_path):
    names = ["\x1b[31m[red]'a'\n}", "\N{CJK UNIFIED IDEOGRAPH-5C42}" * 80, "same", "same", ""]
    network = Network("hx1", 32, 64)
    x = "x"
    for _ in names:
        x = network.conv(x, 32, 3)
    model = network.model(x)
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    explanation = wavefold.explain(saved(model, tmp_path), soc=SOC)
    layers = [x for x in json.loads(explanation.to_json())["models"][0]["layers"] if x["op"]]
    assert [layer["name"] for layer in layers] == [*names[:3], "same_1", "Conv_4"]
    assert {layer["layout"] for layer in layers} == {"8 strips of 8"}
    assert "\\x1b[31m[red]'a'\\n}" in str(explanation)
    assert_fits_the_terminal(str(explanation))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.onnx"], "absent.onnx"),
        (["model.onnx", "--soc", "SM865O"], "did you mean SM8650"),
        (["model.onnx", "--html", "model.onnx"], "would overwrite an input"),
        (["model.onnx", "--time-limit", "0"], "seconds above 0"),
        (["model.onnx", "--outputs", "nowhere"], "no such tensor"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(cli, folder, words, message):
    saved(one_conv(), folder)
    run = cli("explain", *words, "--json", "report.json")
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1)
    assert message in run.err
    assert not (folder / "report.json").exists()

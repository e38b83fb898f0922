"""Forms of a model that exporters write. Each gains what the clean form does, or is left alone."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import wavefold
from onnx_samples import (
    add_weight,
    assert_close,
    assert_same_outputs,
    nodes_of,
    noise_for,
    optimize_fast,
    parsed,
    run,
    saved,
    take_weights,
    vocoder,
    with_open_dimensions,
)
from wavefold import _core
from wavefold.formats.onnx import load_model, to_graph
from wavefold.formats.onnx.nodes import replace_all
from wavefold.options import make_options

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture(scope="module")
def clean_time(tmp_path_factory):
    path = saved(vocoder(), tmp_path_factory.mktemp("clean") / "model.onnx")
    summary = _core.optimize(to_graph(load_model(path)), make_options())
    assert summary.modelled_after < summary.modelled_before / 1.5
    return summary.modelled_after


def assert_rewritten(summary, at_most=None):
    assert summary.changed
    assert summary.check.passed
    assert at_most is None or summary.modelled_after_us <= 1.05 * at_most
    onnx.checker.check_model("out.onnx", full_check=True)


def prepend(model, *nodes):
    replace_all(model.graph.node, [*nodes, *model.graph.node])


def weights_in_constant_nodes(model):
    for name, values in take_weights(model).items():
        prepend(
            model, helper.make_node("Constant", [], [name], value=numpy_helper.from_array(values))
        )


def weights_behind_identity(model):
    for name, values in take_weights(model).items():
        prepend(
            model, helper.make_node("Identity", [add_weight(model, f"{name}_", values)], [name])
        )


def weights_behind_cast(model):
    for name, values in take_weights(model).items():
        stored = add_weight(model, f"{name}_half", values.astype(np.float16))
        prepend(model, helper.make_node("Cast", [stored], [name], to=TensorProto.FLOAT))


def weights_from_weight_norm(model):
    for name, values in take_weights(model).items():
        v = add_weight(model, f"{name}_v", 3 * values)
        g = add_weight(model, f"{name}_g", np.sqrt(np.square(values).sum((1, 2), keepdims=True)))
        prepend(
            model,
            helper.make_node("ReduceL2", [v], [f"{name}_norm"], axes=[1, 2]),
            helper.make_node("Div", [v, f"{name}_norm"], [f"{name}_unit"]),
            helper.make_node("Mul", [f"{name}_unit", g], [name]),
        )


def weights_as_lists_of_floats(model):
    for name, values in take_weights(model).items():
        tensor = helper.make_tensor(name, TensorProto.FLOAT, values.shape, values.ravel())
        model.graph.initializer.append(tensor)


def weights_listed_as_inputs(model):
    for tensor in model.graph.initializer:
        value = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        model.graph.input.append(value)


def oldest_ir_version(model):
    weights_listed_as_inputs(model)
    model.ir_version, model.opset_import[0].version = 3, 11


def shared_weights(model):
    first, second, _ = nodes_of(model, "Conv")
    second.input[1:] = first.input[1:]


def no_bias(model):
    take_weights(model, rank=1)
    for node in nodes_of(model, "Conv", "ConvTranspose"):
        del node.input[2]


def empty_bias(model):
    no_bias(model)
    for node in nodes_of(model, "Conv", "ConvTranspose"):
        node.input.append("")


def no_node_names(model):
    for node in model.graph.node:
        node.name = ""


def non_ascii_names(model):
    for index, node in enumerate(model.graph.node):
        node.name = f"声码器/camada_ç {index}"


def nodes_out_of_order(model):
    replace_all(model.graph.node, reversed(model.graph.node))


def stale_value_info(model):
    for value in model.graph.value_info:
        value.type.tensor_type.shape.dim[2].dim_value = 7


def duplicate_node_names(model):
    for node in model.graph.node:
        node.name = "layer"


def edges_repeated_in_value_info(model):
    model.graph.value_info.extend([*model.graph.input, *model.graph.output])


def local_functions(model):
    header = '<domain: "local", opset_import: ["": 17]>'
    body = "Activation(x) => (y) { y = LeakyRelu<alpha = 0.1>(x) }"
    model.functions.append(onnx.parser.parse_function(f"{header} {body}"))
    model.opset_import.add(domain="local", version=1)
    for node in nodes_of(model, "LeakyRelu"):
        node.CopyFrom(helper.make_node("Activation", node.input, node.output, domain="local"))


@pytest.mark.parametrize(
    "edit",
    [
        weights_in_constant_nodes,
        weights_behind_identity,
        weights_behind_cast,
        weights_from_weight_norm,
        weights_as_lists_of_floats,
        weights_listed_as_inputs,
        oldest_ir_version,
        shared_weights,
        no_bias,
        empty_bias,
        no_node_names,
        non_ascii_names,
        nodes_out_of_order,
        edges_repeated_in_value_info,
        local_functions,
    ],
)
def test_form_gains_as_much_as_the_clean_one(edit, clean_time):
    model = vocoder()
    edit(model)
    assert_rewritten(optimize_fast(model), clean_time)
    assert_same_outputs("model.onnx", "out.onnx")
    graph = onnx.load("out.onnx").graph
    assert not {v.name for v in graph.value_info} & {v.name for v in (*graph.input, *graph.output)}


@pytest.mark.parametrize("edit", [duplicate_node_names, stale_value_info])
def test_form_that_onnx_runtime_refuses(edit, clean_time):
    model = vocoder()
    edit(model)
    assert_rewritten(optimize_fast(model), clean_time)
    assert_same_outputs(saved(vocoder(), "clean.onnx"), "out.onnx")


@pytest.mark.parametrize("opset", range(11, onnx.defs.onnx_opset_version() + 1))
def test_opset_and_ir_version_are_kept(opset, clean_time):
    model = vocoder()
    model.opset_import[0].version = opset
    model.ir_version = helper.find_min_ir_version_for(model.opset_import)
    assert_rewritten(optimize_fast(model), clean_time)
    result = onnx.load("out.onnx")
    assert (result.ir_version, result.opset_import) == (model.ir_version, model.opset_import)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_pytorch_exports(dynamo, clean_time):
    import torch
    from torch import nn
    from torch.nn.utils.parametrizations import weight_norm

    class Vocoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.up = weight_norm(nn.ConvTranspose1d(32, 16, 8, 4, 2))
            self.convs = nn.ModuleList(nn.Conv1d(16, 16, 5, dilation=d) for d in (1, 3))
            self.last = nn.Conv1d(16, 1, 7, padding="same")

        def forward(self, x):
            x = self.up(x)
            for conv in self.convs:
                padding = (2 * conv.dilation[0],) * 2
                x = conv(nn.functional.pad(nn.functional.leaky_relu(x, 0.1), padding)) + x
            return self.last(nn.functional.leaky_relu(x, 0.1)).tanh()

    example = (torch.randn(1, 32, 256),)
    torch.onnx.export(Vocoder().eval(), example, "model.onnx", dynamo=dynamo, verbose=False)
    assert_rewritten(wavefold.optimize("model.onnx", "out.onnx", effort="fast"), clean_time)
    assert_same_outputs("model.onnx", "out.onnx")


def test_channel_last_conv1d_as_tf2onnx_writes_it():
    def layer(x, y):
        return f"""
            {y}4 = Unsqueeze({x}, one)
            {y}f = Transpose<perm = [0, 3, 1, 2]>({y}4)
            {y}c = Conv<dilations = [1, 3], pads = [0, 6, 0, 6]>({y}f, w{y})
            {y}l = Transpose<perm = [0, 2, 3, 1]>({y}c)
            {y}3 = Squeeze({y}l, one)
            {y}b = Add({y}3, bias)
            {y} = Relu({y}b)"""

    body = layer("x", "a") + layer("a", "y")
    text = f"g (float[1,2048,16] x) => (float[1,2048,16] y) <int64[1] one = {{1}}> {{{body}}}"
    model = parsed(text, wa=(16, 16, 1, 5), wy=(16, 16, 1, 5), bias=(1, 1, 16))
    summary = optimize_fast(model)
    assert_rewritten(summary, summary.modelled_before_us / 1.5)
    assert len(summary.regions) == 1
    assert_same_outputs("model.onnx", "out.onnx")


@pytest.mark.parametrize(
    "middle",
    [
        *(
            f'b = {op}<auto_pad = "{mode}", strides = [{stride}]>(a, w)'
            for op in ("Conv", "ConvTranspose")
            for mode in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
            for stride in (1, 3)
        ),
        "b = Conv<kernel_shape = [4]>(a, w)",
        "b = ConvTranspose<strides = [2], dilations = [3]>(a, w)",
        "b = ConvTranspose<strides = [2], group = 4>(a, grouped)",
        "b = ConvTranspose<strides = [2], output_shape = [2041]>(a, w)",
        "p = Constant<value_ints = [0, 0, -3, 0, 0, 5]>() b = Pad(a, p)",
        "p = Constant<value_ints = [3, -2]>() t = Constant<value_ints = [-1]>() b = Pad(a, p, , t)",
    ],
)
def test_attribute_forms(middle):
    body = f"a = Conv<dilations = [3]>(x, w) {middle} y = Conv<dilations = [3]>(b, w)"
    text = f"g (float[1,16,1030] x) => (float[1,16,T] y) {{ {body} }}"
    assert_rewritten(optimize_fast(parsed(text, 18, w=(16, 16, 4), grouped=(16, 4, 4))))
    assert_same_outputs("model.onnx", "out.onnx")


def test_weights_that_are_run_time_inputs_stay_inputs():
    model = vocoder()
    conv = nodes_of(model, "Conv")[0]
    conv.input[1] = "kernel"
    model.graph.input.append(
        helper.make_tensor_value_info("kernel", TensorProto.FLOAT, [16, 16, 5])
    )
    summary = optimize_fast(model)
    assert conv.name in [refusal.layer for refusal in summary.refusals]
    assert_same_outputs("model.onnx", "out.onnx")


def test_tensor_in_mid_region_is_also_an_output():
    model = vocoder()
    model.graph.output.insert(0, model.graph.value_info[3])
    assert_rewritten(optimize_fast(model))
    assert onnx.load("out.onnx").graph.output == model.graph.output
    assert_same_outputs("model.onnx", "out.onnx")


@pytest.mark.parametrize(
    "reader",
    [
        """z = If(yes) <then_branch = a () => (float[1,16,1024] p) { p = Neg(Add_3_out) },
                        else_branch = b () => (float[1,16,1024] q) { q = Abs(Add_3_out) }>""",
        """z = Loop(twice, yes, Add_3_out) <body =
            a (int64 i, bool go, float[1,16,1024] sum) => (bool on, float[1,16,1024] more) {
                on = Identity(go) more = Add(sum, Add_3_out) }>""",
    ],
    ids=["If", "Loop"],
)
def test_tensor_in_mid_region_is_read_by_a_subgraph(reader):
    model = vocoder()
    add_weight(model, "yes", True)
    add_weight(model, "twice", np.int64(2))
    model.graph.node.append(onnx.parser.parse_node(reader))
    model.graph.output.append(helper.make_tensor_value_info("z", TensorProto.FLOAT, [1, 16, 1024]))
    assert_rewritten(optimize_fast(model))
    assert_same_outputs("model.onnx", "out.onnx")


@pytest.mark.parametrize("has_shapes", [True, False])
def test_custom_op_is_kept_and_the_rest_checked_around_it(has_shapes):
    model = vocoder()
    custom = nodes_of(model, "LeakyRelu")[-1]
    custom.op_type, custom.domain = "Mystery", "com.example"
    model.opset_import.add(domain="com.example", version=3)
    if not has_shapes:
        del model.graph.value_info[:]
    summary = optimize_fast(model)
    assert_rewritten(summary)
    assert custom.name in summary.check.notes[0]
    result = onnx.load("out.onnx")
    assert nodes_of(result, "Mystery") == [custom]

    kept = nodes_of(result, "Mystery")[0]
    kept.op_type, kept.domain = "LeakyRelu", ""
    assert_same_outputs(saved(vocoder(), "clean.onnx"), saved(result, "runnable.onnx"))


def test_pinned_model_gains_as_much_as_a_fixed_one(clean_time):
    model = with_open_dimensions(vocoder(), batch=0, frames=2)
    assert_rewritten(optimize_fast(model, shapes={"x": [1, 32, 256]}), clean_time)
    assert onnx.load("out.onnx").graph.output == vocoder().graph.output
    assert_same_outputs("model.onnx", "out.onnx")


def test_fixed_length_can_be_changed():
    assert_rewritten(optimize_fast(vocoder(), shapes={"x": [2, 32, 101]}))
    assert_same_outputs(saved(with_open_dimensions(vocoder(), n=0, t=2), "open.onnx"), "out.onnx")


def test_shape_arithmetic_is_seen_through():
    text = """g (float[1,16,T] x) => (float[1,16,T] y)
        <int64[1] four = {4}, int64[5] zeros = {0,0,0,0,0}> {
        a = Conv<dilations = [3], pads = [6, 6]>(x, w)
        length = Shape<start = 2>(a)
        extra = Mod(length, four)
        pads = Concat<axis = 0>(zeros, extra)
        b = Pad(a, pads)
        y = Conv<dilations = [3], pads = [6, 6]>(b, w) }"""
    summary = optimize_fast(parsed(text, w=(16, 16, 5)), shapes={"x": [1, 16, 1023]})
    assert_rewritten(summary)
    assert len(summary.regions) == 1
    assert run("out.onnx", noise_for("out.onnx"))[0].shape == (1, 16, 1026)


def test_descriptions_and_order_survive():
    model = vocoder()
    model.doc_string, model.graph.doc_string, model.producer_name = "model", "graph", "exporter"
    model.graph.input[0].doc_string, model.graph.output[0].doc_string = "latents", "audio"
    model.graph.input.insert(0, helper.make_tensor_value_info("unused", TensorProto.FLOAT, [3]))
    helper.set_model_props(model, {"sample_rate": "22050"})
    assert_rewritten(optimize_fast(model))
    result = onnx.load("out.onnx")
    assert (result.doc_string, result.graph.doc_string) == ("model", "graph")
    assert result.producer_name == "exporter"
    assert result.metadata_props[0] == model.metadata_props[0]
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    layers = tuple(node.name for node in model.graph.node)
    assert all(node.name.startswith(layers) for node in result.graph.node)


def test_token_ids_and_a_length_get_valid_values():
    text = """g (int64[1,1021] ids, int64[1] length) => (float[1,16,1021] y) {
        embedded = Gather(table, ids)
        x = Transpose<perm = [0, 2, 1]>(embedded)
        inside = Less(positions, length)
        gate = Cast<to = 1>(inside)
        a = Conv<dilations = [3], pads = [6, 6]>(x, w)
        b = Mul(a, gate)
        y = Conv<dilations = [3], pads = [6, 6]>(b, w) }"""
    model = parsed(text, table=(5, 16), w=(16, 16, 5))
    add_weight(model, "positions", np.arange(1021).reshape(1, 1, -1))
    assert_rewritten(optimize_fast(model))
    feeds = {"ids": np.arange(1021)[None] % 5, "length": np.array([700])}
    assert_same_outputs("model.onnx", "out.onnx", feeds)


def test_own_output_is_no_slower_and_still_exact():
    first = optimize_fast(vocoder())
    second = wavefold.optimize("out.onnx", "again.onnx", effort="fast")
    assert second.modelled_after_us <= first.modelled_after_us * 1.001
    assert_same_outputs("model.onnx", "again.onnx")
    assert onnx.load("again.onnx").metadata_props == onnx.load("out.onnx").metadata_props


def test_image_model_comes_back_byte_for_byte():
    text = """g (float[1,3,64,64] x) => (float[1,32,1,1] y) {
        a = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(x, stem)
        b = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(a)
        c = Conv<pads = [1, 1, 1, 1]>(b, square)
        d = Conv<pads = [0, 3, 0, 3]>(c, wide)
        e = Add(b, d)
        y = GlobalAveragePool(e) }"""
    model = parsed(text, stem=(32, 3, 7, 7), square=(32, 32, 3, 3), wide=(32, 32, 1, 7))
    summary = optimize_fast(model)
    assert "every convolution was left alone" in str(summary)
    assert Path("out.onnx").read_bytes() == Path("model.onnx").read_bytes()


def test_channels_last_turns_the_inputs_and_outputs():
    assert_rewritten(optimize_fast(vocoder(), channels_last=True))
    x = noise_for("model.onnx")["x"]
    turned = run("out.onnx", {"x": x.transpose(0, 2, 1).copy()})[0]
    assert_close(turned.transpose(0, 2, 1), run("model.onnx", {"x": x})[0])
    assert wavefold.verify("model.onnx", "out.onnx").passed


def test_external_data_stays_external(clean_time, folder):
    model = vocoder()
    weights_in_constant_nodes(model)
    (folder / "in").mkdir()
    onnx.save(
        model, "in/m.onnx", save_as_external_data=True, size_threshold=0, convert_attribute=True
    )
    assert_rewritten(wavefold.optimize("in/m.onnx", "out.onnx", effort="fast"), clean_time)
    assert sorted(path.name for path in folder.iterdir()) == ["in", "out.onnx", "out.onnx.data"]
    assert_same_outputs("in/m.onnx", "out.onnx")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_model_over_2_gb_takes_under_3_times_its_size():
    model, rows, layers = vocoder(), 65536, 9
    layer_bytes = 4 * rows * 1024
    with Path("weights.bin").open("wb") as file:
        for index in range(layers):
            file.seek(index * layer_bytes)
            file.write(np.linspace(0, 1, 4096, dtype=np.float32))
            weight = model.graph.initializer.add(
                name=f"w{index}", data_type=TensorProto.FLOAT, dims=[1024, rows]
            )
            weight.data_location = TensorProto.EXTERNAL
            weight.external_data.add(key="location", value="weights.bin")
            weight.external_data.add(key="offset", value=str(index * layer_bytes))
            inputs, output = [model.graph.output[0].name, weight.name], f"y{index}"
            model.graph.node.append(helper.make_node("MatMul", inputs, [output]))
            value = helper.make_tensor_value_info(output, TensorProto.FLOAT, [1, 1, rows])
            model.graph.output.append(value)
        file.truncate(layers * layer_bytes)
    script = f"""import wavefold
from wavefold import _core
from wavefold.formats.onnx import load_model, to_graph
from wavefold.options import make_options
assert wavefold.optimize("{saved(model)}", "out.onnx", effort="fast").check.passed
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    try:
        peak_bytes = 1024 * int(subprocess.check_output([sys.executable, "-c", script]))
        assert Path("out.onnx.data").stat().st_size > layers * layer_bytes > 2**31
        assert peak_bytes < 3 * layers * layer_bytes
    finally:
        Path("out.onnx.data").unlink(missing_ok=True)

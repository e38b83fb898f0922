"""Builds networks of every op family, and checks rewrites of them against ONNX Runtime."""

import math
from functools import partial

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from wavefold import _core
from wavefold.check.compare import snr_db
from wavefold.formats.onnx import Model, to_graph, to_model
from wavefold.formats.onnx.prepare import prepare
from wavefold.formats.onnx.staging import stage_model
from wavefold.formats.onnx.write import to_proto
from wavefold.qnn.emulator import Emulator


def add_constant(graph, name, values):
    """Real numbers are stored as float32."""
    values = np.asarray(values)
    values = values.astype(np.float32) if values.dtype.kind == "f" else values
    graph.initializer.append(numpy_helper.from_array(values, name))
    return name


class Layers:
    """Tensors are names. Signals are channel-first, in the form 1d, 1xw or hx1."""

    def __init__(self, form="1d", opset=20, seed=0):
        self.form, self.opset = form, opset
        self.time = 3 if form == "1xw" else 2
        self.random = np.random.default_rng(seed)
        self.graph = onnx.GraphProto(name="layers")
        self.types = {}

    def spatial(self, time, other=1):
        return {"1d": [time], "1xw": [other, time], "hx1": [time, other]}[self.form]

    def shape(self, x):
        return [dim.dim_value for dim in self.types[x].tensor_type.shape.dim]

    def channels(self, x):
        return self.shape(x)[1]

    def length(self, x):
        return self.shape(x)[self.time]

    def input(self, channels, length, batch=1):
        name = f"input{len(self.graph.input)}"
        value = helper.make_tensor_value_info(name, 1, [batch, channels, *self.spatial(length)])
        self.graph.input.append(value)
        self.types[name] = value.type
        return name

    def constant(self, values):
        name = add_constant(self.graph, f"constant{len(self.graph.initializer)}", values)
        tensor = self.graph.initializer[-1]
        self.types[name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        return name

    def normal(self, *shape, fan_in=1):
        return self.constant(self.random.normal(size=shape) / math.sqrt(fan_in))

    def gains(self, *shape):
        return self.constant(self.random.uniform(0.5, 1.5, size=shape))

    def by_channel(self, x):
        return self.gains(self.channels(x), *self.spatial(1))

    def op(self, op, *inputs, outputs=1, **attributes):
        """An input that is not a name becomes a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = f"{op}{len(self.graph.node)}"
        results = [f"{name}_{i}" for i in range(outputs)]
        node = helper.make_node(op, names, results, name, **attributes)
        self.graph.node.append(node)
        known = {t.name: t for t in self.graph.initializer if t.name in names}
        schema = onnx.defs.get_schema(op, self.opset)
        self.types |= onnx.shape_inference.infer_node_outputs(
            schema, node, {"": onnx.TypeProto()} | self.types, known
        )
        return results[0] if outputs == 1 else results

    def conv(
        self,
        x,
        channels=None,
        kernel=3,
        *,
        stride=1,
        dilation=1,
        pads=None,
        groups=1,
        bias=True,
        output_padding=None,
    ):
        """A ConvTranspose if `output_padding` is given. By default it keeps the shape."""
        inputs, channels = self.channels(x), channels or self.channels(x)
        reach = (kernel - 1) * dilation
        before, after = pads or (reach // 2, reach - reach // 2)
        attributes = {
            "strides": self.spatial(stride),
            "dilations": self.spatial(dilation),
            "pads": self.spatial(before, 0) + self.spatial(after, 0),
            "group": groups,
        }
        op, sides = "Conv", (channels, inputs // groups)
        if output_padding is not None:
            op, sides = "ConvTranspose", (inputs, channels // groups)
            attributes["output_padding"] = self.spatial(output_padding, 0)
        weight = self.normal(*sides, *self.spatial(kernel), fan_in=inputs // groups * kernel)
        return self.op(op, x, weight, *[self.normal(channels, fan_in=4)] * bias, **attributes)

    def pad(self, x, before, after, mode="constant", *value):
        pads = [0, 0, *self.spatial(before, 0), 0, 0, *self.spatial(after, 0)]
        return self.op("Pad", x, pads, *value, mode=mode)

    def slice(self, x, axis, begin, end, step=1):
        return self.op("Slice", x, [begin], [end], [axis], [step])

    def group_norm(self, x, gain, bias, groups):
        """ONNX infers no shape for this op."""
        name = f"norm{len(self.graph.node)}"
        self.graph.node.append(
            helper.make_node("GroupNormalization", [x, gain, bias], [name], name, num_groups=groups)
        )
        self.types[name] = self.types[x]
        return name

    def mean(self, x, axis):
        if self.opset < 18:
            return self.op("ReduceMean", x, axes=[axis])
        return self.op("ReduceMean", x, [axis])

    def model(self, *outputs):
        model = helper.make_model(
            self.graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10
        )
        model.graph.output.extend(helper.make_value_info(y, self.types[y]) for y in outputs)
        return model


def feeds_for(model):
    random = np.random.default_rng(1)
    feeds = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        noise = random.normal(size=[dim.dim_value for dim in tensor.shape.dim])
        feeds[value.name] = noise.astype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return feeds


def run(model, feeds=None, as_written=True):
    """Users leave ONNX Runtime's own rewrites on, and these also run ahead of QNN."""
    options = ort.SessionOptions()
    levels = ort.GraphOptimizationLevel
    options.graph_optimization_level = (
        levels.ORT_DISABLE_ALL if as_written else levels.ORT_ENABLE_BASIC
    )
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options)
    return session.run(None, feeds or feeds_for(model))


def loaded(model):
    return prepare(Model(onnx.ModelProto.FromString(model.SerializeToString())))


def forced_plans(model, seeds, plausible=False, tries_every_row=False):
    """For each seed: the model in a random legal plan, and what the core says of that plan."""
    source = loaded(model)
    graph = to_graph(source)
    for seed in seeds:
        forced = _core.force_random_plan(
            graph, seed, plausible, _core.Precision.fp16, tries_every_row
        )
        yield to_proto(to_model(forced.graph, source)), forced


def assert_exact(model, seeds=range(12), kept=()):
    """Every plan gives the same results, and only the ops in `kept` stay as the user wrote them."""
    expected = run(model)
    results = []
    for result, forced in forced_plans(model, seeds):
        onnx.checker.check_model(result, full_check=True)
        untouched = {node.op for node in forced.graph.nodes() if node.origin >= 0}
        assert untouched == set(kept), [(r.layer, r.reason) for r in forced.refusals]
        for wanted, actual in zip(expected, run(result, as_written=len(results) % 2), strict=True):
            limit = 1e-4 * np.abs(wanted).max()
            np.testing.assert_allclose(
                actual, wanted, rtol=0, atol=limit, equal_nan=False, err_msg=str(forced.plan)
            )
        results.append(result)
    return results


def emulated_snr(model, result):
    """Of `result` on the SM8650 emulator, against `model` on the CPU."""
    target = _core.find_chip("SM8650").target
    stage = partial(stage_model, loaded(result))
    [actual] = Emulator(target, 120).run(stage, feeds_for(model)).outputs.values()
    return snr_db(run(model)[0], actual)


def count_ops(model, op):
    return sum(node.op_type == op for node in model.graph.node)

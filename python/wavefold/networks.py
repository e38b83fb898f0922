"""The networks of two ExecuTorch bug reports on 1xW versus Hx1 speed, with seeded random weights.

Each comes in three forms with equal weights: `1d` (N,C,T), `1xw` (N,C,1,T) and `hx1` (N,C,T,1).
"""

import math
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from wavefold.formats.onnx.model import Array

FORMS = ("1d", "1xw", "hx1")


class Network:
    """Builds a network of 1-D layers on the input "x". A method gives its output's name."""

    def __init__(self, form: str, channels: int, length: int) -> None:
        self._form = form
        self._random = np.random.default_rng(0)
        self._channels: dict[str, int] = {}
        self._graph = onnx.GraphProto(name="network")
        self.input("x", channels, length)

    def input(self, name: str, channels: int, length: int) -> str:
        shape, self._channels[name] = [1, channels, *self._spatial(length)], channels
        self._graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def _spatial(self, time: int, other: int = 1) -> list[int]:
        return {"1d": [time], "1xw": [other, time], "hx1": [time, other]}[self._form]

    def vector(self, channels: int) -> str:
        """A further input, with one value for each channel."""
        return self.input(f"vector_{len(self._graph.input)}", channels, 1)

    def along_channels(self, values: Array) -> Array:
        return values.reshape(1, -1, *self._spatial(1))

    def constant(self, value: Array) -> str:
        name = f"const_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def _weights(self, shape: list[int], fan_in: int) -> str:
        return self.constant((self._random.normal(size=shape) / math.sqrt(fan_in)).astype("f4"))

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(op, inputs, [f"{name}_out"], name, **attributes))
        self._channels[f"{name}_out"] = self._channels[inputs[0]]
        return f"{name}_out"

    def reshape(self, x: str, shape: list[int]) -> str:
        y = self.op("Reshape", x, self.constant(np.array(shape, np.int64)))
        self._channels[y] = shape[1]
        return y

    def leaky_relu(self, x: str) -> str:
        return self.op("LeakyRelu", x, alpha=0.1)

    def conv(
        self,
        x: str,
        channels: int,
        kernel: int,
        dilation: int = 1,
        stride: int = 1,
        groups: int = 1,
    ) -> str:
        """A Conv with half its kernel as padding on each side."""
        inputs = self._channels[x] // groups
        weight = self._weights([channels, inputs, *self._spatial(kernel)], inputs * kernel)
        attributes: dict[str, Any] = {"pads": self._spatial(kernel // 2 * dilation, 0) * 2}
        if stride > 1:
            attributes["strides"] = self._spatial(stride)
        if groups > 1:
            attributes["group"] = groups
        if dilation > 1:
            attributes["dilations"] = self._spatial(dilation)
        y = self.op("Conv", x, weight, self._weights([channels], 100), **attributes)
        self._channels[y] = channels
        return y

    def conv_transpose(self, x: str, channels: int, kernel: int, stride: int, pad: int) -> str:
        fan_in = self._channels[x] * kernel // stride
        weight = self._weights([self._channels[x], channels, *self._spatial(kernel)], fan_in)
        attributes = {"strides": self._spatial(stride), "pads": self._spatial(pad, 0) * 2}
        y = self.op("ConvTranspose", x, weight, self._weights([channels], 100), **attributes)
        self._channels[y] = channels
        return y

    def model(self, output: str, opset: int = 17) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", opset)]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=9)
        model.graph.output.add(name=output)
        return onnx.shape_inference.infer_shapes(model, strict_mode=True)


def short_chain(form: str) -> onnx.ModelProto:
    """Eight wide convs on 200 samples. Reported: hx1 is twice as fast as 1xw."""
    network = Network(form, 64, 200)
    x = network.conv("x", 128, 5)
    for channels in (256, 512, 1024, 512, 256, 128, 64):
        x = network.conv(network.leaky_relu(x), channels, 5)
    return network.model(x)


def long_stage(form: str, length: int = 12800) -> onnx.ModelProto:
    """One upsampling stage of a HiFi-GAN vocoder. Reported: 1xw is 20 times as fast as hx1."""
    network = Network(form, 256, length)
    upsampled = network.conv_transpose("x", 128, kernel=7, stride=3, pad=2)
    branches = []
    for kernel in (3, 7, 11):
        x = upsampled
        for _ in range(3):
            inner = network.conv(network.leaky_relu(x), 128, kernel)
            x = network.op("Add", network.conv(network.leaky_relu(inner), 128, kernel), x)
        branches.append(network.op("Div", x, network.constant(np.array(3, np.float32))))
    total = network.op("Add", network.op("Add", *branches[:2]), branches[2])
    return network.model(network.op("Tanh", network.leaky_relu(total)))

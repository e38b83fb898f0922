"""Networks of 2-D convolutions on time by frequency go through `package` and `stream`."""

import random
from functools import partial

import numpy as np
import pytest
from onnx import helper

import wavefold
from layers import Layers, run
from onnx_samples import assert_close, saved
from respellings import tensor
from wavefold import InputError, _core

pytestmark = pytest.mark.usefixtures("folder")


class Planes:
    """Signals are [1, channels, bins, time] or [1, channels, time, bins]."""

    def __init__(self, seed):
        self.dice, self.net = random.Random(seed), Layers(seed=seed)
        self.time = self.dice.choice([2, 3])
        self.bins = 5 - self.time

    def ordered(self, along, across):
        return [along, across] if self.time == 2 else [across, along]

    def conv(self, x, channels=None, *, keeps_shape=False):
        net, dice = self.net, self.dice
        inputs, channels = net.channels(x), channels or dice.choice([2, 4, 6])
        kernel = self.ordered(dice.randint(1, 3), dice.choice([1, 3, 5]))
        gaps = self.ordered(dice.randint(1, 2), 1)
        reach = [(size - 1) * gap for size, gap in zip(kernel, gaps, strict=True)]
        before = [dice.randint(0, size) for size in reach]
        window = {
            "dilations": gaps,
            "pads": before + [a - b for a, b in zip(reach, before, strict=True)],
        }
        window["group"] = dice.choice([1, 2]) if inputs % 2 == channels % 2 == 0 else 1
        op, sides = "Conv", (channels, inputs // window["group"])
        if not keeps_shape:
            window["strides"] = self.ordered(dice.choice([1, 1, 2]), dice.randint(1, 2))
        if dice.random() < 0.3 or net.shape(x)[self.bins] < 6:
            op, sides = "ConvTranspose", (inputs, channels // window["group"])
        weight = net.normal(*sides, *kernel, fan_in=inputs * np.prod(kernel))
        return net.op(op, x, weight, net.normal(channels), **window)

    def residual(self, x):
        return self.net.op(
            "Add", x, self.conv(self.net.op("Relu", x), self.net.channels(x), keeps_shape=True)
        )

    def causal_pad(self, x):
        pads = [0, 0, *self.ordered(2, 1), 0, 0, *self.ordered(self.dice.randint(0, 1), 1)]
        return self.net.op("Pad", x, pads, mode=self.dice.choice(["constant", "reflect", "edge"]))

    def crop(self, x):
        return self.net.op("Slice", x, [1, 1], [-1, 99], [self.time, self.bins])

    def gate(self, x):
        net = self.net
        left, right = net.op("Split", self.conv(x, 4), [2, 2], axis=1, outputs=2)
        return net.op(
            "Concat",
            net.op("Mul", left, net.op("Sigmoid", right)),
            left,
            axis=self.dice.choice([1, self.bins]),
        )

    def norms(self, x):
        net = self.net
        x = net.op("BatchNormalization", x, *(net.gains(net.channels(x)) for _ in range(4)))
        x = net.op(
            "Mul",
            net.op("PRelu", x, net.gains(net.channels(x), 1, 1)),
            net.gains(*self.ordered(1, net.shape(x)[self.bins])),
        )
        return net.op("Sub", x, net.mean(x, self.bins))

    def log(self, x):
        return self.net.op("Log", self.net.op("Add", self.net.op("Mul", x, x), 0.5))

    def pool(self, x):
        size = self.ordered(self.dice.randint(1, 2), 2)
        return self.net.op(
            self.dice.choice(["MaxPool", "AveragePool"]), x, kernel_shape=size, strides=size
        )

    def bottleneck(self, x):
        """All bins of all channels meet in a linear layer, as in a CRN."""
        net, order = self.net, [0, self.time, 1, self.bins]
        channels, bins = net.channels(x), net.shape(x)[self.bins]
        y = net.op("Reshape", net.op("Transpose", x, perm=order), [0, 0, channels * bins])
        y = net.op(
            "LayerNormalization",
            net.op("MatMul", y, net.normal(channels * bins, 16, fan_in=bins)),
            net.gains(16),
        )
        return net.op(
            "Transpose", net.op("Reshape", y, [0, 0, 2, 8]), perm=np.argsort(order).tolist()
        )

    def model(self):
        net, dice = self.net, self.dice
        x = tensor(net, 1, *self.ordered(64, 17))
        axis = self.time - 1
        x = self.conv(net.op("Unsqueeze", x, [1]))
        blocks = [
            self.conv,
            self.residual,
            self.causal_pad,
            self.crop,
            self.gate,
            self.norms,
            self.log,
            self.pool,
            self.bottleneck,
        ]
        for block in dice.choices(blocks, k=4):
            x = self.conv(block(x))
        if dice.random() < 0.4:
            x = net.op("Transpose", x, perm=[0, self.time, self.bins, 1])
            self.time = 1
        model = net.model(x)
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = "T"
        model.graph.output[0].CopyFrom(helper.make_tensor_value_info(x, 1, [None] * 4))
        return model, axis


def cases(model, axis, lengths):
    for length in lengths:
        shape = [1, 17, 17]
        shape[axis] = length
        feeds = {"input0": np.random.default_rng(length).standard_normal(shape, np.float32)}
        yield feeds, run(model, feeds)[0]


@pytest.mark.parametrize("seed", range(16))
def test_random_networks_stream(seed):
    planes = Planes(seed)
    model, axis = planes.model()
    assert wavefold.stream(saved(model), "out.onnx", step=64, effort="fast").stream.check.passed
    stream = wavefold.Stream("out.onnx")
    for feeds, wanted in cases(model, axis, (131, 200)):
        parts = [stream.push({"input0": x}) for x in np.array_split(feeds["input0"], 3, axis)]
        joined = [y for part in (*parts, stream.flush()) for y in part.values()]
        assert_close(np.concatenate(joined, planes.time), wanted)


@pytest.mark.parametrize("kind", [_core.StepKind.windows, _core.StepKind.stream])
@pytest.mark.parametrize("seed", range(16, 22))
def test_random_networks_are_packaged(seed, kind, monkeypatch):
    monkeypatch.setattr(_core, "package", partial(_core.package, kind=kind))
    model, axis = Planes(seed).model()
    summary = wavefold.package(saved(model), "package", effort="fast")
    assert (summary.check.passed, summary.share_on_npu > 0.8) == (True, True)
    package = wavefold.Package("package")
    for feeds, wanted in cases(model, axis, (131, 700)):
        assert_close(*package.run(feeds).values(), wanted)
        assert not package.report.used_fallback


def test_a_softmax_over_time_cannot_stream():
    net = Layers()
    x = net.op("Conv", tensor(net, 1, 2, 17, 64), net.normal(2, 2, 3, 3), pads=[1] * 4)
    model = net.model(net.op("Softmax", x))
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[3].dim_param = "T"
    with pytest.raises(
        InputError, match="'Softmax1' cannot stream: it does not treat each time step"
    ):
        wavefold.stream(saved(model), "out.onnx", step=8, effort="fast")

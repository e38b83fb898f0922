"""Networks of open length that compute with that length, and their reference on ONNX Runtime."""

import random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from layers import add_constant, run
from wavefold.formats.onnx.isolated import Child
from wavefold.support.errors import RunError

CHANNELS = 8
END = 2**63 - 1
CHILD = Child()


class OpenNet:
    """Tensors are names. Every signal is [1, CHANNELS, time]. Numbers become int64 constants."""

    def __init__(self, seed=0, dims=(1, CHANNELS, "T"), opset=17):
        self.dice, self.random = random.Random(seed), np.random.default_rng(seed)
        self.graph, self.opset = onnx.GraphProto(name="open"), opset
        self.makers = {}
        self.x = self.input("x", dims, lambda length: self.noise(1, CHANNELS, length))

    @staticmethod
    def noise(*shape):
        return np.random.default_rng(shape).standard_normal(shape, np.float32)

    def input(self, name, dims, make, element=TensorProto.FLOAT):
        name = name if name not in self.makers else f"{name}{len(self.makers)}"
        self.graph.input.append(helper.make_tensor_value_info(name, element, dims))
        self.makers[name] = make
        return name

    def feeds(self, length):
        return {name: make(length) for name, make in self.makers.items()}

    def constant(self, values):
        return add_constant(self.graph, f"c{len(self.graph.initializer)}", values)

    def normal(self, *shape):
        return self.constant(self.random.normal(size=shape) / np.sqrt(np.prod(shape[1:])))

    def op(self, kind, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = f"{kind}_{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(kind, names, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def conv(self, x, kernel=3, inputs=CHANNELS, op="Conv", **how):
        how.setdefault("pads", [(kernel - 1) // 2, kernel // 2])
        how = {name: value for name, value in how.items() if value is not None}
        return self.op(op, x, self.normal(CHANNELS, inputs, kernel), self.normal(CHANNELS), **how)

    def size(self, x, axis=2):
        return self.op("Gather", self.op("Shape", x), [axis])

    def floats(self, x):
        return self.op("Cast", x, to=TensorProto.FLOAT)

    def whole(self, x):
        return self.op("Cast", x, to=TensorProto.INT64)

    def positions(self, x):
        return self.op("Range", 0, self.op("Squeeze", self.size(x)), 1)

    def crop(self, x, begin, end):
        return self.op("Slice", x, begin, end, [2])

    def pad(self, x, before, after, **how):
        return self.op("Pad", x, self.op("Concat", [0, 0], before, [0, 0], after, axis=0), **how)

    def resize(self, x, length, **how):
        sizes = self.op("Concat", self.op("Slice", self.op("Shape", x), [0], [2]), length, axis=0)
        return self.op("Resize", x, "", "", sizes, **how)

    def model(self, y):
        self.graph.node.add(op_type="Identity", input=[y], output=["y"])
        self.graph.output.append(helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * 3))
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=9)

    def limit(self):
        """A threshold below the sample's length, or far above it."""
        return [self.dice.choice([5, 16, 40, 130, 700, 3000])]


FLOOR = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def _any_conv(n, x):
    kernel, stride = n.dice.choice([1, 2, 3, 5]), n.dice.choice([1, 1, 2, 3])
    pads = [n.dice.randrange(kernel), n.dice.randrange(kernel)]
    if n.dice.random() < 0.2:
        return n.conv(x, kernel + stride, strides=[stride], pads=None, auto_pad="SAME_UPPER")
    if n.dice.random() < 0.3:
        return n.conv(x, kernel + stride, op="ConvTranspose", strides=[stride], pads=pads)
    return n.conv(x, kernel, strides=[stride], pads=pads)


def _pool(n, x):
    kernel, op = n.dice.choice([2, 3, 4]), n.dice.choice(["MaxPool", "AveragePool"])
    pads = n.dice.choice([[0, 0], [0, 0], [1, 1]])
    how = {"strides": [n.dice.choice([1, kernel])], "ceil_mode": n.dice.choice([0, 0, 1])}
    return n.op(op, x, kernel_shape=[kernel], pads=pads, **how)


def _frames_by_mod(n, x):
    padded = n.pad(x, [0], n.op("Mod", n.op("Neg", n.size(x)), [n.dice.choice([4, 4, 8])]))
    return n.conv(padded, 4, strides=[4], pads=[0, 0])


def _frames_by_ceil(n, x):
    hop, length = n.dice.choice([3, 4]), n.floats(n.size(x))
    whole = n.op("Mul", n.op("Ceil", n.op("Div", length, float(hop))), float(hop))
    padded = n.pad(x, [0], n.whole(n.op("Sub", whole, length)))
    return n.conv(padded, hop, strides=[hop], pads=[0, 0])


def _up_to_skip(n, x):
    up = n.conv(n.conv(x, strides=[2]), 4, op="ConvTranspose", strides=[2], pads=[1, 1])
    return n.op("Add", x, n.crop(up, [0], n.size(x)))


def _pad_to_skip(n, x):
    up = n.conv(
        n.conv(x, 2, strides=[2], pads=[0, 0]), 2, op="ConvTranspose", strides=[2], pads=None
    )
    return n.op("Add", x, n.pad(up, [0], n.op("Sub", n.size(x), n.size(up))))


def _look_ahead(n, x):
    ahead = n.dice.choice([1, 1, 3])
    return n.op("Add", x, n.pad(n.crop(n.conv(x), [ahead], [END]), [0], [ahead]))


def _group_norm(n, x):
    grouped = n.op("Reshape", x, [0, 2, -1])
    normed = n.op("InstanceNormalization", grouped, n.normal(2), n.normal(2), epsilon=0.1)
    return n.op("Reshape", normed, n.op("Shape", x))


def _shuffle(n, x):
    blocks = n.op("Reshape", x, n.op("Concat", [1, CHANNELS // 2, 2], n.size(x), axis=0))
    samples = n.op("Transpose", blocks, perm=[0, 1, 3, 2])
    return n.conv(n.op("Reshape", samples, [1, CHANNELS // 2, -1]), inputs=CHANNELS // 2)


def _swap_by_reshape(n, x):
    """At a length of CHANNELS it looks as if it did nothing."""
    swapped = n.op("Reshape", x, n.op("Concat", [1], n.size(x), [CHANNELS], axis=0))
    return n.op("Transpose", swapped, perm=[0, 2, 1])


def _speaker(n, x):
    sid = n.input("sid", ["speakers"], lambda _: np.array([2]), TensorProto.INT64)
    vector = n.op("Unsqueeze", n.op("Gather", n.normal(4, CHANNELS), sid), [2])
    return n.op("Add", x, n.conv(vector, 1))


def _stated_length(n, x):
    stated = n.input("lengths", ["rows"], lambda length: np.array([length]), TensorProto.INT64)
    inside = n.op("Less", n.positions(x), n.op("Unsqueeze", stated, [1, 2]))
    return n.op("Mul", x, n.floats(inside))


def _second_signal(n, surplus=0):
    dims = [n.dice.choice([1, "B"]), n.dice.choice([1, "one"]), n.dice.choice(["T", "S"])]
    signal = n.input("f0", dims, lambda length: n.noise(1, 1, length + length % (surplus + 1)))
    return n.conv(signal, inputs=1)


def _cut_to_shorter(n, x):
    other = _second_signal(n, 2)
    shorter = n.op("Min", n.size(x), n.size(other))
    return n.op("Add", n.crop(x, [0], shorter), n.crop(other, [0], shorter))


def _filled(n, x, value):
    fill = numpy_helper.from_array(np.float32([value]))
    return n.op("ConstantOfShape", n.op("Shape", x), value=fill)


BLOCKS = {
    "conv": _any_conv,
    "pool": _pool,
    "reflect": lambda n, x: n.pad(x, [2], [3], mode="reflect"),
    "edge": lambda n, x: n.pad(x, [1], [2], mode="edge"),
    "crop": lambda n, x: n.crop(x, [n.dice.randrange(3)], [-2]),
    "crop by length": lambda n, x: n.crop(x, [1], n.op("Sub", n.size(x), [2])),
    "crop and pad": lambda n, x: n.pad(x, [-2], [3]),
    "look ahead": _look_ahead,
    "every other": lambda n, x: n.op("Slice", x, [1], [END], [2], [2]),
    "cap": lambda n, x: n.crop(x, [0], n.limit()),
    "cap by min": lambda n, x: n.crop(x, [0], n.op("Min", n.size(x), n.limit())),
    "tail": lambda n, x: n.crop(x, [-n.limit()[0]], [END]),
    "first half": lambda n, x: n.crop(x, [0], n.op("Div", n.op("Add", n.size(x), [1]), [2])),
    "pad if short": lambda n, x: n.pad(x, [0], n.op("Max", n.op("Sub", n.limit(), n.size(x)), [0])),
    "pad by channels": lambda n, x: n.pad(x, n.op("Div", n.size(x, 1), [4]), [0]),
    "frames by mod": _frames_by_mod,
    "frames by ceil": _frames_by_ceil,
    "up to skip": _up_to_skip,
    "pad to skip": _pad_to_skip,
    "nearest to skip": lambda n, x: n.op(
        "Add", x, n.resize(n.conv(x, strides=[2]), n.size(x), **FLOOR)
    ),
    "doubled": lambda n, x: n.resize(x, n.op("Mul", n.size(x), [2]), **FLOOR),
    "linear": lambda n, x: n.op(
        "Resize", x, "", [1.0, 1.0, n.dice.choice([1.5, 2.0, 3.0])], mode="linear"
    ),
    "mask past a limit": lambda n, x: n.op(
        "Mul", x, n.floats(n.op("Less", n.positions(x), n.limit()))
    ),
    "fill past a limit": lambda n, x: n.op(
        "Where", n.op("Less", n.positions(x), n.limit()), x, 0.5
    ),
    "gain past a limit": lambda n, x: n.op(
        "Mul", x, n.op("Where", n.op("Greater", n.size(x), n.limit()), [2.0], [0.5])
    ),
    "gain by parity": lambda n, x: n.op("Add", x, n.floats(n.op("Mod", n.size(x), [2]))),
    "gain by length": lambda n, x: n.op("Div", x, n.op("Sqrt", n.floats(n.size(x)))),
    "gain by channels": lambda n, x: n.op("Div", x, n.op("Sqrt", n.floats(n.size(x, 1)))),
    "positions": lambda n, x: n.op("Add", x, n.op("Sin", n.floats(n.positions(x)))),
    "ones like": lambda n, x: n.op("Mul", x, _filled(n, x, 1.5)),
    "zeros like": lambda n, x: n.conv(
        n.op("Concat", x, _filled(n, x, 0), axis=1), inputs=2 * CHANNELS
    ),
    "instance norm": lambda n, x: n.op(
        "InstanceNormalization", x, n.normal(CHANNELS), n.normal(CHANNELS), epsilon=0.1
    ),
    "group norm": _group_norm,
    "mean": lambda n, x: n.op("Sub", x, n.op("Tanh", n.op("ReduceMean", x, axes=[2]))),
    "shuffle": _shuffle,
    "swap by reshape": _swap_by_reshape,
    "speaker": _speaker,
    "stated length": _stated_length,
    "cut to shorter": _cut_to_shorter,
    "resized to another": lambda n, x: n.resize(x, n.size(_second_signal(n, 1)), mode="linear"),
}


def around(block, **how):
    """One block between two convolutions, and its inputs at any length."""
    net = OpenNet(**how)
    return net.model(net.conv(block(net, net.conv(net.x)))), net.feeds


def random_open_network(seed):
    """The names of its blocks, the model, and its inputs at any length."""
    dice = random.Random(seed)
    dims = [dice.choice([1, "N", None]), dice.choice([CHANNELS, "C"]), dice.choice(["T", None])]
    net = OpenNet(seed, dims)
    x = net.conv(net.x) if dice.random() < 0.7 else net.x
    if dice.random() < 0.2:
        x = net.op("Add", x, _second_signal(net))
    names = dice.choices([*BLOCKS, *["conv"] * 8], k=dice.randint(1, 4))
    for name in names:
        x = BLOCKS[name](net, x)
        x = net.conv(net.op("LeakyRelu", x)) if dice.random() < 0.6 else x
    return names, net.model(net.conv(x)), net.feeds


def _outputs_or_none(model, all_feeds):
    outputs = []
    for feeds in all_feeds:
        try:
            outputs.append(run(model, feeds)[0])
        except Exception:  # ONNX Runtime's errors share no narrower base
            outputs.append(None)
    return outputs


def references(model, feeds_at, lengths):
    """The inputs and the output at each length that the original takes.

    They come from a child process, since ONNX Runtime crashes on some empty signals.
    """

    def outputs_at(all_feeds):
        try:
            return CHILD.call(_outputs_or_none, model, all_feeds)
        except RunError:
            return [outputs_at([each])[0] for each in all_feeds] if all_feeds[1:] else [None]

    all_feeds = [feeds_at(length) for length in lengths]
    outputs = outputs_at(all_feeds)
    return [(x, y) for x, y in zip(all_feeds, outputs, strict=True) if y is not None and y.size]

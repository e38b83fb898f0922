"""Networks that need the whole signal, with their lengths open as an exporter leaves them."""

import math
import random

import numpy as np
import onnx
from onnx import helper

from layers import add_constant

DEPTH, HEADS = 16, 2
LOWEST = np.finfo(np.float32).min


class Open:
    """Tensors are names. A signal is [1, DEPTH, time], and no shape is known."""

    def __init__(self, seed=0, opset=17):
        self.random, self.opset = np.random.default_rng(seed), opset
        self.graph = onnx.GraphProto(name="open")

    def input(self, name, shape, element=onnx.TensorProto.FLOAT):
        self.graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def op(self, op, *inputs, **attributes):
        """An input that is not a name becomes a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = f"{op}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, names, [f"{name}_0"], name, **attributes))
        return f"{name}_0"

    def constant(self, values):
        return add_constant(self.graph, f"constant{len(self.graph.initializer)}", values)

    def normal(self, *shape, fan_in=1):
        return self.random.normal(size=shape) / math.sqrt(fan_in)

    def conv(self, x, kernel=1, outputs=DEPTH, op="Conv", **how):
        how.setdefault("pads", [kernel // 2, (kernel - 1) // 2])
        weights = self.normal(outputs, DEPTH, kernel, fan_in=DEPTH * kernel)
        return self.op(op, x, weights, self.normal(outputs, fan_in=4), **how)

    def size(self, x, times=1, plus=0):
        """Of the last axis, as a list of one."""
        size = self.op("Gather", self.op("Shape", x), [-1])
        return self.op("Add", self.op("Mul", size, [times]), [plus])

    def joined(self, *sizes):
        return self.op("Concat", *(s if isinstance(s, str) else [s] for s in sizes), axis=0)

    def steps(self, x):
        """0, 1, 2 and so on, for each sample."""
        return self.op("Range", 0, self.op("Squeeze", self.size(x)), 1)

    def model(self, y):
        self.graph.node.append(helper.make_node("Identity", [y], ["y"]))
        self.graph.output.append(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None))
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=10)


def _heads(net, x):
    """[1, HEADS, time, depth of a head]."""
    split = net.op("Reshape", net.conv(x), net.joined(1, HEADS, DEPTH // HEADS, net.size(x)))
    return net.op("Transpose", split, perm=[0, 1, 3, 2])


def attention(net, x, bias=None, values=None):
    """`bias` changes the scores, and `values` adds to the result."""
    queries, keys = _heads(net, x), net.op("Transpose", _heads(net, x), perm=[0, 1, 3, 2])
    scores = net.op("MatMul", net.op("Mul", queries, 0.3), keys)
    weights = net.op("Softmax", bias(scores, queries) if bias else scores, axis=-1)
    mixed = net.op("MatMul", weights, _heads(net, x))
    mixed = net.op("Add", mixed, values(weights)) if values else mixed
    merged = net.op("Reshape", net.op("Transpose", mixed, perm=[0, 1, 3, 2]), [1, DEPTH, -1])
    return net.op("Add", x, net.conv(merged))


def _relative_table(net, x, reach=3):
    """[2 * time - 1, depth of a head], which is zero beyond `reach` of its middle."""
    spare = net.op("Max", net.size(x, 1, -reach - 1), [0])
    table = net.op("Pad", net.normal(2 * reach + 1, DEPTH // HEADS), net.joined(spare, 0, spare, 0))
    first = net.op("Max", net.size(x, -1, reach + 1), [0])
    return net.op("Slice", table, first, net.op("Add", first, net.size(x, 2, -1)), [0])


def relative_attention(net, x, first_column=-1):
    """As in VITS. With another `first_column` the scores are shifted, and run into the next row."""
    time = net.size(x)

    def skewed(y, after, flat_before, flat_after, rows, width):
        y = net.op("Pad", y, net.joined(*[0] * 7, after))
        y = net.op("Reshape", y, [1, HEADS, -1])
        y = net.op("Pad", y, net.joined(0, 0, flat_before, 0, 0, flat_after))
        return net.op("Reshape", y, net.joined(1, HEADS, rows, width))

    def bias(scores, queries):
        y = net.op("MatMul", queries, net.op("Transpose", _relative_table(net, x)))
        y = skewed(y, 1, 0, net.size(x, 1, -1), net.size(x, 1, 1), net.size(x, 2, -1))
        start = net.size(x, 1, -1) if first_column == -1 else net.joined(first_column)
        y = net.op(
            "Slice", net.op("Slice", y, [0], time, [2]), start, net.op("Add", start, time), [3]
        )
        return net.op("Add", scores, y)

    def values(weights):
        y = skewed(weights, net.size(x, 1, -1), time, 0, time, net.size(x, 2))
        return net.op("MatMul", net.op("Slice", y, [1], [2**62], [3]), _relative_table(net, x))

    return attention(net, x, bias, values)


def shifted_attention(net, x):
    """As in Transformer-XL and Conformer, with sines of the distance."""
    time, width = net.size(x), net.size(x, 2, -1)
    ends = (net.op("Squeeze", net.size(x, *line)) for line in ((1, -1), (-1, 0)))
    distances = net.op("Cast", net.op("Range", *ends, -1), to=onnx.TensorProto.FLOAT)
    table = net.op("Sin", net.op("Mul", distances, net.normal(DEPTH // HEADS, 1)))

    def bias(scores, queries):
        zeros = net.op("ConstantOfShape", net.joined(1, HEADS, time, 1))
        y = net.op("Concat", zeros, net.op("MatMul", queries, table), axis=-1)
        y = net.op("Reshape", y, net.joined(1, HEADS, net.size(x, 2), time))
        y = net.op(
            "Reshape", net.op("Slice", y, [1], [2**62], [2]), net.joined(1, HEADS, time, width)
        )
        return net.op("Add", scores, net.op("Slice", y, [0], time, [3]))

    return attention(net, x, bias)


def causal_attention(net, x):
    steps = net.steps(x)
    is_later = net.op("Greater", steps, net.op("Unsqueeze", steps, [1]))
    return attention(net, x, lambda scores, _: net.op("Where", is_later, -np.inf, scores))


def attention_with_hidden_rows(net, x):
    """Every third query has no key left, and so weighs all keys alike."""
    is_hidden = net.op("Equal", net.op("Mod", net.op("Unsqueeze", net.steps(x), [1]), 3), 0)
    hiding = net.op("Where", is_hidden, LOWEST, 0.0)
    return attention(net, x, lambda scores, _: net.op("Add", scores, hiding))


def hidden_rows_as_zeros(net, x):
    """As PyTorch exports scaled_dot_product_attention."""
    is_hidden = net.op("Equal", net.op("Mod", net.op("Unsqueeze", net.steps(x), [1]), 3), 0)
    queries, keys = _heads(net, x), net.op("Transpose", _heads(net, x), perm=[0, 1, 3, 2])
    scores = net.op(
        "Add", net.op("MatMul", queries, keys), net.op("Where", is_hidden, -np.inf, 0.0)
    )
    weights = net.op("Softmax", scores, axis=-1)
    weights = net.op("Where", net.op("IsNaN", weights), 0.0, weights)
    mixed = net.op("Transpose", net.op("MatMul", weights, _heads(net, x)), perm=[0, 1, 3, 2])
    return net.op("Add", x, net.op("Reshape", mixed, [1, DEPTH, -1]))


def einsum_attention(net, x):
    scores = net.op("Einsum", net.conv(x), net.conv(x), equation="bcq,bck->bqk")
    weights = net.op("Softmax", net.op("Mul", scores, 0.2), axis=-1)
    return net.op("Einsum", weights, x, equation="bqk,bck->bcq")


def triangular_mask(net, x):
    ones = net.op("Expand", 1.0, net.joined(net.size(x), net.size(x)))
    hiding = net.op("Mul", net.op("Trilu", ones, 1), -1e9)
    return attention(net, x, lambda scores, _: net.op("Add", scores, hiding))


def _reduced(net, op, x):
    return net.op(op, x, [2]) if op == "ReduceSum" else net.op(op, x, axes=[2])


def gate(op):
    def block(net, x):
        pooled = net.op(op, x) if op.startswith("Global") else _reduced(net, op, x)
        return net.op("Mul", x, net.op("Sigmoid", net.conv(net.op("Mul", pooled, 0.1))))

    return block


def attentive_pooling(net, x):
    weights = net.op("Softmax", net.conv(x), axis=2)
    return net.op("Add", x, _reduced(net, "ReduceSum", net.op("Mul", weights, x)))


def padding(mode, before, after, *value):
    def block(net, x):
        padded = net.op("Pad", x, [0, 0, before, 0, 0, after], *value, mode=mode)
        return net.conv(padded, before + after + 1, pads=[0, 0])

    return block


def positions(net, x, longest=4000):
    return net.op("Add", x, net.op("Slice", net.normal(DEPTH, longest), [0], net.size(x), [1]))


def over_length(net, x):
    return net.op("Div", x, net.op("Sqrt", net.op("Cast", net.size(x), to=onnx.TensorProto.FLOAT)))


def normalized_by_channel(net, x):
    """A tail of zeros becomes NaN here."""
    return net.op("Div", x, net.op("ReduceL2", x, axes=[1]))


# Each of these can be padded.
EXACT = {
    "attention": attention,
    "relative attention": relative_attention,
    "shifted attention": shifted_attention,
    "causal attention": causal_attention,
    "hidden rows": attention_with_hidden_rows,
    "hidden rows as zeros": hidden_rows_as_zeros,
    "einsum": einsum_attention,
    "triangular mask": triangular_mask,
    "attentive pooling": attentive_pooling,
    **{op: gate(op) for op in ("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2")},
    "global pool": gate("GlobalAveragePool"),
    "instance norm": lambda net, x: net.op("InstanceNormalization", x, *net.normal(2, DEPTH)),
    "conv": lambda net, x: net.conv(x, 4),
    "strided conv": lambda net, x: net.conv(x, 3, strides=[2]),
    "transposed conv": lambda net, x: net.conv(x, 4, op="ConvTranspose", strides=[2], pads=[1, 1]),
    "max pool": lambda net, x: net.op("MaxPool", x, kernel_shape=[3], pads=[1, 1]),
    "average pool": lambda net, x: net.op("AveragePool", x, kernel_shape=[2], strides=[2]),
    "repeat": lambda net, x: net.op("Resize", x, "", [1.0, 1.0, 2.0]),
    "reflect": padding("reflect", 2, 3),
    "edge": padding("edge", 0, 2),
    "pad with a value": padding("constant", 1, 2, 0.5),
    "crop": lambda net, x: net.op("Slice", x, [1], [-1], [2]),
    "token first": lambda net, x: net.op("Concat", net.normal(1, DEPTH, 1), x, axis=2),
    "positions": positions,
    "unit length": normalized_by_channel,
}
# Each of these would be wrong at a padded length, whatever the masks.
INEXACT = {
    "reverse": lambda net, x: net.op("Slice", x, [-1], [-(2**62)], [2], [-1]),
    "last sample": lambda net, x: net.op("Add", x, net.op("Slice", x, [-1], [2**62], [2])),
    "token last": lambda net, x: net.op("Concat", x, net.normal(1, DEPTH, 1), axis=2),
    "twice": lambda net, x: net.op("Concat", x, x, axis=2),
    "regrouped": lambda net, x: net.op(
        "Transpose", net.op("Reshape", x, [1, -1, DEPTH]), perm=[0, 2, 1]
    ),
    "same padding": lambda net, x: net.op(
        "Conv", x, net.normal(DEPTH, DEPTH, 4, fan_in=64), strides=[2], auto_pad="SAME_UPPER"
    ),
    "uncounted padding": lambda net, x: net.op("AveragePool", x, kernel_shape=[3], pads=[1, 1]),
    "overhanging pool": lambda net, x: net.op(
        "AveragePool", x, kernel_shape=[2], strides=[2], ceil_mode=1
    ),
    "linear resize": lambda net, x: net.op("Resize", x, "", [1.0, 1.0, 2.0], mode="linear"),
    "over length": over_length,
    "wrapped rows": lambda net, x: relative_attention(net, x, first_column=0),
}


def between_attention(*blocks, seed=0):
    net = Open(seed)
    x = attention(net, net.input("x", [1, DEPTH, "time"]))
    for block in blocks:
        x = block(net, x)
    return net.model(attention(net, x))


def random_blocks(seed):
    dice, blocks = random.Random(seed), EXACT | INEXACT
    names = [*dice.choices(sorted(EXACT), k=3), dice.choice(sorted(blocks))]
    dice.shuffle(names)
    return [blocks[name] for name in names]


def signal(length):
    return {"x": np.random.default_rng(length).standard_normal((1, DEPTH, length), np.float32)}


def voice(frames_a_letter=3.0, bottleneck=False):
    """Attention over letters gives durations, which are rounded up and repeat each letter.

    With `bottleneck`, the decoder sees only every hundredth frame.
    """
    net = Open()
    ids = net.input("ids", [1, "letters"], onnx.TensorProto.INT64)
    x = net.op("Transpose", net.op("Gather", net.normal(50, DEPTH), ids), perm=[0, 2, 1])
    x = net.conv(relative_attention(net, relative_attention(net, x)), 3)
    durations = net.op("Mul", net.op("Sigmoid", net.conv(x, outputs=1)), frames_a_letter)
    ends = net.op("CumSum", net.op("Ceil", durations), 2)
    frames = net.op(
        "Range", 0.0, net.op("ReduceMax", ends, keepdims=0), 100.0 if bottleneck else 1.0
    )
    is_over = net.op("LessOrEqual", net.op("Transpose", ends, perm=[0, 2, 1]), frames)
    letters = net.op(
        "ReduceSum", net.op("Cast", is_over, to=onnx.TensorProto.INT64), [0, 1], keepdims=0
    )
    x = net.conv(
        net.op("Gather", x, letters, axis=2), 4, op="ConvTranspose", strides=[2], pads=[1, 1]
    )
    return net.model(net.conv(net.op("LeakyRelu", x), 7, outputs=1))


def sentence(letters):
    return {"ids": np.random.default_rng(letters).integers(0, 50, (1, letters))}

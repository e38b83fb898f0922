"""Networks as functions of their length, for the tests of streams and packages."""

import random

import numpy as np

from families import FAMILIES
from layers import Layers, feeds_for, run

# These read the whole signal, a constant of one length, or a second signal of their own.
WHOLE_SIGNAL = {
    *("join along time", "positions", "masked fill", "edge average", "squeeze and excite"),
    *("sum over time", "instance norm", "reshaped group norm", "adain", "true snake"),
}
BLOCKS = {name: block for name, block in FAMILIES.items() if name not in WHOLE_SIGNAL}
# How these pad depends on the length, so they take only lengths of one remainder.
BY_LENGTH = {"every other sample", "max pool"}


def recurrent(net, x, op="LSTM", **attributes):
    hidden, gates = 6, {"LSTM": 4, "GRU": 3, "RNN": 1}[op]
    rows = gates * hidden
    weights = [net.normal(1, rows, size, fan_in=size) for size in (net.channels(x), hidden)]
    time_first = net.op("Transpose", x, perm=[2, 0, 1])
    y = net.op(op, time_first, *weights, net.normal(1, 2 * rows), hidden_size=hidden, **attributes)
    return net.op("Transpose", net.op("Squeeze", y, [1]), perm=[1, 2, 0])


def _any_conv(dice, net, x):
    kernel, stride = dice.choice([1, 2, 3, 4, 5, 7]), dice.choice([1, 1, 1, 2, 3])
    dilation = dice.choice([1, 1, 2, 3])
    reach = (kernel - 1) * dilation
    pads = dice.choice([None, (0, 0), (reach, 0), (dice.randint(0, reach), dice.randint(0, reach))])
    groups = dice.choice([1, 1, 2])
    shape = {"stride": stride, "dilation": dilation, "pads": pads, "groups": groups}
    extra = dice.choice([None, None, dice.randrange(stride)])
    return net.conv(x, 8, kernel, output_padding=extra, **shape)


def _branches(dice, net, x):
    total = x
    for _ in range(dice.randint(1, 2)):
        shape = {"kernel": dice.choice([2, 3, 5]), "dilation": dice.choice([1, 2, 5])}
        total = net.op("Add", total, net.conv(net.op("LeakyRelu", x), **shape))
    return total


def _block(dice, net, x):
    return BLOCKS[dice.choice(sorted(BLOCKS.keys() - BY_LENGTH - {"mask"}))](net, net.conv(x, 8))


def random_network(seed):
    """A function from a length to the model of that length."""

    def build(length):
        dice = random.Random(seed)
        net = Layers(dice.choice(["1d", "1d", "1xw", "hx1"]), seed=seed)
        x = net.conv(net.input(4, length), 8)
        for _ in range(dice.randint(1, 4)):
            x = dice.choice([_any_conv, _any_conv, _branches, _block])(dice, net, x)
        return finished(net, x)

    return build


def around(block, form="1d"):
    """The same for one block between two convolutions that pad, and whose biases are not zero."""

    def build(length):
        net = Layers(form)
        return finished(net, net.conv(block(net, net.conv(net.input(4, length), 8)), 4))

    return build


def finished(net, x):
    net.graph.node.add(op_type="Identity", input=[x], output=["y"])
    net.types["y"] = net.types[x]
    return net.model("y")


def reference(build, length):
    """The inputs and the output at that length. None if the original cannot take it."""
    try:
        model = build(length)
        feeds = feeds_for(model)
        [y] = run(model, feeds)
    except Exception:  # ONNX's and ONNX Runtime's errors share no narrower base
        return None
    return (feeds, y) if y.size and np.ptp(y) else None


def with_open_length(model, axis=2):
    for value in (*model.graph.input, *model.graph.output):
        dim = value.type.tensor_type.shape.dim[axis]
        if dim.dim_value > 1:
            dim.dim_param = f"length of {value.name}"
    return model

"""A block of each op family. Each takes a signal of 4, 8 or 12 channels, and gives a signal."""

import math


def _spelled_norm(net, x, axis):
    centred = net.op("Sub", x, net.mean(x, axis))
    variance = net.mean(net.op("Pow", centred, 2.0), axis)
    return net.op("Div", centred, net.op("Sqrt", net.op("Add", variance, 1e-3)))


def _channels_last(net, x, block):
    rank = len(net.shape(x))
    y = block(net.op("Transpose", x, perm=[0, *range(2, rank), 1]), net.channels(x))
    return net.op("Transpose", y, perm=[0, rank - 1, *range(1, rank - 1)])


def _pool(net, x, op, kernel, stride, pads, **attributes):
    padding = net.spatial(pads[0], 0) + net.spatial(pads[1], 0)
    shape = {"kernel_shape": net.spatial(kernel), "strides": net.spatial(stride)}
    return net.op(op, x, pads=padding, **shape, **attributes)


def _resize(net, x, factor, mode, placement, **attributes):
    scales = [1.0, 1.0, *net.spatial(float(factor), 1.0)]
    return net.op(
        "Resize", x, "", scales, mode=mode, coordinate_transformation_mode=placement, **attributes
    )


def gated(net, x):
    half = net.channels(x)
    left, right = net.op("Split", net.conv(x, 2 * half), [half, half], axis=1, outputs=2)
    return net.op("Mul", net.op("Tanh", left), net.op("Sigmoid", right))


def coupling(net, x):
    half = net.channels(x) // 2
    for _ in range(2):
        flipped = net.slice(x, 1, -1, -(2**62), -1)
        kept, moved = net.slice(flipped, 1, 0, half), net.slice(flipped, 1, half, 2 * half)
        x = net.op("Concat", kept, net.op("Sub", moved, net.conv(kept)), axis=1)
    return x


def snake(net, x):
    wave = net.op("Sin", net.op("Mul", net.by_channel(x), x))
    return net.op("Add", x, net.op("Mul", net.by_channel(x), net.op("Pow", wave, 2.0)))


def spelled_gelu(net, x):
    gate = net.op("Add", net.op("Erf", net.op("Div", x, math.sqrt(2))), 1.0)
    return net.op("Mul", net.op("Mul", x, gate), 0.5)


def spelled_norm_over_time(net, x):
    return _spelled_norm(net, x, net.time)


def adain(net, x):
    gain, bias = (net.input(net.channels(x), 1, net.shape(x)[0]) for _ in range(2))
    return net.op("Add", net.op("Mul", gain, spelled_norm_over_time(net, x)), bias)


def true_snake(net, x):
    """With AdaIN ahead of it, and the factors of a trained one: each the other's reciprocal."""
    x = adain(net, x)
    alpha = net.random.uniform(0.2, 2, size=[net.channels(x), *net.spatial(1)]).astype("f4")
    wave = net.op("Sin", net.op("Mul", alpha, x))
    return net.op("Add", x, net.op("Mul", 1 / alpha, net.op("Pow", wave, 2.0)))


def anti_aliased_snake(net, x):
    """At twice the rate, between two depthwise filters whose padding repeats the edges."""
    each = {"kernel": 12, "stride": 2, "groups": net.channels(x), "pads": (0, 0)}
    up = net.op("Mul", net.conv(net.pad(x, 5, 5, "edge"), output_padding=0, **each), 2.0)
    return net.conv(net.pad(snake(net, net.slice(up, net.time, 15, -15)), 5, 6, "edge"), **each)


def masked_fill(net, x):
    ends = net.random.random([1, *net.spatial(net.length(x))]) < 0.3
    return net.op("Where", ends, 0.5, x)


def convnext(net, x):
    def block(y, channels):
        y = net.op("LayerNormalization", y, net.gains(channels), net.normal(channels))
        y = net.op(
            "Add", net.op("MatMul", y, net.normal(channels, 16, fan_in=channels)), net.normal(16)
        )
        return net.op("MatMul", net.op("Gelu", y), net.normal(16, channels, fan_in=16))

    return net.op(
        "Add", x, _channels_last(net, net.conv(x, kernel=7, groups=net.channels(x)), block)
    )


def reshaped_group_norm(net, x, groups=2):
    grouped = net.op("Reshape", x, [0, groups, -1])
    norm = net.op("InstanceNormalization", grouped, net.gains(groups), net.normal(groups))
    return net.op("Reshape", norm, net.shape(x))


def unit_axes(net, x):
    if net.form != "1d":
        return net.op(
            "Unsqueeze", net.op("Relu", net.op("Squeeze", x, [5 - net.time])), [5 - net.time]
        )
    weight = net.normal(net.channels(x), net.channels(x), 1, 3, fan_in=12)
    return net.op("Squeeze", net.op("Conv", net.op("Unsqueeze", x, [2]), weight), [2])


def pixel_shuffle(net, x):
    batch, channels, length = net.shape(x)[0], net.channels(x), net.length(x)
    blocks = net.op("Reshape", net.conv(x, 3 * channels), [batch, channels, 3, length])
    samples = net.op("Transpose", blocks, perm=[0, 1, 3, 2])
    return net.op("Reshape", samples, [batch, channels, *net.spatial(3 * length)])


def _per_channel(net, x, count):
    return [net.gains(net.channels(x)) for _ in range(count)]


FAMILIES = {
    "grouped": lambda net, x: net.conv(x, 8, 5, groups=2, dilation=2),
    "depthwise strided": lambda net, x: net.conv(x, kernel=4, stride=2, groups=net.channels(x)),
    "depthwise transposed": lambda net, x: net.conv(
        x, kernel=5, stride=3, groups=net.channels(x), output_padding=1
    ),
    "transposed with gaps": lambda net, x: net.conv(
        x, kernel=2, stride=3, groups=2, pads=(0, 0), output_padding=0
    ),
    "causal": lambda net, x: net.conv(net.pad(x, 6, 0), dilation=3, pads=(0, 0)),
    "reflect": lambda net, x: net.conv(net.pad(x, 3, 2, "reflect"), kernel=6, pads=(0, 0)),
    "edge": lambda net, x: net.pad(x, 1, 4, "edge"),
    "edge filter": lambda net, x: net.conv(net.pad(x, 7, 2, "edge"), dilation=3, pads=(0, 0)),
    "pad with a value": lambda net, x: net.pad(x, 2, 1, "constant", 0.5),
    "negative pad": lambda net, x: net.pad(net.op("Relu", x), -3, 2),
    "crop": lambda net, x: net.op(
        "Add", net.slice(x, net.time, 2, -1), net.conv(x, kernel=4, pads=(0, 0))
    ),
    "every other sample": lambda net, x: net.slice(x, net.time, 1, 10**9, 2),
    "join along time": lambda net, x: net.op(
        "Concat", net.input(net.channels(x), 5, net.shape(x)[0]), x, axis=net.time
    ),
    "nearest": lambda net, x: _resize(net, x, 3, "nearest", "asymmetric", nearest_mode="floor"),
    "nearest centred": lambda net, x: _resize(net, x, 2, "nearest", "half_pixel"),
    "linear": lambda net, x: _resize(net, x, 4, "linear", "half_pixel"),
    "linear asymmetric": lambda net, x: _resize(net, x, 2, "linear", "asymmetric"),
    "average pool": lambda net, x: _pool(net, x, "AveragePool", 3, 2, (1, 1), count_include_pad=1),
    "max pool": lambda net, x: _pool(net, x, "MaxPool", 3, 2, (1, 0), ceil_mode=1),
    "edge average": lambda net, x: _pool(net, x, "AveragePool", 4, 3, (1, 1)),
    "pixel shuffle": pixel_shuffle,
    "empty pad": lambda net, x: net.op("Relu", net.pad(x, 0, 0, "reflect")),
    "long kernel": lambda net, x: net.conv(x, kernel=19, groups=2),
    "gated": gated,
    "coupling": coupling,
    "mask": lambda net, x: net.op("Mul", x, net.input(1, net.length(x))),
    "positions": lambda net, x: net.op("Add", x, net.normal(*net.shape(x)[1:])),
    "conditioning": lambda net, x: net.op("Add", x, net.input(net.channels(x), 1)),
    "squeeze and excite": lambda net, x: net.op("Mul", x, net.mean(x, net.time)),
    "sum over time": lambda net, x: net.op("Add", x, net.op("ReduceSum", x, [net.time])),
    "gelu": lambda net, x: net.op("Gelu", net.op("Neg", x)),
    "spelled gelu": spelled_gelu,
    "elu": lambda net, x: net.op("Elu", x, alpha=0.7),
    "prelu": lambda net, x: net.op("PRelu", x, net.by_channel(x)),
    "clip": lambda net, x: net.op("Clip", x, "", 0.5),
    "snake": snake,
    "true snake": true_snake,
    "anti-aliased snake": anti_aliased_snake,
    "masked fill": masked_fill,
    "constants": lambda net, x: net.op(
        "Relu", net.op("Div", net.op("Sub", net.by_channel(x), net.op("Abs", x)), 3.0)
    ),
    "batch norm": lambda net, x: net.op(
        "BatchNormalization", net.op("Relu", x), *_per_channel(net, x, 4)
    ),
    "instance norm": lambda net, x: net.op(
        "InstanceNormalization", x, *_per_channel(net, x, 2), epsilon=0.1
    ),
    "reshaped group norm": reshaped_group_norm,
    "spelled channel norm": lambda net, x: _spelled_norm(net, x, 1),
    "mean over channels": lambda net, x: net.op("Sub", x, net.mean(x, 1)),
    "softmax": lambda net, x: net.op("Softmax", x, axis=1),
    "adain": adain,
    "convnext": convnext,
    "unit axes": unit_axes,
}

"""A random small network for each row of the table of respellings.

Each takes a `Layers` and a `random.Random`, and gives the outputs. The key is the row's `what`,
with a word after a colon where one `what` has several networks.
"""

import math

import numpy as np
from onnx import TensorProto, helper


def tensor(net, *shape, element=TensorProto.FLOAT):
    value = helper.make_tensor_value_info(f"input{len(net.graph.input)}", element, shape)
    net.graph.input.append(value)
    net.types[value.name] = value.type
    return value.name


def _any_shape(dice, rank):
    return [dice.randint(1, 2), *(dice.randint(3, 12) for _ in range(rank - 1))]


def _stft(net, dice):
    length = dice.choice([16, 30, 64])
    x = tensor(net, dice.randint(1, 2), dice.randint(200, 400), 1)
    window = dice.choice([[np.hanning(length)], ["", np.int64(length)]])
    return net.op("STFT", x, np.int64(dice.randint(3, 20)), *window, onesided=dice.randint(0, 1))


def _stft_power(net, dice):
    x, kind = _stft(net, dice), dice.choice(["ReduceSumSquare", "ReduceL2", "ReduceSum"])
    x = net.op("Mul", x, x) if kind == "ReduceSum" else x
    return net.op(kind, x, [-1], keepdims=dice.randint(0, 1))


def _dft(net, dice):
    shape, parts = _any_shape(dice, dice.randint(2, 3)), dice.randint(1, 2)
    axis, inverse = dice.randrange(1, len(shape)), dice.randint(0, 1)
    length = dice.choice(["", np.int64(shape[axis] + dice.randint(-1, 4))])
    onesided = int(parts == 1 and not inverse and dice.random() < 0.5)
    x = tensor(net, *shape, parts)
    return net.op("DFT", x, length, np.int64(axis), inverse=inverse, onesided=onesided)


def _frames(dice):
    size = dice.randint(4, 24)
    return np.add.outer(np.arange(dice.randint(3, 20)) * dice.randint(1, size - 1), np.arange(size))


def _gathered_frames(net, dice):
    indices = _frames(dice) + dice.randint(0, 3)
    x = tensor(net, dice.randint(1, 2), int(indices.max()) + dice.randint(1, 30))
    return net.op("Gather", x, indices.T if dice.random() < 0.3 else indices, axis=1)


def _unfold(net, dice):
    x, taps = tensor(net, dice.randint(1, 2), 3, 9, 14), 1
    for axis in (2, 4):
        kernel, gap, step = dice.randint(1, 3), dice.randint(1, 2), dice.randint(1, 3)
        starts = np.arange(0, net.shape(x)[axis] - (kernel - 1) * gap, step)
        x = net.op("Gather", x, np.add.outer(np.arange(kernel) * gap, starts), axis=axis)
        taps *= kernel
    return net.op("Reshape", net.op("Transpose", x, perm=[0, 1, 2, 4, 3, 5]), [0, 3 * taps, -1])


def _col2im(net, dice):
    image, block, strides, pads, gaps, count = [], [], [], [], [], 1
    for is_flat in (dice.random() < 0.5, False):
        size, kernel = (1, 1) if is_flat else (dice.randint(12, 40), dice.randint(2, 5))
        stride, pad, gap = (
            dice.randint(1, 4),
            0 if is_flat else dice.randint(0, 1),
            dice.randint(1, 2),
        )
        count *= (size + 2 * pad - (kernel - 1) * gap - 1) // stride + 1
        for values, value in zip(
            (image, block, strides, pads, gaps), (size, kernel, stride, pad, gap), strict=True
        ):
            values.append(value)
    x = tensor(net, dice.randint(1, 2), dice.randint(1, 2) * math.prod(block), count)
    return net.op("Col2Im", x, image, block, strides=strides, pads=pads * 2, dilations=gaps)


def _scattered_frames(net, dice):
    indices, batch = _frames(dice).ravel(), dice.randint(1, 2)
    length, kind = int(indices.max()) + dice.randint(1, 9), dice.choice(["first", "last", "each"])
    order = -1 if kind == "first" else 1
    shape = [batch, length][::order]
    start = dice.choice([np.zeros(shape), None])
    start = tensor(net, *shape) if start is None else start
    updates = tensor(net, *[batch, len(indices)][::order])
    every = np.broadcast_to(indices, (batch, len(indices)))
    if kind == "each":
        return net.op("ScatterElements", start, every, updates, axis=1, reduction="add")
    rows = np.broadcast_to(np.arange(batch)[:, None], every.shape)
    places = indices[:, None] if kind == "first" else np.stack([rows, every], -1)
    return net.op("ScatterND", start, places, updates, reduction="add")


def _gelu(net, dice):
    def either_way(op, *operands):
        return net.op(op, *dice.sample(operands, 2))

    x = tensor(net, *_any_shape(dice, 3))
    scaled = net.op("Div", x, 2**0.5) if dice.random() < 0.5 else either_way("Mul", x, 0.5**0.5)
    first, second, third = dice.sample([x, either_way("Add", net.op("Erf", scaled), 1.0), 0.5], 3)
    return either_way("Mul", either_way("Mul", first, second), third)


def _conv_2d(net, dice, x, channels, *, op="Conv", strides=(1, 2, 3), gaps=(1, 1, 2)):
    inputs = net.channels(x)
    groups = dice.choice([1, 1, math.gcd(inputs, channels)])
    kernel = [dice.randint(1, 5) for _ in range(2)]
    window = {"strides": dice.choices(strides, k=2), "dilations": dice.choices(gaps, k=2)}
    window["pads"] = [dice.randrange(size) for size in kernel * 2]
    sides = (channels, inputs // groups)
    if op == "ConvTranspose":
        sides = (inputs, channels // groups)
        window["output_padding"] = [dice.randrange(stride) for stride in window["strides"]]
    weight = net.normal(*sides, *kernel, fan_in=inputs // groups * math.prod(kernel))
    return net.op(
        op, x, weight, *[net.normal(channels)] * dice.randint(0, 1), group=groups, **window
    )


def _transposed(net, dice, **window):
    x = tensor(net, 1, 18, dice.randint(9, 12), dice.randint(9, 20))
    return _conv_2d(net, dice, x, 24, op="ConvTranspose", **window)


def _thin_chain(net, dice):
    x = tensor(
        net, dice.randint(1, 2), dice.randint(1, 4), dice.randint(40, 60), dice.randint(50, 70)
    )
    outputs = []
    for _ in range(dice.randint(1, 3)):
        if dice.random() < 0.3:
            x = net.op("Pad", x, [0, 0, dice.randint(0, 2), 1, 0, 0, 0, dice.randint(0, 2)])
        is_small = min(net.shape(x)[2:]) < 36
        op = "ConvTranspose" if is_small else "Conv"
        x = _conv_2d(net, dice, x, dice.choice([1, 4, 6, 8]), op=op, strides=(1, 1, 2))
        gains = net.gains(net.channels(x), 1, 1)
        x = dice.choice(
            [
                lambda x: net.op("Sigmoid", x),
                lambda x, gains=gains: net.op("PRelu", x, gains),
                lambda x: net.op("Add", x, net.op("Relu", x)),
                lambda x: net.op("Mul", x, tensor(net, *net.shape(x))),
                lambda x: net.op(
                    "BatchNormalization", x, *(net.gains(net.channels(x)) for _ in range(4))
                ),
                lambda x: _conv_2d(
                    net, dice, net.op("Concat", net.op("Tanh", x), x, axis=1), 2, strides=[1]
                ),
                lambda x: (
                    net.op("Unsqueeze", net.op("Reshape", x, [-1, *net.shape(x)[2:]]), [1])
                    if net.channels(x) == 1
                    else x
                ),
            ]
        )(x)
        outputs += [x] * (dice.random() < 0.3)
    return list(dict.fromkeys([*outputs, x]))


def _clip(net, dice):
    x = tensor(net, *_any_shape(dice, 3))
    peak = net.op("ReduceMax", x, keepdims=0)
    floor, ceiling = net.op("Sub", peak, 3.0), net.op("Mul", peak, 0.5)
    return net.op(
        "Clip", x, *dice.choice([[floor], ["", ceiling], [floor, ceiling], [-1.0, ceiling]])
    )


def _recurrent(net, dice, op, x, **attributes):
    size, ways = dice.randint(2, 9), dice.randint(1, 2)
    rows, (_, batch, features) = {"RNN": 1, "GRU": 3, "LSTM": 4}[op] * size, net.shape(x)
    if "activations" in attributes:
        attributes["activations"] *= ways
    return net.op(
        op,
        x,
        net.normal(ways, rows, features, fan_in=features),
        net.normal(ways, rows, size, fan_in=2 * size),
        dice.choice(["", net.normal(ways, 2 * rows, fan_in=4)]),
        "",
        tensor(net, ways, batch, size) if dice.random() < 0.5 else "",
        outputs=2,
        hidden_size=size,
        direction="bidirectional" if ways == 2 else dice.choice(["forward", "reverse"]),
        **attributes,
    )


def _recurrent_layers(net, dice, op, **attributes):
    steps, batch, outputs = dice.randint(1, 6), dice.randint(1, 3), []
    for _ in range(dice.randint(1, 2)):
        sequence, last = _recurrent(net, dice, op, tensor(net, steps, batch, 5), **attributes)
        outputs += dice.choice([[sequence], [last], [sequence, last]])
    x = net.op("Reshape", net.op("Transpose", sequence, perm=[0, 2, 1, 3]), [steps, batch, -1])
    return [*outputs, _recurrent(net, dice, op, x, **attributes)[0]]


def _resize(net, dice):
    placement, rounding = dice.choice(
        [("asymmetric", "round_prefer_floor"), ("asymmetric", "ceil"), ("half_pixel", "floor")]
    )
    rank = dice.randint(3, 4)
    scales = [1.0, 1.0, *dice.choices([1.0, 0.5, 2.0], k=rank - 3), dice.choice([4.0, 8.0])]
    how = {"coordinate_transformation_mode": placement, "nearest_mode": rounding}
    return net.op("Resize", tensor(net, *_any_shape(dice, rank)), "", scales, **how)


def _pool(net, dice, op, axes, *, gaps=(1,), least_pad=0, **attributes):
    kernel = [dice.randint(2, 4) for _ in range(axes)]
    pads = [dice.randint(0, size - 1) for size in kernel * 2]
    pads[-1] = max(pads[-1], least_pad)
    window = {"strides": dice.choices([1, 2, 5], k=axes), "dilations": dice.choices(gaps, k=axes)}
    x = tensor(net, 1, 3, *(dice.randint(14, 30) for _ in range(axes)))
    return net.op(op, x, kernel_shape=kernel, pads=pads, **window, **attributes)


def _average(net, dice, axes, **window):
    return _pool(net, dice, "AveragePool", axes, count_include_pad=dice.randint(0, 1), **window)


def _lp_pool(net, dice):
    if dice.random() < 0.3:
        return net.op("GlobalLpPool", tensor(net, *_any_shape(dice, 3)), p=dice.randint(1, 2))
    return _pool(net, dice, "LpPool", dice.randint(1, 2), p=dice.randint(1, 2))


def _whole_max(net, dice):
    shape = _any_shape(dice, dice.randint(3, 4))
    if dice.random() < 0.5:
        return net.op("GlobalMaxPool", tensor(net, *shape))
    return net.op("MaxPool", tensor(net, *shape), kernel_shape=shape[2:])


def _formulas(net, dice):
    x = tensor(net, *_any_shape(dice, 3))
    within_one = net.op("Mul", net.op("Tanh", x), 0.95)
    return [
        *(net.op(op, x) for op in ("Softsign", "Sinh", "Cosh")),
        *(net.op(op, within_one) for op in ("Asin", "Acos", "Atanh")),
        net.op("Celu", x, alpha=dice.choice([1.0, 0.7])),
        net.op("Shrink", x, lambd=0.25, bias=0.25),
    ]


def _reductions(net, dice, ops):
    x = tensor(net, *_any_shape(dice, 3))
    near_one = net.op("Add", net.op("Mul", net.op("Tanh", x), 0.1), 1.0)
    axes, keep = dice.choice([[[-1]], [[1, 2]], [[1]], []]), dice.randint(0, 1)
    return [
        net.op(op, near_one if op in ("ReduceProd", "ReduceLogSum") else x, *axes, keepdims=keep)
        for op in ops
    ]


def _gemm(net, dice):
    flags = {"transA": dice.randint(0, 1), "transB": dice.randint(0, 1)}
    x = tensor(net, *[3, 7][:: -1 if flags["transA"] else 1])
    weight = net.normal(*[7, 5][:: -1 if flags["transB"] else 1])
    return net.op(
        "Gemm", x, weight, net.normal(5), alpha=0.5, beta=dice.choice([1.0, 2.0]), **flags
    )


def _einsum(net, dice):
    equation = dice.choice(
        ["bct,bcs->bts", "bct,cd->bdt", "bcft,bst->bscf", "ij,jk->ki", "bi, bj -> bij"]
    )
    sizes = {letter: dice.randint(2, 6) for letter in "bctsdfijk"}
    operands = equation.replace(" ", "").split("->")[0].split(",")
    return net.op("Einsum", *(tensor(net, *map(sizes.get, x)) for x in operands), equation=equation)


def _layer_norm(net, dice):
    shape = _any_shape(dice, 4)
    axis = dice.randint(1, 2)
    affine = [net.gains(*shape[axis:]) for _ in range(dice.randint(1, 2))]
    return net.op("LayerNormalization", tensor(net, *shape), *affine, axis=axis)


def _cumulative_sum(net, dice):
    reverse, exclusive = dice.choice([(0, 1), (1, 0), (1, 1)])
    x, axis = tensor(net, *_any_shape(dice, 3)), np.int64(dice.choice([1, -1]))
    return net.op("CumSum", x, axis, reverse=reverse, exclusive=exclusive)


def _pad(net, dice):
    x, mode = tensor(net, 1, 4, 20), dice.choice(["wrap", "reflect", "edge", "constant"])
    amounts = [dice.randint(1, 3), dice.randint(0, 3)]
    return net.op("Pad", x, amounts, 0.5 if mode == "constant" else "", [-1], mode=mode)


def _high_transpose(net, dice):
    shape = dice.sample([1, 1, 2, 3, 4, 5], 6)
    x = net.op("Reshape", tensor(net, 1, 120), shape)
    return net.op("Reshape", net.op("Transpose", x, perm=dice.sample(range(6), 6)), [1, 10, 12])


def _one_hot(net, dice):
    element = dice.choice([TensorProto.INT32, TensorProto.INT64])
    ids = net.op("Cast", net.op("Mul", tensor(net, 1, 40), 6.0), to=element)
    if element == TensorProto.INT64 and dice.random() < 0.5:
        rows = net.op("OneHot", ids, np.int64(7), [0.0, 1.0])
    else:
        listed = np.arange(7, dtype=helper.tensor_dtype_to_np_dtype(element)) - dice.randint(0, 2)
        rows = net.op("Cast", net.op("Equal", net.op("Unsqueeze", ids, [2]), listed), to=1)
    return net.op("MatMul", rows, net.normal(7, 5))


def _scattered(net, dice):
    shape, axis = [2, 3, 8, 5], dice.choice([0, 2])
    x = tensor(net, *shape)
    for _ in range(dice.randint(1, 3)):
        begin = dice.randrange(shape[axis])
        box = [
            *shape[:axis],
            dice.randint(1, min(shape[axis] - begin, shape[axis] - 1)),
            *shape[axis + 1 :],
        ]
        places = np.moveaxis(np.indices(box[: dice.randint(axis + 1, 4)]), 0, -1)
        places[..., axis] += begin
        x = net.op("ScatterND", x, places, tensor(net, *box))
    return x, axis


def _slice_of_scatter(net, dice):
    x, axis = _scattered(net, dice)
    return net.slice(x, axis, 1, dice.randint(2, 7))


def _gather(net, dice):
    x, axis = _scattered(net, dice) if dice.random() < 0.5 else (tensor(net, 2, 3, 8), 2)
    indices = dice.choice([np.int64(-1), np.int64(0), [1, 0, 1], [[0, 1]]])
    return net.op("Gather", x, indices, axis=axis)


def _waveform(net, dice):
    x = tensor(net, dice.randint(1, 2), dice.randint(100, 300))
    rest = net.op("Sub", net.slice(x, 1, 1, 10**9), net.op("Mul", 0.97, net.slice(x, -1, 0, -1)))
    x = net.op("Concat", net.slice(x, 1, 0, 1), rest, axis=1)
    x = net.op("Pad", x, [0, 3, 0, 2], mode=dice.choice(["constant", "reflect"]))
    y = net.conv(
        net.conv(net.op("Unsqueeze", x, [1]), 8, 16, stride=4), 1, 8, stride=4, output_padding=0
    )
    y = net.op("Squeeze", y, [1])
    return [net.op("Tanh", net.op("Div", y, net.gains(net.shape(y)[1]))), rest][
        : dice.randint(1, 2)
    ]


def _integer_weights(net, dice):
    def weight(*shape, axis):
        stored = net.random.integers(-127, 128, shape).astype(np.int8)
        return net.op(
            "DequantizeLinear", stored, net.random.uniform(1e-3, 2e-3, shape[axis]), axis=axis
        )

    x = net.op("Conv", tensor(net, 1, 8, dice.randint(20, 99)), weight(6, 8, 3, axis=0))
    return net.op("MatMul", net.op("Transpose", x, perm=[0, 2, 1]), weight(6, 4, axis=1))


def _qlinear_conv(net, dice):
    grid = 0.05, np.uint8(128)
    x = net.op("QuantizeLinear", tensor(net, 1, 8, dice.randint(20, 99)), *grid)
    weight = net.random.integers(0, 256, (6, 8, 3)).astype(np.uint8)
    return net.op(
        "DequantizeLinear",
        net.op("QLinearConv", x, *grid, weight, 2e-3, np.uint8(128), *grid),
        *grid,
    )


def _gated_tanh(net, dice):
    def rounded(x):
        grid = 2.0**-12, np.uint16(32768)
        return net.op("DequantizeLinear", net.op("QuantizeLinear", x, *grid), *grid)

    net.opset = 21  # The first with 16-bit Q and DQ.
    x, weight = rounded(tensor(net, 1, 8, 16)), net.random.integers(-99, 99, (8, 8, 1), np.int8)
    a = rounded(net.op("Conv", x, net.op("DequantizeLinear", weight, 4e-3)))
    return rounded(net.op("Mul", *dice.sample([rounded(net.op("Tanh", a)), x], 2)))


def _broadcast_ahead_of_norm(net, dice):
    shape = [dice.randint(2, 3), dice.randint(2, 20), dice.randint(8, 40)]
    plane = dice.choice([shape[1:], [1, *shape[1:]]])
    operands = [
        tensor(net, *shape),
        net.gains(*plane) if dice.random() < 0.5 else tensor(net, *plane),
    ]
    x = net.op(dice.choice(["Add", "Mul"]), *dice.sample(operands, 2))
    return net.op("LayerNormalization", x, net.gains(shape[-1]))


def _plain(op, *constants, rank=3, **attributes):
    return lambda net, dice: net.op(
        op, tensor(net, *_any_shape(dice, rank)), *constants, **attributes
    )


RESPELLINGS = {
    "written as a Conv between Q and DQ": _qlinear_conv,
    "its integer weights are stored as floats": _integer_weights,
    "written as a convolution: STFT": _stft,
    "written, with its STFT, as two convolutions": _stft_power,
    "written as a 1x1 convolution": _dft,
    "its frames are cut by a convolution": _gathered_frames,
    "written, with the Unfold that it ends, as a convolution": _unfold,
    "written as a transposed convolution": _col2im,
    "its frames are added by a transposed convolution": _scattered_frames,
    "written, with the Erf ahead of it, as one Gelu": _gelu,
    "written as a plain convolution": lambda net, dice: _transposed(net, dice, strides=[1]),
    "its dilation is written as zeros in the kernel": lambda net, dice: _transposed(
        net, dice, strides=[2, 3], gaps=[2, 3]
    ),
    "written as a Max and a Min": _clip,
    "written without naming its default activations": lambda net, dice: _recurrent(
        net, dice, "LSTM", tensor(net, 3, 1, 5), activations=["Sigmoid", "Tanh", "Tanh"]
    ),
    "written with another rounding, and shifted": _resize,
    "written as a maximum of shifted copies": lambda net, dice: _pool(
        net, dice, "MaxPool", dice.randint(1, 2), gaps=[2, 3]
    ),
    "written as a sum of powers": _lp_pool,
    "written by its formula": _formulas,
    "written by its definition": lambda net, dice: _reductions(
        net, dice, ["ReduceSumSquare", "ReduceL1", "ReduceLogSum", "ReduceProd"]
    ),
    "written with a float exponent": lambda net, dice: _plain("Pow", np.int64(dice.choice([2, 4])))(
        net, dice
    ),
    "written as a MatMul and its factors": _gemm,
    "written as a MatMul": _einsum,
    "its axes are merged into one": _layer_norm,
    "written as a Where": lambda net, dice: _plain(
        "Trilu", np.int64(dice.randint(-1, 1)), upper=dice.randint(0, 1)
    )(net, dice),
    "written as a plain running sum": _cumulative_sum,
    "written as plain Pads, Slices and Concats": _pad,
    "its Transpose is written with fewer axes": _high_transpose,
    "reads a copy of its Tanh": _gated_tanh,
    "its operand is repeated beforehand": _broadcast_ahead_of_norm,
    "written as a convolution: AveragePool": lambda net, dice: _average(net, dice, 1, least_pad=1),
    "written as a depthwise convolution": lambda net, dice: _average(
        net, dice, 2, least_pad=1, gaps=[1, 2]
    ),
    "written as a ReduceMax": _whole_max,
    "written as a ReduceMean": _plain("GlobalAveragePool"),
    "written as a ReduceMax of the negated values": lambda net, dice: _reductions(
        net, dice, ["ReduceMin"]
    ),
    "written, with the one-hot ahead of it, as a Gather": _one_hot,
    "written as Slices": _gather,
    "written as a Concat": lambda net, dice: _scattered(net, dice)[0],
    "reads from ahead of a ScatterND": _slice_of_scatter,
    "unrolled, in one cell with the layers and directions beside it": lambda net, dice: (
        _recurrent_layers(net, dice, "GRU", linear_before_reset=dice.randint(0, 1))
    ),
    "unrolled": lambda net, dice: _recurrent_layers(net, dice, "RNN"),
    "its waveform gets a channel axis, to join a region": _waveform,
    "neighbouring bins are moved into the channels of its chain": _thin_chain,
}


def network_of(net, dice, name):
    outputs = RESPELLINGS[name](net, dice)
    return net.model(*[outputs] if isinstance(outputs, str) else outputs)

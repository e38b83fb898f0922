"""Random networks of the op families that wavefold plans for, to fit the cost model to."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import onnx

from wavefold.networks import Network

WIDTHS = (16, 32, 32, 32, 48, 64, 64, 64, 96, 128, 128, 128, 192, 256, 256, 384, 512, 768)
ACTIVATIONS = ["LeakyRelu"] * 9 + ["Gelu"] * 3 + ["snake"] * 2
ACTIVATIONS += ["Tanh", "Elu", "gate", "wavenet", "norm", "conditioned", "flip"]


@dataclass(frozen=True)
class Stage:
    """Layers of one kind at one rate."""

    channels: int
    length: int
    activation: str
    kernels: list[tuple[int, int]]  # (kernel size, dilation) of each layer
    groups: int
    is_residual: bool

    @property
    def macs(self) -> int:
        """The stage's MACs, counting a kernel of 4 for the resampling layer ahead of it."""
        taps = 4 + sum(math.ceil(kernel / self.groups) for kernel, _ in self.kernels)
        return max(self.channels, 64) * self.channels * self.length * taps


def _stage(dice: random.Random, channels: int, length: int) -> Stage:
    kernel = dice.choice([1, 3, 3, 3, 5, 5, 7, 7, 9, 11])
    groups = dice.choices([1, channels, 4, 16], [80, 10, 5, 5])[0]
    if dice.random() < (0.05 if groups == 1 else 0.5):
        kernel = dice.choice([15, 31, 41, 63, 127])
    dilations = [1] if kernel == 1 or kernel > 11 or dice.random() < 0.4 else [1, 1, 2, 3, 5, 9, 12]
    kernels = [(kernel, dice.choice(dilations)) for _ in range(dice.choice([0, 1, 2, 3, 4, 6]))]
    return Stage(
        channels,
        length,
        dice.choice(ACTIVATIONS),
        kernels,
        groups,
        is_residual=dice.random() < 0.65,
    )


def _stages(dice: random.Random, elements: float) -> list[Stage]:
    """Random stages, from the longest, which has about `elements`, to the shortest."""
    factors = [dice.choice([2, 2, 3, 4, 4, 5, 8]) for _ in range(dice.choice([0, 0, 1, 1, 2]))]
    channels = dice.choice(WIDTHS)
    unit = math.prod(factors) * dice.choice([1, 8, 32, 64, 64])
    stages = [_stage(dice, channels, math.ceil(elements / channels / unit) * unit)]
    for factor in factors:
        channels = min(channels * dice.choice([1, 2, 2]), max(WIDTHS))
        stages.append(_stage(dice, channels, stages[-1].length // factor))
    return stages


def _activate(network: Network, x: str, stage: Stage) -> str:
    values = np.linspace(0.5, 2, stage.channels, dtype=np.float32)
    op, constant = network.op, network.constant

    def normed() -> str:
        return op("InstanceNormalization", x, constant(values), constant(values))

    def snake() -> str:
        gains = network.along_channels(values)
        wave = op("Sin", op("Mul", x, constant(gains)))
        return op("Add", x, op("Mul", op("Mul", wave, wave), constant(1 / gains)))

    def conditioned() -> str:
        scaled = op("Mul", normed(), network.vector(stage.channels))
        return op("Add", scaled, network.vector(stage.channels))

    def flip() -> str:
        return op("Slice", x, *(constant(np.array([n])) for n in (-1, -stage.channels - 1, 1, -1)))

    def wavenet() -> str:
        both, size = network.conv(x, 2 * stage.channels, 1), stage.channels
        signal, gate = (
            op("Slice", both, *(constant(np.array([n])) for n in (start, start + size, 1)))
            for start in (0, size)
        )
        return op("Add", x, op("Mul", op("Tanh", signal), op("Sigmoid", gate)))

    blocks: dict[str, Callable[[], str]] = {
        "norm": lambda: network.leaky_relu(normed()),
        "gate": lambda: op("Mul", op("Tanh", x), op("Sigmoid", network.conv(x, stage.channels, 1))),
        "snake": snake,
        "wavenet": wavenet,
        "conditioned": conditioned,
        "flip": flip,
    }
    return blocks[stage.activation]() if stage.activation in blocks else op(stage.activation, x)


def _add_layers(network: Network, x: str, stage: Stage) -> str:
    for kernel, dilation in stage.kernels:
        active = _activate(network, x, stage)
        y = network.conv(active, stage.channels, kernel, dilation, groups=stage.groups)
        x = network.op("Add", y, x) if stage.is_residual else y
    return _activate(network, x, stage)


def synthetic_network(
    dice: random.Random, form: str, elements: float, most_macs: float
) -> onnx.ModelProto:
    """Up to three stages, which rise in rate as a decoder's do or fall as an encoder's."""
    stages = _stages(dice, elements)
    while sum(stage.macs for stage in stages) > most_macs or stages[-1].length < 16:
        stages = _stages(dice, elements)
    if dice.random() < 0.65:
        stages.reverse()
    first = stages[0]
    network = Network(form, dice.choice([1, 24, 40, 80, first.channels]), first.length)
    x = _add_layers(network, network.conv("x", first.channels, dice.choice([1, 3, 7])), first)
    for before, stage in pairwise(stages):
        if stage.length > before.length:
            factor = stage.length // before.length
            pad = (factor + 1) // 2
            x = network.conv_transpose(x, stage.channels, factor + 2 * pad, factor, pad)
        else:
            factor = before.length // stage.length
            x = network.conv(x, stage.channels, factor // 2 * 2 + 1, stride=factor)
        x = _add_layers(network, x, stage)
    if dice.random() < 0.65:
        x = network.conv(x, dice.choice([1, 1, 2, 16, 32]), dice.choice([3, 7]))
    return network.model(x, opset=20)

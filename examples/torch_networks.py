"""The networks of docs/orientation.md, and a Piper generator, as PyTorch modules."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Literal, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

# Where time runs: (N, C, T), (N, C, 1, T) or (N, C, T, 1).
Form = Literal["1d", "1xw", "hx1"]


def _axes(form: Form, along_time: int, across: int = 1) -> Any:
    return {"1d": (along_time,), "1xw": (across, along_time), "hx1": (along_time, across)}[form]


def _initialised(conv: Any) -> nn.Module:
    """Draw weights that keep the signal's level. With PyTorch's default, the signal fades."""
    taps = conv.in_channels * math.prod(conv.kernel_size) / math.prod(conv.stride)
    nn.init.normal_(conv.weight, std=taps**-0.5)
    return cast("nn.Module", conv)


def _conv(form: Form, inputs: int, outputs: int, kernel: int) -> nn.Module:
    kind = nn.Conv1d if form == "1d" else nn.Conv2d
    return _initialised(kind(inputs, outputs, _axes(form, kernel), 1, _axes(form, kernel // 2, 0)))


def signal(form: Form, channels: int, length: int) -> Tensor:
    """Return noise in the shape that a network of this form takes."""
    return torch.randn(1, channels, *_axes(form, length))


class ShortChain(nn.Sequential):
    """Eight wide convs. It takes 64 channels, and the report's input has 200 samples."""

    def __init__(self, form: Form) -> None:
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise([64, 128, 256, 512, 1024, 512, 256, 128, 64]):
            layers += [_conv(form, inputs, outputs, 5), nn.LeakyReLU(0.1)]
        super().__init__(*layers[:-1])


class LargeConv2d5x1Sequential(ShortChain):
    """Reported to be twice as fast as LargeConv2d1x5Sequential."""

    def __init__(self) -> None:
        super().__init__("hx1")


class LargeConv2d1x5Sequential(ShortChain):
    """The same network with time along the width."""

    def __init__(self) -> None:
        super().__init__("1xw")


class Residual(nn.Sequential):
    """Adds the block's input to the output of its layers."""

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = super().forward(x)  # type: ignore[no-untyped-call]
        return y + x


class LongStage(nn.Module):
    """One upsampling stage of HiFi-GAN, reported to be 20 times as fast in 1xw as in hx1.

    It takes 256 channels, and the report's input has 12,800 samples.
    """

    def __init__(self, form: Form) -> None:
        super().__init__()
        kind = nn.ConvTranspose1d if form == "1d" else nn.ConvTranspose2d
        self.up = _initialised(kind(256, 128, _axes(form, 7), _axes(form, 3), _axes(form, 2, 0)))

        def block(kernel: int) -> Residual:
            first, second = (_conv(form, 128, 128, kernel) for _ in range(2))
            return Residual(nn.LeakyReLU(0.1), first, nn.LeakyReLU(0.1), second)

        self.branches = nn.ModuleList(
            nn.Sequential(block(kernel), block(kernel), block(kernel)) for kernel in (3, 7, 11)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.up(x)
        first, second, third = (branch(x) / 3 for branch in self.branches)
        return torch.tanh(functional.leaky_relu(first + second + third, 0.1))


class PiperGenerator(nn.Module):
    """The decoder of a medium Piper voice: 192 channels in, and 256 samples out for each frame."""

    def __init__(self, normed: Callable[[nn.Module], nn.Module] = weight_norm) -> None:
        super().__init__()

        def block(channels: int, kernel: int, dilation: int) -> Residual:
            conv = nn.Conv1d(channels, channels, kernel, dilation=dilation, padding="same")
            return Residual(nn.LeakyReLU(0.1), normed(_initialised(conv)))

        self.conv_pre = _conv("1d", 192, 256, 7)
        self.ups, self.resblocks = nn.ModuleList(), nn.ModuleList()
        for channels, stride in ((128, 8), (64, 8), (32, 4)):
            up = nn.ConvTranspose1d(2 * channels, channels, 2 * stride, stride, stride // 2)
            self.ups.append(normed(_initialised(up)))
            for kernel, dilations in ((3, (1, 2)), (5, (2, 6)), (7, (3, 12))):
                self.resblocks.append(
                    nn.Sequential(*(block(channels, kernel, d) for d in dilations))
                )
        self.conv_post = nn.Conv1d(32, 1, 7, padding=3, bias=False)

    def forward(self, latents: Tensor) -> Tensor:
        x = self.conv_pre(latents)
        for stage, up in enumerate(self.ups):
            x = up(functional.leaky_relu(x, 0.1))
            first, second, third = (self.resblocks[3 * stage + i](x) for i in range(3))
            x = (first + second + third) / 3
        return torch.tanh(self.conv_post(functional.leaky_relu(x)))

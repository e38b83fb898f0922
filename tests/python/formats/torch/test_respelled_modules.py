"""Respellings reach PyTorch modules too."""

import pytest
import torch
from modules import Lambda, assert_same, randomised
from torch import nn
from torch.nn import functional

import wavefold.torch
from wavefold import _core
from wavefold.formats.torch.ir.network import from_core, to_core
from wavefold.formats.torch.program import capture
from wavefold.formats.torch.reader import translate
from wavefold.formats.torch.writer import write


def thin_convs():
    return nn.Sequential(
        nn.Conv2d(2, 8, (3, 5), (1, 2), (1, 2)),
        nn.BatchNorm2d(8),
        nn.PReLU(8),
        nn.ConvTranspose2d(8, 1, (2, 5), (1, 2), (0, 1)),
        nn.Sigmoid(),
    )


def pre_emphasis(module, x):
    x = torch.cat([x[:, :1], x[:, 1:] - 0.97 * x[:, :-1]], 1)
    return module.conv(x.unsqueeze(1))


CASES = {
    "transposed convolution": (lambda: nn.Fold((1, 208), (1, 16), stride=(1, 8)), (1, 16, 25)),
    "Unfold": (lambda: nn.Unfold((1, 3), padding=(0, 1)), (1, 8, 1, 33)),
    "frames are cut": (lambda: Lambda(lambda _, x: x.unfold(-1, 32, 10)), (1, 400)),
    "neighbouring bins": (thin_convs, (1, 2, 40, 67)),
    "plain convolution": (
        lambda: nn.ConvTranspose2d(20, 20, 3, padding=(3, 1), dilation=(2, 1)),
        (1, 20, 9, 12),
    ),
    "ReduceMax": (lambda: Lambda(lambda _, x: functional.max_pool1d(x, 300)), (1, 8, 300)),
    "channel axis": (lambda: Lambda(pre_emphasis, conv=nn.Conv1d(1, 8, 16, 4)), (1, 400)),
    "one Gelu": (lambda: Lambda(lambda _, x: x * (0.5 * (1 + torch.erf(x / 2**0.5)))), (1, 8, 30)),
}


@pytest.mark.parametrize("what", CASES)
def test_a_respelled_module_is_exact(what):
    torch.manual_seed(0)
    build, shape = CASES[what]
    model, x = randomised(build()), torch.randn(shape)
    program = capture(model, (x,))
    translation, fired = translate(program.graph), False
    for seed in range(3):
        graph = to_core(translation.network)
        forced = _core.force_random_plan(
            graph, seed, False, _core.Precision.fp16, tries_every_row=True
        )
        fired |= any(what in each.what for each in forced.respelled)
        result = write(translation, from_core(forced.graph), program.inputs).module()
        assert_same(result(x), model(x).detach())
    assert fired


def test_a_power_spectrum_is_kept_within_fp16():
    torch.manual_seed(0)
    model = Lambda(lambda m, x: (m.conv(x).pow(2) + 1e3).log(), conv=nn.Conv1d(1, 8, 16, 8)).eval()
    x = 8000 * torch.randn(1, 1, 400)
    faster = wavefold.torch.optimize(model, (x,), effort="fast")
    expected = model(x).detach()
    assert_same(faster(x), expected)
    assert model.half()(x.half()).isinf().any()
    assert (faster.half()(x.half()) - expected).abs().max() < 0.1

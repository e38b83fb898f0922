"""A stream from PyTorch, through to a .pte."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim, export
from torch.nn import functional

import wavefold
from onnx_samples import assert_close


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.ConvTranspose1d(16, 32, 8, 4, 2)
        self.conv = nn.Conv1d(32, 32, 5, padding=6, dilation=3, padding_mode="zeros")
        self.post = nn.Conv1d(32, 1, 3, padding=1, padding_mode="reflect")

    def forward(self, frames):
        x = self.up(frames)
        return self.post(x + self.conv(nn.functional.leaky_relu(x)))


def test_a_module_streams_at_any_length():
    torch.manual_seed(0)
    model = Decoder().eval()
    module = wavefold.torch.stream(model, (torch.randn(1, 16, 40),), step=8, effort="fast")
    stream = wavefold.Stream(module)
    for length in (3, 29):
        x = torch.randn(1, 16, length)
        parts = [*stream.push({"frames": x.numpy()}).values(), *stream.flush().values()]
        assert_close(np.concatenate(parts, 2), model(x).detach().numpy())
    assert torch.export.export(module, module.meta["example_inputs"])


def test_a_norm_over_time_is_refused_by_its_module_path():
    model = nn.Sequential(nn.Conv1d(4, 4, 3), nn.InstanceNorm1d(4)).eval()
    with pytest.raises(wavefold.InputError, match="'1' cannot stream: it is a norm over time"):
        wavefold.torch.stream(model, (torch.randn(1, 4, 40),), step=8, effort="fast")


class Step(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def around(function, stride=1):
    """Its layer '1' is the function."""
    torch.manual_seed(0)
    last = nn.Conv1d(4, 4, stride, stride)
    return nn.Sequential(nn.Conv1d(4, 4, 3, padding=1), Step(function), last).eval()


def streamed(model, *examples):
    examples = examples or (torch.randn(1, 4, 40),)
    return wavefold.torch.stream(model, examples, step=8, effort="fast")


def exact_lengths(module, model, lengths):
    """Those at which the stream agrees to end. At each, it must give what the model does."""
    ended = []
    for length in lengths:
        stream, x = wavefold.Stream(module), torch.randn(1, 4, length)
        first = stream.push({"input_1": x.numpy()})["output"]
        try:
            rest = stream.flush()["output"]
        except wavefold.InputError:
            continue
        assert_close(np.concatenate([first, rest], 2), model(x).detach().numpy())
        ended.append(length)
    return ended


def to_whole_hops(x):
    frames = (x.shape[-1] - 4) / 4 + 1
    return functional.pad(x, (0, math.ceil(frames) * 4 - x.shape[-1]))


def reflected(x):
    """As EnCodec does, it first lengthens a signal that is too short to reflect."""
    if x.shape[-1] <= 6:
        return functional.pad(functional.pad(x, (0, 7)), (6, 0), "reflect")[..., :-7]
    return functional.pad(x, (6, 0), "reflect")


def padded_if_needed(x):
    return functional.pad(x, (0, 4 - x.shape[-1] % 4)) if x.shape[-1] % 4 else x


LENGTHS = [1, 4, 6, 7, 12, 41, 100]
ON_HOPS = [4, 12, 100]
STREAMS = {
    "ceil": (to_whole_hops, 4, ON_HOPS),
    "modulo": (lambda x: functional.pad(x, (0, -x.shape[-1] % 4)), 4, ON_HOPS),
    "branch on the hop": (padded_if_needed, 4, ON_HOPS),
    "crop to the length": (lambda x: functional.pad(x, (2, 2))[..., : x.size(2)], 1, LENGTHS),
    "crop from the end": (lambda x: functional.pad(x, (2, 2))[..., :-2], 1, LENGTHS),
    "view": (lambda x: x.view(x.size(0), 4, 1, x.size(2)).relu().flatten(2), 1, LENGTHS),
    "int": (lambda x: x.relu().view(1, 4, int(x.shape[-1])), 1, LENGTHS),
    "scale": (lambda x: functional.interpolate(x, scale_factor=3), 1, LENGTHS),
    "size": (lambda x: functional.interpolate(x, 2 * x.shape[-1], mode="linear"), 1, LENGTHS),
    "ones": (lambda x: x * torch.ones(1, 1, x.shape[-1]), 1, LENGTHS),
    "max pool": (nn.MaxPool1d(4), 1, LENGTHS[1:]),
    "ceil mode": (nn.AvgPool1d(4, ceil_mode=True), 1, ON_HOPS),
    "short signals": (reflected, 1, LENGTHS[3:]),
    "one sample": (lambda x: -x if x.shape[-1] == 1 else x, 1, LENGTHS[1:]),
    "threshold below": (lambda x: x if x.shape[-1] > 20 else -x, 1, LENGTHS[5:]),
}


@pytest.mark.parametrize("case", STREAMS)
def test_a_stream_is_exact_wherever_it_agrees_to_end(case):
    function, stride, expected = STREAMS[case]
    model = around(function, stride)
    module = streamed(model)
    assert module.meta["wavefold"].stream.check.passed
    assert exact_lengths(module, model, LENGTHS) == expected


REFUSED = {
    "scale": lambda x: x / x.shape[-1] ** 0.5,
    "crop": lambda x: x[..., :3000],
    "min": lambda x: x[..., : min(x.shape[-1], 3000)],
    "mask": lambda x: x * (torch.arange(x.shape[-1]) < 3000),
    "several hops": lambda x: functional.pad(x, (0, -x.shape[-1] % 4)),
    "branch": lambda x: -x if x.shape[-1] > 1000 else x,
    "far branch": lambda x: -x if x.shape[-1] > 10**8 else x,
    "one length": lambda x: -x if x.shape[-1] == 17 else x,
    "only this length": lambda x: x if x.shape[-1] == 40 else -x,
    "numpy": lambda x: x * float(np.sqrt(int(x.shape[-1]))),
    "size": lambda x: functional.interpolate(x, 80),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_layer_that_follows_the_length_is_refused(case):
    with pytest.raises(wavefold.InputError, match=r"^'1' cannot stream: [^\n]*$"):
        streamed(around(REFUSED[case]))


def test_signals_at_two_rates_stream():
    class Conditioned(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.conv = nn.ConvTranspose1d(4, 4, 8, 4), nn.Conv1d(4, 4, 3, padding=1)

        def forward(self, frames, samples):
            return self.conv(self.up(frames)[..., : samples.shape[-1]] + samples)

    model = Conditioned().eval()
    stream = wavefold.Stream(streamed(model, torch.randn(1, 4, 10), torch.randn(1, 4, 40)))
    frames, samples = torch.randn(1, 4, 23), torch.randn(1, 4, 92)
    first = stream.push({"frames": frames.numpy(), "samples": samples.numpy()})
    whole = np.concatenate([first["output"], stream.flush()["output"]], 2)
    assert_close(whole, model(frames, samples).detach().numpy())


def test_a_program_of_one_length_is_not_a_pass():
    model = around(torch.relu)
    with pytest.warns(UserWarning, match="only one length"):
        module = streamed(export(model, (torch.randn(1, 4, 40),)))
    assert module.meta["wavefold"].stream.check.verdict == "inconclusive"
    assert exact_lengths(module, model, LENGTHS) == LENGTHS


def saved_with(model, time, folder):
    program = export(model, (torch.randn(1, 4, 40),), dynamic_shapes=({2: time},))
    torch.export.save(program, folder / "model.pt2")
    return torch.export.load(folder / "model.pt2")


def test_a_dynamic_program_streams_from_its_least_length(tmp_path):
    model = around(lambda x: x if x.shape[-1] >= 7 else -x)
    program = saved_with(model, Dim("time", min=7, max=64), tmp_path)
    module = wavefold.torch.stream(program, step=8, effort="fast")
    assert module.meta["wavefold"].stream.check.passed
    assert exact_lengths(module, model, LENGTHS) == LENGTHS[3:]


def test_a_dynamic_program_is_held_to_its_guards(tmp_path):
    program = saved_with(around(REFUSED["branch"]), Dim.AUTO, tmp_path)
    with pytest.raises(wavefold.InputError, match="changes with the signal's length"):
        streamed(program)


def test_values_beyond_fp16_are_refused():
    with pytest.raises(wavefold.InputError, match="'1' would be wrong on the chip"):
        streamed(around(lambda x: (x * 1000) ** 2))


@pytest.mark.qualcomm
def test_the_command_writes_a_pte_and_its_metadata(cli):
    torch.export.save(torch.export.export(Decoder().eval(), (torch.randn(1, 16, 64),)), "model.pt2")
    ran = cli("stream", "model.pt2", "-o", "live.pte", "--step", 32, "--effort", "fast")
    assert ran.code == 0, ran.err
    assert "1 QNN delegate, with no op on the CPU" in ran.out
    assert json.loads(Path("live.pte.json").read_text())["signature"]["inputs"][0] == "frames"

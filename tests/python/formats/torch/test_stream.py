"""A stream from PyTorch, through to a .pte."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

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


@pytest.mark.qualcomm
def test_the_command_writes_a_pte_and_its_metadata(cli):
    torch.export.save(torch.export.export(Decoder().eval(), (torch.randn(1, 16, 64),)), "model.pt2")
    ran = cli("stream", "model.pt2", "-o", "live.pte", "--step", 32, "--effort", "fast")
    assert ran.code == 0, ran.err
    assert "1 QNN delegate, with no op on the CPU" in ran.out
    assert json.loads(Path("live.pte.json").read_text())["signature"]["inputs"][0] == "frames"

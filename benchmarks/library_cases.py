"""Whole models from the transformers library, exported to ONNX at a fixed length.

The two speech encoders have their published weights. The other models have seeded random weights.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils import parametrize
from transformers.models.dac.modeling_dac import DacDecoder
from transformers.models.encodec.modeling_encodec import EncodecDecoder, EncodecLSTM
from transformers.models.qwen2_5_omni import configuration_qwen2_5_omni as omni_configs
from transformers.models.qwen2_5_omni import modeling_qwen2_5_omni as omni


class _FirstOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Any:
        return self.model(x)[0]


def _published(kind: Any, name: str) -> Any:
    return kind.from_pretrained(name, attn_implementation="eager", use_kernels=False)


@torch.no_grad()
def _levelled(model: nn.Module, x: Tensor) -> nn.Module:
    """Give each layer random weights whose output has a deviation of 0.5, as fp16 needs."""

    def level(layer: Any, _: object, y: Tensor) -> Tensor:
        factor = 0.5 / y.std()
        for parameter in layer.parameters():
            parameter.mul_(factor)
        return y * factor

    hooks = []
    for layer in list(model.eval().modules()):
        if parametrize.is_parametrized(layer, "weight"):
            parametrize.remove_parametrizations(layer, "weight")
        if isinstance(layer, nn.Conv1d | nn.ConvTranspose1d | nn.Linear):
            layer.reset_parameters()
            hooks.append(layer.register_forward_hook(level))
        else:  # Perturb the parameters, since a gain of exactly 1 would be optimized away.
            for parameter in layer.parameters(recurse=False):
                parameter.add_(torch.randn_like(parameter), alpha=0.1)
    model(x)
    for hook in hooks:
        hook.remove()
    return model


def _encodec_decoder() -> nn.Module:
    """EnCodec's decoder without its LSTM, and with paddings as plain ints for torch.export."""
    model = EncodecDecoder(transformers.EncodecConfig())
    model.layers = nn.ModuleList(each for each in model.layers if not isinstance(each, EncodecLSTM))
    for layer in model.modules():
        if "padding_total" in layer._buffers:
            fixed = int(layer._buffers.pop("padding_total") or 0)
            vars(layer).update(padding_total=fixed, _get_extra_padding_for_conv1d=lambda _: 0)
    decoder: nn.Module = model
    return decoder


def _export(
    build: Callable[[], nn.Module], shape: list[int], is_random: bool, path: Path, **options: Any
) -> None:
    torch.manual_seed(0)
    x = torch.randn(shape)
    model = _levelled(build(), x) if is_random else _FirstOutput(build()).eval()
    names: dict[str, Any] = {"input_names": ["x"], "output_names": ["y"]}
    torch.onnx.export(model, (x,), path, external_data=False, verbose=False, **names, **options)


_PUBLISHED: dict[str, tuple[Callable[[], nn.Module], list[int]]] = {
    "wav2vec2_2s": (
        lambda: _published(transformers.Wav2Vec2ForCTC, "facebook/wav2vec2-base-960h"),
        [1, 32000],
    ),
    "whisper_tiny_encoder": (
        lambda: _published(transformers.WhisperModel, "openai/whisper-tiny").encoder,
        [1, 80, 3000],
    ),
}
_RANDOM: dict[str, tuple[Callable[[], nn.Module], list[int]]] = {
    "bigvgan": (
        lambda: omni.Qwen2_5OmniToken2WavBigVGANModel(
            omni_configs.Qwen2_5OmniBigVGANConfig(upsample_initial_channel=512)
        ),
        [1, 80, 50],
    ),
    "dac_decoder": (lambda: DacDecoder(transformers.DacConfig()), [1, 1024, 16]),
    "speecht5_hifigan": (
        lambda: transformers.SpeechT5HifiGan(transformers.SpeechT5HifiGanConfig()),
        [1, 32, 80],
    ),
    "encodec_decoder": (_encodec_decoder, [1, 128, 75]),
    "ecapa_tdnn": (
        lambda: omni.ECAPA_TimeDelayNet(omni_configs.Qwen2_5OmniDiTConfig()),
        [1, 100, 80],
    ),
}

LIBRARY_CASES = {
    name: partial(_export, build, shape, name in _RANDOM)
    for name, (build, shape) in (_PUBLISHED | _RANDOM).items()
}


def export_with_open_length(name: str, axis: int, path: Path) -> None:
    LIBRARY_CASES[name](path, dynamic_shapes=({axis: torch.export.Dim.AUTO},))

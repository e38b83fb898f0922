"""The benchmark's models: cut from public files on Hugging Face, or built with seeded weights."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config
from safetensors import safe_open

from wavefold import networks
from wavefold.formats.onnx import load_model, save_model
from wavefold.formats.onnx.model import Array

PIPER_MEDIUM = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
PIPER_HIGH = ("rhasspy/piper-voices", "en/en_GB/cori/high/en_GB-cori-high.onnx")
KOKORO = ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
PIPER_LATENTS = "/Mul_7_output_0"
KOKORO_INPUTS = {
    "/decoder/decoder/decode.3/Div_4_output_0": [1, 512, 20],
    "/decoder/decoder/generator/Concat_3_output_0": [1, 22, 1201],
    "/decoder/Slice_output_0": [1, 128],
}

FROM_LIBRARY = (
    *("wav2vec2_2s", "whisper_tiny_encoder", "bigvgan", "dac_decoder"),
    *("speecht5_hifigan", "encodec_decoder", "ecapa_tdnn"),
)

Writer = Callable[[Path], None]


def _cut(source: tuple[str, str], shapes: dict[str, list[int]], output: str, path: Path) -> None:
    file = hf_hub_download(*source)
    save_model(load_model(file, shapes=shapes, inputs=list(shapes), outputs=[output]), path)


def piper_decoder(frames: int, source: tuple[str, str] = PIPER_MEDIUM) -> Writer:
    return partial(_cut, source, {PIPER_LATENTS: [1, 192, frames]}, "/dec/Tanh_output_0")


def _piper_flow(path: Path) -> None:
    """Writes Piper's flow with its shape arithmetic folded, since the HTP cannot run those ops."""
    shapes = {"/Add_output_0": [1, 192, 64], "/Cast_2_output_0": [1, 1, 64]}
    dynamic = path.with_suffix(".cut")
    _cut(PIPER_MEDIUM, shapes, "/flow/flows.0/Concat_output_0", dynamic)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    ort.InferenceSession(dynamic, options)
    dynamic.unlink()


def _piper_w8a16(path: Path) -> None:
    """Calibrated on noise: for timing and for checks, not for listening."""
    random = np.random.default_rng(0)
    noise: Iterator[dict[str, Array]] = (
        {PIPER_LATENTS: random.standard_normal((1, 192, 64), np.float32)} for _ in range(16)
    )

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Array] | None:
            return next(noise, None)

    source = case_file("piper_medium_decoder", path.parent)
    config = get_qnn_qdq_config(source, Reader(), activation_type=quantization.QuantType.QUInt16)
    quantization.quantize(source, path, config)


def _front_end(
    repository: str, shape: list[int], convs: list[tuple[str, int, int]], norm: str, path: Path
) -> None:
    """Convs, given as (name, stride, padding), each with a GELU. The first may have a norm."""
    graph = onnx.GraphProto(name=path.stem)
    graph.input.append(helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, shape))
    with safe_open(hf_hub_download(repository, "model.safetensors"), "numpy") as file:
        stored = set(file.keys())

        def add(op: str, name: str, **attributes: list[int]) -> None:
            keys = [key for key in (f"{name}.weight", f"{name}.bias") if key in stored]
            graph.initializer.extend(numpy_helper.from_array(file.get_tensor(k), k) for k in keys)
            x = graph.node[-1].output[0] if graph.node else "input"
            node = helper.make_node(op, [x, *keys], [f"{name}.out"], name)
            node.attribute.extend(helper.make_attribute(*each) for each in attributes.items())
            graph.node.append(node)

        for index, (name, stride, padding) in enumerate(convs):
            add("Conv", name, strides=[stride], pads=[padding, padding])
            if norm and index == 0:
                add("InstanceNormalization", norm)
            add("Gelu", f"gelu{index}")
    graph.output.add(name=graph.node[-1].output[0])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    onnx.save(onnx.shape_inference.infer_shapes(model, strict_mode=True), path)


def _from_library(name: str, path: Path) -> None:
    from library_cases import LIBRARY_CASES  # imported late, since it loads PyTorch

    LIBRARY_CASES[name](path)


def _built(build: Callable[[], onnx.ModelProto]) -> Writer:
    return lambda path: onnx.save(build(), path)


_WAV2VEC2 = "wav2vec2.feature_extractor.conv_layers"

CASES: dict[str, Writer] = {
    "piper_medium_decoder": piper_decoder(64),
    "piper_medium_decoder_w8a16": _piper_w8a16,
    "piper_high_decoder": piper_decoder(64, PIPER_HIGH),
    "piper_medium_flow": _piper_flow,
    "kokoro_generator": partial(
        _cut, KOKORO, KOKORO_INPUTS, "/decoder/decoder/generator/conv_post/Conv_output_0"
    ),
    "whisper_tiny_stem": partial(
        _front_end,
        "openai/whisper-tiny",
        [1, 80, 3000],
        [("model.encoder.conv1", 1, 1), ("model.encoder.conv2", 2, 1)],
        "",
    ),
    "wav2vec2_feature_extractor": partial(
        _front_end,
        "facebook/wav2vec2-base-960h",
        [1, 1, 16000],
        [(f"{_WAV2VEC2}.{i}.conv", 2 if i else 5, 0) for i in range(7)],
        f"{_WAV2VEC2}.0.layer_norm",
    ),
    **{f"long_stage_{form}": _built(partial(networks.long_stage, form)) for form in networks.FORMS},
    **{name: partial(_from_library, name) for name in FROM_LIBRARY},
}


def case_file(name: str, folder: Path) -> Path:
    """Write the case, unless it is there already."""
    path = folder / f"{name}.onnx"
    if not path.exists():
        CASES[name](path)
    return path

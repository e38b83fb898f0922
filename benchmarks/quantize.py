"""Quantize real models, judge them on the emulator, and write the tables of docs/quantize.md.

It needs espeak-ng. The `aimet` cases also need aimet-onnx, which no extra installs.
"""

import sys
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

import wavefold
from arguments import chosen_cases
from cases import PIPER_HIGH, PIPER_LATENTS, PIPER_MEDIUM, case_file, piper_decoder
from speech import (
    PIPER_JOHN,
    SAMPLES,
    SHORT_TESTS,
    TESTS,
    Voice,
    for_wav2vec2,
    sentences,
    transcript,
)
from tables import ROOT, fill, number, recorded, table
from wavefold.check.package import WatchedPackage
from wavefold.check.quality import FloatOutputs
from wavefold.formats.onnx import load_model
from wavefold.formats.onnx.built import repeatable
from wavefold.formats.onnx.cpu import open_on_cpu, run_on_cpu
from wavefold.formats.source import Outputs
from wavefold.running.npus import EmulatedNpu

SOC = "SA8255"
VOICES = {"ljspeech": PIPER_MEDIUM, "john": PIPER_JOHN, "cori": PIPER_HIGH}
Figures = dict[str, Any]


@cache
def _spoken(voice: Voice, texts: Sequence[str], tensor: str) -> list[Any]:
    model = repeatable(load_model(hf_hub_download(*voice), outputs=[tensor], allow_dynamic=True))
    return [run_on_cpu(model, feeds)[tensor] for feeds in sentences(voice, texts)]


def _windows(name: str, signals: Sequence[Any], size: int) -> list[Outputs]:
    starts = ((x, start) for x in signals for start in range(0, x.shape[-1] - size + 1, size))
    return [{name: x[..., start : start + size].copy()} for x, start in starts]


def _emulator(soc: str) -> Callable[[Path], Callable[[Outputs], Outputs]]:
    npu = EmulatedNpu({}, lambda: soc)
    return lambda path: npu.open(path, path.name, None)[0]


def _log(step: str) -> None:
    print(time.strftime("%X"), step, file=sys.stderr)


def _quality(wanted: Sequence[Outputs], found: Sequence[Outputs]) -> Figures:
    quality = FloatOutputs(wanted).quality_of(found)
    return {"snr_db": quality.snr_db, "spectral_db": quality.spectral_distance_db}


def _with_wavefold(source: Path, target: Path, signals: list[Outputs], **how: Any) -> Figures:
    summary = wavefold.optimize(
        source, target, soc=SOC, quantize="w8a16", sample=signals, progress=_log, **how
    )
    print(summary)
    assert summary.ranking and summary.quantization
    return {"us": summary.ranking.after.microseconds, "summary_db": summary.quantization.snr_db}


def _with_onnxruntime(source: Path, target: Path, feeds: list[Outputs], **how: Any) -> None:
    remaining = iter(feeds)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Outputs | None:
            return next(remaining, None)

    activations = quantization.QuantType.QUInt16
    config = get_qnn_qdq_config(source, Reader(), activation_type=activations, **how)
    quantization.quantize(source, target, config)


def _with_aimet(source: Path, target: Path, feeds: list[Outputs], method: str = "") -> None:
    import aimet_onnx  # type: ignore[import-not-found]

    simulation = aimet_onnx.QuantizationSimModel(
        onnx.load(source), param_type="int8", activation_type="int16", config_file="htp_v73"
    )
    if method:
        getattr(aimet_onnx, method)(simulation, feeds)
    simulation.compute_encodings(feeds)
    onnx.save(simulation.to_onnx_qdq(export_int32_bias=True, prequantize_constants=True), target)


RIVALS: dict[str, Callable[[Path, Path, list[Outputs]], None]] = {
    "onnxruntime": _with_onnxruntime,
    "onnxruntime_per_channel": partial(
        _with_onnxruntime, per_channel=True, weight_type=quantization.QuantType.QInt8
    ),
    "aimet": _with_aimet,
    "aimet_seq_mse": partial(_with_aimet, method="apply_seq_mse"),
}


def decoder(folder: Path, voice: str = "ljspeech", rival: str = "", **how: Any) -> Figures:
    source, target = folder / f"{voice}_decoder.onnx", folder / f"{voice}_quantized.onnx"
    piper_decoder(64, VOICES[voice])(source)
    samples, tests = (_spoken(VOICES[voice], own, PIPER_LATENTS) for own in (SAMPLES, TESTS))
    start, figures = time.monotonic(), {}
    if rival:  # A rival tool gets the same sentences that wavefold calibrates on.
        RIVALS[rival](source, target, _windows(PIPER_LATENTS, samples[:-1], 64))
    else:
        figures = _with_wavefold(source, target, [{PIPER_LATENTS: x} for x in samples], **how)
    figures["seconds"] = time.monotonic() - start
    windows = _windows(PIPER_LATENTS, tests, 64)
    # A rival's result runs on the CPU, since an unoptimized decoder takes minutes on the emulator.
    quantized = open_on_cpu(load_model(target)) if rival else _emulator(SOC)(target)
    runs = open_on_cpu(load_model(source)), quantized
    return figures | _quality(*([run(feeds) for feeds in windows] for run in runs))


def package(folder: Path, voice: str = "ljspeech", **how: Any) -> Figures:
    file, target, soc = hf_hub_download(*VOICES[voice]), folder / f"{voice}_w8a16", "QCS6490"
    samples, tests = (sentences(VOICES[voice], own) for own in (SAMPLES, TESTS))
    summary = wavefold.package(
        file,
        target,
        soc=soc,
        quantize="w8a16",
        samples=samples,
        exact_timing=True,
        progress=_log,
        **how,
    )
    print(summary)
    assert summary.quantization
    figures = {"summary_db": summary.quantization.snr_db}
    original = repeatable(load_model(file, allow_dynamic=True))
    emulated = WatchedPackage(target, _emulator(soc))
    wanted = [run_on_cpu(original, feeds) for feeds in tests]
    return figures | _quality(wanted, [emulated.run(feeds).tensors for feeds in tests])


def _speech(texts: Sequence[str]) -> list[Any]:
    return [for_wav2vec2(sound) for sound in _spoken(PIPER_MEDIUM, texts, "output")]


def wav2vec2(folder: Path, **how: Any) -> Figures:
    source, target = case_file("wav2vec2_2s", folder), folder / "wav2vec2_quantized.onnx"
    figures = _with_wavefold(source, target, [{"x": x} for x in _speech(SAMPLES)], **how)
    return figures | transcribed(source, target)


def wav2vec2_in_fp16(folder: Path) -> Figures:
    source, target = case_file("wav2vec2_2s", folder), folder / "wav2vec2_fp16.onnx"
    sample = _windows("x", _speech(SAMPLES), 32_000)[0]
    summary = wavefold.optimize(source, target, soc=SOC, sample=sample, progress=_log)
    print(summary)
    assert summary.ranking
    return {"us": summary.ranking.after.microseconds} | transcribed(source, target)


def transcribed(source: Path, target: Path) -> Figures:
    """Of the first 2 s of each long sentence, and of whole short ones that end in silence."""
    short = [np.pad(x, [(0, 0), (0, 32_000 - x.size)]) for x in _speech(SHORT_TESTS)]
    windows = _windows("x", [*_speech(TESTS), *short], 32_000)
    runs = open_on_cpu(load_model(source)), _emulator(SOC)(target)
    wanted, found = ([run(feeds) for feeds in windows] for run in runs)
    transcripts = [[transcript(each) for each in own] for own in (wanted, found)]
    return _quality(wanted, found) | {"transcripts": transcripts}


CASES: dict[str, tuple[str, Callable[[Path], Figures]]] = {
    "decoder": ("Piper's decoder", decoder),
    "decoder_john": ("Another voice's decoder", partial(decoder, voice="john")),
    "package": ("A whole Piper voice, as a package for QCS6490", package),
    "package_john": (
        "Another voice's package, at `--effort fast`",
        partial(package, voice="john", effort="fast"),
    ),
    "wav2vec2": ("wav2vec2-base-960h on 2 s", wav2vec2),
    "wav2vec2_20": ("The same with `--min-snr 20`", partial(wav2vec2, min_snr=20)),
    "wav2vec2_fp16": ("The same in fp16, not quantized", wav2vec2_in_fp16),
    "onnxruntime": ("ONNX Runtime's QNN recipe", partial(decoder, rival="onnxruntime")),
    "onnxruntime_per_channel": (
        "The same with a scale for each channel",
        partial(decoder, rival="onnxruntime_per_channel"),
    ),
    "aimet": ("AIMET", partial(decoder, rival="aimet")),
    "aimet_seq_mse": ("AIMET with sequential MSE", partial(decoder, rival="aimet_seq_mse")),
}


def main() -> None:
    names, folder = chosen_cases(__doc__, "CASE", CASES)
    ort.set_default_logger_severity(3)
    for name in names:
        figures = recorded("quantize", {name: CASES[name][1](folder)})
        print(name, figures[name], flush=True)

    def rows(names: Sequence[str], keys: dict[str, int]) -> list[list[str]]:
        cells = (
            (name, [(figures[name].get(key), digits) for key, digits in keys.items()])
            for name in names
            if name in figures
        )
        return [[CASES[n][0], *(number(*c) if c[0] else "" for c in own)] for n, own in cells]

    quality = {"snr_db": 1, "spectral_db": 2}
    header = ["SNR, dB", "spectral distance, dB"]
    own = rows([n for n in CASES if n not in RIVALS], quality | {"summary_db": 1, "us": 0})
    tables = {
        "results": table(["model", *header, "the summary's SNR", "estimate, us"], own),
        "rivals": table(["tool", *header, "seconds"], rows(list(RIVALS), quality | {"seconds": 0})),
    }
    fill(ROOT / "docs" / "quantize.md", tables)


if __name__ == "__main__":
    main()

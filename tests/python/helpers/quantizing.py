"""Quantizes a test's model into the current folder, and measures the result."""

import numpy as np
import onnx

import wavefold
from layers import run
from onnx_samples import saved

FAST = {"quantize": "w8a16", "effort": "fast"}


def snr(wanted, found):
    return 10 * np.log10(np.sum(wanted**2) / np.sum((found - wanted) ** 2))


def noise(model, seed):
    random = np.random.default_rng(seed)
    shapes = {
        v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in model.graph.input
    }
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def quantize(model, samples, **options):
    summary = wavefold.optimize(saved(model), "out.onnx", sample=samples, **FAST | options)
    result = onnx.load("out.onnx")
    onnx.checker.check_model(result, full_check=True)
    return summary, result


def snr_of(model, result, feeds):
    return snr(run(model, feeds)[0], run(result, feeds)[0])

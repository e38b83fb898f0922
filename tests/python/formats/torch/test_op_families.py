"""Each family of ops, through both directions of the adapter."""

import pytest
import torch
from modules import FAMILIES, assert_same, family, signal

from wavefold import _core
from wavefold.formats.onnx import to_model
from wavefold.formats.onnx.cpu import run_on_cpu
from wavefold.formats.torch.ir.network import from_core, to_core
from wavefold.formats.torch.program import capture
from wavefold.formats.torch.reader import translate
from wavefold.formats.torch.source import TorchSource
from wavefold.formats.torch.writer import write
from wavefold.options import make_options
from wavefold.planning.search import optimize_source


@pytest.fixture(scope="module", params=FAMILIES)
def case(request):
    torch.manual_seed(0)
    model, x = family(request.param), signal()
    return capture(model, (x,)), x, model(x).detach()


def test_the_translation_means_the_same_in_onnx(case):
    program, x, expected = case
    model = to_model(to_core(translate(program.graph).network))
    (actual,) = run_on_cpu(model, {model.inputs[0].name: x.numpy()}).values()
    assert_same(torch.tensor(actual), expected)


def test_the_result_is_rewritten_and_exact(case):
    program, x, expected = case
    optimized = optimize_source(TorchSource(program), make_options(effort="fast"))
    assert_same(optimized.built.eager(x), expected)
    assert not [op.kind for op in from_core(optimized.result.graph).ops if op.domain]
    assert optimized.summary.changed


def test_a_plan_that_is_forced_at_random_is_exact_too(case):
    program, x, expected = case
    translation = translate(program.graph)
    seed = len(translation.network.ops)
    forced = _core.force_random_plan(
        to_core(translation.network), seed, False, _core.Precision.fp16
    )
    assert_same(write(translation, from_core(forced.graph), program.inputs).module()(x), expected)

"""With the real ExecuTorch, compiler and emulator."""

from functools import partial
from pathlib import Path

import pytest
import torch
from modules import FAMILIES, conv, randomised, signal, vocoder
from torch import nn

from torch_networks import LargeConv2d1x5Sequential, LongStage, PiperGenerator, Residual
from torch_networks import signal as signal_in_form
from wavefold import _core, qnn
from wavefold.check.compare import snr_db
from wavefold.formats.torch.executorch import lowering
from wavefold.formats.torch.executorch.as_built import as_built
from wavefold.formats.torch.program import capture
from wavefold.formats.torch.source import TorchSource
from wavefold.options import make_options
from wavefold.options.allowance import Allowance
from wavefold.planning.search import optimize_source, plan
from wavefold.qnn.compiler import compile_model
from wavefold.qnn.emulator import Emulator
from wavefold.qnn.estimator import Estimator
from wavefold.support.errors import RunError

pytestmark = pytest.mark.qualcomm

SOC = "SM8650"


@pytest.fixture(scope="module")
def worker():
    with lowering.start_worker(script=Path(__file__).with_name("executorch_child.py")) as started:
        yield started


def test_the_commands_time_limit_ends_a_lowering(folder):
    emulator = Emulator(_core.find_chip(SOC).target, allowance=Allowance(seconds_left=lambda: 0))
    program = torch.export.export(nn.Conv1d(2, 2, 3).eval(), (torch.randn(1, 2, 9),))
    with lowering.start_worker(emulator) as child, pytest.raises(RunError, match="time limit"):
        lowering.lower(child, program, SOC, folder)


def lower_and_run(worker, program, x, folder, **job):
    folder.mkdir()
    lowering.save(program, folder / "model.pt2")
    outcome = worker.run({"task": "lower module", "soc": SOC, **job}, folder, 600)
    assert not outcome.failure
    assert (outcome.answer["delegates"], outcome.answer["cpu_ops"]) == (1, [])
    (y,) = lowering.emulate(worker, folder / "model.pte", ((x,), {}), folder).outputs
    return y


def by_cost_model(source, precision="fp16"):
    """With no search, so that every network is rewritten."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(qnn, "is_installed", lambda: False)
        return optimize_source(source, make_options(effort="fast", precision=precision))


def mixed():
    names = ("padding modes", "resampling", "activations", "snake", "gates", "norms", "convnext")
    names += ("masks",)
    return randomised(vocoder(*(layer for name in names for layer in FAMILIES[name]()))), signal(96)


# Below 36 frames, the compiler gets the Piper generator as given wrong, so there is no baseline.
NETWORKS = {
    "short_chain": lambda: (LargeConv2d1x5Sequential(), signal_in_form("1xw", 64, 200)),
    "long_stage": lambda: (LongStage("1d"), signal_in_form("1d", 256, 47)),
    "piper": lambda: (PiperGenerator(), signal_in_form("1d", 192, 36)),
    "mixed": mixed,
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_pte_is_what_was_estimated_and_sounds_as_good(name, worker, tmp_path):
    model, x = NETWORKS[name]()
    source = TorchSource(capture(model.eval(), (x,)))
    optimized = by_cost_model(source)
    assert optimized.summary.changed
    before = lower_and_run(worker, source.original.program, x, tmp_path / "before")
    after = lower_and_run(worker, optimized.built.program, x, tmp_path / "after", schematic=True)
    exact = model(x).detach()
    assert snr_db(exact, before) > 20
    assert snr_db(exact, after) >= snr_db(exact, before) - 1

    copy = partial(source.stage, source.as_compiled(optimized.result.graph))
    (estimated_path,) = compile_model(copy, _core.find_chip(SOC).target, tmp_path, 300).schematics
    estimated = _core.read_schematic(estimated_path.read_bytes())
    real = _core.read_schematic((tmp_path / "after" / "forward_schematic.bin").read_bytes())
    assert estimated.ops == pytest.approx(real.ops, rel=0.05)
    assert estimated.dram_bytes == pytest.approx(real.dram_bytes, rel=0.05)


@pytest.mark.parametrize("name", ["long_stage", "piper"])
def test_a_plan_is_as_fast_through_executorch_as_through_onnx_runtime(name):
    model, x = NETWORKS[name]()
    source = TorchSource(capture(model.eval(), (x,)))
    planned = by_cost_model(source).result.graph
    target = _core.find_chip(SOC).estimator
    with Estimator(source.stage) as estimator:
        pending = [estimator.submit(each, target, 120) for each in (as_built(planned), planned)]
        executorch, onnx_runtime = (wait().microseconds for wait in pending)
    assert executorch <= 1.1 * onnx_runtime


@pytest.mark.parametrize(("precision", "dtype"), [("w8a16", "use_16a8w"), ("w8a8", "use_8a8w")])
def test_the_result_quantizes_as_well_as_the_original(precision, dtype, worker, tmp_path):
    block = Residual(nn.LeakyReLU(0.1), conv(7, dilation=3, padding=9))
    model = vocoder(block, nn.LeakyReLU(0.1)).append(nn.Tanh()).eval()
    calibration = [signal() * torch.linspace(1, 0.1, 1000) for _ in range(4)]
    torch.save(calibration, tmp_path / "calibration.pt")
    x = calibration[0]
    optimized = by_cost_model(TorchSource(capture(model, (x,)), to_quantize=True), precision)
    assert optimized.summary.changed
    job = {"task": "quantize", "dtype": dtype, "calibration": str(tmp_path / "calibration.pt")}
    before = lower_and_run(worker, torch.export.export(model, (x,)), x, tmp_path / "before", **job)
    after = lower_and_run(worker, optimized.built.program, x, tmp_path / "after", **job)
    exact = model(x).detach()
    assert snr_db(exact, before) > 20
    assert snr_db(exact, after) >= snr_db(exact, before) - 1


def test_the_compiler_ranks_quantized_copies():
    model = vocoder(Residual(nn.LeakyReLU(), nn.GroupNorm(2, 8), conv(padding=1)))
    options = make_options(soc="SA8255", precision="w8a16")
    options.max_plans = 10
    source = TorchSource(capture(model, signal(1000)), to_quantize=True)
    ranking = optimize_source(source, options).summary.ranking
    options.precision = _core.Precision.fp16
    assert ranking.speedup > 1.5
    assert ranking.before.microseconds != plan(source, options).ranking.before.microseconds
    assert ranking.before.ops_off_chip == ranking.after.ops_off_chip == 0


def test_no_gain_is_stated_where_the_estimate_leaves_an_op_out():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.gru = conv(dilation=3, padding=3), nn.GRU(8, 8, batch_first=True)

        def forward(self, x):
            return self.gru(self.conv(x).transpose(1, 2))[0]

    source = TorchSource(capture(Recurrent().eval(), signal(64)))
    summary = optimize_source(source, make_options(effort="fast")).summary
    assert "gru" in str(summary.ranking.left_out)
    assert (summary.ranking.speedup, summary.expected_gain) == (None, None)

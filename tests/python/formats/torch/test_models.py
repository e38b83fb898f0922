"""What `wavefold.torch.optimize` takes, returns and refuses."""

import inspect
import subprocess
import sys
import threading

import pytest
import torch
from modules import Lambda, assert_same, conv, signal, vocoder
from torch import fx, nn
from torch.nn.utils import parametrizations

import wavefold
from wavefold.formats.torch import emitters
from wavefold.support import memory


def optimize(model, *inputs, **options):
    return wavefold.torch.optimize(model, *inputs, effort="fast", **options)


def rewritten(model, *inputs, **options):
    result = optimize(model, *inputs, **options)
    assert result.meta["wavefold"].check.passed
    assert result.meta["wavefold"].changed
    return result


def calls(module):
    return [str(node.target) for node in module.graph.nodes if node.op == "call_function"]


FORMS = {
    "traced": lambda model, x: (fx.symbolic_trace(model), (x,)),
    "unlifted": lambda model, x: (torch.export.export(model, (x,)).module(), x),
    "exported": lambda model, x: (torch.export.export(model, (x,)),),
    "core aten": lambda model, x: (torch.export.export(model, (x,)).run_decompositions(), [x]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_model_is_taken_and_left_alone(form):
    model, x = vocoder(nn.ReLU()), signal()
    expected = model(x).detach()
    given, *inputs = FORMS[form](model, x)
    graph = str(given.graph)
    result = rewritten(given, *inputs)
    assert_same(result(x), expected)
    assert [region.layers for region in result.meta["wavefold"].regions] == [["0", "1", "2"]]
    for parameter in result.parameters():
        parameter.detach().zero_()
    assert str(given.graph) == graph
    assert torch.equal(model(x), expected)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("weight_norm", [nn.utils.weight_norm, parametrizations.weight_norm])
def test_weight_norm_is_folded_in_the_result_only(weight_norm):
    model, x = vocoder(conv()), signal()
    for layer in model:
        weight_norm(layer)
    with torch.no_grad():  # as after load_state_dict, the old form's `weight` is now stale
        for parameter in model.parameters():
            parameter.mul_(1.5)
    names, stale = list(model.state_dict()), vars(model[0]).get("weight")
    result = rewritten(model, (x,))
    assert list(model.state_dict()) == names
    assert vars(model[0]).get("weight") is stale
    assert not [call for call in calls(result) if "norm" in call]
    assert_same(result(x), model(x))


def test_shared_weights():
    shared, tied = conv(padding=1), conv(dilation=2)
    tied.weight = shared.weight
    model, x = vocoder(shared, nn.Tanh(), shared, tied), signal()
    assert_same(rewritten(model, (x,))(x), model(x))


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = vocoder(), conv()

    def forward(self, pair, loud, *, mask):
        hidden = self.body(pair[0] + pair[1])
        audio = self.head(hidden * mask) * (2 if loud else 1)
        return {"audio": audio, "more": (hidden, hidden, pair[0]), "flat": hidden.view(-1)}


def test_the_signature_and_several_inputs_and_outputs_survive():
    model, pair, mask = Branches().eval(), [signal(), signal()], torch.rand(1, 1, 2000) > 0.2
    result = rewritten(model, (pair, True), {"mask": mask}).eval()
    assert list(inspect.signature(result.forward).parameters) == ["pair", "loud", "mask"]
    outputs = result(pair, True, mask=mask)
    assert_same(outputs, model(pair, True, mask=mask))
    assert outputs["audio"].is_contiguous()
    for other in (([signal(1008)] * 2, True), (pair, False)):
        with pytest.raises(AssertionError, match="Guard failed"):
            result(*other, mask=mask)


def _unusual(_, x):
    x = x + x.topk(3, dim=1).values.sum(1, keepdim=True) + torch.randn_like(x.mT.contiguous().mT)
    x = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
    return x + torch.fft.rfft(x).abs().mean() / 100 + x[x > 0].sum() / 1e4


def test_unknown_ops_stay_and_make_the_estimate_partial():
    model, x = nn.Sequential(vocoder(), Lambda(_unusual), vocoder()).eval(), signal()
    result = rewritten(model, (x,))
    assert {"aten.topk.default", "aten.fft_rfft.default", "cond"} <= set(calls(result))
    assert "partial" in result.meta["wavefold"].notes[0]


class Streaming(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = vocoder()
        self.register_buffer("past", torch.zeros(1, 8, 24))

    def forward(self, x):
        joined = torch.cat([self.past, x.mul_(2)], 2)
        self.past.copy_(joined[..., -24:])
        return self.body(joined)


def test_state_carries_over_between_calls_and_the_callers_is_untouched():
    model, x = Streaming().eval(), signal()
    before = x.clone()
    result = rewritten(model, (x,))
    assert not model.past.any()
    assert torch.equal(x, before)
    for block in (signal(), signal()):
        assert_same(result(block.clone()), model(block.clone()))


def test_a_half_model_stays_half():
    model, x = vocoder(nn.LeakyReLU()).half(), signal().half()
    assert rewritten(model, (x,))(x).dtype == torch.float16


def test_a_wide_image_model_comes_back_with_the_same_ops():
    model, x = nn.Sequential(nn.Conv2d(32, 32, 3), nn.SiLU()).eval(), torch.randn(1, 32, 32, 32)
    result = optimize(model, (x,))
    assert not result.meta["wavefold"].changed
    assert calls(result) == ["aten.conv2d.default", "aten.silu.default"]
    assert list(result.state_dict()) == list(model.state_dict())


def test_a_wrong_result_is_caught_behind_zero_examples_and_a_saturated_tanh(monkeypatch):
    def doubled(out, op):
        return out.call("mul.Tensor", out.call("reshape.default", op.input(), op.output.shape), 2)

    monkeypatch.setitem(emitters.EMITTERS, "Reshape", doubled)
    model = Lambda(lambda _, x: torch.tanh(1e9 * x.view(8, -1))).eval()
    with pytest.raises(wavefold.MismatchError, match="ahead of Tanh"):
        optimize(model, (torch.zeros(1, 8, 10),))


def test_a_check_that_shows_nothing_warns():
    with pytest.warns(UserWarning, match="inconclusive"):
        optimize(Lambda(lambda _, x: x * 0).eval(), (signal(),))


def _exported(model, **options):
    return torch.export.export(model, (signal(),), **options)


def _quantized(_, x):
    import torch.ao.quantization.fx._decomposed

    return torch.ops.quantized_decomposed.quantize_per_tensor(x, 0.1, 0, -128, 127, torch.int8)


REFUSALS = {
    r"training mode; call model\.eval": lambda: (conv(), (signal(),)),
    "captured in training mode": lambda: (_exported(nn.Dropout()),),
    "dimension 2 of input 'input' is dynamic": lambda: (
        _exported(conv(), dynamic_shapes=({2: torch.export.Dim.DYNAMIC},)),
    ),
    r"exported for torch.float32 \[1, 8, 1000\]": lambda: (_exported(conv()), (signal(9),)),
    "already quantized": lambda: (Lambda(_quantized).eval(), (signal(),)),
    "needs example_inputs": lambda: (conv().eval(),),
    "example_kwargs": lambda: (conv().eval(), {"input": signal()}),
    "is a str": lambda: ("model.pt2", (signal(),)),
    "cannot be copied": lambda: (Lambda(None, lock=threading.Lock()).eval(), (signal(),)),
    "cannot capture": lambda: (conv().eval(), (torch.zeros(1, 3, 9),)),
    "on 'meta'": lambda: (conv().to("meta").eval(), (signal(),)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_the_cause_in_one_line(message):
    arguments = REFUSALS[message]()
    with pytest.raises(wavefold.InputError, match=message) as refusal:
        optimize(*arguments)
    assert "\n" not in str(refusal.value)


def test_without_pytorch_it_says_what_to_install():
    script = (
        "import sys; sys.modules['torch'] = None; from wavefold.cli import main;"
        "sys.exit(main(['explain', 'a.pt2']) + main(['optimize', 'a.pt2', '-o', 'b.pte']))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 4
    assert done.stderr.count("pip install 'wavefold[torch]'") == 2


@pytest.mark.parametrize(
    "tail",
    [
        lambda: [nn.Mish(), conv(padding=1), nn.Tanh()],
        lambda: [Lambda(lambda _, x: torch.tanh(x) * torch.sigmoid(x)), conv(padding=1), nn.Tanh()],
    ],
    ids=["mish", "gate"],
)
def test_only_a_final_tanh_is_left_out_of_the_second_comparison(tail):
    result = rewritten(vocoder().extend(tail()).eval(), (signal(),))
    summary = result.meta["wavefold"]
    assert summary.rejected == []
    assert {check.ahead_of_tanh for check in summary.check.checks} == {False, True}


@pytest.mark.parametrize("factor", [41, 110])
def test_an_upsample_that_pytorch_rounds_stays_as_it_is(factor):
    model = nn.Sequential(vocoder(), nn.Upsample(scale_factor=factor), conv(padding=1)).eval()
    x = signal(64)
    result = optimize(model, (x,))
    assert result.meta["wavefold"].rejected == []
    assert_same(result(x), model(x))


def test_a_half_model_is_compared_in_float32_too():
    result = rewritten(vocoder(nn.LeakyReLU()).half(), (signal().half(),))
    assert {c.method for c in result.meta["wavefold"].check.checks} == {"float32", "real type"}


def test_a_module_can_be_left_alone():
    model, x = nn.Sequential(vocoder(), vocoder()).eval(), signal()
    summary = rewritten(model, (x,), leave_alone=["1"]).meta["wavefold"]
    assert {layer[0] for region in summary.regions for layer in region.layers} == {"0"}
    assert {refusal.layer[0] for refusal in summary.refusals} == {"1"}


def test_a_conv_with_no_translation_is_listed():
    model = nn.Sequential(nn.Conv3d(2, 2, 3)).eval()
    summary = optimize(model, (torch.randn(1, 2, 5, 5, 5),)).meta["wavefold"]
    assert [refusal.layer for refusal in summary.refusals] == ["0"]


def test_a_model_too_large_to_check_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "usable_bytes", lambda: 1000)
    with pytest.raises(wavefold.InputError, match="too large to check"):
        optimize(vocoder(), (signal(),))


@pytest.mark.qualcomm
def test_the_lowered_result_runs_on_the_emulator(few_plans):
    few_plans(3)
    summary = wavefold.torch.optimize(vocoder(nn.LeakyReLU()), signal(256)).meta["wavefold"]
    assert summary.changed
    assert (summary.check.verdict, summary.check.places) == ("passed", ["CPU", "emulator"])

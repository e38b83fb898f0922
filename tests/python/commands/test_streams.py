"""All that a stream gives, joined, equals its original on the whole signal."""

import json
import random
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime.quantization import QuantType

import wavefold
from any_length import (
    BLOCKS,
    around,
    finished,
    random_network,
    recurrent,
    reference,
    with_open_length,
)
from families import FAMILIES
from layers import Layers, emulated_snr, feeds_for, forced_plans, loaded, run
from onnx_samples import assert_close, in_fp16, quantized, saved, vocoder
from wavefold import _core
from wavefold.check.compare import snr_db
from wavefold.formats.onnx import load_model, to_graph, to_model
from wavefold.formats.onnx.staging import stage_model
from wavefold.formats.onnx.write import to_proto
from wavefold.qnn.emulator import Emulator
from wavefold.records.pieces import stream_metadata

pytestmark = pytest.mark.usefixtures("folder")


def pushed(stream, feeds, axis, dice):
    """Push pieces of random sizes, and join all that comes back."""
    signals = {name: x for name, x in feeds.items() if x.shape[axis] > 1 or name == "input0"}
    length, at, outputs = max(x.shape[axis] for x in signals.values()), 0, []
    while at < length:
        size = dice.choice([0, 1, 2, 5, 17, 60])
        part = {n: x.take(range(at, min(at + size, length)), axis) for n, x in signals.items()}
        outputs += stream.push(feeds | part).values()
        at += size
    return np.concatenate([*outputs, *stream.flush().values()], axis)


class LaidOutError(Exception):
    pass


def core_stream(model, step):
    """As the core lays it out, before it is optimized."""

    def stop(made):
        raise LaidOutError(made)

    with pytest.raises(LaidOutError) as caught:
        _core.stream(model, _core.Options(), step, stop, stop)
    return caught.value.args[0]


def hop_of(model):
    return core_stream(model, 2**6 * 3**4).clock.hop


def assert_streams(build, seed, read_at=240):
    """As the core writes it, and in random layouts."""
    dice, source = random.Random(seed), loaded(build(read_at))
    model = _core.OpenGraph(to_graph(source), {}, [])
    made = core_stream(model, hop_of(model) * dice.choice([1, 2, 3, 8, 20]))
    piece, clock = made.piece, made.clock
    plain = to_proto(to_model(piece.graph, source))
    onnx.checker.check_model(plain, full_check=True)
    lengths = [*dice.sample(range(1, 40), 4), *dice.sample(range(40, 150), 2)]
    if clock.remainder is not None:
        lengths = [n // clock.hop * clock.hop + clock.remainder for n in lengths]
    cases = list(filter(None, (reference(build, length) for length in lengths)))
    assert cases
    for model in (plain, *(model for model, _ in forced_plans(plain, (seed, seed + 1)))):
        session = ort.InferenceSession(model.SerializeToString(), _one_thread())
        stream = wavefold.Stream(session, metadata=stream_metadata(made))
        for feeds, wanted in cases:
            assert_close(pushed(stream, feeds, clock.axis, dice), wanted)


def _one_thread():
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return options


@pytest.mark.parametrize("name", BLOCKS)
def test_each_family_streams(name):
    assert_streams(around(BLOCKS[name]), seed=len(name))


@pytest.mark.parametrize("seed", range(60))
def test_random_networks_stream(seed):
    assert_streams(random_network(seed), seed)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LSTM", {}),
        ("LSTM", {"activations": ["Sigmoid", "Tanh", "Tanh"]}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1}),
        ("RNN", {"activations": ["Tanh"]}),
    ],
)
def test_a_forward_recurrent_layer_carries_its_state(op, attributes):
    assert_streams(around(partial(recurrent, op=op, **attributes)), seed=3)


def test_a_logarithm_makes_no_nan_outside_the_signal():
    assert_streams(around(lambda net, x: net.op("Log", net.op("Abs", net.conv(x, bias=False)))), 1)


def test_zeros_that_are_joined_on_are_padding():
    def padded(net, x):
        return net.op("Concat", np.zeros((1, 8, 3), "f4"), x, axis=2)

    assert_streams(around(padded), seed=0)


def streamed(model, step, **options):
    return wavefold.stream(saved(model), "out.onnx", step=step, effort="fast", **options)


def causal(length):
    net = Layers()
    x = net.conv(net.input(4, length), 32, 5, pads=(4, 0))
    return finished(net, net.conv(x, 8, 8, stride=4, pads=(0, 4), output_padding=0))


def test_a_causal_network_has_no_delay_and_no_mask():
    assert streamed(causal(50), 4).stream.delay == 0
    assert [v.name for v in onnx.load("out.onnx").graph.input][:2] == ["input0", "packed_state_0"]
    assert "wavefold_mask" not in str(onnx.load("out.onnx").graph.input)
    assert wavefold.Stream("out.onnx").push(feeds_for(causal(4)))["y"].shape == (1, 8, 16)


def test_the_delay_is_that_of_the_longest_path():
    def build(length):
        net = Layers()
        x = net.input(4, length)
        slow = net.conv(net.conv(x, kernel=5, dilation=3), kernel=3)
        return finished(net, net.op("Add", slow, net.conv(x, kernel=7)))

    summary = streamed(build(64), 8)
    assert summary.stream.delay == wavefold.Stream("out.onnx").delay == 6 + 1
    assert "with a delay of 7" in str(summary)
    assert wavefold.Stream("out.onnx").push(feeds_for(build(8)))["y"].shape == (1, 4, 1)


def test_the_command_takes_an_open_length_and_the_options_of_optimize(cli):
    model = saved(with_open_length(vocoder()))
    result = cli("stream", model, "-o", "out.onnx", "--step", 8, "--channels-last", "--json", "s")
    assert result.code == 0
    assert "Check of all steps, joined, against the original: passed" in result.out
    stored = {entry.key: entry.value for entry in onnx.load("out.onnx").metadata_props}
    metadata = json.loads(stored["wavefold.stream"])
    assert (metadata["format_version"], metadata["step"]) == (1, 8)
    x = np.random.default_rng(0).standard_normal((1, 32, 45), np.float32)
    audio = pushed(wavefold.Stream("out.onnx"), {"x": x.transpose(0, 2, 1)}, 1, random.Random(0))
    assert_close(audio.transpose(0, 2, 1), run(onnx.load(model), {"x": x})[0])


def test_a_step_that_misses_the_strides_gets_the_nearest(cli):
    model = saved(around(lambda net, x: net.conv(net.conv(x, stride=2), stride=3))(120))
    result = cli("stream", model, "-o", "out.onnx", "--step", 16)
    assert result.code == 2
    assert "use --step 12 or 18" in result.err
    assert cli("stream", model, "-o", "out.onnx", "--step", 0).code == 2
    assert cli("stream", model, "-o", "out.onnx", "--step", 10**30).code == 2


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (FAMILIES["instance norm"], "'InstanceNormalization1' cannot stream: it is a norm over"),
        (FAMILIES["squeeze and excite"], "'ReduceMean1' cannot stream"),
        (FAMILIES["positions"], "'Add1' cannot stream"),
        (partial(recurrent, direction="reverse"), "'LSTM2' cannot stream: it runs backwards"),
        (partial(recurrent, op="RNN", activations=["Sigmoid"]), "activations of its own"),
        (lambda net, x: net.op("CumSum", x, 2), "'CumSum1' cannot stream"),
    ],
)
def test_what_cannot_stream_is_refused_by_name(block, message, folder):
    with pytest.raises(wavefold.InputError, match=message):
        streamed(around(block)(64), 4)
    assert not (folder / "out.onnx").exists()


@pytest.mark.parametrize("kind", ["w8a16", "w8a8", "fp16"])
def test_a_rounded_model_streams_in_its_own_type(kind):
    types = {"w8a16": QuantType.QUInt16, "w8a8": QuantType.QUInt8}
    model = vocoder(length=48)
    model = quantized(model, activation_type=types[kind]) if kind in types else in_fp16(model)
    assert streamed(model, 8).stream.check.passed
    ops = {node.op_type for node in onnx.load("out.onnx").graph.node}
    assert ("QuantizeLinear" in ops) == (kind in types)
    feeds = feeds_for(model)
    audio = pushed(wavefold.Stream("out.onnx"), feeds, 2, random.Random(0))
    assert snr_db(run(model, feeds)[0], audio) > 45


@pytest.mark.qualcomm
@pytest.mark.parametrize("rounds", [False, True])
def test_no_error_builds_up_on_the_emulator(rounds):
    model = quantized(vocoder()) if rounds else vocoder()
    summary = streamed(model, 64)
    assert summary.ranking.after.microseconds < summary.ranking.before.microseconds
    emulator = Emulator(_core.find_chip("SM8650").target, 120)
    stage = partial(stage_model, load_model("out.onnx"))

    def on_emulator(names, feeds):
        emulated = emulator.run(stage, feeds)
        assert not emulated.cpu_ops
        return [emulated.outputs[name] for name in names]

    stream = wavefold.Stream(SimpleNamespace(run=on_emulator), metadata=summary.stream.metadata)
    feeds = feeds_for(model)
    audio = pushed(stream, feeds, 2, random.Random(0))
    offline = emulated_snr(model, model)
    for wanted, found in zip(*(np.split(y, 4, 2) for y in (run(model)[0], audio)), strict=True):
        assert snr_db(wanted, found) > offline - 2

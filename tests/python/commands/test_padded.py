"""A package's padded parts are exact at every length, and take only what can be."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import wavefold
from layers import run
from onnx_samples import assert_close, saved
from padded_networks import (
    DEPTH,
    EXACT,
    INEXACT,
    LOWEST,
    Open,
    attention,
    between_attention,
    positions,
    random_blocks,
    sentence,
    signal,
    voice,
)
from wavefold.check.compare import snr_db

pytestmark = pytest.mark.usefixtures("folder")


def packaged(model, *samples, **options):
    options = {"effort": "fast", "samples": samples or [signal(48)]} | options
    return wavefold.package(saved(model), "package", **options)


def steps():
    return json.loads(Path("package/manifest.json").read_text())["steps"]


def kinds():
    return [step["kind"] for step in steps()]


def assert_same(model, inputs, on_npu=True):
    package = wavefold.Package("package")
    for feeds in inputs:
        assert_close(package.run(feeds)["y"], run(model, feeds)[0])
        assert not on_npu or not package.report.used_fallback, package.report.fallback_reason


@pytest.mark.parametrize("name", EXACT)
def test_each_op_joins_one_padded_part(name):
    model = between_attention(EXACT[name])
    summary = packaged(model)
    assert summary.check.passed
    assert summary.share_on_npu == pytest.approx(1, abs=0.01)
    assert kinds() == ["padded"]
    assert_same(model, map(signal, (6, 7, 23, 40, 41, 71, 72)))


@pytest.mark.parametrize("name", INEXACT)
def test_an_op_that_padding_would_change_runs_on_the_cpu(name):
    model = between_attention(INEXACT[name])
    assert packaged(model).check.passed
    assert kinds().count("padded") >= 2
    assert_same(model, map(signal, (7, 23, 40, 71)))


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_are_exact(seed):
    model = between_attention(*random_blocks(seed), seed=seed)
    assert packaged(model, signal(64)).check.passed
    assert_same(model, map(signal, (29, 30, 47, 95, 200)), on_npu=False)


@pytest.mark.parametrize("by_where", [False, True])
@pytest.mark.parametrize("fill", [LOWEST, -1e9, -1e5, -1e4])
def test_the_models_own_mask_hides_what_it_did_even_in_a_row_with_no_key(fill, by_where):
    net = Open()
    x, mask = net.input("x", [1, DEPTH, "time"]), net.input("mask", [1, "time"])
    pairs = net.op("Mul", net.op("Transpose", mask), mask)
    if by_where:
        hiding = net.op("Where", net.op("Greater", pairs, 0.5), 0.0, fill)
    else:
        hiding = net.op("Mul", net.op("Sub", 1.0, pairs), fill)
    model = net.model(attention(net, x, lambda scores, _: net.op("Add", scores, hiding)))

    def masked(length, heard):
        return signal(length) | {"mask": np.float32(np.arange(length) < heard)[None]}

    assert packaged(model, masked(48, 48), max_length=64).share_on_npu == 1
    package = wavefold.Package("package")
    for feeds in (masked(31, 31), masked(31, 9), masked(60, 0)):
        # float32 rounds a score that is added to 1e5, so the last bits of the score show.
        assert snr_db(run(model, feeds)[0], package.run(feeds)["y"]) > 60


def test_what_the_cpu_computes_from_an_inner_length_does_not_cut_the_part():
    def by_length(net, x):
        return net.op("Mul", x, net.op("Cos", net.op("Cast", net.size(x), to=1)))

    model = between_attention(EXACT["strided conv"], by_length)
    packaged(model)
    assert kinds() == ["call", "padded"]
    assert_same(model, map(signal, (1, 2, 23, 72)))
    assert_same(model, [signal(301)], on_npu=False)


def test_attention_with_no_sample_is_read_at_a_modest_length():
    net = Open()
    x = net.op("MatMul", net.input("x", [1, "time", DEPTH]), net.normal(DEPTH, DEPTH, fan_in=DEPTH))
    weights = net.op("Softmax", net.op("MatMul", x, net.op("Transpose", x, perm=[0, 2, 1])))
    summary = packaged(net.model(net.op("MatMul", weights, x)), samples=[])
    assert summary.parts[-1].longest == 192
    assert "of audio" not in str(summary)


def test_scores_beyond_fp16_are_computed_on_the_cpu():
    model = between_attention(lambda net, x: attention(net, net.op("Mul", x, 200.0)))
    packaged(model)
    files = (step["part"] for step in steps() if step["kind"] == "call")
    on_cpu = {n.op_type for file in files for n in onnx.load(f"package/{file}").graph.node}
    assert {"MatMul", "Softmax"} <= on_cpu


def test_max_length_sets_the_longest_input_whatever_the_samples(cli):
    model = between_attention()
    np.savez("short.npz", **signal(20))
    words = ("package", saved(model), "-o", "package", "--effort", "fast", "--sample", "short.npz")
    for typed in ("x=1000", "time=1,000", "1000"):
        result = cli(*words, "--max-length", typed)
        assert "a length of up to 1000 of 'x'" in " ".join(result.out.split()), result.err
    assert_same(model, map(signal, (3, 999, 1000)))
    package = wavefold.Package("package")
    assert_close(package.run(signal(1001))["y"], run(model, signal(1001))[0])
    assert "the longest part takes 1000" in package.report.fallback_reason


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("z=10", "no such tensor"),
        ("x=10s", "count of samples"),
        ("x=0", "give a count from 1"),
        ("x=99999999999", "give a count from 1"),
        ("x=100000", "over 2^28 values"),
        ("constant0=5", "no tensor of open length"),
    ],
)
def test_a_wrong_max_length_is_refused(cli, typed, cause):
    result = cli("package", saved(between_attention()), "-o", "package", "--max-length", typed)
    assert (result.code, cause in result.err) == (2, True), result.err


def test_the_end_of_a_table_of_positions_bounds_the_lengths():
    model = between_attention(lambda net, x: positions(net, x, longest=60))
    packaged(model, max_length=500)
    assert kinds() == ["padded"]
    assert steps()[0]["pieces"][-1]["longest"] == 60
    assert_same(model, map(signal, (1, 59, 60)))


def test_a_model_of_fixed_length_goes_whole():
    model = between_attention()
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_value = 48
    assert packaged(model).share_on_npu == 1
    assert [(step["kind"], step["clock"], step["fallback"]) for step in steps()] == [
        ("padded", None, None)
    ]
    assert_same(model, [signal(48)])


def test_a_session_declares_the_padded_axis_as_open():
    packaged(between_attention(), slim=False)
    [output] = wavefold.Package("package").as_session().get_outputs()
    assert not output.shape or output.shape[2] is None


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda step: step.update(pieces=[]), "pieces must not be empty"),
        (lambda step: step.update(masks=[]), "must take the step's inputs and masks"),
        (lambda step: step["clock"].update(name="gone"), "needs 'gone'"),
        (lambda step: step["clock"].update(axis=7), "too few axes"),
        (lambda step: step["masks"][0].update(shape=[1, 9, [[0, 1, 2**26]]]), "too large"),
        (lambda step: step["outputs"][0].update(shape=[1, 3, [[0, 1, 1]]]), "the output 'y' is"),
    ],
)
def test_a_damaged_padded_step_is_refused(damage, cause):
    net = Open()
    packaged(net.model(attention(net, net.input("x", [1, DEPTH, "time"]))), signal(8), max_length=8)
    manifest = json.loads(Path("package/manifest.json").read_text())
    damage(manifest["steps"][0])
    Path("package/manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(wavefold.InputError, match=cause):
        wavefold.Package("package").run(signal(5))


def test_work_ahead_of_a_rounding_moves_if_few_values_do():
    summary = packaged(voice(), sentence(90), sentence(150))
    movement = summary.movement
    assert (movement.values, movement.is_on_npu, movement.on_emulator) == (240, True, False)
    assert movement.moved <= 4
    assert f"{movement.moved} of 240 rounded values" in " ".join(str(summary).split())
    assert kinds()[:3] == ["call", "padded", "call"]
    assert_same(voice(), map(sentence, (1, 2, 5, 33, 384)))


def test_work_ahead_of_a_rounding_stays_if_many_values_move():
    """At hundreds of frames a letter, fp16's step is a good part of a frame."""
    summary = packaged(voice(frames_a_letter=900.0, bottleneck=True), sentence(40))
    assert summary.movement.moved > 0.02 * summary.movement.values
    assert not summary.movement.is_on_npu
    assert "padded" not in kinds()
    assert "fp16 would move" in summary.cpu_work[0].reason


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"exact_timing": True}, "--exact-timing"), ({"samples": []}, "--sample")],
)
def test_timing_stays_exact_when_asked_or_when_nothing_can_show_it(options, reason):
    summary = packaged(voice(), sentence(40), **options)
    assert summary.movement is None
    assert "padded" not in kinds()
    assert reason in summary.cpu_work[0].reason


def test_work_ahead_of_a_running_sum_never_moves():
    net = Open()
    phase = net.op("CumSum", attention(net, net.input("x", [1, DEPTH, "time"])), 2)
    summary = packaged(net.model(net.conv(net.op("Sin", phase), 7)))
    assert "padded" not in kinds()
    assert "running sum" in summary.cpu_work[0].reason


def test_the_summary_counts_the_cpus_time_apart():
    summary = packaged(voice(), sentence(90))
    assert 0 < summary.cpu.first_output_us <= summary.cpu.parts_us
    assert summary.cpu.original_us > 0
    assert sum(work.share for work in summary.cpu_work) + summary.share_on_npu == pytest.approx(1)
    assert "CPU parts, measured here" in str(summary)
    assert json.loads(summary.to_json())["cpu"]["parts_us"] == summary.cpu.parts_us


def test_the_cpus_parts_hold_no_constant_nodes_and_repeat_no_op():
    model = voice()
    for tensor in list(model.graph.initializer):
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor)
        )
    del model.graph.initializer[:]
    packaged(model, sentence(40), exact_timing=True)
    nodes = onnx.load("package/0_cpu.onnx").graph.node
    assert "Constant" not in {node.op_type for node in nodes}
    computed = [(n.op_type, *n.input, str(n.attribute)) for n in nodes]
    assert len(set(computed)) == len(computed)
    assert_same(model, map(sentence, (1, 70)))


@pytest.mark.qualcomm
def test_a_part_that_may_meet_a_fault_is_emulated_even_at_fast_effort():
    model = between_attention(lambda net, x: net.conv(x, 3, dilations=[4], pads=[4, 4]))
    packaged(model, signal(8), max_length=16)
    package = wavefold.Package("package", on="emulator")
    for length in (3, 8, 16):
        assert snr_db(run(model, signal(length))[0], package.run(signal(length))["y"]) > 40


@pytest.mark.qualcomm
def test_padded_parts_run_wholly_on_the_emulator():
    names = ("relative attention", "causal attention", "hidden rows", "ReduceMean", "reflect")
    names += ("hidden rows as zeros",)
    model = between_attention(*(EXACT[name] for name in names))
    packaged(model, signal(40), max_length=40)
    package = wavefold.Package("package", on="emulator")
    for length in (5, 37):
        assert snr_db(run(model, signal(length))[0], package.run(signal(length))["y"]) > 40
    assert set(package.report.ops_off_chip.values()) == {0}

"""The commands, as a user types them."""

import json
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx_samples import (
    add_weight,
    assert_close,
    assert_same_outputs,
    noise_for,
    optimize_fast,
    run,
    saved,
    vocoder,
    with_open_dimensions,
)
from wavefold import _core
from wavefold.cli import _parser, main
from wavefold.devices import local
from wavefold.formats.onnx import load_model
from wavefold.formats.onnx.staging import stage_model
from wavefold.qnn.compiler import compile_model
from wavefold.records.summary import Comparison, Estimate

pytestmark = pytest.mark.usefixtures("folder")


def read_json(path):
    return json.loads(Path(path).read_text())


def test_start_up_loads_no_heavy_library():
    script = "import sys, wavefold.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "onnx", "onnxruntime", "torch", "jinja2"} & set(loaded)


@pytest.mark.qualcomm
def test_default_effort_from_search_to_measurement(cli, folder, few_plans):
    few_plans(6)
    options = ["-o", "out.onnx", "--json", "out.json", "--keep-candidates", "plans"]
    ran = cli("optimize", saved(vocoder(length=128)), *options)
    report = read_json("out.json")
    assert (ran.code, report["format_version"], report["check"]["verdict"]) == (0, 1, "passed")
    before, after = (report["ranking"][side]["microseconds"] for side in ("before", "after"))
    assert after < before
    assert (
        f"Estimate for SA8255, by Qualcomm's compiler: {before:,.0f} us -> {after:,.0f} us"
        in ran.out
    )
    assert "DRAM traffic, compiled for SM8650" in ran.out
    assert max(map(len, ran.out.splitlines())) <= 100

    (folder / "compile").mkdir()
    target = _core.find_chip("SA8255").target
    written = compile_model(
        partial(stage_model, load_model("out.onnx")), target, folder / "compile", 60
    ).estimate
    assert (written.microseconds, written.ops_off_chip) == (after, 0)

    candidates = [candidate["file"] for candidate in report["candidates"]]
    assert len({Path(file).read_bytes() for file in candidates}) == len(candidates) > 1
    for file in candidates:
        assert_same_outputs("model.onnx", file)

    ran = cli("measure", "model.onnx", "plans", "--on", "cpu", "--runs", 5, "--json", "times.json")
    timings = read_json("times.json")["models"]
    assert "CPU" in ran.out
    assert {timing["file"] for timing in timings} == {"model.onnx", *candidates}
    assert all(timing["snr_db"] > 80 for timing in timings)


@pytest.mark.parametrize(
    ("soc", "sizes"),
    [("sm8650", "1x32x64"), ("Snapdragon 8 Gen 3", "[1, 32, 64]"), ("SM8650", "(1,32,64)")],
)
def test_options_as_people_type_them(cli, soc, sizes):
    model = with_open_dimensions(vocoder(), frames=2)
    model.graph.input[0].name = model.graph.node[0].input[0] = "scope=a/x:0"
    options = ["--soc", soc, "--shape", f"scope=a/x:0={sizes}", "--effort", "Fast"]
    ran = cli("optimize", saved(model, "my model.onnx"), "-o", "my result.onnx", *options)
    assert ran.code == 0
    assert "SM8650" in ran.out
    assert noise_for("my result.onnx")["scope=a/x:0"].shape == (1, 32, 64)


@pytest.mark.parametrize("shape", ["1,32,64", "x:0:1,32,64", "x:0=1x32x64"])
def test_a_shape_needs_no_name_if_there_is_one_input(cli, shape):
    model = with_open_dimensions(vocoder(), frames=2)
    model.graph.input[0].name = model.graph.node[0].input[0] = "x:0"
    assert cli("optimize", saved(model), "-o", "out.onnx", "--shape", shape).code == 0
    assert noise_for("out.onnx")["x:0"].shape == (1, 32, 64)


@pytest.mark.parametrize("command", _parser()._subparsers._group_actions[0].choices)
def test_help_ends_with_examples_that_parse(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    examples = capsys.readouterr().out.partition("examples:\n")[2].splitlines()
    assert examples
    for example in examples:
        words = shlex.split(re.search(r"wavefold ([^)]*)", example)[1])
        assert _parser().parse_args(words).run.__module__.endswith(command)


def test_an_incomplete_cut_names_the_tensor_that_goes_round_it(cli):
    cut = ["--inputs", "Conv_2_out", "--shape", "Conv_2_out=1,16,64"]
    model = saved(with_open_dimensions(vocoder(), frames=2))
    message = cli("optimize", model, "-o", "out.onnx", *cut).err
    assert "also reads 'ConvTranspose_0_out'" in message
    assert "add that to --inputs" in message


def test_a_window_shorter_than_its_context_gets_a_warning():
    assert "no longer than its context" in str(optimize_fast(vocoder(length=8)))
    assert "no longer than its context" not in str(optimize_fast(vocoder(length=9)))


def test_one_quantized_output_does_not_discard_the_precision():
    def plan(precision):
        return optimize_fast(model, precision=precision).modelled_after_us

    model = vocoder()
    model.graph.node.append(onnx.helper.make_node("QuantizeLinear", ["Tanh_9_out", "s"], ["q"]))
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("q", 2, [1, 1, 1024]))
    add_weight(model, "s", np.float32(0.01))
    assert plan("w8a8") < 0.8 * plan("fp16")


def test_rest_and_part_together_are_the_model():
    model = with_open_dimensions(vocoder(), frames=2)
    optimize_fast(model, inputs=["Add_3_out"], shapes={"Add_3_out": [1, 16, 400]}, rest="rest.onnx")
    onnx.checker.check_model("rest.onnx", full_check=True)
    feeds = noise_for(saved(vocoder(length=100), "fixed.onnx"))
    middle = run("rest.onnx", feeds)[0]
    assert_close(run("out.onnx", {"Add_3_out": middle})[0], run("model.onnx", feeds)[0])


def test_page_shows_both_models(cli):
    options = ["-o", "out.onnx", "--effort", "fast", "--html", "page.html"]
    assert cli("optimize", saved(vocoder()), *options).code == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert "model.onnx" in page
    assert "out.onnx" in page


def test_without_qualcomms_wheel_it_falls_back_and_promises_no_gain(cli):
    ran = cli("optimize", saved(vocoder()), "-o", "out.onnx")
    assert ran.code == 0
    assert "not installed: used --effort fast" in ran.out
    assert "too rough to promise" in ran.out
    assert " us" not in ran.out.replace(" used", "")
    assert "--on cpu" in cli("verify", "model.onnx", "out.onnx", "--on", "emulator").err
    assert "--on cpu" in cli("measure", "model.onnx", "out.onnx").err


def test_summary_owns_up_to_what_it_does_not_know():
    def estimate(microseconds, failure=""):
        return Estimate(failure, microseconds, 0, 0, None, 1)

    summary = replace(
        optimize_fast(vocoder()),
        ranking=Comparison("SA8255", estimate(None, "no result in 60 s"), estimate(300)),
        second_opinion=Comparison("SA8797", estimate(300), estimate(900)),
    )
    for words in ("No baseline", "no result in 60 s", "3.00x SLOWER", "our guess"):
        assert words in str(summary)


def test_only_the_command_line_suggests_shell_commands(cli):
    assert "Next: " in (words := str(optimize_fast(vocoder())))
    assert "`wavefold " not in words
    ran = cli("optimize", saved(vocoder()), "-o", "other.onnx", "--effort", "fast")
    assert re.search("Next: .*`wavefold (verify|measure)", ran.out)


def test_layer_names_cannot_drive_the_terminal():
    model = vocoder()
    model.graph.node[0].name = "\x1b[2J\nlayer"
    assert "'\\x1b[2J\\nlayer'" in optimize_fast(model).in_full()


def test_a_long_layer_name_is_shortened_in_words_and_whole_in_json():
    model = vocoder()
    name = model.graph.node[0].name = "block/" * 50 + "Conv"
    summary = optimize_fast(model)
    assert f"'...{name[-77:]}'" in summary.in_full()
    assert name not in summary.in_full()
    assert name in summary.to_json()


@pytest.mark.qualcomm
def test_measure_never_times_the_emulator(cli):
    ran = cli("measure", saved(vocoder()))
    assert (ran.code, ran.out) == (2, "")
    assert "no Qualcomm NPU" in ran.err


def test_measure_ranks_by_the_median_of_each_model_s_own_runs(cli, monkeypatch):
    scripts, times = [iter([5, 1, 9, 3, 4]), iter([2, 2, 1, 90, 2])], {}

    def scripted(session, feeds):
        return next(times.get(session) or times.setdefault(session, scripts.pop(0)))

    monkeypatch.setattr(local, "_microseconds_of_a_run", scripted)
    models = saved(vocoder()), saved(vocoder(), "other.onnx")
    cli("measure", *models, "--on", "cpu", "--runs", 5, "--json", "times.json")
    fields = ("median_us", "p10_us", "p90_us", "speedup")
    first, second = read_json("times.json")["models"]
    assert (first["file"], second["file"]) == ("other.onnx", "model.onnx")
    assert [first[name] for name in fields] == pytest.approx([2, 1.4, 54.8, 2])
    assert [second[name] for name in fields] == pytest.approx([4, 1.8, 7.4, 1])


def test_measure_never_calls_a_run_on_the_cpu_the_npus(cli, monkeypatch):
    on_cpu = local._session
    monkeypatch.setattr(local, "find_npu", lambda _: object())
    monkeypatch.setattr(local, "_session", lambda path, npu: on_cpu(path, None))
    ran = cli("measure", saved(vocoder()))
    assert (ran.code, ran.out) == (2, "")
    assert "all of it fell to the CPU" in ran.err


def test_measure_refuses_a_device_that_it_would_ignore(cli):
    assert "--device is for" in cli("measure", saved(vocoder()), "--device", "R5CX1").err


def test_measure_points_out_different_outputs(cli):
    other = vocoder()
    other.graph.node[-1].op_type = "Neg"
    ran = cli("measure", saved(vocoder()), saved(other, "other.onnx"), "--on", "cpu", "--runs", 1)
    assert "outputs differ" in ran.out


@pytest.mark.qualcomm
def test_demo_shows_each_gap_and_its_removal(cli):
    ran = cli("demo")
    rows = [line.replace("x", " ").split() for line in ran.out.splitlines() if "  gap" in line]
    (short_before, short_after), (long_before, long_after) = (map(float, row[1:]) for row in rows)
    assert short_before > 2
    assert long_before > 8
    assert short_after <= 1.05
    results = [int(time) for time in re.findall(r"us +(\d+) us  passed", ran.out)]
    assert len(results) == 4
    assert max(results[:2]) <= 359  # the short chain as given, in its faster orientation
    assert max(results[2:]) <= 600
    # In one and the same plan, the compiler takes longer to transpose a 1xW output than an Hx1 one.
    assert long_after <= 1.1
    assert "estimates" in ran.out

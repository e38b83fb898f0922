"""`--on adb`, against a stand-in for adb and the phone."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from onnx_samples import assert_close, noise_for, parsed, run, saved
from small_packages import feeds_of, write_package, write_stream
from stand_in_adb import StandInPhone
from wavefold.devices import open_device
from wavefold.devices.adb import Adb
from wavefold.devices.net_run import Tensor, read_outputs
from wavefold.formats.onnx import load_model
from wavefold.formats.onnx.staging import stage_model
from wavefold.support.errors import RunError

pytestmark = [pytest.mark.qualcomm, pytest.mark.usefixtures("folder")]

AWKWARD = "it's a $(touch x); `b` /c:0"


@pytest.fixture
def phone(tmp_path, monkeypatch):
    return StandInPhone(tmp_path, monkeypatch)


def tiny(name="model.onnx", ops="y = Conv(x, w)"):
    text = f"g (float[1,4,8] x) => (float[1,4,8] y) {{ {ops} }}"
    return saved(parsed(text, w=(4, 4, 1)), name)


def timed(files, runs=1, progress=lambda _: None):
    stages = [partial(stage_model, load_model(file)) for file in files]
    return open_device("adb", None).time(stages, list(map(noise_for, files)), runs, progress)


def test_it_times_in_turns_compares_the_outputs_and_cleans_up(cli, phone):
    phone.set(microseconds=[900, 300], wrong=[1])
    other = tiny("it's $(a) b;.onnx")
    ran = cli("measure", tiny(), other, "--on", "adb", "--runs", 2, "--json", "times.json")
    report = json.loads(Path("times.json").read_text())
    assert [(m["file"], m["p90_us"], m["speedup"]) for m in report["models"]] == [
        (other, 300, 3),
        ("model.onnx", 900, 1),
    ]
    assert (report["soc"], phone.turns, phone.files) == ("SM8650", [0, 1, 1, 0], [])
    assert "SM-S921B" in ran.out
    assert ran.out.count("outputs differ") == 1


def test_tensors_of_any_name_reach_their_places_and_every_run_is_made(phone, monkeypatch):
    monkeypatch.setattr("wavefold.devices.phone._MOST_TURNS", 2)
    text = "g (float[4] a, float[4] b) => (float[4] y, float[4] z) { y = Sub(a, b) z = Neg(b) }"
    model = parsed(text)
    model.graph.input[0].name = model.graph.node[0].input[0] = AWKWARD
    model.graph.output[0].name = model.graph.node[0].output[0] = f"{AWKWARD}.y"
    (measured,) = timed([saved(model)], runs=3)
    y, z = run("model.onnx", noise_for("model.onnx"))
    assert_close(measured.outputs[f"{AWKWARD}.y"], y)
    assert_close(measured.outputs["z"], z)
    assert measured.microseconds == [1000] * 3


def test_words_stay_text_in_the_phones_shell(phone):
    assert Adb(None).shell("echo", AWKWARD) == f"{AWKWARD}\n"


def test_an_output_is_found_under_the_name_that_its_type_gives_it(tmp_path):
    types = {"a": "f4", "b": "f2", "c": "f4", "a_native": "f4"}
    files = ("a.raw", "b_native.raw", "c_native.raw", "a_native.raw")
    for value, (file, dtype) in enumerate(zip(files, types.values(), strict=True)):
        np.full(1, value, dtype).tofile(tmp_path / file)
    arrays = read_outputs([Tensor(name, [1], np.dtype(t)) for name, t in types.items()], tmp_path)
    assert [array.item() for array in arrays.values()] == [0, 1, 2, 3]


def test_two_outputs_never_share_one_file(tmp_path):
    np.zeros(1, "f4").tofile(tmp_path / "a_b_native.raw")
    with pytest.raises(RunError, match="no file of its own"):
        read_outputs([Tensor(name, [1], np.dtype("f4")) for name in ("a_b", "a/b")], tmp_path)


def test_only_a_model_that_compiles_wholly_for_the_npu_is_timed(tmp_path, monkeypatch):
    phone = StandInPhone(tmp_path, monkeypatch, compiles=True)
    partly = tiny("partly.onnx", "a = Conv(x, w) y = Shrink(a)")
    whole, part, none = timed([tiny(), partly, tiny("none.onnx", "y = Sinh(x)")])
    assert (whole.failure, whole.microseconds, phone.turns) == ("", [1000], [0])
    assert part.ops_off_chip > 0
    assert "would fall to the CPU" in part.failure
    assert "all of it fell to the CPU" in none.failure


def test_a_model_that_crashes_leaves_the_others_their_times(phone):
    phone.set(crashing=[0])
    first, second = timed([tiny(), tiny()])
    assert "Graph Execution failure" in first.failure
    assert (first.microseconds, second.microseconds, phone.files) == ([], [1000], [])


def test_ctrl_c_cleans_up(phone):
    def interrupt(step):
        if step.startswith("Timing"):
            assert phone.files
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        timed([tiny()], progress=interrupt)
    assert phone.files == []


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ({"devices": {}}, [], "no phone"),
        ({"devices": {"A": "device", "B": "device"}}, [], "'A', 'B'; choose one with --device"),
        ({}, ["--device", "B"], "no 'B'"),
        ({"devices": {"A": "unauthorized"}}, [], "allow USB debugging"),
        ({"devices": {"A": "no permissions (missing udev rules?); see [x]"}}, [], "a udev rule"),
        ({"devices": {"A": "offline"}}, [], "'offline'"),
        ({"properties": {"ro.soc.model": "Tensor G3"}}, [], "'Tensor G3'"),
        ({"properties": {}}, [], "does not name its chip"),
    ],
)
def test_a_phone_that_cannot_serve_is_one_line(cli, phone, settings, options, words):
    phone.set(**settings)
    ran = cli("measure", tiny(), "--on", "adb", *options)
    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert words in ran.err


def test_an_unplugged_phone_is_not_the_models_fault(cli, phone):
    phone.set(unplugged_at=1)
    ran = cli("measure", tiny(), "--on", "adb")
    assert (ran.code, ran.out) == (2, "")
    assert "'R5CX1' was disconnected" in ran.err.splitlines()[-1]


@pytest.mark.parametrize("model", ["SM8750-AC", "SM8750P"])
def test_the_serial_chooses_the_phone_and_the_phone_the_chip(phone, model):
    phone.set(devices={"A": "offline", "B": "device"}, properties={"ro.soc.model": model})
    assert open_device("adb", "B").soc == model


def test_a_package_is_timed_part_by_part(cli, phone):
    write_package()
    np.savez("in.npz", **feeds_of(55))
    phone.set(microseconds=[300, 100])
    cli("measure", "voice", "--sample", "in.npz", "--on", "adb", "--runs", 1, "--json", "t.json")
    report = json.loads(Path("t.json").read_text())
    parts = {each["file"]: (each["ran_on"], each["calls"]) for each in report["models"]}
    assert parts == {"front.onnx": ("host", 1), "long.onnx": ("npu", 3), "short.onnx": ("npu", 2)}
    assert (report["total_us"], report["first_output_us"]) == (3 * 300 + 2 * 100, 100)


def test_a_stream_is_timed_by_the_step(cli, phone):
    write_stream()
    np.savez("in.npz", x=np.ones((1, 4, 30)))
    ran = cli("measure", "stream.onnx", "--sample", "in.npz", "--on", "adb", "--runs", 1)
    assert "In all: 7,000 us, and 1,000 us to the first output" in ran.out


def test_what_this_machine_lacks_is_named(cli, phone, monkeypatch, tmp_path):
    def refusal():
        ran = cli("measure", tiny(), "--on", "adb")
        assert (ran.code, ran.err.count("\n")) == (2, 1)
        return ran.err

    (phone.sdk / "sdk.yaml").write_text("version: 2.9.0\n")
    assert "is QAIRT 2.9" in refusal()
    (phone.sdk / "lib/hexagon-v75/unsigned/libQnnHtpV75Skel.so").unlink()
    assert "libQnnHtpV75Skel.so" in refusal()
    monkeypatch.delenv("QNN_SDK_ROOT")
    assert "QNN_SDK_ROOT" in refusal()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "no adb program" in refusal()

"""Packages and streams, written by hand, give what their original models do."""

import json
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import psutil
import pytest

import wavefold
from onnx_samples import saved, vocoder, with_open_dimensions
from small_packages import (
    WEIGHTS,
    assert_close,
    decoder,
    feeds_of,
    into_hub_cache,
    original,
    ran,
    save,
    with_weights_apart,
    write_compiled_package,
    write_manifest,
    write_package,
    write_stream,
)
from tools import require_tool
from wavefold import _core
from wavefold.qnn.child import HTP_OPTIONS, qnn_devices
from wavefold.qnn.contexts import compile_contexts, qairt_version
from wavefold.support.errors import RunError

pytestmark = pytest.mark.usefixtures("folder")

EXAMPLE = Path(__file__).parents[3] / "build/runtime-example/run_package"


@pytest.mark.parametrize("kind", ["windows", "lengths", "stream"])
def test_a_package_gives_the_original_at_every_length(kind):
    write_package(kind)
    voice = wavefold.Package("voice")
    for length in range(1, 60):
        feeds = feeds_of(length)
        outputs = voice.run(feeds)
        assert list(outputs) == ["y", "size"]
        assert_close(outputs["y"], original(feeds))
        assert voice.report.used_fallback == (kind == "lengths" and length > 20)
        first, *rest = pieces = list(voice.stream(feeds))
        assert np.array_equal(np.concatenate([each["y"] for each in pieces], 2), outputs["y"])
        assert list(first["size"]) == [1, 4, length]
        assert all(list(each) == ["y"] for each in rest)


def test_pieces_are_computed_only_when_asked_for():
    write_package()
    voice = wavefold.Package("voice")
    pieces = voice.stream(feeds_of(55))
    assert ran(voice.report.calls) == {}
    assert next(pieces)["y"].shape == (1, 1, 8)
    pieces.close()
    assert ran(voice.report.calls) == {"front": 1, "short": 1}
    voice.run(feeds_of(55))
    assert ran(voice.report.calls) == {"front": 1, "short": 2, "long": 3}
    assert ran(voice.report.calls_to_first_output) == {"front": 1, "short": 1}
    assert set(voice.report.calls) == {part["file"] for part in voice.manifest["parts"]}


def test_another_batch_size_runs_the_fallback_and_each_part_opens_once():
    write_package()
    opened = []

    def open_session(path, part):
        opened.append((path.name, part["device"]))
        return ort.InferenceSession(path)

    voice = wavefold.Package("voice", open_session=open_session)
    assert opened == [("short.onnx", "npu"), ("long.onnx", "npu"), ("front.onnx", "cpu")]
    for length in (5, 6):
        assert_close(voice.run(feeds_of(length, 2))["y"], original(feeds_of(length, 2)))
    assert opened[3:] == [("whole.onnx", "cpu")]
    assert "'x' is float32 [2, 4, 6], not float32 [1, 4, any]" in voice.report.fallback_reason


def test_feeds_are_taken_as_people_give_them():
    write_package()
    feeds = feeds_of(9)
    loose = {
        "frames": np.asfortranarray(feeds["frames"], ">f8"),
        "scale": np.int32([2]),
        "gain": [[[1], [2], [3], [4]]],
    }
    assert_close(wavefold.Package("voice").run(loose)["y"], original(feeds))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scale": None}, "also needs 'scale'"),
        ({"speed": [1]}, "'speed' is not an input; the model takes 'frames', 'scale', 'gain'"),
        ({"frames": np.zeros((4, 9))}, r"'frames' is float32 \[4, 9\], not float32 \[any, 4, any"),
        ({"scale": [1.5]}, "values that int64 cannot hold"),
        ({"scale": "two"}, "not an array of real numbers"),
        ({"gain": [[1], [2, 3]]}, "not an array of real numbers"),
        ({"frames": np.zeros((1, 4, 21))}, "21 samples, and the longest part takes 20"),
    ],
)
def test_a_wrong_input_is_named(change, message):
    write_package("lengths", fallback=None)
    feeds = {name: it for name, it in (feeds_of(9) | change).items() if it is not None}
    with pytest.raises(wavefold.InputError, match=message):
        wavefold.Package("voice").run(feeds)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"{", "is not JSON"),
        (b"\xff\xfe\xfd", "is not JSON"),
        (b"[" * 100_000, "is not JSON"),
        (b'{"format_version": 3}', "format version 3.*upgrade wavefold"),
        (b'{"format_version": true}', "format_version must be a number"),
        (b'{"format_version": NaN}', "is not JSON"),
    ],
    ids=range(6),
)
def test_a_manifest_that_cannot_be_read_is_refused(text, message):
    write_package()
    Path("voice/manifest.json").write_bytes(text)
    with pytest.raises(wavefold.InputError, match=message):
        wavefold.Package("voice")


def test_a_part_that_is_not_a_model_is_named():
    manifest = write_package()
    Path("voice/long.onnx").write_text("not a model")
    with pytest.raises(wavefold.InputError, match=r"'long\.onnx' is damaged"):
        wavefold.Package("voice")
    write_manifest(manifest)
    with pytest.raises(wavefold.InputError, match=r"cannot load 'long\.onnx'"):
        wavefold.Package("voice")


def read_wav(path):
    with wave.open(path) as file:
        return file.getframerate(), np.frombuffer(file.readframes(-1), "<i2")


def test_run_writes_audio_arrays_and_calls(cli):
    write_package()
    np.savez("in.npz", **feeds_of(55))
    expected = original(feeds_of(55))
    assert cli("run", "voice", "--sample", "in.npz", "-o", "o.npz", "--json", "o.json").code == 0
    with np.load("o.npz") as arrays:
        assert_close(arrays["y"], expected)
    report = json.loads(Path("o.json").read_text())
    assert ran(report["calls"]) == {"front": 1, "short": 2, "long": 3}
    assert ran(report["calls_to_first_output"]) == {"front": 1, "short": 1}
    assert "16,000 Hz" in cli("run", "voice", "--sample", "in.npz", "-o", "o.wav").out
    rate, samples = read_wav("o.wav")
    assert rate == 16000
    assert_close(np.float32(samples / 32767), expected.ravel() / np.abs(expected).max(), 1e-4)


@pytest.mark.parametrize(("peak", "divisor"), [(0.5, 1), (1.0005, 1), (1.2, 1.2), (3e4, 3e4)])
def test_a_wav_never_clips_by_more_than_rounding(cli, peak, divisor):
    write_package()
    feeds = feeds_of(55)
    feeds["gain"] *= peak / np.abs(original(feeds)).max()
    np.savez("in.npz", **feeds)
    printed = cli("run", "voice", "--sample", "in.npz", "-o", "o.wav").out
    assert ("Divided" in printed) == (divisor > 1)
    expected = (original(feeds).ravel() / divisor).clip(-1, 1)
    assert_close(np.float32(read_wav("o.wav")[1] / 32767), expected, 1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_wav_is_not_written_of_what_is_no_number(cli, value):
    write_package()
    feeds = feeds_of(20)
    feeds["frames"][0, 0, 9] = value
    np.savez("in.npz", **feeds)
    result = cli("run", "voice", "--sample", "in.npz", "-o", "o.wav")
    assert (result.code, "NaN or infinite at 6 of 40" in result.err) == (2, True)
    assert not Path("o.wav").exists()


def test_run_takes_a_sample_that_still_holds_a_pinned_input(cli):
    write_package(values={"rate": 16000})
    for rate, code in ((16000, 0), (8000, 2)):
        np.savez("in.npz", **feeds_of(9), rate=rate)
        assert cli("run", "voice", "--sample", "in.npz", "-o", "o.npz").code == code


def test_an_open_package_never_reads_the_files_of_a_later_one(monkeypatch):
    write_package("lengths")
    voice, expected = wavefold.Package("voice"), original(feeds_of(9))
    Path("voice").rename("earlier")
    monkeypatch.setitem(WEIGHTS, "w", 2 * WEIGHTS["w"])
    write_package("lengths")
    assert_close(voice.run(feeds_of(9))["y"], expected)
    with pytest.raises(wavefold.InputError, match="has changed since the package was opened"):
        voice.run(feeds_of(30))


def test_weights_that_are_written_over_in_place_stop_an_open_package():
    manifest = write_package()
    external = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 100}
    onnx.save(onnx.load("voice/short.onnx"), "voice/short.onnx", **external)
    write_manifest(manifest)
    voice, weights = wavefold.Package("voice"), Path("voice/weights.bin")
    weights.write_bytes(weights.read_bytes())
    assert_close(voice.run(feeds_of(9))["y"], original(feeds_of(9)))
    for data in (weights.read_bytes()[::-1], b""):
        weights.write_bytes(data)
        with pytest.raises(wavefold.InputError, match=r"'weights\.bin' has changed"):
            voice.run(feeds_of(9))


RUNS_SHORT_OF_MEMORY = """
import resource, numpy as np, psutil, wavefold
voice, stream = wavefold.Package("voice"), wavefold.Stream("stream.onnx")
x, gain = np.zeros((2, 4, 1 << 21), np.float32), np.ones((1, 4, 1), np.float32)
voice.run({"frames": x[..., :9], "scale": [1], "gain": gain})

def is_short(room, action):
    usual = resource.getrlimit(resource.RLIMIT_AS)
    most = psutil.Process().memory_info().vms + int(room * x.nbytes)
    resource.setrlimit(resource.RLIMIT_AS, (most, usual[1]))
    try:
        action()
    except MemoryError:
        return True
    finally:
        resource.setrlimit(resource.RLIMIT_AS, usual)

for room in (0.5, 1.5, 2.5, 3.5, 4.5):
    assert is_short(room, lambda: voice.run({"frames": x, "scale": [1], "gain": gain}))
assert is_short(1.5, lambda: stream.push({"x": x.reshape(1, 4, -1), "gain": gain}))
stream.push({"x": x[:1, :, :3], "gain": gain})
assert stream.flush()["y"].shape == (1, 1, 6)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_running_out_of_memory_at_any_copy_is_a_memory_error():
    write_package()
    write_stream()
    paths = f"import sys; sys.path[:] = {sys.path}"
    subprocess.run([sys.executable, "-c", paths + RUNS_SHORT_OF_MEMORY], check=True)


@pytest.mark.qualcomm
def test_an_npu_that_does_not_start_is_an_error_unless_the_cpu_is_allowed(monkeypatch, folder):
    write_package()
    monkeypatch.setattr("wavefold.running.npus.find_npu", lambda _: qnn_devices()[0])
    monkeypatch.setitem(HTP_OPTIONS, "soc_model", "57")  # on x86 there is no chip to ask
    monkeypatch.setattr("onnxruntime_qnn.get_qnn_htp_path", lambda: str(folder / "absent.so"))
    with pytest.raises(wavefold.InputError, match=r"cannot run 'short\.onnx': .*absent\.so"):
        wavefold.Package("voice", on="npu")
    voice = wavefold.Package("voice", on="npu", allow_cpu=True)
    assert_close(voice.run(feeds_of(39))["y"], original(feeds_of(39)))
    assert voice.report.used_fallback
    assert voice.report.fallback_reason.count("absent.so") == 1
    noticed = [notice.partition(" runs on the CPU")[0] for notice in voice.report.notices]
    assert noticed == ["'long.onnx'", "'short.onnx'"]
    assert set(voice.report.ran_on.values()) == {"cpu"}


def test_a_machine_with_no_npu_may_use_the_cpu_if_allowed(cli):
    write_package()
    np.savez("in.npz", **feeds_of(9))
    words = ("run", "voice", "--sample", "in.npz", "-o", "o.npz", "--on", "npu")
    assert cli(*words).code == 2
    assert "The CPU ran in place of NPU parts" in cli(*words, "--allow-cpu").out


@pytest.mark.parametrize("on", ["npu", "emulator"])
def test_a_backend_that_does_not_exist_is_named(on):
    write_package()
    write_stream()
    options = {"qnn_options": {"backend_path": "lib/absent.so"}}
    for kind, path in ((wavefold.Package, "voice"), (wavefold.Stream, "stream.onnx")):
        with pytest.raises(wavefold.InputError, match=r"'lib/absent\.so' does not exist"):
            kind(path, on=on, **options)
        report = kind(path, on=on, allow_cpu=True, **options).report
        assert set(report.ran_on.values()) == {"cpu"}
        assert "absent.so" in report.notices[0]
    assert "absent.so" in wavefold.why_no_npu(**options)


@pytest.fixture
def emulator_as_npu(monkeypatch):
    """Gives the provider's options of each session that is then opened."""
    given, add = [], ort.SessionOptions.add_provider_for_devices

    def noting(options, devices, settings):
        given.append(settings)
        add(options, devices, settings)

    monkeypatch.setattr("wavefold.running.npus.find_npu", lambda _: qnn_devices()[0])
    monkeypatch.setitem(HTP_OPTIONS, "soc_model", "57")  # on x86 there is no chip to ask
    monkeypatch.setattr(ort.SessionOptions, "add_provider_for_devices", noting)
    return given


@pytest.mark.qualcomm
def test_the_npu_is_asked_for_burst_mode_and_a_stream_is_compiled_once(
    emulator_as_npu, folder, monkeypatch
):
    monkeypatch.setenv("WAVEFOLD_CACHE_DIR", str(folder))
    write_stream()
    assert wavefold.why_no_npu() == ""
    assert wavefold.Stream("stream.onnx", on="npu").report.ran_on == {"stream.onnx": "npu"}
    assert emulator_as_npu[-1]["htp_performance_mode"] == "burst"
    (kept,) = Path("contexts").iterdir()
    number = kept.stat().st_ino
    stream = wavefold.Stream("stream.onnx", on="npu", performance_mode="balanced")
    assert emulator_as_npu[-1]["htp_performance_mode"] == "balanced"
    assert [file.stat().st_ino for file in Path("contexts").iterdir()] == [number]
    feeds = feeds_of(9)
    pieces = stream.push({"x": 2 * feeds["frames"], "gain": feeds["gain"]}), stream.flush()
    assert_close(np.concatenate([each["y"] for each in pieces], 2), original(feeds), 0.05)
    wavefold.Stream("stream.onnx", on="npu", qnn_options={"vtcm_mb": 4}, cache_folder=False)
    assert emulator_as_npu[-1]["vtcm_mb"] == "4"
    assert list(Path("contexts").iterdir()) == [kept]


@pytest.mark.qualcomm
def test_a_context_for_another_chip_gives_way_to_one_compile_that_is_kept():
    write_compiled_package()
    folder, notices = into_hub_cache(), []
    for soc in ("SM8650", "SM8750", "SM8750"):
        voice = wavefold.Package(folder, on="emulator", soc=soc, cache_folder="kept")
        notices.append(voice.report.notices)
    assert notices[0] == notices[2] == []
    assert notices[1][0].endswith("it was compiled for SM8650, and this is SM8750")
    assert_close(voice.run(feeds_of(39))["y"], original(feeds_of(39)), 0.05)
    assert voice.report.ran_on == {
        "front.onnx": "cpu",
        "short.onnx": "emulator",
        "long.onnx": "emulator",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"performance_mode": "brust"}, "did you mean 'burst'"),
        ({"qnn_options": {"htp_performance_mode": "fast"}}, "unknown performance mode 'fast'"),
        ({"threads": -1}, "threads is -1"),
    ],
)
def test_a_wrong_option_is_refused_even_where_the_cpu_is_allowed(options, message):
    write_package()
    with pytest.raises(wavefold.InputError, match=message):
        wavefold.Package("voice", on="npu", allow_cpu=True, **options)


def test_the_threads_are_those_asked_for():
    write_stream()
    process = psutil.Process()
    before = process.num_threads()
    stream = wavefold.Stream("stream.onnx", threads=6)
    assert process.num_threads() - before >= 5
    assert stream.report.ran_on == {"stream.onnx": "cpu"}


def test_a_package_opens_from_the_hub_cache_with_only_the_files_that_it_loads():
    manifest = write_package()
    with_weights_apart("voice/short.onnx", "voice/whole.onnx")
    write_manifest(manifest)
    Path("voice/whole.bin").write_text("only the fallback needs these")
    voice = wavefold.Package(into_hub_cache())
    assert_close(voice.run(feeds_of(39))["y"], original(feeds_of(39)))
    with pytest.raises(wavefold.InputError, match=r"'whole\.bin' is damaged"):
        voice.run(feeds_of(9, batch=2))


def test_weights_that_the_manifest_does_not_list_are_never_loaded():
    manifest = write_package()
    with_weights_apart("voice/short.onnx")
    Path("voice/short.bin").rename("short.bin")
    write_manifest(manifest)
    Path("short.bin").rename("voice/short.bin")
    with pytest.raises(wavefold.InputError, match=r"needs 'short\.bin', which the manifest"):
        wavefold.Package("voice")


def test_a_package_stands_in_for_a_session_of_its_original():
    model = with_open_dimensions(vocoder(), frames=2)
    model.metadata_props.add(key="language", value="en")
    real = ort.InferenceSession(saved(model))
    wavefold.package("model.onnx", "voice", effort="fast")
    ours = wavefold.Package("voice").as_session()

    def described(session):
        values = (*session.get_inputs(), *session.get_outputs())
        return [(v.name, v.type, [isinstance(n, int) and n for n in v.shape]) for v in values]

    assert described(ours) == described(real)
    for field in ("custom_metadata_map", "producer_name", "graph_name", "description"):
        assert getattr(ours.get_modelmeta(), field) == getattr(real.get_modelmeta(), field)
    feeds = {"x": np.random.default_rng(0).standard_normal((1, 32, 300), np.float32)}
    assert_close(ours.run(None, feeds)[0], real.run(None, feeds)[0], 1e-4)


def test_a_session_gives_the_outputs_that_are_named_and_takes_a_pinned_input():
    write_package(values={"rate": 16000})
    session = wavefold.Package("voice").as_session()
    assert session.get_inputs()[0].shape == ["B", 4, "T"]
    size, y = session.run(["size", "y"], feeds_of(9) | {"rate": 16000})
    assert (list(size), y.shape) == ([1, 4, 9], (1, 1, 18))
    with pytest.raises(wavefold.InputError, match="'z' is not an output"):
        session.run(["z"], feeds_of(9))


def test_a_session_refuses_a_part_that_is_empty():
    write_package()
    package = wavefold.Package("voice")
    Path("voice/long.onnx").write_bytes(b"")
    with pytest.raises(wavefold.InputError, match=r"cannot read the package's file 'long\.onnx'"):
        package.as_session()


def test_run_tells_of_a_guessed_rate_and_of_the_fallback(cli):
    write_package("lengths", sample_rate=None)
    np.savez("in.npz", **feeds_of(30))
    words = ("run", "voice", "--sample", "in.npz", "-o", "o.wav")
    printed = cli(*words).out
    assert "records no rate" in printed
    assert "The CPU ran in place of NPU parts: 'x' has 30 samples" in printed
    assert read_wav("o.wav")[0] == 22050
    assert "records no rate" not in cli(*words, "--sample-rate", 8000).out
    assert read_wav("o.wav")[0] == 8000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("voice -o o.mp3", "end it in .wav or .npz"),
        ("voice -o o.wav", "not one channel of audio"),
        ("voice -o o.wav --sample-rate 0", "--sample-rate is 0"),
        ("voice -o in.npz", "would overwrite an input"),
        ("voice -o o.npz --json voice/manifest.json", "would overwrite an input"),
        ("voice -o o.npz --on emulator", "needs onnxruntime-qnn"),
        ("in.npz -o o.npz", "not a folder with a manifest.json"),
    ],
)
def test_run_refuses_and_writes_nothing(cli, folder, words, message):
    write_package()
    np.savez("in.npz", **feeds_of(9, batch=2))
    result = cli("run", "--sample", "in.npz", *words.split())
    assert (result.code, message in result.err) == (2, True), result.err
    assert sorted(path.name for path in folder.iterdir()) == ["in.npz", "voice"]


def test_running_needs_no_onnx_package():
    write_package()
    np.savez("in.npz", **feeds_of(9))
    code = "import sys; sys.modules['onnx'] = None; import wavefold.cli as c; sys.exit(c.main())"
    words = ["run", "voice", "--sample", "in.npz", "-o", "o.wav"]
    paths = f"import sys; sys.path[:] = {sys.path}; "
    subprocess.run([sys.executable, "-c", paths + code, *words], check=True)


@pytest.mark.parametrize(("kind", "gain"), [("windows", 0.125), ("lengths", 0.125), ("stream", 9)])
def test_the_cpp_example_gives_the_same_samples(cli, kind, gain, monkeypatch):
    require_tool(EXAMPLE.exists(), "scripts/test_runtime.sh builds the example")
    # The example is built with ASan, and ONNX Runtime never frees what it learns of the CPU.
    Path("leaks.txt").write_text("leak:cpuinfo_")
    monkeypatch.setenv("LSAN_OPTIONS", "suppressions=leaks.txt")
    write_package(kind)
    feeds = feeds_of(19) | {"gain": np.full((1, 4, 1), gain, np.float32)}
    np.savez("in.npz", **feeds)
    for name, array in feeds.items():
        np.save(name, array)
    subprocess.run([EXAMPLE, "voice", "cpp.wav", *(f"{n}={n}.npy" for n in feeds)], check=True)
    cli("run", "voice", "--sample", "in.npz", "-o", "python.wav")
    assert read_wav("cpp.wav")[0] == 16000
    # The two run different releases of ONNX Runtime, so a sample may round the other way.
    assert_close(read_wav("cpp.wav")[1], read_wav("python.wav")[1], 1)


@pytest.mark.qualcomm
def test_contexts_run_on_the_emulator_or_give_way_to_the_plain_file():
    manifest = write_package(qairt_version=qairt_version())
    before = set(Path("voice").iterdir())
    models = [Path("voice/short.onnx"), Path("voice/long.onnx")]
    contexts = compile_contexts(models, _core.find_chip("SM8650").target, 120)
    added = sorted(path.name for path in set(Path("voice").iterdir()) - before)
    assert added == ["long_ctx.onnx", "long_ctx_qnn.bin", "short_ctx.onnx", "short_ctx_qnn.bin"]
    for part, context in zip(manifest["parts"][2:], contexts, strict=True):
        part["context"] = context.name
    Path("voice/short.onnx").write_text("only its context can run")
    Path("voice/long_ctx_qnn.bin").write_text("only its plain file can run")
    write_manifest(manifest)

    others = psutil.Process().children()
    voice = wavefold.Package("voice", on="emulator")
    actual, expected = voice.run(feeds_of(39))["y"], original(feeds_of(39))
    assert 0 < np.abs(actual - expected).max() < 0.005 * np.abs(expected).max()
    (notice,) = voice.report.notices
    assert notice.startswith("compiled 'long.onnx' afresh")
    del voice
    assert psutil.Process().children() == others

    for file in Path("voice").glob("*_ctx*"):
        file.unlink()
    with pytest.raises(RunError, match=r"'short\.onnx': the compiler refused it"):
        compile_contexts(models[::-1], _core.find_chip("SM8650").target, 120)
    assert not list(Path("voice").glob("*_ctx*"))


class OnlyRuns:
    def __init__(self):
        self.run = ort.InferenceSession("stream.onnx").run


@pytest.mark.parametrize("given", ["path", "session", "anything that runs"])
def test_a_stream_gives_the_original_however_it_is_pushed(given):
    text = write_stream()
    stream = {
        "path": lambda: wavefold.Stream(Path("stream.onnx")),
        "session": lambda: wavefold.Stream(ort.InferenceSession("stream.onnx")),
        "anything that runs": lambda: wavefold.Stream(OnlyRuns(), metadata=text),
    }[given]()
    assert (stream.step, stream.delay) == (4, 1)
    assert stream.flush()["y"].shape == (1, 1, 0)
    assert stream.push({"gain": np.float64(feeds_of(1)["gain"])})["y"].shape == (1, 1, 0)
    for length in range(1, 30):
        feeds = feeds_of(length)
        cuts = sorted(np.random.default_rng(length).integers(0, length + 1, 4))
        pieces = [stream.push({"x": x}) for x in np.split(2 * feeds["frames"], cuts, 2)]
        assert sum(each["y"].size for each in pieces) == max(length // 4 * 8 - 2, 0)
        joined = np.concatenate([each["y"] for each in (*pieces, stream.flush())], 2)
        assert_close(joined, original(feeds))


def test_a_flush_asks_for_what_a_short_signal_lacks():
    write_stream(shortest=6, empty_below=3)
    stream, feeds = wavefold.Stream("stream.onnx"), feeds_of(6)
    x = 2 * feeds["frames"]
    stream.push({"x": x[..., :2], "gain": feeds["gain"]})
    assert stream.flush()["y"].size == 0
    pieces = [stream.push({"x": x[..., :4]})]
    with pytest.raises(wavefold.InputError, match="needs 6 or more; add 2"):
        stream.flush()
    pieces += stream.push({"x": x[..., 4:]}), stream.flush()
    assert_close(np.concatenate([each["y"] for each in pieces], 2), original(feeds))


def test_a_stream_says_what_is_wrong_with_its_input():
    write_stream()
    stream = wavefold.Stream("stream.onnx")
    with pytest.raises(wavefold.InputError, match="also needs 'gain'"):
        stream.push({"x": np.zeros((1, 4, 2))})
    with pytest.raises(wavefold.InputError, match="'past' is not an input"):
        stream.push({"past": np.zeros((1, 4, 2))})
    with pytest.raises(wavefold.InputError, match="as a dict"):
        stream.push(np.zeros((1, 4, 2)))
    save("plain.onnx", decoder())
    with pytest.raises(wavefold.InputError, match="not a stream"):
        wavefold.Stream("plain.onnx")
    with pytest.raises(wavefold.InputError, match=r"cannot load 'absent\.onnx'"):
        wavefold.Stream("absent.onnx")

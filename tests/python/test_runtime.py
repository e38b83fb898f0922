"""Packages and streams, written by hand, give what their original models do."""

import json
import subprocess
import sys
import wave
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import psutil
import pytest

import wavefold
from wavefold import _core
from wavefold.qnn.contexts import compile_contexts, qairt_version
from wavefold.support.errors import RunError

pytestmark = pytest.mark.usefixtures("folder")

EXAMPLE = Path(__file__).parents[2] / "build/runtime-example/run_package"
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    "w": np.float32(RANDOM.normal(size=(4, 4, 3)) / 3),
    "b": np.float32(RANDOM.normal(size=4)),
    "up": np.float32(RANDOM.normal(size=(4, 1, 2)) / 3),
    **{name: np.int64([n]) for name, n in {"zero": 0, "one": 1, "two": 2, "back": -2}.items()},
    "end": np.int64([1 << 30]),
}
# Each frame gives two samples, and depends on the frame to each side.
BODY = """c = Conv<pads = [{pad}, {pad}]>({x}, w, b) g = Mul(c, gain)
    y = ConvTranspose<strides = [2]>(g, up)"""


def save(path, text, **metadata):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> g {text}')
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(WEIGHTS[name], name) for name in sorted(used & set(WEIGHTS))
    )
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return model


def decoder(frames="T", samples="S", batch="1", pad=1):
    head = f"(float[{batch},4,{frames}] x, float[1,4,1] gain) => (float[{batch},1,{samples}] y)"
    return f"{head} {{ {BODY.format(x='x', pad=pad)} }}"


def signal(name, per_hop, shape):
    law = [[0, 1, per_hop]] if per_hop > 1 else []
    return {"name": name, "axis": 2, "per_hop": per_hop, "length": law, "type": 1, "shape": shape}


def timeline():
    signals = {"inputs": [signal("x", 1, [1, 4, 4])], "outputs": [signal("y", 2, [1, 1, 8])]}
    return {"clock": "x", "hop": 1, "remainder": None, "shortest": 1, **signals}


def piece(hops, x, y, **more):
    rest = {"mask": None, "inside": None, "longest": None, "state": []}
    return {"hops": hops, "spans": {"x": x, "y": y}, **rest, **more}


STEP = f"""(float[1,4,4] x, float[1,4,1] gain, float[1,4,2] past)
    => (float[1,1,8] y, float[1,4,2] next) {{
    all = Concat<axis = 2>(past, x) next = Slice(all, back, end, two)
    {BODY.format(x="all", pad=0)} }}"""
STATE = [{"input": "past", "output": "next", "type": 1, "shape": [1, 4, 2]}]
STEP_PIECE = piece(4, [0, 4], [-2, 8], state=STATE)


def masked(frames):
    """Wrong unless the mask is 1 on every real frame."""
    return f"""(float[1,4,{frames}] x, float[1,4,1] gain, float[1,2,{frames}] mask)
        => (float[1,1,{2 * frames}] y) {{ real = Slice(mask, zero, one, one) m = Mul(x, real)
        {BODY.format(x="m", pad=1)} }}"""


def npu_parts(kind):
    if kind == "stream":
        return {"step.onnx": (STEP, STEP_PIECE)}
    if kind == "lengths":
        masks = {n: {"name": "mask", "begin": 0, "size": n} for n in (8, 20)}
        return {
            f"up_to_{n}.onnx": (masked(n), piece(n, [0, n], [0, 2 * n], longest=n, mask=mask))
            for n, mask in masks.items()
        }
    return {
        name: (decoder(n + 2, 2 * n, pad=0), piece(n, [-1, n + 2], [0, 2 * n], inside=inside))
        for name, n, inside in (("short.onnx", 4, None), ("long.onnx", 16, [-1, 17]))
    }


def write_manifest(manifest):
    files = {p.name: p.read_bytes() for p in Path("voice").iterdir() if p.name != "manifest.json"}
    records = {name: {"bytes": len(it), "crc32": zlib.crc32(it)} for name, it in files.items()}
    Path("voice/manifest.json").write_text(json.dumps(manifest | {"files": records}))


def write_package(kind="windows", fallback="whole.onnx", **changes):
    """A CPU part that scales the frames and counts them, and then the decoder in pieces."""
    front = """(float[B,4,T] frames, int64[1] scale) => (float[B,4,T] x, int64[3] size) {
        factor = Cast<to = 1>(scale) x = Mul(frames, factor) size = Shape(frames) }"""
    texts = {"front.onnx": front, "whole.onnx": decoder(batch="B")}
    pieces = npu_parts(kind)
    Path("voice").mkdir()
    parts = []
    for file, text in (texts | {file: text for file, (text, _) in pieces.items()}).items():
        graph = save(f"voice/{file}", text).graph
        names = {"inputs": [v.name for v in graph.input], "outputs": [v.name for v in graph.output]}
        device = "npu" if file in pieces else "cpu"
        parts.append({"file": file, "device": device, **names, "context": None, "estimate_us": 9})
    inputs = {"frames": (1, [None, 4, None]), "scale": (7, [1]), "gain": (1, [1, 4, 1])}
    listed = [{"file": file, **entry} for file, (_, entry) in pieces.items()]
    manifest = {
        "format_version": 1,
        "soc": "SM8650",
        "qairt_version": None,
        "sample_rate": 16000,
        "inputs": [{"name": n, "type": t, "shape": s} for n, (t, s) in inputs.items()],
        "outputs": ["y", "size"],
        "parts": parts,
        "steps": [
            {"kind": "call", "part": "front.onnx"},
            {"kind": kind, "timeline": timeline(), "pieces": listed, "fallback": fallback},
        ],
        **changes,
    }
    write_manifest(manifest)
    return manifest


def feeds_of(length, batch=1):
    frames = np.float32(np.random.default_rng(length).normal(size=(batch, 4, length)))
    return {"frames": frames, "scale": np.int64([2]), "gain": np.float32([[[1], [2], [3], [4]]])}


def original(feeds):
    session = ort.InferenceSession(save("original.onnx", decoder(batch="B")).SerializeToString())
    return session.run(None, {"x": 2 * feeds["frames"], "gain": feeds["gain"]})[0]


def assert_close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual, expected, atol=tolerance, strict=True)


def ran(calls):
    return {file.removesuffix(".onnx"): count for file, count in calls.items() if count}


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
    assert opened == [("front.onnx", "cpu"), ("short.onnx", "npu"), ("long.onnx", "npu")]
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
        (b'{"format_version": 2}', "format version 2.*upgrade wavefold"),
        (b'{"format_version": true}', "format_version must be a number"),
        (b'{"format_version": NaN}', "format_version must be a number"),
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
    assert_close(np.float32(samples / 32767), expected.ravel().clip(-1, 1), 1e-4)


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


@pytest.mark.skipif(not EXAMPLE.exists(), reason="scripts/test_runtime.sh builds the example")
@pytest.mark.parametrize("kind", ["windows", "lengths", "stream"])
def test_the_cpp_example_gives_the_same_samples(cli, kind, monkeypatch):
    # The example is built with ASan, and ONNX Runtime never frees what it learns of the CPU.
    Path("leaks.txt").write_text("leak:cpuinfo_")
    monkeypatch.setenv("LSAN_OPTIONS", "suppressions=leaks.txt")
    write_package(kind)
    feeds = feeds_of(19) | {"gain": np.full((1, 4, 1), 0.125, np.float32)}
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

    with pytest.raises(RunError, match=r"'short\.onnx': the compiler refused it"):
        compile_contexts(models, _core.find_chip("SM8650").target, 120)


def write_stream():
    entry = {"format_version": 1, "step": 4, "delay": 1, "timeline": timeline()}
    text = json.dumps(entry | {"piece": STEP_PIECE})
    save("stream.onnx", STEP, **{"wavefold.stream": text})
    return text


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

"""The C API and the Java classes give what Python does. Both run under ASan and UBSan."""

from pathlib import Path

import numpy as np
import pytest

from apps import BUILD, LANGUAGES, drive
from small_packages import (
    assert_close,
    feeds_of,
    into_hub_cache,
    original,
    with_weights_apart,
    write_compiled_package,
    write_manifest,
    write_package,
    write_stream,
)

pytestmark = pytest.mark.usefixtures("folder")
in_each_language = pytest.mark.parametrize("language", LANGUAGES)

FEEDS = feeds_of(55)


def write_with_weights_apart():
    manifest = write_package()
    with_weights_apart("voice/short.onnx", "voice/whole.onnx")
    write_manifest(manifest)


def in_memory():
    return " ".join(f"@{file.name}" for file in Path("voice").iterdir())


def on_emulator(**more):
    import onnxruntime_qnn

    plugin = onnxruntime_qnn.get_library_path()
    return {"device": "emulator", "qnn_plugin": plugin, "qnn.soc_model": 57, **more}


@in_each_language
@pytest.mark.parametrize("how", ["run folder", "generate memory", "generate reader"])
def test_a_package_gives_the_original(language, how):
    write_with_weights_apart()
    ran = drive(language, f"{how} voice {in_memory()}", FEEDS, threads=1)
    assert (ran.status, ran.lines["rate"], ran.lines["first"]) == ("ok", ["16000"], ["frames"])
    assert ran.lines["part"] == ["front.onnx cpu 1", "long.onnx cpu 3", "short.onnx cpu 2"]
    assert_close(ran.samples, original(FEEDS).ravel())


@in_each_language
def test_a_callback_cancels_a_package_from_the_hub_cache(language):
    write_with_weights_apart()
    ran = drive(language, f"cancel folder {into_hub_cache()}", FEEDS)
    assert (ran.status, ran.lines["part"]) == (
        "cancelled",
        ["front.onnx cpu 1", "short.onnx cpu 1"],
    )
    assert_close(ran.samples, original(FEEDS).ravel()[:8])


@in_each_language
def test_a_reader_is_asked_for_the_fallback_when_an_input_needs_it(language):
    write_with_weights_apart()
    feeds = feeds_of(9, batch=2)
    ran = drive(language, "run reader voice", feeds)
    assert "'x' is float32 [2, 4, 9]" in ran.lines["fallback"][0]
    assert_close(ran.samples, original(feeds).ravel())
    Path("voice/whole.bin").unlink()
    ran = drive(language, "run reader voice", feeds)
    assert (ran.status, "'whole.bin'" in ran.message) == ("bad_input", True)


@pytest.mark.parametrize(
    ("language", "how"), [("c", "folder"), ("c", "memory"), ("c", "reader"), ("java", "reader")]
)
def test_a_stream_gives_the_original_and_a_warm_push_allocates_nothing(language, how):
    write_stream()
    with_weights_apart("stream.onnx")
    feeds = {"x": 2 * FEEDS["frames"], "gain": FEEDS["gain"]}
    ran = drive(language, f"push {how} stream.onnx @stream.onnx @stream.bin", feeds)
    assert (ran.lines["step"], ran.lines["part"]) == (["4 1"], ["stream.onnx cpu 14"])
    assert_close(ran.samples, original(FEEDS).ravel())
    if language == "c":
        assert int(ran.lines["cold_allocations"][0]) > 0
        assert ran.lines["warm_allocations"] == ["0"]


@pytest.mark.parametrize(
    ("language", "change", "options", "message"),
    [
        ("c", {"scale": np.float32([2])}, {}, "'scale' is float32 [1], not int64 [1]"),
        ("c", {}, {"thread": 2}, "unknown option 'thread'"),
        ("c", {}, {"threads": "two"}, "give a whole number"),
        ("c", {}, {"performance_mode": "fast"}, "choose from 'burst'"),
        ("java", {"speed": np.float32([2])}, {}, "'speed' is not an input"),
    ],
)
def test_a_mistake_is_named(language, change, options, message):
    write_package()
    ran = drive(language, "run folder voice", FEEDS | change, **options)
    assert (ran.status, message in ran.message) == ("bad_input", True), ran.message


@in_each_language
def test_a_backend_that_does_not_exist_is_an_error_unless_the_cpu_is_allowed(language):
    write_package()
    options = {"device": "npu", "qnn.backend_path": "lib/absent.so"}
    for task in ("run", "check"):
        ran = drive(language, f"{task} folder voice", FEEDS, **options)
        assert (ran.status, "'lib/absent.so' does not exist" in ran.message) == ("no_npu", True)
    ran = drive(language, "run folder voice", FEEDS, allow_cpu=1, **options)
    assert (ran.status, "absent.so" in ran.lines["fallback"][0]) == ("ok", True)


@pytest.mark.qualcomm
def test_the_provider_tells_why_it_does_not_start():
    write_package()
    Path("empty.so").touch()
    broken = on_emulator(**{"qnn.backend_path": "empty.so"})
    ran = drive("c", "run folder voice", FEEDS, **broken)
    assert ran.status == "no_npu"
    assert str(Path("empty.so").absolute()) in ran.message  # as the DSP's search path needs it
    assert "no Qualcomm NPU" in drive("c", "check folder .", **on_emulator(device="npu")).message
    assert drive("c", "check folder .", **on_emulator()).status == "ok"


@pytest.mark.qualcomm
def test_a_context_loads_from_a_reader_and_an_older_qairt_compiles_once():
    write_compiled_package()
    feeds = feeds_of(9)
    for version, has_compiled in (("2.99", False), ("2.42", True), ("2.42", False)):
        options = on_emulator(qairt_version=version, cache_folder="kept")
        ran = drive("c", "run reader voice", feeds, **options)
        assert ("notice" in ran.lines) == has_compiled, ran.lines
        assert "short.onnx emulator 3" in ran.lines["part"]
        assert_close(ran.samples, original(feeds).ravel(), 0.05)


@pytest.mark.qualcomm
def test_a_bare_plugin_is_found_beside_onnx_runtime_as_in_an_app(monkeypatch, folder):
    options = on_emulator()
    plugin, libraries = Path(options["qnn_plugin"]), folder / "nativeLibraryDir"
    libraries.mkdir()
    for file in (*plugin.parent.glob("*.so"), BUILD / "onnxruntime/lib/libonnxruntime.so.1"):
        (libraries / file.name).symlink_to(file)
    bundled = plugin.parent.with_suffix(".libs")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{libraries}:{bundled}")
    options["qnn_plugin"] = plugin.name
    assert drive("java", "check folder .", **options).status == "ok"
    (libraries / "libQnnHtp.so").unlink()
    (libraries / "libQnnHtp.so").touch()
    assert f"{libraries}/libQnnHtp.so" in drive("c", "check folder .", **options).message


def test_the_build_for_aarch64_gives_the_original():
    write_with_weights_apart()
    assert_close(drive("arm", "generate reader voice", FEEDS).samples, original(FEEDS).ravel())

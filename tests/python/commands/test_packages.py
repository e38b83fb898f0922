"""A package gives what its original does, at every length."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

import wavefold
from any_length import BLOCKS, around, finished, random_network, reference, with_open_length
from families import FAMILIES, spelled_norm_over_time
from layers import Layers, feeds_for, run
from onnx_samples import assert_close, parsed, quantized, saved, vocoder
from wavefold import _core
from wavefold.check.compare import snr_db
from wavefold.cli import main

pytestmark = pytest.mark.usefixtures("folder")

# Like a voice: a rounded duration sets the length, noise joins in, and the CPU has the last word.
VOICE = """g (int64[1,N] ids, float[1] noise) => (float[1,T] audio) {
    letters = Gather(table, ids)
    text = Transpose<perm = [0, 2, 1]>(letters)
    hidden = Conv<pads = [1, 1]>(text, encoder)
    size = Abs(hidden)
    mean = ReduceMean<keepdims = 0>(size)
    repeats = Ceil(mean)
    count = Cast<to = 7>(repeats)
    ones = Constant<value = int64[3] {1, 1, 3}>()
    last = Constant<value = int64[3] {0, 0, 1}>()
    more = Mul(last, count)
    tiles = Add(ones, more)
    frames = Tile(hidden, tiles)
    draws = RandomNormalLike(frames)
    scaled = Mul(draws, noise)
    latents = Add(frames, scaled)
    wide = ConvTranspose<strides = [8], pads = [4, 4]>(latents, up)
    active = LeakyRelu(wide)
    thin = Conv<pads = [9, 9], dilations = [3]>(active, post)
    axis = Constant<value = int64 {2}>()
    summed = CumSum(thin, axis)
    audio = Flatten(summed) }"""


def voice():
    return parsed(VOICE, table=(20, 32), encoder=(32, 32, 3), up=(32, 32, 16), post=(1, 32, 7))


def sentence(letters, noise=0.0):
    return {"ids": np.arange(letters)[None] % 20, "noise": np.float32([noise])}


def packaged(model, **options):
    return wavefold.package(saved(model), "package", effort="fast", **options)


def manifest():
    return json.loads(Path("package/manifest.json").read_text())


@pytest.fixture
def windows_only(monkeypatch):
    monkeypatch.setattr(_core, "package", partial(_core.package, kind=_core.StepKind.windows))


def assert_same_at(build, lengths):
    package = wavefold.Package("package")
    cases = list(filter(None, (reference(build, length) for length in lengths)))
    assert cases
    for feeds, wanted in cases:
        assert_close(package.run(feeds)["y"], wanted)
        assert not package.report.used_fallback


@pytest.mark.usefixtures("windows_only")
@pytest.mark.parametrize("name", ["reflect", "edge", "pad with a value", "crop", "linear", "mask"])
def test_padding_is_exact_in_windows(name):
    build = around(BLOCKS[name])
    packaged(with_open_length(build(64)), samples=[feeds_for(build(64))])
    assert_same_at(build, (1, 4, 9, 131, 1500))


@pytest.mark.usefixtures("windows_only")
@pytest.mark.parametrize("seed", range(100, 116))
def test_random_networks_are_exact_in_windows(seed):
    build = random_network(seed)
    packaged(build(240))
    # These networks have their length in their Reshapes, so only the package can be left open.
    opened = manifest() | {"inputs": [each | {"shape": None} for each in manifest()["inputs"]]}
    Path("package/manifest.json").write_text(json.dumps(opened))
    assert_same_at(build, (3, 10, 29, 240, 1201))


@pytest.mark.parametrize("name", ["instance norm", "reshaped group norm", "adain", "true snake"])
def test_a_norm_over_time_counts_only_the_true_length(name):
    build = around(
        lambda net, x: net.conv(FAMILIES[name](net, x), kernel=4, stride=2, output_padding=0)
    )
    model = with_open_length(build(100))
    for constant in model.graph.initializer:  # the Reshape back from the groups
        if constant.data_type == onnx.TensorProto.INT64 and constant.raw_data.endswith(
            np.int64(100).tobytes()
        ):
            constant.raw_data = constant.raw_data[:-8] + np.int64(-1).tobytes()
    packaged(model, samples=[feeds_for(build(40)), feeds_for(build(100))])
    (step,) = manifest()["steps"]
    assert step["kind"] == "lengths"
    assert [piece["longest"] for piece in step["pieces"]] == [40, 76, 152]
    assert_same_at(build, (2, 39, 41, 77, 152))

    package, (feeds, wanted) = wavefold.Package("package"), reference(build, 153)
    assert_close(package.run(feeds)["y"], wanted)
    assert package.report.used_fallback


@pytest.mark.parametrize("norm", [spelled_norm_over_time, FAMILIES["instance norm"]])
def test_a_norm_of_the_input_alone_leaves_the_rest_in_windows(norm):
    def build(length):
        net = Layers()
        return finished(net, net.conv(net.conv(norm(net, net.input(8, length)))))

    packaged(with_open_length(build(100)), samples=[feeds_for(build(100))])
    assert [step["kind"] for step in manifest()["steps"]] == ["call", "windows"]
    assert_same_at(build, (2, 41, 700))


def test_the_lengths_share_their_weights():
    def build(length):
        net = Layers()
        x = FAMILIES["instance norm"](net, net.conv(net.input(128, length), kernel=7, dilation=3))
        return finished(net, net.conv(net.op("Tanh", x), kernel=7))

    packaged(with_open_length(build(400)), samples=[feeds_for(build(n)) for n in (100, 400)])
    assert sum(part["device"] == "npu" for part in manifest()["parts"]) == 3
    one_copy = 2 * 128 * 128 * 7 * 4
    # The lengths have one, and the original that runs longer signals may need another.
    assert Path("package/weights.bin").stat().st_size < 2.5 * one_copy


def test_it_finds_the_npus_part_and_keeps_the_rest_on_the_cpu(cli):
    np.savez("sample.npz", **sentence(12, noise=0.5))
    result = cli(
        "package",
        saved(voice()),
        "-o",
        "package",
        "--sample",
        "sample.npz",
        "--json",
        "s",
        "--exact-timing",
    )
    assert result.code == 0, result.err
    assert "Check: passed" in result.out
    assert json.loads(Path("s").read_text())["share_on_npu"] > 0.8
    devices = [part["device"] for part in manifest()["parts"]]
    assert (devices[0], devices[1], devices[-1]) == ("cpu", "npu", "cpu")
    first = onnx.load(Path("package", manifest()["parts"][0]["file"]))
    assert "Conv" in {node.op_type for node in first.graph.node}  # it decides the length
    package = wavefold.Package("package")
    for letters in (1, 7, 300):
        assert_close(package.run(sentence(letters))["audio"], run(voice(), sentence(letters))[0])


def test_inputs_and_outputs_overrule_the_choice():
    packaged(voice(), samples=[sentence(12)], inputs=["active"], outputs=["thin"])
    npu = next(part for part in manifest()["parts"] if part["device"] == "npu")
    assert (npu["inputs"][0], npu["outputs"][0]) == ("active", "thin")


@pytest.mark.usefixtures("windows_only")
def test_pieces_arrive_early_and_long_windows_need_no_mask():
    packaged(with_open_length(vocoder()))
    short, long = manifest()["steps"][0]["pieces"]
    assert short["mask"] and not long["mask"]
    assert short["hops"] < long["hops"]
    feeds = {"x": np.random.default_rng(0).standard_normal((1, 32, 5 * long["hops"]), np.float32)}
    package = wavefold.Package("package")
    pieces = [piece["Tanh_9_out"] for piece in package.stream(feeds)]
    assert pieces[0].shape[2] == 4 * short["hops"]
    assert_close(np.concatenate(pieces, 2), run(with_open_length(vocoder()), feeds)[0])
    assert package.report.calls[long["file"]] >= 4


def test_a_stream_serves_where_it_wins(monkeypatch):
    monkeypatch.setattr(_core, "package", partial(_core.package, kind=_core.StepKind.stream))
    build = around(BLOCKS["gated"])
    packaged(with_open_length(build(64)), samples=[feeds_for(build(64))])
    assert manifest()["steps"][0]["kind"] == "stream"
    assert_same_at(build, (2, 50, 999))


def test_a_quantized_model_gives_quantized_parts():
    model = with_open_length(quantized(vocoder()))
    assert packaged(model, samples=[feeds_for(vocoder())]).check.passed
    for part in (part for part in manifest()["parts"] if part["device"] == "npu"):
        nodes = onnx.load(Path("package", part["file"])).graph.node
        dequantized = {n.output[0] for n in nodes if n.op_type == "DequantizeLinear"}
        assert all(set(n.input) <= dequantized for n in nodes if n.op_type.startswith("Conv"))
    feeds = feeds_for(vocoder(length=37))
    [found] = wavefold.Package("package").run(feeds).values()
    assert snr_db(run(model, feeds)[0], found) > 60


def test_a_wrong_package_is_not_written_and_the_earlier_one_stays(monkeypatch, folder):
    packaged(with_open_length(vocoder()))
    earlier = Path("package/manifest.json").read_bytes()
    run_as_it_is = wavefold.Package.run

    def louder(package, feeds):
        return {name: 1.01 * y for name, y in run_as_it_is(package, feeds).items()}

    monkeypatch.setattr(wavefold.Package, "run", louder)
    with pytest.raises(wavefold.MismatchError):
        packaged(with_open_length(vocoder()), favour="throughput")
    assert Path("package/manifest.json").read_bytes() == earlier
    assert sorted(path.name for path in folder.iterdir()) == ["model.onnx", "package"]


def test_a_folder_with_other_files_is_not_replaced(cli):
    Path("package").mkdir()
    Path("package/notes.txt").write_text("mine")
    result = cli("package", saved(vocoder()), "-o", "package")
    assert (result.code, "holds 'notes.txt'" in result.err) == (2, True)


def test_optimize_points_here_for_a_whole_dynamic_model(cli):
    assert "wavefold package" in cli("optimize", saved(voice()), "-o", "out.onnx").err


@pytest.mark.qualcomm
def test_the_compiled_parts_run_on_the_emulator():
    summary = packaged(voice(), samples=[sentence(12)])
    assert all(part.is_compiled and part.estimate_us for part in summary.parts)
    assert summary.qairt_version == manifest()["qairt_version"] == "2.51.0"
    package = wavefold.Package("package", on="emulator")
    assert snr_db(run(voice(), sentence(9))[0], package.run(sentence(9))["audio"]) > 40
    assert package.report.notices == []


def test_explain_suggests_the_main_network_and_not_the_branch_that_feeds_it():
    net = Layers()
    source = net.conv(net.conv(net.input(4, 256), 64, 9), 16, 8, stride=4, pads=(2, 2))
    x = net.op("Add", net.conv(net.op("Relu", net.input(16, 256)), stride=4, pads=(1, 0)), source)
    for _ in range(4):
        x = net.op("Add", x, net.conv(net.op("Relu", x), kernel=7))
    [report] = wavefold.explain(saved(with_open_length(finished(net, x)))).models
    assert report.cuts[0].convs == 7
    assert main(report.cuts[0].command[1:]) == 0

"""The compiler's workers and the cache of estimates."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil
import pytest

from layers import Layers
from onnx_samples import nodes_of, parsed, quantized, saved, vocoder
from wavefold import _core
from wavefold.formats.onnx import load_model, to_graph
from wavefold.formats.onnx.staging import stage_graph, stage_model
from wavefold.networks import long_stage
from wavefold.qnn import cache, compiler, worker
from wavefold.qnn.compiler import compile_model
from wavefold.qnn.estimator import Estimator

pytestmark = pytest.mark.qualcomm

SA8255, SM8650 = (_core.find_chip(name).target for name in ("SA8255", "SM8650"))


@pytest.fixture(autouse=True)
def entries(folder, monkeypatch):
    monkeypatch.setenv("WAVEFOLD_CACHE_DIR", str(folder / "cache"))
    return folder / "cache" / "estimates"


def graph_of(model):
    return to_graph(load_model(saved(model)))


@pytest.fixture
def small():
    return graph_of(vocoder(length=16))


@pytest.fixture
def slow():
    return graph_of(long_stage("hx1", 2000))


def estimate(graph, target=SA8255, limit=60, write=stage_graph):
    with Estimator(write) as estimator:
        return estimator.submit(graph, target, limit)()


def never_written(*_):
    raise LookupError("the cache missed")


def test_figures_are_the_compilers():
    graph = graph_of(long_stage("1xw", 200))
    with Estimator(stage_graph) as estimator:
        waits = [estimator.submit(graph, target, 60) for target in (SA8255, SM8650)]
        estimated, on_chip = (wait() for wait in waits)
    assert (estimated.microseconds, estimated.dram_bytes) == (1177, 5_652_480)
    assert (on_chip.microseconds, on_chip.dram_bytes, on_chip.failure) == (None, 5_652_480, "")


def test_traffic_past_32_bits_does_not_wrap(folder):
    (folder / "profile.csv").write_text("Event Identifier,Time\nIntermediate Spill,-1294967296\n")
    profile = compiler._read_profile(folder / "profile.csv")
    assert compiler._dram_bytes("", profile) == 3_000_000_000
    log = "write_total_bytes=5000000000 read_total_bytes=6000000000"
    assert compiler._dram_bytes(log, profile) == 11_000_000_000


def test_each_part_on_the_chip_counts_once():
    def in_parts(count):
        net = Layers()
        x = net.conv(net.input(32, 512))
        for _ in range(count - 1):  # QNN has no Shrink
            x = net.conv(net.op("Shrink", x))
        return estimate(graph_of(net.model(x)))

    one, three = in_parts(1), in_parts(3)
    assert (three.ops_off_chip, three.microseconds) == (2, 25 + 15 + 23)
    assert three.dram_bytes == pytest.approx(3 * one.dram_bytes, rel=0.2)


def test_quantized_model_goes_wholly_on_the_chip():
    assert estimate(graph_of(quantized(vocoder(length=16)))).ops_off_chip == 0


def test_ops_that_fall_to_the_cpu_are_named_with_the_reason(folder):
    text = """g (float[1,8,64] x) => (float[1,8,66] y) <float[1,8,66] c> {
        a = Conv(x, w) b = ConvTranspose<dilations = [2]>(a, w)
        c = com.example.Mystery(b) y = Relu(c) }"""
    model = parsed(text, w=(8, 8, 3))
    model.opset_import.add(domain="com.example", version=1)
    nodes_of(model, "ConvTranspose")[0].name = "dilated layer"
    (folder / "compile").mkdir()
    compiled = compile_model(
        partial(stage_model, load_model(saved(model))), SA8255, folder / "compile", 60
    )
    reasons = {op.layer: op.reason for op in compiled.off_chip}
    assert "dilation" in reasons["dilated layer"]
    assert "does not know" in reasons["Mystery_2"]
    assert compiled.estimate.ops_off_chip == 2
    assert compiled.estimate.microseconds > 0
    assert compiled.schematics


def test_hit_needs_no_weights_and_ignores_names(small):
    first = estimate(small)
    renamed = vocoder(length=16)
    renamed.graph.node[0].name = "other"
    second = estimate(graph_of(renamed), write=never_written)
    assert (second.microseconds, second.compile_seconds) == (
        first.microseconds,
        first.compile_seconds,
    )
    for graph, target in ((small, SM8650), (graph_of(vocoder(length=17)), SA8255)):
        with pytest.raises(LookupError):
            estimate(graph, target, write=never_written)


def test_timeout_costs_one_candidate_and_is_cached_up_to_its_limit(small, slow):
    with Estimator(stage_graph) as estimator:
        waits = [estimator.submit(slow, target, 0.5) for target in (SA8255, SM8650)]
        assert estimator.submit(small, SA8255, 60)().microseconds > 0
        assert [wait().failure for wait in waits] == ["no result in 0.5 s"] * 2
    assert estimate(slow, limit=0.4, write=never_written).failure
    with pytest.raises(LookupError):
        estimate(slow, limit=0.6, write=never_written)


def test_killed_compiler_costs_one_candidate_and_is_not_cached(small, slow, entries):
    others = psutil.Process().children()
    with Estimator(stage_graph) as estimator:
        wait = estimator.submit(slow, SA8255, 60)
        while not (children := [c for c in psutil.Process().children() if c not in others]):
            time.sleep(0.05)
        os.kill(children[0].pid, signal.SIGTERM)
        assert "crashed" in wait().failure
        assert not entries.exists()
        assert estimator.submit(small, SA8255, 60)().microseconds > 0


def test_runaway_memory_is_stopped_and_not_held_against_the_graph(small, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(worker, "MEMORY_LIMIT_BYTES", 5 << 20)
        stopped = estimate(small)
    assert ("memory" in stopped.failure, stopped.gave_up) == (True, True)
    assert estimate(small).microseconds > 0


def test_compile_that_nobody_waits_for_is_ended(slow):
    others = psutil.Process().children()
    with Estimator(stage_graph) as estimator:
        estimator.submit(slow, SA8255, 600)
        while psutil.Process().children() == others:
            time.sleep(0.05)
    assert psutil.Process().children() == others


def stored(microseconds):
    value = _core.Estimate()
    value.microseconds = microseconds
    return value


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[:-9],
        lambda b: b.replace(b"123.0", b"124.0"),
        lambda b: b"\xff" + b,
    ],
)
def test_damaged_entry_is_a_miss(damage, entries):
    cache.Cache().put("key", stored(123))
    assert cache.Cache().get("key", 1).microseconds == 123
    (entries / "key").write_bytes(damage((entries / "key").read_bytes()))
    assert cache.Cache().get("key", 1) is None


def test_another_compiler_has_other_keys(small, monkeypatch):
    key = cache.key_of(small, SA8255)
    monkeypatch.setattr(cache, "_compiler_version", lambda: "newer")
    assert cache.key_of(small, SA8255) != key


def test_cache_that_cannot_be_written_changes_nothing(small):
    Path("cache").write_text("a file where the folder should be")
    assert estimate(small).microseconds > 0


def test_writers_that_share_a_cache_never_show_half_an_entry():
    def put_and_get(_):
        cache.Cache().put("key", stored(5))
        return cache.Cache().get("key", 1).microseconds

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(put_and_get, range(200))) == {5}


def test_least_recently_used_entries_go_first(entries, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 2)
    for age, key in enumerate("abc"):
        cache.Cache().put(key, stored(1))
        os.utime(entries / key, (age, age))
    cache.Cache().get("a", 1)
    cache.Cache().trim()
    assert sorted(path.name for path in entries.iterdir()) == ["a", "c"]

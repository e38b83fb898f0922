"""What a program could use, or a user store, with a release still works."""

import json
from pathlib import Path

import numpy as np
import pytest
from surface import surface

import wavefold
from onnx_samples import assert_close, optimize_fast, run, saved, vocoder
from wavefold import _core
from wavefold.formats.onnx import load_model, to_graph
from wavefold.qnn import cache

RELEASES = [json.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("*.json"))]


@pytest.mark.parametrize("release", RELEASES)
def test_keywords_keep_their_defaults(release):
    today = surface()["keywords"]
    for function, keywords in release["keywords"].items():
        assert keywords.items() <= today[function].items(), function
        assert {k for k, v in today[function].items() if v == "required"} <= set(keywords)


@pytest.mark.parametrize("release", RELEASES)
def test_flags_mean_what_they_did(release):
    today = surface()["flags"]
    for command, flags in release["flags"].items():
        for flag, (default, required, choices) in flags.items():
            assert today[command][flag][:2] == [default, required], (command, flag)
            assert set(choices) <= set(today[command][flag][2]), (command, flag)
        assert not [flag for flag, now in today[command].items() if now[1] and flag not in flags]


@pytest.mark.parametrize("release", RELEASES)
def test_results_keep_their_json_fields(release, folder):
    today = surface()["fields"]
    for result, fields in release["fields"].items():
        assert set(fields) <= set(today[result]), result
    report = json.loads(optimize_fast(vocoder()).to_json())
    assert report["format_version"] == 1
    assert {field for field in release["fields"]["Summary"] if "." not in field} <= set(report)


def test_metadata_of_44e24c6_still_drives_windows(folder):
    model = vocoder(length=64)
    model.metadata_props.add(
        key="wavefold.windows",
        value='[{"input": "x", "output": "Tanh_9_out", "input_axis": 2, "output_axis": 2, '
        '"input_hop": 1, "output_hop": 4, "left_context": 4, "right_context": 4, '
        '"inexact_because": ""}]',
    )
    feeds = {"x": np.random.default_rng(0).standard_normal((1, 32, 200), np.float32)}
    joined = wavefold.WindowedModel(saved(model)).run(feeds)["Tanh_9_out"]
    assert_close(joined, run(saved(vocoder(length=200), "whole.onnx"), feeds)[0])


@pytest.mark.qualcomm
def test_an_estimate_cached_by_44e24c6_is_discarded(folder, monkeypatch):
    """It may count a part twice, or hold a timeout that a busy machine caused."""
    monkeypatch.setenv("WAVEFOLD_CACHE_DIR", str(folder))
    graph = to_graph(load_model(saved(vocoder(length=16))))
    target = _core.find_chip("SA8255").target
    with monkeypatch.context() as patch:
        patch.setattr(cache, "_FORMAT", 1)
        key = cache.key_of(graph, target)
    (folder / "estimates").mkdir()
    (folder / "estimates" / key).write_text(
        "68b420e42a7856520ce7ad08776e2d8c469d105bcf0c4a9ae430f822d22e0669\n"
        '{"failure": "", "microseconds": 14.0, "ops_without_cost": 0, "ops_off_chip": 0, '
        '"dram_bytes": 61440, "compile_seconds": 0.8422456640000178, "ran_out_at": null}'
    )
    assert cache.Cache().get(key, 60).microseconds == 14
    assert cache.Cache().get(cache.key_of(graph, target), 60) is None

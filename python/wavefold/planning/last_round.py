"""`--rank-on`: a device times the search's finalists, and checks their outputs."""

import statistics
from collections.abc import Sequence
from functools import cache, partial

from wavefold import _core
from wavefold.check.compare import compare_emulated
from wavefold.devices import open_device
from wavefold.devices.protocol import Device
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.onnx.staging import stage_model
from wavefold.formats.source import AHEAD_OF_TANH, Outputs
from wavefold.options import Progress, RewritingFile
from wavefold.records.summary import MovedAxes, record_of
from wavefold.support.errors import InputError
from wavefold.support.files import is_pytorch_file

_RUNS = 30


def device_for(given: RewritingFile) -> Device | None:
    """Open it before the search, so that a missing phone costs no minutes."""
    if given.rank_on is None:
        if given.device:
            raise InputError("--device says which device ranks the plans; add --rank-on")
        return None
    if is_pytorch_file(given.model):
        raise InputError("--rank-on is for ONNX files; for a .pt2, use --keep-candidates")
    found, soc = open_device(given.rank_on, given.device), _core.find_chip(given.soc).name
    if found.soc and _core.find_chip(found.soc).name != soc:
        raise InputError(f"the device is a {found.soc}, not a {soc}; add --soc {found.soc}")
    return found


def time_finalists(
    source: OnnxSource,
    device: Device,
    progress: Progress,
    graphs: Sequence[_core.Graph],
    moved: Sequence[_core.MovedAxes],
) -> list[_core.Measurement]:
    """The core's `measure`. The first graph is the original."""
    axes = [record_of(MovedAxes, each) for each in moved]
    models = [source.original, *(source.build(graph, axes) for graph in graphs[1:])]
    feeds = next(source.input_sets()[0], None)
    if feeds is None:
        raise InputError("wavefold cannot make inputs for the device; give them with --sample")
    stages = [partial(stage_model, built.runnable[0]) for built in models]
    runs = device.time(stages, [built.own_feeds(feeds) for built in models], _RUNS, progress)
    outputs = [built.as_original(run.outputs) for built, run in zip(models, runs, strict=True)]
    reference = source.original.in_float32(feeds)
    rounded = cache(partial(source.original.in_real_type, feeds))

    def why_wrong(found: Outputs) -> str:
        for name, wanted in reference.items():
            if name.endswith(AHEAD_OF_TANH) or wanted.dtype.kind != "f":
                continue
            if name not in found or found[name].shape != wanted.shape:
                return f"it gave no '{name}' of shape {list(wanted.shape)}"
            own = partial(lambda name: rounded()[name], name)
            check = compare_emulated(name, wanted, outputs[0].get(name), found[name], own)
            if check.verdict == "failed":
                return f"'{name}' is wrong: {check.detail}"
        return ""

    return [
        _core.Measurement(
            run.failure or why_wrong(found), statistics.median(run.microseconds or [0])
        )
        for run, found in zip(runs, outputs, strict=True)
    ]

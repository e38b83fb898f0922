"""`--rank-on`: a device times the search's finalists, and checks their outputs."""

import statistics
from collections.abc import Sequence
from functools import partial

from wavefold import _core
from wavefold.check.reference import Reference
from wavefold.devices import open_device
from wavefold.devices.protocol import Device
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.onnx.staging import stage_model
from wavefold.formats.source import Outputs
from wavefold.options import Progress, RewritingFile
from wavefold.records.reading import records_of
from wavefold.records.summary import MovedAxes
from wavefold.support.errors import InputError
from wavefold.support.files import is_pytorch_file

_RUNS = 30


def device_for(given: RewritingFile) -> Device | None:
    """Open the device of --rank-on. Call this before the search, so a missing phone fails fast."""
    if given.rank_on is None:
        if given.device:
            raise InputError("--device says which device ranks the plans; add --rank-on")
        return None
    if is_pytorch_file(given.model):
        raise InputError("--rank-on is for ONNX files; for a .pt2, use --keep-candidates")
    found, chip = open_device(given.rank_on, given.device), _core.find_chip(given.soc)
    if found.soc and _core.find_chip(found.soc).target.soc_model != chip.target.soc_model:
        raise InputError(f"the device is a {found.soc}, not a {chip.name}; add --soc {found.soc}")
    return found


def time_finalists(
    source: OnnxSource,
    device: Device,
    progress: Progress,
    graphs: Sequence[_core.Graph],
    moved: Sequence[_core.MovedAxes],
) -> list[_core.Measurement]:
    """The core's `measure` callback: time and check each graph. The first is the original."""
    axes = records_of(MovedAxes, moved)
    models = [source.original, *(source.build(graph, axes) for graph in graphs[1:])]
    feeds = next(source.input_sets()[0], None)
    if feeds is None:
        raise InputError("wavefold cannot make inputs for the device; give them with --sample")
    stages = [partial(stage_model, built.runnable[0]) for built in models]
    runs = device.time(stages, [built.own_feeds(feeds) for built in models], _RUNS, progress)
    outputs = [built.as_original(run.outputs) for built, run in zip(models, runs, strict=True)]
    reference = Reference(source.original, feeds)

    def why_wrong(found: Outputs) -> str:
        checks = reference.compare("emulator", found, on_chip=outputs[0])
        wrong = (check for check in checks if check.verdict == "failed")
        return next((f"'{check.output}' is wrong: {check.detail}" for check in wrong), "")

    return [
        _core.Measurement(
            run.failure or why_wrong(found), statistics.median(run.microseconds or [0])
        )
        for run, found in zip(runs, outputs, strict=True)
    ]

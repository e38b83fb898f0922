"""Finds the layer that the emulator gets wrong."""

from dataclasses import replace

from wavefold import _core
from wavefold.check.checker import Checker
from wavefold.formats.onnx.from_core import to_model
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.source import Feeds
from wavefold.qnn.emulator import Emulator

_SECONDS_FOR_A_TRIAL = 60


def miscomputed_layer(
    source: OnnxSource, feeds: Feeds, emulator: Emulator, *, has_sample: bool
) -> str:
    """The first layer whose output is wrong on the emulator. Empty if none can be singled out."""
    brief = replace(emulator, time_limit=_SECONDS_FOR_A_TRIAL)

    def fails(graph: _core.Graph) -> bool | None:
        model = to_model(graph, source.model)
        sample = {value.name: feeds[value.name] for value in model.inputs}
        part = OnnxSource(model, sample or None)
        checks = Checker(part, has_sample=has_sample).check(part.original, brief).checks
        if any(check.verdict == "failed" for check in checks):
            return True
        return False if checks and not any(check.did_not_run for check in checks) else None

    return _core.layer_at_fault(source.graph, fails)

"""The checks that stand between a plan and the disk."""

from collections.abc import Sequence

from wavefold import _core
from wavefold.pipeline.checker import Checker
from wavefold.qnn.emulator import Emulator
from wavefold.records.summary import MovedAxes, record_of
from wavefold.records.verdicts import Verification
from wavefold.sources import Built, Source
from wavefold.support.errors import MismatchError, RunError

_EMULATOR_SECONDS = {_core.Effort.normal: 360, _core.Effort.thorough: 900}  # for each run


def _why_not_emulated(source: Source, options: _core.Options, *, is_wanted: bool) -> str:
    if not is_wanted:
        return "--no-emulator skips it"
    if options.effort not in _EMULATOR_SECONDS:
        return "--effort fast skips it"
    if options.precision != _core.Precision.fp16 and not source.original.is_rounded:
        return "the model is not quantized yet"
    return source.why_not_emulated()


class Gate:
    """Builds and checks each graph that the core would hand back."""

    def __init__(self, source: Source, options: _core.Options, *, emulator: bool) -> None:
        self.not_emulated_because = _why_not_emulated(source, options, is_wanted=emulator)
        self._source = source
        is_baseline = options.compiler_use == _core.CompilerUse.everything
        self._checker = Checker(source, options.progress, emulates_original=is_baseline)
        target = _core.find_chip(options.soc).target
        limit = _EMULATOR_SECONDS.get(options.effort, 0)
        self._emulator = None if self.not_emulated_because else Emulator(target, limit)
        self._verdicts: dict[bytes, Verification] = {}
        self._latest: dict[bytes, Built] = {}  # only one, since each holds all the weights

    def _build(self, graph: _core.Graph, moved: Sequence[_core.MovedAxes]) -> Built:
        key = graph.structure()
        if key not in self._latest:
            axes = [record_of(MovedAxes, each) for each in moved]
            self._latest = {key: self._source.build(graph, axes)}
        return self._latest[key]

    def _check(self, graph: _core.Graph, moved: Sequence[_core.MovedAxes]) -> Verification:
        key = graph.structure()
        if key not in self._verdicts:
            self._verdicts[key] = self._checker.check(self._build(graph, moved), self._emulator)
        return self._verdicts[key]

    def objection_to(
        self, graph: _core.Graph, moved: Sequence[_core.MovedAxes]
    ) -> _core.Objection | None:
        """The core's `accept`. An inconclusive check is no objection."""
        try:
            failures = self._check(graph, moved).failures
        except RunError as error:
            return _core.Objection("cpu", str(error))
        if not failures:
            return None
        first = failures[0]
        place = "emulator" if first.method == "emulator" else "cpu"
        return _core.Objection(place, first.evidence, first.original_miscomputed)

    def admit(self, result: _core.Result) -> tuple[Built, Verification]:
        """The model to write. It fails on the emulator only if it is the one that was given."""
        if not result.regions and not result.respelled:
            self._emulator = None
            self.not_emulated_because = self.not_emulated_because or "there is nothing to rewrite"
        check = self._check(result.graph, result.moved_axes)
        if wrong := [each for each in check.failures if each.method != "emulator"]:
            raise MismatchError(
                "even with no layer rewritten, the result differs from the original, so nothing "
                f"was written: {wrong[0].evidence}. This is a bug in wavefold; please report it"
            )
        if result.moved_axes and (
            ours := [each for each in check.failures if not each.original_miscomputed]
        ):
            raise MismatchError(
                "Qualcomm's compiler miscomputes the model once its channels are last, so nothing "
                f"was written: {ours[0].evidence}. Leave out --channels-last"
            )
        return self._build(result.graph, result.moved_axes), check

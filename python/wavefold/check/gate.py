"""The checks that a plan must pass before it is written."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from wavefold import _core
from wavefold.check.blame import miscomputed_layer
from wavefold.check.checker import Checker
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.source import Built, Source
from wavefold.options.allowance import Allowance
from wavefold.qnn.emulator import Emulator
from wavefold.records.reading import records_of
from wavefold.records.summary import MovedAxes
from wavefold.records.verdicts import OutputCheck, Verification
from wavefold.support.errors import MismatchError, RunError
from wavefold.support.text import listed_layers

_EMULATOR_SECONDS = {_core.Effort.normal: 360, _core.Effort.thorough: 900}  # for each run
# Extra time for each node, since an emulator run compiles first, and ExecuTorch's passes alone take
# minutes on thousands of nodes.
_SECONDS_PER_NODE = 0.1


def _why_not_emulated(source: Source, options: _core.Options, *, is_wanted: bool) -> str:
    if not is_wanted:
        return "--no-emulator skips it"
    if options.effort not in _EMULATOR_SECONDS:
        return "--effort fast skips it"
    if options.precision != _core.Precision.fp16 and not source.original.is_rounded:
        return "the model is not quantized yet"
    return source.why_not_emulated(options.soc)


def _require_right_on_device(result: _core.Result) -> None:
    if result.finalists and not any(each.is_chosen for each in result.finalists):
        failure = next(filter(None, (each.measured.failure for each in result.finalists[::-1])), "")
        raise MismatchError(
            f"no plan ran correctly on the device, so nothing was written: {failure}"
        )


def _with_compile_for_chip(check: Verification, result: _core.Result) -> Verification:
    """Add the outcome of the compile for the real chip to `check`.

    Raises MismatchError if the compiler refuses the model, but not if the compile hits a limit.
    """
    compiled, soc = result.compile_for_chip, result.chip.soc
    if not compiled.failure:
        return check
    # A model that is yet to be quantized was compiled with placeholder scales, so a refusal may not
    # apply to the real quantized model.
    if not compiled.gave_up and result.precision == _core.Precision.fp16:
        at = f" at {listed_layers([result.refused_layer])}" if result.refused_layer else ""
        why = [each.reason for each in result.refusals if each.layer == result.refused_layer]
        dropped = [
            f"a rewrite was dropped by the {each.check} check: {each.reason}"
            for each in result.rejected
            if each.check in ("cpu", "emulator")
        ]
        raise MismatchError(
            f"the model does not compile for {soc}{at}, and no plan mends that, so nothing was "
            f"written: {'; '.join([compiled.failure.rstrip('.'), *why[:1], *dropped[:1]])}"
        )
    detail = f"it is not known to compile for {soc}: {compiled.failure}"
    unknown = OutputCheck("", "compiler", "inconclusive", detail, did_not_run=True)
    return Verification.of([unknown, *check.checks], list(check.notes))


def _with_range_hazards(check: Verification, result: _core.Result) -> Verification:
    """Make `check` inconclusive if a value may leave fp16's range, which float32 checks miss."""
    doubts = [
        OutputCheck(
            "", "compiler", "inconclusive", f"at {listed_layers([each.layer])}, it {each.what}"
        )
        for each in result.hazards
        if each.kind == "fp16_range"
    ]
    return Verification.of([*doubts[:1], *check.checks], list(check.notes)) if doubts else check


class Gate:
    """Builds and checks each graph that the core would hand back."""

    def __init__(
        self, source: Source, options: _core.Options, *, emulator: bool, has_sample: bool = False
    ) -> None:
        self.not_emulated_because = _why_not_emulated(source, options, is_wanted=emulator)
        self._source, self._progress, self._has_sample = source, options.progress, has_sample
        self._checker = Checker(source, options.progress, has_sample=has_sample)
        self._checker.emulates_original = options.compiler_use == _core.CompilerUse.everything
        self._original_compile: Callable[[], _core.Estimate] | None = None
        target = _core.find_chip(options.soc).target
        limit = _EMULATOR_SECONDS.get(options.effort, 0)
        self._emulator = (
            None if self.not_emulated_because else Emulator(target, limit, Allowance.of(options))
        )
        self._verdicts: dict[bytes, Verification] = {}
        self._latest: dict[bytes, Built] = {}  # one entry, since each model holds all weights

    def close(self) -> None:
        self._checker.close()

    def note_compile(self, wait: Callable[[], _core.Estimate]) -> None:
        """Note a compile. The first is the original's, and a second means that plans follow."""
        if self._original_compile is None:
            self._original_compile = wait
        elif self._emulator and self._emulator.allowance.has_room_for_one_more():
            self._checker.start_original(self._emulator, self._original_compile)

    def _build(self, graph: _core.Graph, moved: Sequence[_core.MovedAxes]) -> Built:
        key = graph.structure()
        if key not in self._latest:
            self._latest = {key: self._source.build(graph, records_of(MovedAxes, moved))}
        return self._latest[key]

    def _check(self, graph: _core.Graph, moved: Sequence[_core.MovedAxes]) -> Verification:
        key = graph.structure()
        if key not in self._verdicts:
            # If the original's compile hit a limit, its compile for the emulator would too.
            if self._emulator and self._checker.emulates_original and self._original_compile:
                self._checker.emulates_original = not self._original_compile().gave_up
            if emulator := self._emulator:
                seconds = emulator.time_limit + _SECONDS_PER_NODE * len(graph.nodes())
                emulator = replace(emulator, time_limit=seconds)
            self._verdicts[key] = self._checker.check(self._build(graph, moved), emulator)
        return self._verdicts[key]

    def objection_to(
        self, graph: _core.Graph, moved: Sequence[_core.MovedAxes]
    ) -> _core.Objection | None:
        """The core's `accept` callback: why `graph` fails its checks, or None.

        An inconclusive check is not an objection.
        """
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
        """The model to write. Raises MismatchError if it is known not to work on the chip."""
        _require_right_on_device(result)
        if not result.regions and not result.respelled:
            self._emulator = None
            self.not_emulated_because = self.not_emulated_because or "there is nothing to rewrite"
        check = self._check(result.graph, result.moved_axes)
        if wrong := [each for each in check.failures if each.method != "emulator"]:
            raise MismatchError(
                "even with no layer rewritten, the result differs from the original, so nothing "
                f"was written: {wrong[0].evidence}. This is a bug in wavefold; please report it"
            )
        if not check.passed_on_emulator:  # a pass on the emulator shows that the model compiles
            check = _with_range_hazards(_with_compile_for_chip(check, result), result)
        if check.failures:
            raise self._miscomputed(result, check.failures)
        return self._build(result.graph, result.moved_axes), check

    def _miscomputed(self, result: _core.Result, failures: list[OutputCheck]) -> MismatchError:
        if result.moved_axes and (ours := [c for c in failures if not c.original_miscomputed]):
            return MismatchError(
                "Qualcomm's compiler miscomputes the model once its channels are last, so nothing "
                f"was written: {ours[0].evidence}. Leave out --channels-last"
            )
        return MismatchError(
            f"the model comes out wrong on the {result.chip.soc} emulator, and no plan mends that, "
            f"so nothing was written: {failures[0].evidence}.{self._cause(result)}"
        )

    def _cause(self, result: _core.Result) -> str:
        layer = ""
        if isinstance(self._source, OnnxSource) and self._emulator:
            self._progress("Looking for the layer at fault")
            feeds, has_sample = self._checker.feeds, self._has_sample
            layer = miscomputed_layer(self._source, feeds, self._emulator, has_sample=has_sample)
        if known := [each for each in result.hazards if layer in ("", each.layer)]:
            likely = "" if layer else "likely "
            cause = listed_layers([known[0].layer])
            return f" The {likely}cause is {cause}: the compiler {known[0].what}."
        return f" The first layer that is wrong is {listed_layers([layer])}." if layer else ""

"""Runs an original and its rewrites on the same inputs, and judges them."""

import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from onnx import helper

from wavefold import _core
from wavefold.check.compare import compare_exact, compare_snr
from wavefold.check.inputs import Feeds, Sample, feeds_to_try, read_sample
from wavefold.check.lift import in_real_type, is_rounded, lift
from wavefold.check.twins import AHEAD_OF_TANH, expose_ahead_of_tanh, with_outputs
from wavefold.check.verdicts import Method, OutputCheck, Verification
from wavefold.onnx_io.cpu import RunError, run_on_cpu
from wavefold.onnx_io.cut import without_foreign_ops
from wavefold.onnx_io.infer import RANDOM_OPS
from wavefold.onnx_io.model import NUMPY_TYPES, Array, Model
from wavefold.onnx_io.nodes import all_graphs, attribute, is_op
from wavefold.summary import MovedAxes
from wavefold.text import listed

Outputs = dict[str, Array]
Run = Callable[[Model, Feeds], Outputs]


def _repeatable(model: Model) -> Model:
    """Give each random op a seed, so that both models draw the same numbers."""
    model = model.copy()
    for node in (node for graph in all_graphs(model.proto.graph) for node in graph.node):
        is_random = is_op(node, *RANDOM_OPS) and not is_op(node, "Dropout")
        if is_random and attribute(node, "seed", None) is None:
            seed = float(zlib.crc32(node.name.encode()) % 10_000)
            node.attribute.append(helper.make_attribute("seed", seed))
    return model


def _fitted(model: Model, feeds: Feeds) -> Feeds:
    """The feeds in the model's own types, which lifting changes."""
    types = {value.name: NUMPY_TYPES[value.type.tensor_type.elem_type] for value in model.inputs}
    return {name: np.asarray(feeds[name], dtype, order="C") for name, dtype in types.items()}


def _run(model: Model, feeds: Feeds) -> Outputs:
    outputs = run_on_cpu(model, _fitted(model, feeds))
    # An output may also be a sequence, a map or text, which no rewrite touches.
    tensors = {name: value for name, value in outputs.items() if isinstance(value, np.ndarray)}
    return {name: value for name, value in tensors.items() if value.dtype.kind in "biuf"}


def _in_real_type(model: Model, feeds: Feeds) -> Outputs:
    return _run(in_real_type(model), feeds)


def _on_emulator(target: _core.Target) -> Run:
    from wavefold.qnn.emulator import run_on_emulator

    def run(model: Model, feeds: Feeds) -> Outputs:
        outputs = run_on_emulator(model, _fitted(model, feeds), target)
        # A second output would change how the compiler fuses the Tanh, so this is a second run.
        exposed = expose_ahead_of_tanh(model)
        if twins := [v.name for v in exposed.proto.graph.output if v.name not in outputs]:
            bypassed = with_outputs(exposed, twins)
            outputs |= run_on_emulator(bypassed, _fitted(bypassed, feeds), target)
        return outputs

    return run


def run_with_moved_axes(
    run: Run, model: Model, feeds: Feeds, moved: Sequence[MovedAxes]
) -> Outputs:
    """Run a channel-last model as if it had the original's inputs and outputs."""
    orders = {each.tensor: each.permutation for each in moved}

    def turned(arrays: Mapping[str, Array], back: bool) -> Outputs:
        result = dict(arrays)
        for name, array in arrays.items():
            if order := orders.get(name.removesuffix(AHEAD_OF_TANH)):
                result[name] = array.transpose(np.argsort(order) if back else order).copy()
        return result

    return turned(run(model, turned(feeds, back=False)), back=True)


def _labelled(check: OutputCheck) -> OutputCheck:
    output = check.output.removesuffix(AHEAD_OF_TANH)
    return replace(check, output=output, ahead_of_tanh=output != check.output)


@dataclass(frozen=True)
class _Reference:
    feeds: Feeds
    outputs: Outputs  # of the original in float32
    failure: str = ""


class Checker:
    """Judges rewrites of `original`, which it runs only once.

    The `inner` tensors are compared too, wherever a rewrite still has them: what follows a region
    may hide an error in it, as a rounded duration does.
    """

    def __init__(
        self, original: Model, sample: Sample | None = None, inner: Collection[str] = ()
    ) -> None:
        self._sample = read_sample(sample, original)
        self._original, self._foreign = without_foreign_ops(_repeatable(original))
        outputs = {value.name for value in self._original.proto.graph.output}
        self._inner = sorted(set(inner) - outputs)
        self._rounded: dict[Method, Outputs] = {}

    @cached_property
    def _reference(self) -> _Reference:
        best = _Reference({}, {}, "wavefold cannot make values of an input's type")
        for feeds in feeds_to_try(self._original, self._sample):
            try:
                best = _Reference(feeds, self._in_float32(self._original, feeds))
            except RunError as error:
                best = best if best.outputs else _Reference(feeds, {}, str(error))
                continue
            if not any(np.isnan(values).any() for values in best.outputs.values()):
                break
        return best

    def check(
        self, result: Model, moved: Sequence[MovedAxes] = (), emulate: _core.Target | None = None
    ) -> Verification:
        notes = []
        if self._foreign:
            layers = listed(node.name or node.op_type for node in self._foreign)
            notes.append(f"ONNX Runtime cannot run {layers}; the rest was checked around that.")
        if self._reference.failure:
            notes.append(
                f"The original does not run on the CPU provider ({self._reference.failure}). "
                "If its inputs are the cause, give real ones with --sample."
            )
            return Verification.of([], notes)

        result, _ = without_foreign_ops(_repeatable(result))
        checks = self._compare_exactly(result, moved, notes)
        if all(check.verdict != "failed" for check in checks):
            if is_rounded(self._original) or is_rounded(result):
                checks += self._compare_rounded("real type", _in_real_type, result, moved)
            if emulate is not None:
                checks += self._compare_rounded("emulator", _on_emulator(emulate), result, moved)
        return Verification.of([_labelled(check) for check in checks], notes)

    def _in_float32(self, model: Model, feeds: Feeds) -> Outputs:
        graph = model.proto.graph
        written = {name for node in graph.node for name in node.output}
        if inner := [name for name in self._inner if name in written]:
            model = with_outputs(model, [*(value.name for value in graph.output), *inner])
        return _run(expose_ahead_of_tanh(lift(model, self._original)), feeds)

    def _compare_exactly(
        self, result: Model, moved: Sequence[MovedAxes], notes: list[str]
    ) -> list[OutputCheck]:
        try:
            actual = run_with_moved_axes(self._in_float32, result, self._reference.feeds, moved)
        except RunError as error:
            return [self._not_run("float32", f"the result does not run: {error}")]
        checks = []
        for name, expected in self._reference.outputs.items():
            is_inner = name.removesuffix(AHEAD_OF_TANH) in self._inner
            if name in actual:
                check = compare_exact(name, expected, actual[name])
                may_be_constant = is_inner or expected.dtype.kind != "f"  # a mask, or a length
                if check.verdict != "inconclusive" or not may_be_constant:
                    checks.append(check)
            elif is_inner:
                continue
            elif name.endswith(AHEAD_OF_TANH):
                notes.append(f"Only the original has a final Tanh, so '{name}' was not compared.")
            else:
                checks.append(OutputCheck(name, "float32", "failed", "the result lacks it"))
        return checks

    def _compare_rounded(
        self, method: Method, run: Run, result: Model, moved: Sequence[MovedAxes]
    ) -> list[OutputCheck]:
        feeds, reference = self._reference.feeds, self._reference.outputs
        try:
            if method not in self._rounded:
                self._rounded[method] = run(self._original, feeds)
        except RunError as error:
            check = self._not_run(method, f"the original does not run: {error}")
            return [replace(check, verdict="inconclusive")]
        try:
            before, after = self._rounded[method], run_with_moved_axes(run, result, feeds, moved)
        except RunError as error:
            return [self._not_run(method, f"the result does not run: {error}")]
        return [
            compare_snr(name, method, reference[name], before[name], after[name])
            for name in reference
            if name in before and name in after and before[name].dtype.kind == "f"
        ]

    def _not_run(self, method: Method, detail: str) -> OutputCheck:
        return OutputCheck(self._original.proto.graph.output[0].name, method, "failed", detail)

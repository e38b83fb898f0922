"""One float model of fixed shape, and its quantized forms."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

import numpy as np

from wavefold import _core
from wavefold.check.quality import FloatOutputs
from wavefold.formats.onnx.built import repeatable
from wavefold.formats.onnx.cpu import open_on_cpu
from wavefold.formats.onnx.from_core import to_model
from wavefold.formats.onnx.model import NUMPY_TYPES, Array, Model
from wavefold.formats.onnx.prepare import prepare
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.source import Outputs
from wavefold.records import metadata
from wavefold.records.reading import records_of
from wavefold.records.summary import QuantizedLayer, Refusal
from wavefold.support.errors import InputError, RunError

Call = Callable[[Outputs], Outputs]
# The inputs of consecutive runs, each of which passes its state to the next.
Steps = Sequence[Outputs]

_MOST_CALIBRATING_RUNS = 2000
_MOST_CALIBRATING_BYTES = 1 << 30
_MOST_HELD_OUT_RUNS = 500
_MOST_HELD_OUT_MACS = 4e10  # This many take minutes on the emulator.


@dataclass(frozen=True)
class _Run:
    feeds: Outputs  # including the state that the float model computed
    follows: bool  # whether this run continues from the previous run's state


class SampleRuns:
    """Runs the float model, and graphs derived from it, on the samples."""

    def __init__(
        self,
        source: OnnxSource,
        state: Sequence[_core.StatePair],
        calibrating: Sequence[Steps],
        held_out: Sequence[Steps],
    ) -> None:
        self._model = source.model
        self._state = {pair.input: pair.output for pair in state}
        self._first_state = {
            tensor.name: np.zeros(tensor.shape or (), NUMPY_TYPES[tensor.type])
            for tensor in source.graph.tensors()
            if tensor.name in self._state
        }
        self.in_float = _session(source.model)
        size = sum(x.nbytes for x in (self._first_state | calibrating[0][0]).values())
        most = min(_MOST_CALIBRATING_RUNS, _MOST_CALIBRATING_BYTES / size)
        every = math.ceil(sum(map(len, calibrating)) / most)
        self.calibrating = [r.feeds for r in islice(self._with_state(calibrating), 0, None, every)]
        most = min(_MOST_HELD_OUT_RUNS, _MOST_HELD_OUT_MACS / (_core.known_macs(source.graph) or 1))
        each = math.ceil(most / len(held_out))
        self._held_out = list(self._with_state([steps[:each] for steps in held_out]))
        self._wanted = self.outputs_of(self.in_float)

    def _with_state(self, samples: Sequence[Steps]) -> Iterator[_Run]:
        for steps in samples:
            state: Outputs = {}
            for number, given in enumerate(steps):
                feeds = self._first_state | given | state
                yield _Run(feeds, number > 0)
                outputs = self.in_float(feeds) if self._state else {}
                state = {name: outputs[output] for name, output in self._state.items()}

    @property
    def fullest(self) -> Outputs:
        """The held-out inputs with the fewest zeros."""
        feeds = (run.feeds for run in self._held_out)
        return max(feeds, key=lambda own: sum(map(np.count_nonzero, own.values())))

    @property
    def float_outputs(self) -> FloatOutputs:
        return FloatOutputs(self._wanted)

    def outputs_of(self, call: Call, part: slice = slice(None)) -> list[Outputs]:
        """Runs the held-out samples. State is carried over, so errors accumulate as in use."""
        results: list[Outputs] = []
        state: Outputs = {}
        for run in self._held_out[part]:
            outputs = dict(call(run.feeds | (state if run.follows else {})))
            state = {name: outputs.pop(output) for name, output in self._state.items()}
            results.append({n: y for n, y in outputs.items() if isinstance(y, np.ndarray)})
        return results

    def open(self, graph: _core.Graph) -> Callable[[int], list[Array]]:
        call = _session(to_model(graph, self._model))
        return lambda run: list(call(self.calibrating[run]).values())

    def snr_db(self, graph: _core.Graph, most_runs: int) -> float:
        # Use the middle runs, because a recording is more likely to be silent at its ends.
        first = max(len(self._held_out) - most_runs, 0) // 2
        part = slice(first, first + most_runs)
        if not (wanted := FloatOutputs(self._wanted[part])).names:
            part, wanted = slice(None), self.float_outputs
        wanted.require_signal()
        found = self.outputs_of(_session(to_model(graph, self._model)), part)
        return min(wanted.snr_of(found, name) for name in wanted.names)


def _session(model: Model) -> Call:
    # Random ops give new numbers in each run, but every session gives the same sequence.
    opened = cache(lambda: open_on_cpu(repeatable(model)))

    def call(feeds: Outputs) -> Outputs:
        try:
            return opened()(feeds)
        except RunError as error:
            raise InputError(f"the model does not run on a sample ({error}); check it") from None

    return call


class QuantizedModel:
    def __init__(
        self,
        source: OnnxSource,
        runs: SampleRuns,
        options: _core.Options,
        other_socs: Sequence[str] = (),
    ) -> None:
        self._model, self.runs = source.model, runs
        self.quantizer = _core.Quantizer(
            source.graph, options, len(runs.calibrating), runs.open, runs.snr_db, other_socs
        )

    @property
    def layers(self) -> list[QuantizedLayer]:
        return records_of(QuantizedLayer, self.quantizer.layers())

    @property
    def refusals(self) -> list[Refusal]:
        return records_of(Refusal, self.quantizer.refusals())

    def source(self) -> OnnxSource:
        """The quantized model, with its layers' current bit widths."""
        graph = self.quantizer.graph()
        model = replace(to_model(graph, self._model), files=self._model.files)
        # An unnamed node is reported by its position, which the Q and DQ nodes have changed.
        for written, node in zip(model.proto.graph.node, graph.nodes(), strict=True):
            written.name = node.name
        model.set_metadata(metadata.QUANTIZED_LAYERS, metadata.encode_layers(self.layers))
        return OnnxSource(prepare(model), self.runs.fullest)

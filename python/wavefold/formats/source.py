"""What the commands need of a model. ONNX and PyTorch each implement it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from wavefold import _core
from wavefold.options import Sample
from wavefold.qnn.compiler import Staged
from wavefold.qnn.emulator import Emulated, Emulator
from wavefold.records.summary import MovedAxes, Summary
from wavefold.support.files import StrPath

Feeds = Any  # in whatever form the models of one Source take
Outputs = dict[str, NDArray[Any]]

# The name suffix of an extra output that skips a real output's final Tanh, since a Tanh hides
# errors.
AHEAD_OF_TANH = " (ahead of Tanh)"
# The relative noise that mimics how far a convolution's result moves when its sum is reordered.
JITTER = 2.0**-21


class Built(Protocol):
    """A model that runs and can be written: an original, or a rewrite. A run may raise RunError."""

    @property
    def runs_on_cpu(self) -> bool: ...

    @property
    def is_rounded(self) -> bool:
        """Whether it computes in fp16 or quantizes its activations."""

    @property
    def region_outputs(self) -> Collection[str]:
        """The original's tensors that rewritten regions write, if the format can output them."""

    def in_float32(self, feeds: Feeds, also: Collection[str] = (), jitter: int = 0) -> Outputs:
        """Run without rounding activations. Also returns `also` and the AHEAD_OF_TANH outputs.

        A `jitter` other than 0 seeds a relative change of up to JITTER at each long sum:
        in the input of a convolution or a norm, and in the result of a mean.
        """

    def in_real_type(self, feeds: Feeds) -> Outputs:
        """Run with each activation rounded as on the chip, so to fp16 in a float32 model."""

    def session(self) -> Callable[[Outputs], Outputs]:
        """A function that runs the model as written on the CPU, with its graph's tensor names."""

    def on_emulator(self, feeds: Feeds, emulator: Emulator) -> Emulated:
        """Run on the emulator. Two threads may call this at once, for different models."""

    def write(self, path: Path, summary: Summary | None, soc: str) -> list[str]:
        """Write the model, with the metadata from `summary`. Returns notes for the user."""


class Source(Protocol):
    """The user's model, cut and with fixed shapes."""

    @property
    def files(self) -> Sequence[Path]: ...

    @property
    def graph(self) -> _core.Graph: ...

    @property
    def original(self) -> Built: ...

    @property
    def check_notes(self) -> Sequence[str]:
        """What the checks leave out."""

    def input_sets(self) -> Iterable[Iterable[Feeds]]:
        """The inputs to check on. Within a set, later inputs are tried if earlier ones fail."""

    def ranges(self) -> dict[str, _core.Range]:
        """The range of each float tensor of `graph` on the first inputs. Empty if the run fails."""

    def build(self, graph: _core.Graph, moved: Sequence[MovedAxes]) -> Built:
        """Make `graph` runnable. Returns `original` if nothing changed. May raise RunError."""

    def why_not_emulated(self, soc: str) -> str:
        """Why the emulator of `soc` cannot run this kind of model here. Empty if it can."""

    def as_compiled(self, graph: _core.Graph) -> _core.Graph:
        """The graph that the framework's runtime would hand to the compiler."""

    def estimate_notes(self, graph: _core.Graph) -> list[str]:
        """Notes for the user on what the estimate of `graph` leaves out or changes."""

    def stage(self, compiled: _core.Graph, folder: Path) -> Staged:
        """Write a graph from `as_compiled` for the compiler."""

    def stage_traceably(self, graph: _core.Graph, folder: Path) -> Staged:
        """Like `stage`, for an unconverted graph. Each node is named by `traceable_name`."""


@dataclass(frozen=True)
class Trial:
    """A whole signal, on which to compare a stream or a package with its original."""

    feeds: Outputs  # by the names in the graph
    original: Built
    own_feeds: Feeds  # the same inputs, in the form that `original` takes
    outputs: Outputs  # the original's, in float32


class AnyLength(Protocol):
    """The user's model, to be run at lengths other than its own."""

    @property
    def files(self) -> Sequence[Path]: ...

    @property
    def original(self) -> Built: ...

    @property
    def has_sample(self) -> bool:
        """Whether the user gave real inputs."""

    def to_stream(self, step: int, options: _core.Options) -> tuple[_core.OpenGraph, int]:
        """The model's graph, and the shortest input length at which that graph is valid."""

    def trials(self, shapes: Sequence[Mapping[str, Sequence[int]]]) -> Iterator[Trial]:
        """Run the original on the samples, and at each of `shapes` that it accepts."""

    def source_of(self, piece: _core.Graph, sample: Mapping[str, NDArray[Any]] | None) -> Source:
        """Wrap a piece that the core made from this model as a Source of its own."""


class ModelFile(Protocol):
    """A user's file, from `formats.open`, which each command takes in one of these ways."""

    def source(self, sample: Sample | None = None) -> Source: ...

    def any_length(self, sample: Sample | None) -> AbstractContextManager[AnyLength]: ...

    def beside(
        self, others: Sequence[StrPath], sample: Sample | None
    ) -> tuple[Source, Sequence[Built]]:
        """This model, and the models in the files `others`, which take the same inputs."""

    def upstream(self) -> Built | None:
        """The section of the model ahead of the last cut. None if the format cannot be cut."""

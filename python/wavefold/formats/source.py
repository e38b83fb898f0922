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

# Ends the name of an extra output: a real one without its final Tanh, which hides errors.
AHEAD_OF_TANH = " (ahead of Tanh)"
# Moves a sample by about as much as a convolution's result moves when its sum is reordered.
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
        """The original's tensors that rewritten regions write, where it can show them."""

    def in_float32(self, feeds: Feeds, also: Collection[str] = (), jitter: int = 0) -> Outputs:
        """With no rounding of activations, and with the tensors `also` and AHEAD_OF_TANH outputs.

        A `jitter` other than 0 seeds a relative change of up to JITTER at each long sum:
        in the input of a convolution or a norm, and in the result of a mean.
        """

    def in_real_type(self, feeds: Feeds) -> Outputs:
        """With each activation rounded as the chip holds it, which for float32 is fp16."""

    def session(self) -> Callable[[Outputs], Outputs]:
        """For many runs on the CPU, as it is written, by the names in its graph."""

    def on_emulator(self, feeds: Feeds, emulator: Emulator) -> Emulated:
        """Two models may be in this call at once, on two threads."""

    def write(self, path: Path, summary: Summary | None, soc: str) -> list[str]:
        """Write it, with what `summary` says of its inputs. Gives notes for the user."""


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
        """Of the float tensors of `graph`, on the first inputs. Empty if they do not run."""

    def build(self, graph: _core.Graph, moved: Sequence[MovedAxes]) -> Built:
        """Give `original` itself if `graph` changes nothing in it. May raise RunError."""

    def why_not_emulated(self, soc: str) -> str:
        """Empty if the emulator can run this kind of model here, as that chip."""

    def as_compiled(self, graph: _core.Graph) -> _core.Graph:
        """The graph that the framework's runtime would hand to the compiler."""

    def estimate_notes(self, graph: _core.Graph) -> list[str]:
        """Where that graph's estimate is not the whole truth."""

    def stage(self, compiled: _core.Graph, folder: Path) -> Staged:
        """Write a graph from `as_compiled` for the compiler."""

    def stage_traceably(self, graph: _core.Graph, folder: Path) -> Staged:
        """The same for `graph` itself, with each node under its source's `traceable_name`."""


@dataclass(frozen=True)
class Trial:
    """A whole signal, on which to compare a stream or a package with its original."""

    feeds: Outputs  # by the names in the graph
    original: Built
    own_feeds: Feeds  # the same, as `original` takes them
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
        """On the samples, and at those of the input shapes that the original can take."""

    def source_of(self, piece: _core.Graph, sample: Mapping[str, NDArray[Any]] | None) -> Source:
        """A piece that the core wrote from it, as a model of its own."""


class ModelFile(Protocol):
    """A user's file, from `formats.open`, which each command takes in one of these ways."""

    def source(self, sample: Sample | None = None) -> Source: ...

    def any_length(self, sample: Sample | None) -> AbstractContextManager[AnyLength]: ...

    def beside(
        self, others: Sequence[StrPath], sample: Sample | None
    ) -> tuple[Source, Sequence[Built]]:
        """With the models in other files, which run on the same inputs."""

    def upstream(self) -> Built | None:
        """What computes the inputs of the excerpt that was last taken, in a format that is cut."""

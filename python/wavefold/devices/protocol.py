"""What the commands need of a place where models are timed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from numpy.typing import NDArray

from wavefold.options import Progress
from wavefold.qnn.compiler import Staged, Stager
from wavefold.support.text import listed_layers

Arrays = Mapping[str, NDArray[Any]]

WARM_UP_RUNS = 3
IN_TURNS = "The models ran in turns."
ALL_ON_CPU = "all of it fell to the CPU, so its time would not be the NPU's"

_T = TypeVar("_T")


@dataclass(frozen=True)
class Measured:
    microseconds: list[float] = field(default_factory=list)  # of each timed run
    outputs: dict[str, NDArray[Any]] = field(default_factory=dict)
    ops_off_chip: int = 0
    failure: str = ""  # why the model did not compile or run, in which case it has no times


class Device(Protocol):
    @property
    def name(self) -> str:
        """Completes "Measured on ..."."""

    @property
    def soc(self) -> str | None:
        """Its chip as `find_chip` names it, where that is known."""

    @property
    def note(self) -> str:
        """How the times were taken, in whole sentences, to print beside them."""

    def time(
        self, stages: Sequence[Stager], feeds: Sequence[Arrays], runs: int, progress: Progress
    ) -> list[Measured]:
        """Run each model on its own feeds. Trouble with the device itself raises InputError."""


def in_turns(contestants: Sequence[_T], turn: int) -> Iterator[_T]:
    """Rotate the order in each turn, so that heat and load affect all models alike."""
    for index in range(len(contestants)):
        yield contestants[(turn + index) % len(contestants)]


def why_incomplete(staged: Staged) -> str:
    """Why the model cannot be timed, if staging had to drop some of its ops. Otherwise empty."""
    layers = listed_layers(op.layer for op in staged.left_out)
    return f"ONNX Runtime cannot run {layers}" if layers else ""

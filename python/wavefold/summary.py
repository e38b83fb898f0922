"""What `optimize` did, as typed data and as JSON. Knows no framework."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, TypeVar

from wavefold import _core, qnn
from wavefold.check.verdicts import Verification
from wavefold.text import to_json

_Record = TypeVar("_Record")


@dataclass(frozen=True)
class Estimate:
    """What Qualcomm's compiler reported for one model."""

    failure: str  # why it did not compile; empty when it did
    microseconds: float | None
    ops_without_cost: int
    ops_off_chip: int
    dram_bytes: int | None
    compile_seconds: float


@dataclass(frozen=True)
class Comparison:
    """The original and the result, compiled for one chip."""

    soc: str
    before: Estimate
    after: Estimate

    @property
    def speedup(self) -> float | None:
        before, after = self.before.microseconds, self.after.microseconds
        return before / after if before and after else None


@dataclass(frozen=True)
class Region:
    layers: list[str]
    macs: int
    rewritten: bool
    plan: list[str]  # in words, a line per stage


@dataclass(frozen=True)
class Refusal:
    """Why a layer was left alone."""

    layer: str
    reason: str


@dataclass(frozen=True)
class Window:
    """How an output depends on an input along time."""

    input: str
    output: str
    input_axis: int
    output_axis: int
    input_hop: int  # a shift of this many input samples moves the output
    output_hop: int  # by this many
    left_context: int  # in input samples
    right_context: int
    inexact_because: str  # empty when windows with that context join exactly


@dataclass(frozen=True)
class MovedAxes:
    """An input or output that is now channel-last: new = transpose(old, permutation)."""

    tensor: str
    permutation: list[int]


@dataclass(frozen=True)
class Candidate:
    """A plan that was written for timing on a device."""

    file: str
    plan: list[str]
    microseconds: float | None
    second_opinion_microseconds: float | None


@dataclass(frozen=True)
class Summary:
    """The outcome of `optimize`. Every time in it is an estimate. `str()` gives it in words."""

    changed: bool
    soc: str
    estimator: str  # the chip that the times are for: `soc` or its stand-in
    effort: str
    modelled_before_us: float  # by wavefold's own cost model
    modelled_after_us: float
    ranking: Comparison | None  # on `estimator`
    second_opinion: Comparison | None  # on the other estimator
    on_chip: Comparison | None  # on `soc`
    plans_compiled: int
    regions: list[Region]
    refusals: list[Refusal]
    windows: list[Window]
    moved_axes: list[MovedAxes]
    candidates: list[Candidate]
    check: Verification | None  # None when the model is unchanged
    notes: list[str]

    def to_json(self) -> str:
        return to_json(asdict(self))

    def __str__(self) -> str:
        from wavefold.summary_text import describe

        return describe(self)


def record_of(kind: type[_Record], source: object, **given: Any) -> _Record:
    """Fill a dataclass's fields, but for those given, from the core's object with the same ones."""
    record: Any = kind
    rest = (field.name for field in fields(record) if field.name not in given)
    return kind(**{name: getattr(source, name) for name in rest}, **given)


def _comparison(source: _core.Comparison | None) -> Comparison | None:
    if source is None:
        return None
    return Comparison(
        source.target.soc, record_of(Estimate, source.before), record_of(Estimate, source.after)
    )


def summarize(
    result: _core.Result,
    options: _core.Options,
    *,
    check: Verification | None,
    notes: Sequence[str] = (),
) -> Summary:
    effort = options.effort.name
    if effort != "fast" and not qnn.is_installed():
        effort = "fast"
        missing = "Qualcomm's compiler (onnxruntime-qnn) is not installed: used --effort fast."
        notes = [missing, *notes]
    return Summary(
        changed=result.changed,
        soc=result.chip.soc,
        estimator=result.estimator.soc,
        effort=effort,
        modelled_before_us=result.modelled_before,
        modelled_after_us=result.modelled_after,
        ranking=_comparison(result.ranking),
        second_opinion=_comparison(result.second_opinion),
        on_chip=_comparison(result.on_chip),
        plans_compiled=result.plans_compiled,
        regions=[record_of(Region, region) for region in result.regions],
        refusals=[record_of(Refusal, refusal) for refusal in result.refusals],
        windows=[record_of(Window, window) for window in result.windows],
        moved_axes=[record_of(MovedAxes, moved) for moved in result.moved_axes],
        candidates=[],
        check=check,
        notes=list(notes),
    )

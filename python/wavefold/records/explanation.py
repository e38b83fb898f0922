"""The report as typed data. Its fields are those of the JSON."""

from dataclasses import asdict, dataclass, field

from wavefold.records.summary import QuantizedLayer
from wavefold.support.text import to_json


@dataclass(frozen=True)
class Pieces:
    """Ops of one kernel and one shape, into which the compiler divided a layer."""

    kernel: str  # empty when the pieces are expected from the shapes, not compiled
    unit: str | None  # "matrix", "vector" or "dma"
    count: int
    shape: list[int]  # batch, height, width, channels
    split_along: list[str]  # from "batch", "height", "width" and "channels"
    tile: list[int] | None  # height, width, depth; None for pieces that are not in tiles


@dataclass(frozen=True)
class Layer:
    name: str
    op: str  # empty for "(graph inputs)", "(graph outputs)" and "(unattributed)"
    shape: list[int]  # of its output, as in the model
    form: str  # "rows", "folded", "strips", "height_one", "other" or "none"
    layout: str  # in words
    pieces: list[Pieces]  # most elements first
    tile_fill: float | None  # the share of its tiles that is not padding
    fused_into: str  # the layer that this layer was fused into, or empty
    macs: int
    ops: int  # the count of its pieces, plus the ops that move their data
    dram_bytes: int
    modelled_cost_share: float


@dataclass(frozen=True)
class StageReport:
    """The layers that work at one length."""

    channels: int
    length: int
    ops: int
    dram_bytes: int
    modelled_cost_share: float


@dataclass(frozen=True)
class Finding:
    kind: str
    title: str
    layers: list[str]  # heaviest first
    evidence: str
    cause: str
    remedy: str  # what `optimize` would do, or why it cannot


@dataclass(frozen=True)
class CpuOp:
    layer: str
    op: str
    reason: str


@dataclass(frozen=True)
class ChipEstimate:
    """An estimate by Qualcomm's compiler."""

    soc: str
    microseconds: float
    ops_without_cost: int


@dataclass(frozen=True)
class Cut:
    """A convolution region of a model that cannot be compiled whole."""

    input: str
    shape: list[int]  # a suggested input shape
    outputs: list[str]
    first_layer: str
    last_layer: str
    convs: int
    macs: int  # at that shape
    command: list[str]  # the `wavefold optimize` that cuts it out


@dataclass(frozen=True)
class ProfiledLayer:
    name: str  # as in `Layer`
    cycles: int
    share: float  # of all the ops' cycles
    microseconds: float | None  # that share of the profile's time


@dataclass(frozen=True)
class Profile:
    """What a per-op profile measured. Each figure is the median over its runs."""

    file: str
    runs: int
    microseconds: float | None  # on the accelerator
    cycles: int
    layers: list[ProfiledLayer]  # slowest first
    is_emulated: bool  # no HVX thread ran, so its times say nothing of a device


@dataclass(frozen=True)
class ModelReport:
    name: str
    not_compiled_because: str  # when set, the rest comes from shapes and the cost model
    estimate: ChipEstimate | None = None
    second_opinion: ChipEstimate | None = None
    modelled_us: float = 0  # by wavefold's own cost model
    macs: int = 0
    share_of_peak: float | None = None
    ops: int = 0
    dram_bytes: int = 0
    spill_bytes: int = 0
    cpu_ops: list[CpuOp] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # heaviest first
    stages: list[StageReport] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)  # in the model's order
    cuts: list[Cut] = field(default_factory=list)  # largest first
    notes: list[str] = field(default_factory=list)
    profile: Profile | None = None
    # Set for a model that --quantize made. The layers that lose the most SNR come first.
    quantized_layers: list[QuantizedLayer] = field(default_factory=list)


def comparable_times(models: list[ModelReport]) -> list[float]:
    """The compiler's estimates if every model has one, and otherwise the cost model's."""
    estimates = [model.estimate.microseconds for model in models if model.estimate]
    return estimates if len(estimates) == len(models) else [model.modelled_us for model in models]


@dataclass(frozen=True)
class Difference:
    """Layers that two models divide differently."""

    title: str  # the layouts of one such layer
    layers: list[str]  # the widest gap first
    first: str
    second: str
    cause: str
    modelled_gap_share: float


@dataclass(frozen=True)
class Explanation:
    """The result of `explain`. Every time is an estimate, except in a model's `profile`."""

    soc: str  # the chip that was compiled for
    estimator: str  # the chip that the times are for: `soc` or its stand-in
    models: list[ModelReport]  # one or two
    differences: list[Difference] = field(default_factory=list)
    # Positions in the two models' `layers`; None where a model has no such layer.
    matches: list[tuple[int | None, int | None]] = field(default_factory=list)

    def to_json(self) -> str:
        return to_json(asdict(self))

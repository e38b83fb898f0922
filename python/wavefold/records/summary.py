"""What `optimize` did, as typed data and as JSON. Knows no framework."""

from dataclasses import asdict, dataclass, field

from wavefold.records.verdicts import Verification
from wavefold.support.text import to_json

CUT_SHORT = "The search was cut short, so a full one may find a faster plan."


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
    left_out: list[str] = field(default_factory=list)  # op types that neither estimate includes

    @property
    def speedup(self) -> float | None:
        """The speed-up on the NPU. None if ops were left out, or if ops moved onto the NPU."""
        if self.left_out or self.before.ops_off_chip > self.after.ops_off_chip:
            return None
        before, after = self.before.microseconds, self.after.microseconds
        return before / after if before and after else None


@dataclass(frozen=True)
class ConvPlan:
    layer: str
    method: str  # docs/architecture.md lists them


@dataclass(frozen=True)
class StagePlan:
    """The layers of a region at one sample rate, and how they are written."""

    channels: int
    length: int  # in samples, of one chunk
    chunks: int
    rows: int
    width: int
    phases: int
    columns: bool  # time runs down `rows` columns, each `width` high
    convs: list[ConvPlan]


@dataclass(frozen=True)
class Region:
    layers: list[str]
    macs: int
    rewritten: bool
    plan: list[str]  # in words, a line per stage
    stages: list[StagePlan] = field(default_factory=list)  # the plan as structured data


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
    input_hop: int  # shifting the input by `input_hop` samples
    output_hop: int  # shifts the output by `output_hop` samples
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
    stages: list[StagePlan] = field(default_factory=list)


@dataclass(frozen=True)
class Rejection:
    """A plan that was dropped."""

    check: str  # "cpu", "emulator", "compiler" or "chip"
    reason: str
    layer: str  # the first layer of the region or stage at fault; empty if none was found
    plan: list[str]


@dataclass(frozen=True)
class Respelling:
    """A single op that was removed or written otherwise."""

    layer: str
    what: str


@dataclass(frozen=True)
class Hazard:
    """A known fault of Qualcomm's compiler that may spoil a layer which was not rewritten."""

    layer: str
    kind: str
    what: str


@dataclass(frozen=True)
class StateSlot:
    """Where one of the original's state tensors lies inside a packed state tensor."""

    input: str
    output: str
    offset: int  # in elements, to the start of transpose(state, permutation)
    permutation: list[int]


@dataclass(frozen=True)
class StatePair:
    """An output that is the next step's input. The state starts as zeros."""

    input: str
    output: str
    slots: list[StateSlot]  # empty unless it was repacked


@dataclass(frozen=True)
class StreamFacts:
    """What `stream` made. Counts of samples are of the input."""

    step: int
    delay: int
    state_tensors: int
    state_values: int
    window_microseconds: float | None  # estimate for a window that outputs one step
    length_remainder: int | None  # if set, a signal's length modulo `hop` must equal this
    hop: int
    check: Verification  # the joined output of all steps, against the original
    metadata: str


@dataclass(frozen=True)
class Finalist:
    """A model that a device timed."""

    plan: list[str]  # empty for the original
    estimated_microseconds: float | None
    measured_microseconds: float | None
    failure: str
    is_chosen: bool


@dataclass(frozen=True)
class ExpectedGain:
    """The speed-up that is likely on a device. Both ends are None where there is no basis."""

    low: float | None
    high: float | None
    basis: str  # whole sentences: what the range rests on, or why there is none


@dataclass(frozen=True)
class QuantizedLayer:
    """An op with weights, and the ops that follow it up to the next such op."""

    layer: str
    weight_bits: int
    activation_bits: int
    snr_db: float  # the outputs' SNR on the CPU if only this layer is quantized, with no extra bits
    has_few_samples: bool  # calibration gave it fewer input vectors than a vector has elements


@dataclass(frozen=True)
class Quantization:
    """What `--quantize` cost, against the float model, on the samples that were held out."""

    precision: str
    snr_db: float  # of the worst output
    output: str  # the name of the worst output
    spectral_distance_db: float | None  # None unless an output is audio
    measured_on: str  # "emulator" or "CPU"
    floor_db: float
    calibrating_samples: int
    held_out_samples: int
    layers: list[QuantizedLayer]  # the layers that lose the most SNR come first
    left_in_float: list[Refusal]


@dataclass(frozen=True)
class Summary:
    """The outcome of `optimize`. Every time is an estimate, except as measured in `finalists`."""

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
    check: Verification | None  # None when the model is unchanged, and nothing casts doubt on it
    notes: list[str]
    rejected: list[Rejection] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)
    unconfirmed_because: str = ""  # why no estimate of the compiler's backs the result
    not_emulated_because: str = ""  # empty when the emulator ran
    miscomputed: str = ""  # always empty, since a miscomputed model raises MismatchError
    respelled: list[Respelling] = field(default_factory=list)
    # The share of the original's time that is in regions and respelled ops.
    share_in_reach: float | None = None
    dearest_op_out_of_reach: str = ""  # by the cost model
    # Inputs that are too short to run in windows.
    short_inputs: list[str] = field(default_factory=list)
    passed_on_emulator: bool = False  # also for a model that was written unchanged
    state: list[StatePair] = field(default_factory=list)
    stream: StreamFacts | None = None
    must_be_quantized_to: str = ""  # set for a float model and a chip with no fp16
    expected_gain: ExpectedGain | None = None
    measured_on: str = ""  # the device that measured the times in `finalists`
    finalists: list[Finalist] = field(default_factory=list)
    # If it is set, every "before" and `check` are of the quantized model, not yet rewritten.
    quantization: Quantization | None = None

    def to_json(self) -> str:
        return to_json(asdict(self))

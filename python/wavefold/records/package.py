"""What `package` made, as typed data and as JSON."""

from dataclasses import asdict, dataclass, field

from wavefold.records.summary import Quantization, Refusal
from wavefold.records.verdicts import Verification
from wavefold.support.text import to_json


@dataclass(frozen=True)
class NpuPart:
    file: str
    kind: str  # "windows", "lengths", "stream" or "padded"
    output_samples: int  # the most audio samples that one call covers
    estimate_us: float | None  # of one call
    is_compiled: bool
    snr_db: float | None  # on the emulator, against float32; None with `quantization`
    longest: int | None = None  # for a part of fixed length, the longest input that it takes


@dataclass(frozen=True)
class CpuTimes:
    """Measured times, not estimates, on one thread of the machine that made the package."""

    parts_us: float
    first_output_us: float  # of the parts that run ahead of the first output
    original_us: float


@dataclass(frozen=True)
class CpuWork:
    """The layers that stay on the CPU for one reason."""

    reason: str
    layer: str  # the layer with the most work
    layers: int
    ops: list[str]
    share: float  # of the multiply-accumulates


@dataclass(frozen=True)
class Movement:
    """What fp16 did to the values that the model rounds, such as its durations, on the samples."""

    values: int
    moved: int
    farthest: float  # in steps of the rounding
    on_emulator: bool  # if false, fp16's rounding was simulated on the CPU
    is_on_npu: bool  # whether the layers ahead of the rounding were put on the NPU


@dataclass(frozen=True)
class PackageSummary:
    """Each time outside `cpu` is the compiler's estimate for `estimator`, of the NPU alone."""

    soc: str
    estimator: str
    share_on_npu: float  # of the multiply-accumulates
    parts: list[NpuPart]
    sample_rate: int | None
    signal_samples: int  # the signal's length in the run that the times are for
    npu_us: float | None
    first_output_us: float | None
    size_bytes: int
    qairt_version: str | None
    check: Verification
    lengths_checked: int
    refusals: list[Refusal]
    notes: list[str]
    quantization: Quantization | None = None
    other_socs: list[str] = field(default_factory=list)
    is_slim: bool = False
    makes_sound: bool = True  # whether the longest signal is an output, and not an input
    cpu: CpuTimes | None = None
    cpu_work: list[CpuWork] = field(default_factory=list)
    movement: Movement | None = None

    def to_json(self) -> str:
        return to_json(asdict(self))

"""What `package` made, as typed data and as JSON."""

from dataclasses import asdict, dataclass

from wavefold.records.summary import Quantization, Refusal
from wavefold.records.verdicts import Verification
from wavefold.support.text import to_json


@dataclass(frozen=True)
class NpuPart:
    file: str
    kind: str  # "windows", "lengths" or "stream"
    output_samples: int  # of audio, that one call covers at most
    estimate_us: float | None  # of one call
    is_compiled: bool
    snr_db: float | None  # on the emulator, against float32; None with `quantization`


@dataclass(frozen=True)
class PackageSummary:
    """Every time in it is the compiler's estimate for `estimator`, and of the NPU alone."""

    soc: str
    estimator: str
    share_on_npu: float  # of the multiply-accumulates
    parts: list[NpuPart]
    sample_rate: int | None
    signal_samples: int  # of the run that the next two are for
    npu_us: float | None
    first_output_us: float | None
    size_bytes: int
    qairt_version: str | None
    check: Verification
    lengths_checked: int
    refusals: list[Refusal]
    notes: list[str]
    quantization: Quantization | None = None

    def to_json(self) -> str:
        return to_json(asdict(self))

"""Each option, declared once. The flags, the keywords and their help are made from these fields.

A field that `_core.Options` also has reaches the core under its name.
"""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any, Literal

from wavefold import _core
from wavefold.options.allowance import countdown, job_count
from wavefold.options.fields import About, Options, one_of
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath, is_pytorch_file
from wavefold.support.text import printable

if TYPE_CHECKING:  # NumPy is slow to load, and `--help` needs none of it.
    from numpy.typing import ArrayLike

Progress = Callable[[str], None]
Sample = StrPath | Mapping[str, "ArrayLike"]
Shapes = Mapping[str, Sequence[int]]
Values = Mapping[str, "ArrayLike"]

DEFAULT_SOC = "SM8650"
DEFAULT_COMPILE_SECONDS = 120.0
MOST_CANDIDATES = 5
# The share of a time limit that the search gets when quantizing. The rest is for measuring the
# quantized result on the emulator.
_SHARE_AHEAD_OF_MEASURING = 0.75


def make_options(*, may_quantize: bool = True, **given: Any) -> _core.Options:
    """Build the core's Options from keywords. Raises InputError.

    With `may_quantize`, a chip that has no fp16 gets a quantized precision.
    """
    options = _core.Options()
    options.soc, options.progress = DEFAULT_SOC, lambda _: None
    for name, value in given.items():
        if isinstance(default := getattr(options, name), Enum):
            value = type(default)[one_of(name, value, list(type(default).__members__))]
        if value is not None:
            setattr(options, name, value)
    chip = _core.find_chip(options.soc)
    options.soc = chip.name
    if may_quantize:
        options.precision = _core.precision_on(chip, options.precision)
    return options


def _print_pass(name: str, text: str) -> None:
    print(f"== {name}", *map(printable, text.splitlines()), sep="\n", file=sys.stderr)


@dataclass(frozen=True, kw_only=True)
class ForChip(Options):
    soc: Annotated[str, About("the chip, such as SM8550 or 'Snapdragon 8 Gen 3'")] = DEFAULT_SOC


@dataclass(frozen=True, kw_only=True)
class Planning(ForChip):
    leave_alone: Annotated[
        Sequence[str],
        About("keep the layers with these names as they are; * stands for any text", "PATTERN"),
    ] = ()
    progress: Annotated[
        Progress | None, About("called with a line of text at each step", flags="")
    ] = None

    def for_core(self, *, may_quantize: bool = True) -> _core.Options:
        shared = {name: value for name, value in vars(self).items() if hasattr(_core.Options, name)}
        # The user names a folder for the candidates, and the core takes their number.
        shared["keep_candidates"] = MOST_CANDIDATES if shared.get("keep_candidates") else 0
        return make_options(may_quantize=may_quantize, **shared)


@dataclass(frozen=True, kw_only=True)
class Searching(Planning):
    """The options shared by `optimize`, `stream` and `package`, for files and for modules."""

    effort: Annotated[
        Literal["fast", "normal", "thorough"],
        About("how long Qualcomm's compiler may search; fast skips the emulator"),
    ] = "normal"
    emulator: Annotated[
        bool,
        About(
            "check on the CPU only, which is quicker",
            in_python="also check each plan on Qualcomm's emulator of the chip",
        ),
    ] = True
    jobs: Annotated[
        int | None, About("how many compiles run at once (default: by cores and memory)", "N")
    ] = None
    time_limit: Annotated[
        float | None,
        About("end after this long, with the best plan that has passed its checks", "SECONDS"),
    ] = None
    wants_to_stop: Annotated[
        Callable[[], bool] | None,
        About("once it returns true, the search ends and its best plan is checked", flags=""),
    ] = None
    print_passes: Annotated[
        bool, About("for debugging: print what each pass makes, on standard error")
    ] = False

    def for_core(self, *, may_quantize: bool = True) -> _core.Options:
        options = Planning.for_core(
            replace(self, jobs=job_count(self.jobs)), may_quantize=may_quantize
        )
        if self.time_limit is not None:
            options.seconds_left = countdown(self.time_limit)
        if self.print_passes:
            options.dump = _print_pass
        return options


@dataclass(frozen=True, kw_only=True)
class Rewriting(Searching):
    precision: Annotated[
        Literal["fp16", "w8a16", "w8a8"],
        About("how a float model will be quantized afterwards; fp16 means no quantizing"),
    ] = "fp16"


@dataclass(frozen=True, kw_only=True)
class Quantizing(Searching):
    quantize: Annotated[
        Literal["w8a16", "w8a8"] | None,
        About("quantize a float ONNX model, on 2 or more real samples; this is not exact"),
    ] = None
    min_snr: Annotated[
        float | None,
        About(
            "when quantizing, the least SNR against the float model (default: 25 for audio in "
            "w8a16, or else 20)",
            "DB",
        ),
    ] = None

    def for_core(self, *, may_quantize: bool = True) -> _core.Options:
        options = super().for_core(may_quantize=may_quantize)
        if self.quantize:
            options.precision = _core.Precision[self.quantize]
            _core.snr_goal(self.min_snr, options.precision, False)  # Raises on a NaN --min-snr.
            if self.time_limit is not None:
                options.seconds_left = countdown(_SHARE_AHEAD_OF_MEASURING * self.time_limit)
        elif self.min_snr is not None:
            raise InputError("--min-snr is the floor for --quantize; add that, or leave it out")
        return options


@dataclass(frozen=True, kw_only=True)
class Pinning(Options):
    values: Annotated[
        Values | None,
        About(
            "turn an input into a constant, and keep only the branch of an If that it picks",
            "NAME=16000",
            flags="--value",
            is_onnx_only=True,
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Excerpt(Pinning):
    """How to pin and cut an ONNX model."""

    shapes: Annotated[
        Shapes | None,
        About(
            "fix an input's shape; repeat it for each, or leave NAME= out if there is one",
            "NAME=1,192,64",
            flags="--shape",
            in_python="a fixed shape for each input that lacks one, by name",
            is_onnx_only=True,
        ),
    ] = None
    inputs: Annotated[
        Sequence[str],
        About("cut the model so that it starts at these tensors", "TENSOR", is_onnx_only=True),
    ] = ()
    outputs: Annotated[
        Sequence[str],
        About("cut the model so that it ends at these tensors", "TENSOR", is_onnx_only=True),
    ] = ()

    @property
    def is_whole(self) -> bool:
        return not (self.shapes or self.inputs or self.outputs or self.values)


@dataclass(frozen=True, kw_only=True)
class Sampling(Options):
    sample: Annotated[
        Sample | None, About("real inputs in place of noise: an .npz, .npy or .wav", "FILE")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Reporting(Options):
    json: Annotated[
        StrPath | None, About("also write the report to this file, as JSON", "FILE")
    ] = None


@dataclass(frozen=True)
class RewritingFile(Reporting, Excerpt, Quantizing, Rewriting):
    """The options shared by `optimize` and `stream` on a file."""

    model: Annotated[StrPath, About("an .onnx or .pt2 file", "MODEL")]
    output: Annotated[
        StrPath, About("the file to write; for a .pt2, a .pt2 or .pte", "OUT", "-o --output")
    ]
    _: KW_ONLY
    sample: Annotated[
        Sample | Sequence[Sample] | None,
        About("real inputs in place of noise: an .npz, .npy or .wav; to quantize, several", "FILE"),
    ] = None
    channels_last: Annotated[
        bool, About("change the model's inputs and outputs to channel-last", is_onnx_only=True)
    ] = False
    rest: Annotated[
        StrPath | None, About("write the model upstream of the cut", "FILE", is_onnx_only=True)
    ] = None
    save_original: Annotated[
        StrPath | None, About("write the model as cut and pinned, to compare with", "FILE")
    ] = None
    rank_on: Annotated[
        Literal["npu", "adb", "aihub"] | None,
        About("let a device time the best few plans and pick; aihub uploads them to Qualcomm"),
    ] = None
    device: Annotated[str | None, About("a phone's serial, or AI Hub's device", "NAME")] = None
    keep_candidates: Annotated[
        StrPath | None, About("write the best few plans to this folder, to time on a device", "DIR")
    ] = None
    html: Annotated[
        StrPath | None, About("write a page that compares before and after", "FILE")
    ] = None

    @property
    def samples(self) -> list[Sample]:
        if isinstance(self.sample, str | os.PathLike | Mapping):
            return [self.sample]
        return list(self.sample or ())

    @property
    def only_sample(self) -> Sample | None:
        if len(self.samples) > 1:
            raise InputError("only --quantize takes several samples; add it, or give one --sample")
        return next(iter(self.samples), None)

    def for_core(self, *, may_quantize: bool = True) -> _core.Options:
        if self.quantize and is_pytorch_file(self.model):
            raise InputError(
                f"--quantize is for ONNX files; for a .pt2, give --precision {self.quantize} and "
                "then use ExecuTorch's QnnQuantizer, as docs/executorch.md shows"
            )
        if self.quantize and self.precision not in ("fp16", self.quantize):
            raise InputError("--quantize and --precision disagree; leave out --precision")
        return super().for_core(may_quantize=may_quantize)


@dataclass(frozen=True, kw_only=True)
class OptimizeOptions(RewritingFile):
    repack_state: Annotated[
        bool,
        About("let a stateful model's state take any layout, in few tensors", is_onnx_only=True),
    ] = False


@dataclass(frozen=True, kw_only=True)
class Stepping(Options):
    step: Annotated[int, About("the input samples in one step", "SAMPLES")]


@dataclass(frozen=True)
class StreamOptions(Stepping, RewritingFile):
    pass


@dataclass(frozen=True)
class PackageOptions(Reporting, Pinning, Quantizing):
    model: Annotated[StrPath, About("an .onnx file, with its dynamic lengths", "MODEL")]
    folder: Annotated[StrPath, About("the folder to write", "DIR", "-o --output")]
    _: KW_ONLY
    soc: Annotated[str, About("the chip, such as SM8550; or several, as SM8550,SM8650", "SOC")] = (
        DEFAULT_SOC
    )
    samples: Annotated[
        Sequence[Sample],
        About(
            "real inputs of typical lengths: an .npz, .npy or .wav",
            "FILE",
            flags="--sample",
        ),
    ] = ()
    favour: Annotated[
        Literal["latency", "throughput"],
        About("an early first sound, or less time in all", flags="--favour --favor"),
    ] = "latency"
    inputs: Annotated[Sequence[str], About("start the NPU's work at these tensors", "TENSOR")] = ()
    outputs: Annotated[Sequence[str], About("end the NPU's work at these tensors", "TENSOR")] = ()
    sample_rate: Annotated[
        int | None, About("the audio's rate, if the model states none", "HZ")
    ] = None
    max_length: Annotated[
        int | Mapping[str, int] | None,
        About(
            "the longest input that the NPU takes, in samples or tokens; NAME may be an output too",
            "NAME=N",
            in_python="the most samples or tokens that the NPU takes, by input or output",
        ),
    ] = None
    exact_timing: Annotated[
        bool, About("keep the layers ahead of a rounding, such as a duration's, on the CPU")
    ] = False
    slim: Annotated[
        bool, About("keep only the compiled NPU parts; other chips and longer inputs get an error")
    ] = False
    fp16_weights: Annotated[
        bool, About("store the NPU's weights in fp16, so that a run on the CPU is no longer exact")
    ] = False

    @property
    def socs(self) -> list[str]:
        """The chips that --soc names. The strictest comes first, since the plan is made for it."""
        typed = self.soc.split(",") if isinstance(self.soc, str) else self.soc
        names = [_core.find_chip(name.strip()).name for name in typed if name.strip()]
        return list(dict.fromkeys([_core.strictest_chip(names), *names]))


@dataclass(frozen=True, kw_only=True)
class Explaining(Reporting, Planning):
    html: Annotated[
        StrPath | None, About("also write the report to this file, as one web page", "FILE")
    ] = None
    time_limit: Annotated[
        float, About("the limit for each compile, past which the cost model is used", "SECONDS")
    ] = DEFAULT_COMPILE_SECONDS


@dataclass(frozen=True)
class ExplainOptions(Excerpt, Explaining):
    model: Annotated[StrPath, About("an .onnx or .pt2 file", "MODEL")]
    other: Annotated[StrPath | None, About("a model to compare it with", "OTHER")] = None
    _: KW_ONLY
    profile: Annotated[
        StrPath | None,
        About(
            "also show each layer's measured time, from ONNX Runtime's QNN CSV or an ETDump", "FILE"
        ),
    ] = None


@dataclass(frozen=True)
class VerifyOptions(Sampling, Excerpt, ForChip):
    original: Annotated[StrPath, About("the model's file as it was given", "ORIGINAL")]
    result: Annotated[StrPath, About("the file or package that should compute the same", "RESULT")]
    _: KW_ONLY
    on: Annotated[
        Literal["cpu", "emulator"], About("emulator also compares their SNR on the emulated chip")
    ] = "cpu"
    reference: Annotated[
        StrPath | None,
        About(
            "the float model that the original was quantized from: adds each one's SNR against it",
            "FLOAT",
        ),
    ] = None


@dataclass(frozen=True)
class MeasureOptions(Reporting, Sampling, Excerpt):
    models: Annotated[
        Sequence[StrPath],
        About(".onnx files or folders, each compared with the first; or one package", "MODEL"),
    ]
    _: KW_ONLY
    on: Annotated[
        Literal["npu", "cpu", "adb", "aihub"],
        About(
            "npu and cpu are this machine's, adb is an Android phone, and aihub uploads the models "
            "to Qualcomm AI Hub"
        ),
    ] = "npu"
    device: Annotated[str | None, About("the phone's serial, or the device's name on AI Hub")] = (
        None
    )
    runs: Annotated[int, About("timed runs of each")] = 50


@dataclass(frozen=True)
class RunOptions(Reporting):
    package: Annotated[str, About("a folder that `wavefold package` wrote", "DIR")]
    _: KW_ONLY
    sample: Annotated[str, About("the model's inputs: an .npz, .npy or .wav", "FILE")]
    output: Annotated[str, About("a .wav, or an .npz of every output", "OUT", "-o --output")]
    on: Annotated[Literal["cpu", "emulator", "npu"], About("where the NPU parts run")] = "cpu"
    allow_cpu: Annotated[bool, About("with --on npu, use the CPU if the NPU fails")] = False
    sample_rate: Annotated[
        int | None, About("the rate of the .wav (default: the package's)", "HZ")
    ] = None

"""`wavefold.verify`."""

from collections.abc import Mapping, Sequence
from typing import Literal

from wavefold import _core, qnn, torch
from wavefold.check.checker import Checker
from wavefold.check.inputs import Sample
from wavefold.check.verdicts import Verification
from wavefold.files import StrPath, is_pytorch_file
from wavefold.onnx_io.pairs import load_alike, moved_between
from wavefold.planning import DEFAULT_SOC, one_of


def verify(
    original: StrPath,
    result: StrPath,
    *,
    on: Literal["cpu", "emulator"] = "cpu",
    soc: str = DEFAULT_SOC,
    sample: Sample | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
) -> Verification:
    """Check that the model in the file `result` computes what `original` does.

    Args:
        on: "cpu" compares them in float32, and an fp16 or QDQ model in its real type too.
            "emulator" also compares their SNR on Qualcomm's emulator of `soc`.
        sample: Real inputs by name, or an .npz file of them. Without it, seeded noise.
        shapes, inputs, outputs: Pin and cut the models, as for `optimize`.

    Raises:
        InputError: A file or an option is at fault. A mismatch is a verdict, not an error.
    """
    target = _core.find_chip(soc).target
    emulate = target if one_of("place to run", on, ["cpu", "emulator"]) == "emulator" else None
    if is_pytorch_file(original) or is_pytorch_file(result):
        torch.require()
        from wavefold.torch.files import refuse_onnx_options, verify_files

        refuse_onnx_options(shape=shapes, inputs=inputs, outputs=outputs)
        return verify_files(original, result, emulate=emulate is not None, soc=soc, sample=sample)
    if emulate is not None:
        qnn.require_installed("the emulator", "use --on cpu")
    first, second = load_alike([original, result], shapes, inputs, outputs)
    return Checker(first, sample).check(second, moved_between(first, second), emulate)

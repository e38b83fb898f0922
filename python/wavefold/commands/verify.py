"""`wavefold.verify`."""

from dataclasses import replace
from pathlib import Path

from wavefold import _core, formats
from wavefold.check.checker import Checker
from wavefold.commands.verify_package import verify_package
from wavefold.options import VerifyOptions
from wavefold.options.fields import takes
from wavefold.qnn.emulator import Emulator
from wavefold.records.verdicts import Verification
from wavefold.support.errors import InputError


@takes(VerifyOptions)
def verify(given: VerifyOptions) -> Verification:
    """Check that the model in the file `result`, or a package, computes what `original` does.

    The models are compared in float32, and an fp16 or QDQ model also in its own types. The SNR
    against a float `reference` model also includes the error of the quantized weights.

    Raises:
        InputError: A file or an option is at fault. A mismatch is a verdict, not an error.
    """
    if Path(given.result).is_dir():
        return verify_package(given)
    target, emulates = _core.find_chip(given.soc).target, given.on == "emulator"
    others = [given.result] if given.reference is None else [given.result, given.reference]
    source, (built, *floats) = formats.open(given.original, given).beside(others, given.sample)
    if floats and (not floats[0].runs_on_cpu or floats[0].is_rounded):
        raise InputError(f"'{others[1]}' is no float32 model; give the one that was quantized")
    if not emulates and not built.runs_on_cpu:
        raise InputError(f"'{given.result}' runs only on the emulator; add --on emulator")
    if emulates and (obstacle := source.why_not_emulated(given.soc)):
        raise InputError(f"the emulator cannot run: {obstacle}; use --on cpu")
    checker = Checker(source, has_sample=given.sample is not None)
    verification = checker.check(built, Emulator(target) if emulates else None)
    if not floats:
        return verification
    return replace(verification, against_reference=tuple(checker.against(floats[0], built)))

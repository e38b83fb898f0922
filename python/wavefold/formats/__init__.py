"""The model formats that wavefold reads and writes. Only a PyTorch model imports PyTorch."""

from pathlib import Path

from wavefold import _core
from wavefold.formats.source import ModelFile
from wavefold.options import Excerpt
from wavefold.options.fields import options_of
from wavefold.support.errors import InputError
from wavefold.support.extras import require
from wavefold.support.files import StrPath, is_pytorch_file


def open(
    path: StrPath, given: Excerpt, precision: _core.Precision = _core.Precision.fp16
) -> ModelFile:
    """Open a model that will run in `precision`. Refuses options that its format cannot use."""
    if not is_pytorch_file(path):
        from wavefold.formats.onnx.file import OnnxFile

        return OnnxFile(path, given)
    require()
    for option in options_of(given):
        if option.about.is_onnx_only and getattr(given, option.name):
            raise InputError(
                f"{option.flags[0]} is for ONNX files; for a .pt2, leave it out and export "
                "the module that you want, at the shapes that you want"
            )
    from wavefold.formats.torch.files import TorchFile

    return TorchFile(path, to_quantize=precision != _core.Precision.fp16)


def require_same_format(model: StrPath, output: StrPath, options: _core.Options) -> None:
    if is_pytorch_file(model) and not is_pytorch_file(output):
        raise InputError(f"a .pt2 cannot be written as '{output}'; end the name in .pt2 or .pte")
    if is_pytorch_file(output) and not is_pytorch_file(model):
        raise InputError(f"an ONNX model cannot be written as '{output}'; end the name in .onnx")
    if Path(output).suffix.lower() == ".pte":
        if options.precision != _core.Precision.fp16:
            raise InputError(
                "a .pte is written in fp16 only; with --precision, write a .pt2 and quantize that"
            )
        require("executorch")
        from wavefold.formats.torch.executorch.chips import chipset_of

        chipset_of(options.soc)

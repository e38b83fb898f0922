"""Opens a user's files as Sources. ONNX and PyTorch are each imported only for their own."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from wavefold import _core
from wavefold.formats.onnx.any_length import OnnxAnyLength
from wavefold.formats.onnx.branches import Values
from wavefold.formats.onnx.built import OnnxBuilt
from wavefold.formats.onnx.nodes import open_shape
from wavefold.formats.onnx.pairs import load_alike, moved_between
from wavefold.formats.onnx.prepare import prepare, upstream_of
from wavefold.formats.onnx.read import read_model
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.samples import Sample
from wavefold.formats.source import AnyLength, Built, Source
from wavefold.records import metadata
from wavefold.support.errors import InputError
from wavefold.support.extras import require
from wavefold.support.files import StrPath, is_pytorch_file


@dataclass(frozen=True)
class Part:
    """How to pin and cut an ONNX model."""

    shapes: Mapping[str, Sequence[int]] | None = None
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    values: Values | None = None

    @property
    def is_whole(self) -> bool:
        return not (self.shapes or self.inputs or self.outputs or self.values)


def require_pytorch(part: Part, **other_onnx_options: object) -> None:
    """Refuse a missing PyTorch, and the first option that is set but is for ONNX alone."""
    require()
    options = {
        "shape": part.shapes,
        "inputs": part.inputs,
        "outputs": part.outputs,
        "value": part.values,
    }
    for name in (name for name, value in (options | other_onnx_options).items() if value):
        raise InputError(
            f"--{name.replace('_', '-')} is for ONNX files; for a .pt2, leave it out and export "
            "the module that you want, at the shapes that you want"
        )


def require_same_format(model: StrPath, output: StrPath, precision: _core.Precision) -> None:
    if is_pytorch_file(model) and not is_pytorch_file(output):
        raise InputError(f"a .pt2 cannot be written as '{output}'; end the name in .pt2 or .pte")
    if is_pytorch_file(output) and not is_pytorch_file(model):
        raise InputError(f"an ONNX model cannot be written as '{output}'; end the name in .onnx")
    if Path(output).suffix.lower() == ".pte":
        if precision != _core.Precision.fp16:
            raise InputError(
                "a .pte is written in fp16 only; with --precision, write a .pt2 and quantize that"
            )
        require("executorch")


def open_to_optimize(
    path: StrPath, part: Part, sample: Sample | None, options: _core.Options, *, with_rest: bool
) -> tuple[Source, Built | None]:
    """The part to work on and, `with_rest`, the model upstream of it."""
    if is_pytorch_file(path):
        require_pytorch(
            part,
            rest=with_rest,
            channels_last=options.channels_last,
            repack_state=options.repack_state,
        )
        from wavefold.formats.torch.files import open_source

        to_quantize = options.precision != _core.Precision.fp16
        return open_source(path, sample, to_quantize=to_quantize), None
    whole = read_model(path)
    model = prepare(
        whole,
        shapes=part.shapes,
        inputs=part.inputs,
        outputs=part.outputs,
        values=part.values,
        other_way="run `wavefold package` on the model as it is, or for one length "
        * part.is_whole,
    )
    if not part.is_whole:
        model.set_metadata(metadata.WINDOWS, None)
    source = OnnxSource(model, sample, whole if part.is_whole else None)
    return source, OnnxSource(upstream_of(whole, model)).original if with_rest else None


@contextmanager
def open_to_stream(
    path: StrPath, part: Part, sample: Sample | None, options: _core.Options, *, with_rest: bool
) -> Iterator[tuple[AnyLength, Built | None]]:
    """The same for a model whose length may stay open."""
    if is_pytorch_file(path):
        require_pytorch(part, rest=with_rest, channels_last=options.channels_last)
        from wavefold.formats.torch.files import open_any_length

        to_quantize = options.precision != _core.Precision.fp16
        yield open_any_length(path, sample, to_quantize=to_quantize), None
        return
    whole = read_model(path)
    model = prepare(whole, **asdict(part), allow_dynamic=True)
    declared = None
    if part.shapes:  # they say where to read it, and what was open stays so
        unpinned = prepare(whole, **asdict(replace(part, shapes=None)), allow_dynamic=True)
        declared = {value.name: open_shape(value) for value in unpinned.inputs}
    with OnnxAnyLength(model, [] if sample is None else [sample], declared) as given:
        yield given, OnnxSource(upstream_of(whole, model)).original if with_rest else None


def open_alike(
    original: StrPath, others: Sequence[StrPath], part: Part, sample: Sample | None
) -> tuple[Source, list[Built]]:
    """The original, and one or more models that run on its inputs."""
    if any(map(is_pytorch_file, [original, *others])):
        require_pytorch(part)
        from wavefold.formats.torch import files

        pairs = [files.open_pair(original, other, sample) for other in others]
        return pairs[0][0], [built for _, built in pairs]
    first, *rest = load_alike(
        [original, *others], part.shapes, part.inputs, part.outputs, part.values
    )
    return OnnxSource(first, sample), [OnnxBuilt(m, first, moved_between(first, m)) for m in rest]

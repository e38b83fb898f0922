"""The user's samples: read, divided into two sets, and cut to the model's length."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from wavefold import _core
from wavefold.formats.onnx.built import OnnxBuilt
from wavefold.formats.onnx.cpu import open_on_cpu, run_on_cpu
from wavefold.formats.onnx.model import NUMPY_TYPES, Model
from wavefold.formats.onnx.nodes import fixed_shape, open_shape
from wavefold.formats.onnx.rate import stated_rate
from wavefold.formats.onnx.to_core import to_graph
from wavefold.formats.samples import Signature, file_of, read_arrays, read_sample
from wavefold.formats.source import Outputs
from wavefold.options import Sample
from wavefold.support.errors import InputError, RunError
from wavefold.support.text import counted, listed

_CALIBRATING_FOR_EACH_HELD_OUT = 3
# Each held-out sample takes seconds on the emulator.
_MOST_HELD_OUT = 3


@dataclass(frozen=True)
class Samples:
    calibrating: list[Outputs]
    held_out: list[Outputs]


def are_equal(first: Outputs, second: Outputs) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[n], second[n]) for n in first)


def divided(samples: Sequence[Outputs]) -> Samples:
    """Holds out the last samples, except the longest, from which other lengths are made."""
    distinct: list[Outputs] = []
    for sample in samples:
        if not any(are_equal(sample, other) for other in distinct):
            distinct.append(sample)
    if len(distinct) < 2:
        raise InputError(
            f"--quantize needs at least 2 different real inputs, and has {len(distinct)}: one to "
            "calibrate on and one to measure the SNR on; give 4 or more, as --sample A.npz B.npz"
        )
    numbers = range(len(distinct))
    longest = max(numbers, key=lambda i: sum(x.size for x in distinct[i].values()))
    count = min(max(len(distinct) // (_CALIBRATING_FOR_EACH_HELD_OUT + 1), 1), _MOST_HELD_OUT)
    held = [i for i in numbers if i != longest][-count:]
    return Samples([distinct[i] for i in numbers if i not in held], [distinct[i] for i in held])


def _signature(model: Model, kept_sizes: Collection[int] = ()) -> Signature:
    """The inputs' shapes and types, with every size that is not in `kept_sizes` left open."""
    return {
        value.name: (
            (shape := open_shape(value)) and [n if n in kept_sizes else None for n in shape],
            NUMPY_TYPES.get(value.type.tensor_type.elem_type),
        )
        for value in model.inputs
    }


def _of_any_size(
    arrays: Mapping[str, ArrayLike], model: Model, optional: Collection[str] = ()
) -> Outputs:
    signature = _signature(model)
    feeds = read_sample(arrays, signature, model.values)
    if missing := [name for name in signature if name not in feeds and name not in optional]:
        raise InputError(
            f"a sample lacks {listed(missing)}; --quantize needs real values of every input"
        )
    if broken := [name for name, x in feeds.items() if np.isnan(x).any()]:
        raise InputError(f"a sample has NaN in {listed(broken)}; leave that sample out")
    return feeds


def _through(upstream: Model, sample: Outputs, cut: Model) -> Outputs:
    """An `upstream` of fixed length runs window by window, and its outputs are joined."""
    if any(fixed_shape(value) is None for value in (*upstream.inputs, *cut.inputs)):
        return run_on_cpu(upstream, sample)
    windows = windows_of(sample, upstream, _core.time_axes(to_graph(upstream)))
    runs, axes = list(map(open_on_cpu(upstream), windows)), _core.time_axes(to_graph(cut))
    return {
        name: np.concatenate([run[name] for run in runs], axes.get(name, -1))
        if first.ndim and (name in axes or any((run[name] != first).any() for run in runs))
        else first
        for name, first in runs[0].items()
    }


def read_real(
    sample: Sample,
    model: Model,
    upstream: Callable[[], OnnxBuilt] | None = None,
    optional: Collection[str] = (),
) -> Outputs:
    """The model's inputs, at any size. A cut model's `upstream` takes the whole model's inputs."""
    suffix = Path(file_of(sample) or "").suffix.lower()
    if upstream and suffix == ".npy":
        raise InputError(
            f"'{sample}' does not say whether it is the whole model's input or the cut's; "
            "name it, with numpy.savez(file, NAME=array)"
        )
    # A WAV file is an input of the whole model, not of the cut. The sound keeps its length, and an
    # axis of size 1 or 2 holds its channels.
    reader = upstream().runnable[0] if upstream and suffix == ".wav" else model
    inputs = {name: it for name, it in _signature(reader, (1, 2)).items() if name not in optional}
    arrays = dict(read_arrays(sample, inputs, stated_rate(model)))
    own = {value.name for value in model.inputs}
    if upstream and arrays.keys() - own - model.values.keys():
        rest = upstream().runnable[0]
        needed = {value.name for value in rest.inputs}
        taken = {name: x for name, x in (model.values | arrays).items() if name in needed}
        try:
            computed = _through(rest, _of_any_size(taken or arrays, rest), model)
        except RunError as error:
            raise InputError(f"the model does not run on a sample ({error}); check it") from None
        kept = own | model.values.keys()
        arrays = {name: x for name, x in arrays.items() if name in kept} | computed
    return _of_any_size(arrays, model, optional)


def windows_of(sample: Outputs, model: Model, time_axes: Mapping[str, int]) -> list[Outputs]:
    """Cuts a sample into consecutive windows of the model's shapes, and drops the remainder."""
    shapes = {value.name: fixed_shape(value) or [] for value in model.inputs}
    cuts = {}
    for name, array in sample.items():
        axes = [axis for axis, size in enumerate(shapes[name]) if array.shape[axis] != size]
        if not axes:
            continue
        axis = time_axes.get(name, axes[0])
        if axes != [axis] or array.shape[axis] < shapes[name][axis]:
            raise InputError(
                f"a sample's '{name}' has the shape {list(array.shape)}; give {shapes[name]}, or "
                "more along time"
            )
        cuts[name] = axis, shapes[name][axis]
    counts = {name: sample[name].shape[axis] // size for name, (axis, size) in cuts.items()}
    if len(set(counts.values())) > 1:
        spans = ", ".join(f"'{name}' {counted(n, 'time')}" for name, n in counts.items())
        raise InputError(f"a sample holds {spans} the model's length; make them equally long")
    return [
        sample
        | {n: sample[n].take(range(k * s, (k + 1) * s), axis) for n, (axis, s) in cuts.items()}
        for k in range(min(counts.values(), default=1))
    ]


def stretches_of(signals: Outputs, piece: _core.Piece) -> list[Outputs]:
    """Inputs for a piece that together cover the signals. Reads past either end wrap around."""
    hops = max(min(signals[s.name].shape[s.axis] // s.per_hop for s in piece.inputs), 1)
    stretches = []
    for hop in range(0, hops, piece.hops):
        feeds = dict(signals)
        for s in piece.inputs:
            places = hop * s.per_hop + s.span.begin + np.arange(s.span.size)
            feeds[s.name] = signals[s.name].take(places % (hops * s.per_hop), s.axis, mode="wrap")
        if piece.mask:
            places = piece.mask.begin + np.arange(piece.mask.size)
            has_ended = places >= (piece.longest or np.inf)
            has_begun = places >= (0 if piece.longest else -np.inf)
            feeds[_core.MASK_INPUT] = np.array([[has_begun & ~has_ended, has_ended]], np.float32)
        stretches.append(feeds)
    return stretches

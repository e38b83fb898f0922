"""Converts between a model's own state tensors and the packed ones of --repack-state."""

import math
from collections.abc import Mapping

import numpy as np

from wavefold.formats.onnx.model import Array, Model
from wavefold.formats.onnx.nodes import fixed_shape
from wavefold.records.metadata import state_in
from wavefold.records.summary import StatePair


def packed_between(original: Model, other: Model) -> list[StatePair]:
    """The state tensors of `other` that stand for several of the original's."""
    inputs = {value.name for value in original.inputs}
    return [pair for pair in state_in(other.metadata) if pair.slots and pair.input not in inputs]


def packed(feeds: Mapping[str, Array], original: Model, other: Model) -> dict[str, Array]:
    result = dict(feeds)
    shapes = {value.name: fixed_shape(value) or [] for value in other.inputs}
    for pair in packed_between(original, other):
        parts = [result.pop(slot.input).transpose(slot.permutation).ravel() for slot in pair.slots]
        result[pair.input] = np.concatenate(parts).reshape(shapes[pair.input])
    return result


def unpacked(outputs: Mapping[str, Array], original: Model, other: Model) -> dict[str, Array]:
    result = dict(outputs)
    shapes = {value.name: fixed_shape(value) or [] for value in original.inputs}
    for pair in (pair for pair in packed_between(original, other) if pair.output in outputs):
        whole = result.pop(pair.output).ravel()
        for slot in pair.slots:
            shape = [shapes[slot.input][axis] for axis in slot.permutation]
            part = whole[slot.offset :][: math.prod(shape)].reshape(shape)
            result[slot.output] = part.transpose(np.argsort(slot.permutation))
    return result

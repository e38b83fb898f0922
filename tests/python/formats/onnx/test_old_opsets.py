"""Opsets 7 to 10 are converted, and the result is held to the file as it was."""

import onnx
import pytest

from layers import loaded, run
from onnx_samples import assert_close, assert_same_outputs, optimize_fast, parsed
from wavefold.formats.onnx.opset import in_known_opset
from wavefold.formats.onnx.write import to_proto

pytestmark = pytest.mark.usefixtures("folder")


def around(opset, body):
    text = f"""g (float[1,16,1031] x) => (float[1,16,?] y)
        <float[3] up = {{1, 1, 2}}, float[3] down = {{1, 1, 0.75}}> {{
        a = Conv<pads = [3, 3], dilations = [3]>(x, w) b = {body}
        y = Conv<pads = [3, 3], dilations = [3]>(b, w) }}"""
    return parsed(text, opset=opset, w=(16, 16, 3))


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, "Upsample<scales = [1.0, 1.0, 4.0]>(a)"),
        (8, "Clip<min = -0.5, max = 0.5>(a)"),
        (9, "Slice<starts = [2], ends = [-3], axes = [2]>(a)"),
        (9, 'Upsample<mode = "linear">(a, up)'),
        (9, "Upsample(a, up)"),
        (10, 'Pad<pads = [0, 0, 2, 0, 0, 1], mode = "reflect">(a)'),
        (10, 'Resize<mode = "linear">(a, up)'),
        (10, "Resize(a, down)"),
    ],
)
def test_an_old_op_keeps_its_meaning(opset, body):
    model = around(opset, body)
    assert_close(run(to_proto(in_known_opset(loaded(model))))[0], run(model)[0])
    summary = optimize_fast(model)
    assert (summary.changed, summary.check.verdict) == (True, "passed")
    assert onnx.load("out.onnx").opset_import[0].version == 11
    assert_same_outputs("model.onnx", "out.onnx")

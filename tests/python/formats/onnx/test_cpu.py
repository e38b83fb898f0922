"""The newest versions that we write are the newest that the pinned ONNX Runtime loads."""

import onnxruntime as ort
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from onnx_samples import parsed
from wavefold.formats.onnx.cpu import NEWEST_IR_VERSION, NEWEST_OPSET


def load(ir_version, opset):
    model = parsed("g (float[1] x) => (float[1] y) { y = Relu(x) }", opset)
    model.ir_version = ir_version
    ort.InferenceSession(model.SerializeToString())


def test_the_runtime_loads_those_versions_and_no_later_ones():
    load(NEWEST_IR_VERSION, NEWEST_OPSET)
    with pytest.raises(Fail, match="IR version"):
        load(NEWEST_IR_VERSION + 1, NEWEST_OPSET)
    with pytest.raises(Fail, match="Opset"):
        load(NEWEST_IR_VERSION, NEWEST_OPSET + 1)

"""Small ONNX models, and ways to edit and run them that owe nothing to wavefold."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

import wavefold
from wavefold.networks import Network


def vocoder(form="1d", length=256):
    """The last stage of a vocoder: thin, long and dilated, so there is much to gain."""
    network = Network(form, 32, length)
    x = network.conv_transpose("x", 16, kernel=8, stride=4, pad=2)
    for dilation in (1, 3):
        x = network.op("Add", network.conv(network.leaky_relu(x), 16, 5, dilation), x)
    return network.model(network.op("Tanh", network.conv(network.leaky_relu(x), 1, 7)))


def parsed(text, opset=17, **weight_shapes):
    """A model from ONNX's text form, with seeded weights of the given shapes."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> {text}')
    random = np.random.default_rng(0)
    for name, shape in weight_shapes.items():
        values = random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        add_weight(model, name, values.astype(np.float32))
    return model


def add_weight(model, name, values):
    model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
    return name


def take_weights(model, rank=3):
    """Remove the initializers of a rank, and give them by name."""
    taken = [tensor for tensor in model.graph.initializer if len(tensor.dims) == rank]
    for tensor in taken:
        model.graph.initializer.remove(tensor)
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in taken}


def nodes_of(model, *ops):
    return [node for node in model.graph.node if node.op_type in ops]


def with_open_dimensions(model, **axes):
    del model.graph.value_info[:]
    for name, axis in axes.items():
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
        model.graph.output[0].type.tensor_type.shape.dim[axis].dim_param = f"output_{name}"
    return model


def saved(model, name="model.onnx"):
    onnx.save(model, name)
    return name


def noise_for(path, seed=1):
    random = np.random.default_rng(seed)
    types = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
    inputs = ort.InferenceSession(path).get_inputs()
    return {v.name: random.normal(size=v.shape).astype(types[v.type]) for v in inputs}


def run(path, feeds):
    return ort.InferenceSession(path).run(None, feeds)


def assert_close(actual, expected, tolerance=1e-4):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def assert_same_outputs(original, result, feeds=None):
    feeds = feeds or noise_for(result)
    for actual, expected in zip(run(result, feeds), run(original, feeds), strict=True):
        assert_close(actual, expected)


def optimize_fast(model, **options):
    """Optimize model.onnx into out.onnx, in the working directory."""
    return wavefold.optimize(saved(model), "out.onnx", effort="fast", **options)


def quantized(model, name="quantized.onnx", activation_type=QuantType.QUInt16, **options):
    """By ONNX Runtime's QNN recipe, in the working directory."""

    class Noise(CalibrationDataReader):
        feeds = (noise_for("float.onnx", seed) for seed in range(1, 5))

        def get_next(self):
            return next(self.feeds, None)

    saved(model, "float.onnx")
    config = get_qnn_qdq_config("float.onnx", Noise(), activation_type=activation_type, **options)
    quantize("float.onnx", name, config)
    return onnx.load(name)


def in_fp16(model):
    del model.graph.value_info[:]
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            half = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half, tensor.name))
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    return model

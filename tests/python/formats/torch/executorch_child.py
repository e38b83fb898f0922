"""wavefold's ExecuTorch child, with the steps of a user's own script as further tasks."""

import torch

from wavefold.formats.torch.executorch.child import TASKS, lower
from wavefold.qnn.child import serve


def lower_module(job):
    program = torch.export.load("model.pt2")
    return lower(program.module(), program.example_inputs[0], job)


def quantize(job):
    from executorch.backends.qualcomm.quantizer.quantizer import QnnQuantizer, QuantDtype
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    program = torch.export.load("model.pt2")
    quantizer = QnnQuantizer()
    quantizer.set_default_quant_config(QuantDtype[job["dtype"]], is_conv_per_channel=True)
    prepared = prepare_pt2e(program.module(), quantizer)
    for sample in torch.load(job["calibration"]):
        prepared(sample)
    return lower(convert_pt2e(prepared), program.example_inputs[0], job, fp16=False)


if __name__ == "__main__":
    serve({**TASKS, "lower module": lower_module, "quantize": quantize})

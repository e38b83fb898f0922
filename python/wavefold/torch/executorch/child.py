"""The child process that runs ExecuTorch, whose libraries must be found when Python starts."""

from __future__ import annotations

import operator
from pathlib import Path
from typing import Any

from wavefold.qnn.child import Job, Tasks, serve

_OPTRACE = 3  # the profile level at which the compiler writes its schematic


def lower(model: Any, inputs: Any, job: Job, *, fp16: bool = True) -> Job:
    """Write model.pte, and tell how the model was divided between the HTP and the CPU."""
    from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
    from executorch.backends.qualcomm.utils import utils
    from executorch.exir.delegate import executorch_call_delegate

    specs = utils.generate_qnn_executorch_compiler_spec(
        QcomChipset[job["soc"]],
        utils.generate_htp_compiler_spec(use_fp16=fp16),
        profile_level=_OPTRACE if job.get("schematic") else 0,
    )
    edge = utils.to_edge_transform_and_lower_to_qnn(model, inputs, specs)
    calls = [n.target for n in edge.exported_program().graph.nodes if n.op == "call_function"]
    on_cpu = [call for call in calls if call not in (executorch_call_delegate, operator.getitem)]
    Path("model.pte").write_bytes(edge.to_executorch().buffer)
    return {
        "delegates": calls.count(executorch_call_delegate),
        "cpu_ops": [call.__name__ for call in on_cpu],
    }


def _lower_file(job: Job) -> Job:
    import torch

    return lower(torch.export.load("model.pt2"), None, job)


def _emulate(job: Job) -> Job:
    import torch
    from executorch.exir._serialize._program import deserialize_pte_binary
    from executorch.runtime import Runtime

    method = Runtime.get().load_program(job["program"]).load_method("forward")
    torch.save(list(method.execute(torch.load("inputs.pt"))), "outputs.pt")
    plan = deserialize_pte_binary(Path(job["program"]).read_bytes()).program.execution_plan[0]
    return {"delegates": len(plan.delegates), "cpu_ops": [op.name for op in plan.operators]}


TASKS: Tasks = {"lower": _lower_file, "emulate": _emulate}

if __name__ == "__main__":
    serve(TASKS)

"""The child process that runs ExecuTorch, whose libraries must be found when Python starts."""

from __future__ import annotations

import operator
from pathlib import Path
from typing import Any

from wavefold.qnn.child import Job, Tasks, serve

_OPTRACE = 3  # the profile level at which the compiler writes its schematic


def _to_edge(model: Any, inputs: Any, job: Job, *, fp16: bool = True) -> Any:
    from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
    from executorch.backends.qualcomm.utils import utils

    specs = utils.generate_qnn_executorch_compiler_spec(
        QcomChipset[job["soc"]],
        utils.generate_htp_compiler_spec(use_fp16=fp16),
        profile_level=_OPTRACE if job.get("schematic") else 0,
    )
    return utils.to_edge_transform_and_lower_to_qnn(model, inputs, specs)


def lower(model: Any, inputs: Any, job: Job, *, fp16: bool = True) -> Job:
    """Write model.pte, and tell how the model was divided between the HTP and the CPU."""
    from executorch.exir.delegate import executorch_call_delegate

    edge = _to_edge(model, inputs, job, fp16=fp16)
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


def _source_of(node: Any, given: set[str]) -> str:
    """The node's name in the user's program, as `module.call`.

    The call is the earliest of the node's ancestors whose name is in `given`.
    """
    call, step = "", node.meta.get("from_node")
    while step:
        call = step[0].name if step[0].name in given else call
        step = step[0].from_node
    modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    return ".".join(filter(None, [*modules[-1:], call]))


def _trace(job: Job) -> Job:
    import torch
    from executorch.exir.lowered_backend_module import get_lowered_backend_modules

    with Path(job["file"]).open("rb") as stream:
        program = torch.export.load(stream)
    given = {node.name for node in program.graph.nodes}
    edge = _to_edge(program, None, job).exported_program()
    parts = get_lowered_backend_modules(edge.graph_module)
    nodes = (node for part in parts for node in part.original_module.graph.nodes)
    return {"sources": {node.name: _source_of(node, given) for node in nodes}}


def _read_etdump(job: Job) -> Job:
    from executorch.devtools.etdump.serialize import deserialize_from_etdump_flatcc

    dump = deserialize_from_etdump_flatcc(Path(job["file"]).read_bytes())
    events = (event.profile_event for run in dump.run_data for event in run.events or ())
    named = (event for event in events if event and event.delegate_debug_id_str)
    return {"events": [(e.delegate_debug_id_str, e.end_time - e.start_time) for e in named]}


TASKS: Tasks = {
    "lower": _lower_file,
    "emulate": _emulate,
    "trace": _trace,
    "read etdump": _read_etdump,
}

if __name__ == "__main__":
    serve(TASKS)

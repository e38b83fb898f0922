"""Reproduce the orientation gaps that docs/orientation.md describes, and remove them.

    python examples/executorch_orientation.py                    # estimates only
    eval "$(wavefold env)"
    python examples/executorch_orientation.py --pte DIR          # also the .pte files, to time

Every time is the estimate of Qualcomm's compiler, for the graph as ExecuTorch builds it.
"""

import argparse
import os
from pathlib import Path

import torch
from torch import Tensor, nn

import wavefold.torch
from torch_networks import (
    Form,
    LargeConv2d1x5Sequential,
    LargeConv2d5x1Sequential,
    LongStage,
    ShortChain,
    signal,
)

Case = tuple[nn.Module, Tensor]


def short_chains() -> dict[str, Case]:
    return {
        "short_chain_1d": (ShortChain("1d"), signal("1d", 64, 200)),
        "LargeConv2d1x5Sequential": (LargeConv2d1x5Sequential(), signal("1xw", 64, 200)),
        "LargeConv2d5x1Sequential": (LargeConv2d5x1Sequential(), signal("hx1", 64, 200)),
    }


def long_stages(length: int) -> dict[str, Case]:
    forms: list[Form] = ["1d", "1xw", "hx1"]
    return {f"long_stage_{form}": (LongStage(form), signal(form, 256, length)) for form in forms}


def write_pte(model: nn.Module, x: Tensor, soc: str, path: Path) -> None:
    """Lower a model as any ExecuTorch script does."""
    from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
    from executorch.backends.qualcomm.utils import utils

    htp = utils.generate_htp_compiler_spec(use_fp16=True)
    specs = utils.generate_qnn_executorch_compiler_spec(QcomChipset[soc], htp)
    program = utils.to_edge_transform_and_lower_to_qnn(model, (x,), specs).to_executorch()
    path.write_bytes(program.buffer)


def _time(microseconds: float | None) -> str:
    return "none" if microseconds is None else f"{microseconds:,.0f} us"


def _gap(microseconds: list[float | None]) -> str:
    times = [each or 0 for each in microseconds]
    return f"{max(times) / min(times):.2f}x" if all(times) else "unknown"


def compare(cases: dict[str, Case], soc: str, folder: Path | None) -> None:
    before: list[float | None] = []
    after: list[float | None] = []
    for name, (model, x) in cases.items():
        faster = wavefold.torch.optimize(model.eval(), (x,), soc=soc)
        summary = faster.meta["wavefold"]
        ranking = summary.ranking
        if ranking is None:
            raise SystemExit("the estimates need Qualcomm's compiler; pip install onnxruntime-qnn")
        if not before:
            print(f"\n{f'Estimated for {ranking.soc}':28}{'as given':>14}{'wavefold':>14}")
        before.append(ranking.before.microseconds)
        after.append(ranking.after.microseconds)
        print(f"{name:28}{_time(before[-1]):>14}{_time(after[-1]):>14}", flush=True)
        if folder:
            write_pte(faster, x, summary.soc, folder / f"{name}.wavefold.pte")
            if not ranking.before.failure:
                write_pte(model, x, summary.soc, folder / f"{name}.pte")
    print(f"{'slowest / fastest':28}{_gap(before):>14}{_gap(after):>14}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--soc", default="SM8650")
    parser.add_argument(
        "--length", type=int, default=200, help="of long_stage; 12800 in the report"
    )
    parser.add_argument("--pte", type=Path, metavar="DIR", help="write each .pte, before and after")
    arguments = parser.parse_args()
    if arguments.pte:
        if "QNN_SDK_ROOT" not in os.environ:
            parser.error('--pte needs the Qualcomm libraries; run eval "$(wavefold env)" first')
        arguments.pte.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    for cases in (short_chains(), long_stages(arguments.length)):
        compare(cases, arguments.soc, arguments.pte)


if __name__ == "__main__":
    main()

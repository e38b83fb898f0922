"""ExecuTorch knows fewer chips than Qualcomm's compiler does."""

from wavefold import _core
from wavefold.support.errors import InputError


def chipset_of(soc: str) -> str:
    """ExecuTorch's name for the chip. Raises InputError if it has none."""
    from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset

    names = {int(each): str(each.name) for each in QcomChipset if each}
    chip = _core.find_chip(soc)
    if chip.target.soc_model in names:
        return names[chip.target.soc_model]
    alike = [
        each.name
        for each in _core.all_chips()
        if each.target.soc_model in names
        and (each.architecture, each.has_fp16) == (chip.architecture, chip.has_fp16)
        and each.target.vtcm_mb <= chip.target.vtcm_mb
    ]
    other = f", or name a chip of the same Hexagon, such as {alike[-1]}" if alike else ""
    raise InputError(f"ExecuTorch cannot compile for {chip.name}; export to ONNX instead{other}")

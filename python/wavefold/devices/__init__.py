"""Real hardware: where models are timed, and the profiles that come back from it."""

from typing import TYPE_CHECKING

from wavefold.support.errors import InputError
from wavefold.support.extras import require
from wavefold.support.text import listed

if TYPE_CHECKING:
    from wavefold.devices.protocol import Device

PLACES = ("npu", "cpu", "adb", "aihub")


def open_device(
    on: str, device: str | None = None, remedy: str = "choose 'adb' or 'aihub'"
) -> "Device":
    """Open the place that `on` names. Raises InputError if it cannot be used.

    `device` is a phone's serial, or a device's name on AI Hub.
    """
    if on not in PLACES:
        raise InputError(f"models cannot be timed on '{on}'; choose from {listed(PLACES)}")
    if on == "adb":
        from wavefold.devices.phone import Phone

        return Phone(device)
    if on == "aihub":
        require("qai_hub", "aihub")
        from wavefold.devices.aihub import AiHub

        return AiHub(device)
    if device is not None:
        raise InputError(f"--device is for adb and aihub; with {on}, leave it out")
    from wavefold.devices.local import Local, find_npu

    return Local(find_npu(remedy) if on == "npu" else None)

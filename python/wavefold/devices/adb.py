"""Talks to one Android device through the `adb` program."""

import os
import shlex
import shutil
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wavefold.support.errors import InputError, RunError
from wavefold.support.text import listed, one_line

_QUICK_SECONDS = 30
_SLOW_SECONDS = 1800
_READY = "device"
_REMEDIES = {
    "unauthorized": "unlock it and allow USB debugging",
    "no permissions": "give your user access to its USB port, with a udev rule",
}


def _adb(*words: str | Path, seconds: float = _QUICK_SECONDS) -> str:
    """Run adb and return its output. Raises RunError with the end of adb's error message."""
    program = shutil.which("adb")
    if program is None:
        raise InputError("there is no adb program on the PATH; install Android's platform tools")
    try:
        done = subprocess.run(
            [program, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise RunError(f"no answer in {seconds:,.0f} s") from None
    if done.returncode:
        last_lines = (done.stdout + done.stderr).strip().splitlines()[-3:]
        raise RunError(one_line(" ".join(last_lines)) or f"exit code {done.returncode}")
    return done.stdout


def _states() -> dict[str, str]:
    try:
        rows = [line.split("\t", 1) for line in _adb("devices").splitlines() if "\t" in line]
    except RunError as error:
        raise InputError(f"`adb devices` failed ({error}); mend that first") from None
    return {serial: state.partition(" (")[0].partition(";")[0].strip() for serial, state in rows}


class Adb:
    """The device `serial`, or else ANDROID_SERIAL's, or else the only one."""

    def __init__(self, serial: str | None) -> None:
        states = _states()
        serial = serial or os.environ.get("ANDROID_SERIAL")
        if not states:
            raise InputError("adb finds no phone; plug one in, and turn on its USB debugging")
        if not serial and len(states) > 1:
            raise InputError(f"adb finds {listed(states)}; choose one with --device SERIAL")
        self.serial = serial or next(iter(states))
        if self.serial not in states:
            raise InputError(f"adb finds no '{serial}'; give --device one of {listed(states)}")
        if (state := states[self.serial]) != _READY:
            remedy = _REMEDIES.get(state, "restart it or plug it in again")
            raise InputError(f"adb lists the phone '{self.serial}' as '{state}'; {remedy}")

    def _call(self, *words: str | Path) -> str:
        try:
            return _adb("-s", self.serial, *words, seconds=_SLOW_SECONDS)
        except RunError:
            if _states().get(self.serial) != _READY:
                raise InputError(
                    f"the phone '{self.serial}' was disconnected; plug it in and try again"
                ) from None
            raise

    def shell(self, *words: str, folder: str = "/") -> str:
        """Run one command, with its words quoted for the shell. Raises RunError if it fails."""
        return self._call("shell", f"cd {shlex.quote(folder)} && {shlex.join(words)}")

    def push(self, files: list[Path], folder: str) -> None:
        try:
            self.shell("mkdir", "-p", folder)
            self._call("push", *files, folder)
        except RunError as error:
            raise InputError(
                f"adb cannot copy to the phone '{self.serial}' ({error}); check its free space"
            ) from None

    def pull(self, path: str, folder: Path) -> None:
        self._call("pull", path, folder)

    @contextmanager
    def scratch_folder(self) -> Iterator[str]:
        """A name for a folder on the phone, which is removed however the block ends."""
        folder = f"/data/local/tmp/wavefold-{uuid.uuid4().hex}"
        try:
            yield folder
        finally:
            with suppress(RunError):  # the phone is disconnected, which an earlier error reports
                _adb("-s", self.serial, "shell", shlex.join(["rm", "-rf", folder]))

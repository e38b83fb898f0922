"""A stand-in for adb, a phone behind it, and the Android programs of Qualcomm's SDK.

    phone = StandInPhone(tmp_path, monkeypatch)   # in a test marked `qualcomm`
    phone.set(microseconds=[900, 300, 500])       # by position among the models that are timed

The phone is a folder, and its shell is this machine's. It cannot run a context, so it runs the
ONNX file beside it on the CPU. Run as a script, this file is each of those programs.
"""

import json
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
from pathlib import Path

_TMP = "/data/local/tmp"
_HEADINGS = "Msg Timestamp, Message, Time, Unit of Measurement, Timing Source, Event Level, Event Identifier"  # noqa: E501
_TYPES = {"float": ("FLOAT_32", "f4"), "float16": ("FLOAT_16", "f2"), "int64": ("INT_64", "i8")}
_DEFAULTS = {
    "devices": {"R5CX1": "device"},  # each serial's state
    "properties": {"ro.soc.model": "SM8650", "ro.product.model": "SM-S921B"},
    "microseconds": [1000],  # the last one also serves any further model
    "wrong": [],  # the positions of models whose outputs come back negated
    "crashing": [],  # and of those on which qnn-net-run fails
    "unplugged_at": None,  # the start of qnn-net-run, counted from 1, at which the phone goes
}


class StandInPhone:
    """Puts itself on the PATH and in QNN_SDK_ROOT. Without `compiles`, no compiler runs."""

    def __init__(self, folder, monkeypatch, *, compiles=False):
        self._home = folder / "stand-in"
        self.sdk = self._home / "qairt sdk"
        (self._home / "tmp").mkdir(parents=True)
        for name in ("adb", "getprop"):
            self._write_program(self._home / "bin" / name, 0o755)
        for name in ("qnn-net-run", "qnn-profile-viewer", "qnn-context-binary-utility"):
            self._write_program(self.sdk / "bin/aarch64-android" / name, 0o644)
        libraries = [
            f"aarch64-android/libQnn{n}.so" for n in ("Htp", "System", "HtpNetRunExtensions")
        ]
        for version in (68, 69, 73, 75, 79, 81):
            libraries.append(f"aarch64-android/libQnnHtpV{version}Stub.so")
            libraries.append(f"hexagon-v{version}/unsigned/libQnnHtpV{version}Skel.so")
        for library in (self.sdk / "lib" / name for name in libraries):
            library.parent.mkdir(parents=True, exist_ok=True)
            library.touch()
        (self.sdk / "sdk.yaml").write_text("product: QAIRT\nversion: 2.99.0\n")
        _save(self._home, {**_DEFAULTS, "turns": []})
        monkeypatch.setenv("PATH", f"{self._home / 'bin'}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("QNN_SDK_ROOT", str(self.sdk))
        monkeypatch.delenv("ANDROID_SERIAL", raising=False)
        if not compiles:
            monkeypatch.setattr("wavefold.devices.phone.compile_with", _only_stage)

    def _write_program(self, path, mode):
        path.parent.mkdir(parents=True, exist_ok=True)
        command = shlex.join([sys.executable, "-S", "-P", __file__, str(self._home), path.name])
        path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        path.chmod(mode)

    def set(self, **settings):
        """Change any of `_DEFAULTS`."""
        assert set(settings) <= set(_DEFAULTS)
        _save(self._home, _load(self._home) | settings)

    @property
    def files(self):
        """What is on the phone."""
        return list((self._home / "tmp").iterdir())

    @property
    def turns(self):
        """The model's position at each start of qnn-net-run."""
        return _load(self._home)["turns"]


def _only_stage(worker, stage, target, folder, time_limit, *, schematic):
    from wavefold import _core
    from wavefold.qnn.compiler import CONTEXT_FILE, Compilation

    off_chip = stage(folder).left_out
    (folder / CONTEXT_FILE).touch()
    return Compilation(_core.Estimate(), "done", off_chip, [], folder / "log.txt")


def _load(home):
    return json.loads((home / "state.json").read_text())


def _save(home, state):
    (home / "state.json").write_text(json.dumps(state))


def _adb(home, words):
    devices = _load(home)["devices"]
    if words == ["devices"]:
        print("List of devices attached", *map("\t".join, devices.items()), "", sep="\n")
        return
    flag, serial, verb, *rest = words
    if flag != "-s" or devices.get(serial) != "device":
        sys.exit(f"adb: device '{serial}' not found")
    rest = [word.replace(_TMP, str(home / "tmp")) for word in rest]
    if verb == "shell":  # adb joins the words with no quoting
        sys.exit(subprocess.call(["/bin/sh", "-c", " ".join(rest)]))
    *sources, target = map(Path, rest)
    for source in sources:
        if not source.exists() or not target.is_dir():
            sys.exit(f"adb: error: failed to copy '{source}': No such file or directory")
        (shutil.copytree if source.is_dir() else shutil.copy)(source, target / source.name)
        if verb == "push" and source.suffix == ".bin":
            for file in source.parent.glob("model.onnx*"):
                shutil.copy(file, target)


def _session():
    site.main()  # the other programs start faster without it
    import onnxruntime

    return onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])


def _type_of(value):
    return _TYPES[value.type.removeprefix("tensor(").removesuffix(")")]


def _describe_context(options):
    def described(values):  # a context's order is not the model's
        return [
            {"info": {"name": v.name, "dimensions": v.shape, "dataType": f"QNN_DATATYPE_{kind}"}}
            for v in values[::-1]
            for kind in _type_of(v)[:1]
        ]

    assert Path(options["--context_binary"]).is_file()
    session = _session()
    graph = {
        "graphInputs": described(session.get_inputs()),
        "graphOutputs": described(session.get_outputs()),
    }
    Path(options["--json_file"]).write_text(json.dumps({"info": {"graphs": [{"info": graph}]}}))


def _write_outputs(input_list, folder, sign):
    session = _session()
    import numpy as np

    files = zip(session.get_inputs()[::-1], input_list.read_text().split(), strict=True)
    feeds = {v.name: np.fromfile(file, _type_of(v)[1]).reshape(v.shape) for v, file in files}
    folder.mkdir()
    for value, output in zip(session.get_outputs(), session.run(None, feeds), strict=True):
        ending = ".raw" if output.dtype == np.float32 else "_native.raw"
        (sign * output).tofile(folder / (re.sub(r"\W", "_", value.name) + ending))


def _is_in_burst_mode(home, options):
    """The files are as ExecuTorch's backends/qualcomm/debugger/utils.py writes them."""
    if "--config_file" not in options:
        return False
    extension = json.loads(Path(options["--config_file"]).read_text())["backend_extensions"]
    library = Path(extension["shared_library_path"].replace(_TMP, str(home / "tmp")))
    assert library.is_file()
    (device,) = json.loads(Path(extension["config_file_path"]).read_text())["devices"]
    return device["cores"][0]["perf_profile"] == "burst"


def _net_run(home, words):
    switches = {"--use_native_input_files", "--use_native_output_files"}
    assert switches <= set(words)
    options = _options([word for word in words if word not in switches])
    assert Path(options["--backend"]).is_file()
    assert Path(options["--retrieve_context"]).is_file()
    assert list(Path(os.environ["LD_LIBRARY_PATH"]).glob("libQnnHtpV*Stub.so"))
    assert list(Path(os.environ["ADSP_LIBRARY_PATH"]).glob("libQnnHtpV*Skel.so"))
    state, position = _load(home), int(Path.cwd().name)
    state["turns"].append(position)
    if len(state["turns"]) == state["unplugged_at"]:
        state["devices"] = {}
    _save(home, state)
    if position in state["crashing"] or not state["devices"]:
        sys.exit("Graph Execution failure")
    if not Path("computed").exists():
        sign = -1 if position in state["wrong"] else 1
        _write_outputs(Path(options["--input_list"]), Path("computed"), sign)
    shutil.copytree("computed", Path(options["--output_dir"], "Result_0"))
    time = state["microseconds"][min(position, len(state["microseconds"]) - 1)]
    time *= 1 if _is_in_burst_mode(home, options) else 5
    times = [50 * time] + [time] * (int(options["--num_inferences"]) - 1)  # the first is cold
    Path(options["--output_dir"], "qnn-profiling-data_0.log").write_text(json.dumps(times))


def _view_profile(options):
    lines = ["Log File Created: today", "", _HEADINGS, "0,INIT,90000,US,NETRUN,ROOT,null"]
    for time in json.loads(Path(options["--input_log"]).read_text()):
        lines.append(f"1,EXECUTE,{time},US,NETRUN,ROOT,Graph 0: model")
        lines.append(f"1,EXECUTE,{time // 2},US,BACKEND,ROOT,Accelerator (execute) time")
    Path(options["--output"]).write_text("\n".join(lines))


def _options(words):
    return dict(zip(words[::2], words[1::2], strict=True))


if __name__ == "__main__":
    home, program, words = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
    {
        "adb": lambda: _adb(home, words),
        "getprop": lambda: print(_load(home)["properties"].get(words[0], "")),
        "qnn-context-binary-utility": lambda: _describe_context(_options(words)),
        "qnn-net-run": lambda: _net_run(home, words),
        "qnn-profile-viewer": lambda: _view_profile(_options(words)),
    }[program]()

"""Times models on one of Qualcomm AI Hub's devices. It uploads them and their inputs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

import qai_hub
from qai_hub.public_rest_api import APIException

from wavefold import _core
from wavefold.devices.protocol import ALL_ON_CPU, Arrays, Measured, why_incomplete
from wavefold.options import Progress
from wavefold.qnn.compiler import MODEL_FILE, Stager
from wavefold.support.errors import InputError, RunError
from wavefold.support.files import scratch_folder
from wavefold.support.text import listed, one_line, suggestion

_JOB_NAME = "wavefold"
# The optimization level at which the search compiles plans.
_LINK_OPTIONS = "--qnn_options default_graph_htp_optimizations=O=3"

# The job, and AI Hub's name for each output.
_Submitted = tuple[qai_hub.InferenceJob, dict[str, str]]


@contextmanager
def _hub_errors() -> Iterator[None]:
    try:
        yield
    except (qai_hub.Error, APIException) as error:
        raise InputError(f"Qualcomm AI Hub: {one_line(error)}") from None


def _require_success(job: qai_hub.Job) -> None:
    status = job.wait()
    if not status.success:
        raise RunError(f"AI Hub's job failed: {one_line(status.message or status.code)} {job.url}")


def _soc_of(device: qai_hub.Device) -> str | None:
    for attribute in device.attributes:
        if attribute.startswith("chipset:"):
            with suppress(InputError):  # a chip is listed under several names
                return _core.find_chip(attribute.removeprefix("chipset:")).name
    return None


def _results(job: qai_hub.InferenceJob, names: dict[str, str]) -> Measured:
    _require_success(job)
    profile, data = job.download_profile(), job.download_output_data() or {}
    times = profile.get("execution_summary", {}).get("all_inference_times")
    if not times or not set(names.values()) <= set(data):
        raise RunError(f"AI Hub's job gave no times, or not every output: {job.url}")
    units = [layer["compute_unit"] for layer in profile["execution_detail"]]
    off_chip = len(units) - units.count("NPU")
    if units and "NPU" not in units:
        return Measured(ops_off_chip=off_chip, failure=ALL_ON_CPU)
    outputs = {name: data[alias][0] for name, alias in names.items()}
    return Measured([float(time) for time in times], outputs, off_chip)


class AiHub:
    note = (
        "The models and their inputs were uploaded to Qualcomm AI Hub. It compiled them, and timed "
        "each in a job of its own, not in turns."
    )

    def __init__(self, name: str | None) -> None:
        if not name:
            raise InputError('AI Hub needs a device, such as --device "Samsung Galaxy S24"')
        self._client = qai_hub.Client()
        try:
            self._client.set_verbose(False)  # the first call to read the configuration
        except qai_hub.Error:
            raise InputError(
                "Qualcomm AI Hub needs your API token; run `qai-hub configure --api_token TOKEN`"
            ) from None
        with _hub_errors():
            devices = {device.name: device for device in self._client.get_devices()}
        if name not in devices:
            raise InputError(
                f"AI Hub has no device '{name}'; {suggestion(name, devices)}"
                f"`qai-hub list-devices` names them all, such as {listed(devices, 2)}"
            )
        self._device = devices[name]
        self.soc = _soc_of(self._device)
        self.name = f"Qualcomm AI Hub's {name}"

    def _submit(self, stage: Stager, feeds: Arrays, runs: int, folder: Path) -> _Submitted:
        folder.mkdir()
        staged = stage(folder)
        if failure := why_incomplete(staged):
            raise RunError(failure)
        # Plain names, since AI Hub reads its options as a command line.
        inputs = {f"input_{index}": feeds[name] for index, name in enumerate(staged.inputs)}
        outputs = {name: f"output_{index}" for index, name in enumerate(staged.outputs)}
        has_weights_apart = len(list(folder.iterdir())) > 1
        jobs = self._client.submit_compile_and_link_jobs(
            str(folder if has_weights_apart else folder / MODEL_FILE),
            self._device,
            name=_JOB_NAME,
            input_specs={name: (x.shape, x.dtype.name) for name, x in inputs.items()},
            compile_options=f"--truncate_64bit_io --output_names {','.join(outputs.values())}",
            link_options=_LINK_OPTIONS,
        )
        (compiled,), linked = cast(tuple[list[qai_hub.CompileJob], qai_hub.LinkJob], jobs)
        _require_success(compiled)  # if the compile failed, there is no link job
        _require_success(linked)
        # The compiled model may take its inputs in another order, and in narrower types.
        specs = cast(dict[str, tuple[object, str]], compiled.get_target_shapes())
        if not set(specs) <= set(inputs):
            raise RunError(f"AI Hub gave its inputs other names, {listed(specs)}: {compiled.url}")
        job = self._client.submit_inference_job(
            linked.get_target_model(),
            self._device,
            inputs={name: [inputs[name].astype(dtype)] for name, (_, dtype) in specs.items()},
            name=_JOB_NAME,
            options=f"--max_profiler_iterations {runs}",
            profile=True,
        )
        return job, outputs

    def time(
        self, stages: Sequence[Stager], feeds: Sequence[Arrays], runs: int, progress: Progress
    ) -> list[Measured]:
        submitted: dict[int, _Submitted] = {}
        results: dict[int, Measured] = {}
        with scratch_folder() as folder, _hub_errors():
            for index, (stage, own) in enumerate(zip(stages, feeds, strict=True)):
                progress(f"Uploading model {index + 1} of {len(stages)} to Qualcomm AI Hub")
                try:
                    submitted[index] = self._submit(stage, own, runs, folder / f"{index}.onnx")
                except RunError as error:
                    results[index] = Measured(failure=str(error))
            progress(f"Waiting for {self.name}")
            for index, (job, names) in submitted.items():
                try:
                    results[index] = _results(job, names)
                except RunError as error:
                    results[index] = Measured(failure=str(error))
        return [results[index] for index in range(len(stages))]

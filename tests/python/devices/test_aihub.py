"""`--on aihub`, against a mock that is held to the signatures of the real package."""

import json
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import pytest
import qai_hub
from qai_hub import public_api_pb2 as messages
from qai_hub.client import _determine_model_type, _profile_pb_to_python_dict

from onnx_samples import parsed, run, saved, vocoder
from wavefold.devices import open_device

S24 = "Samsung Galaxy S24"
ON_HUB = ("--on", "aihub", "--device", S24)
State = qai_hub.JobStatus.State

pytestmark = pytest.mark.usefixtures("folder")


def job_of(kind, failure=None):
    job = create_autospec(kind, instance=True)
    job.wait.return_value = qai_hub.JobStatus(State.FAILED if failure else State.SUCCESS, failure)
    job.url = "(its page)"
    return job


def profile_of(microseconds, units):
    """Through the package's own converter, so that its field names are the real ones."""
    detail = messages.ProfileDetail(major_version=1, minor_version=2)
    detail.all_execution_times.extend(microseconds)
    for unit in units:
        detail.layer_details.add(compute_unit=messages.ComputeUnit.Value(f"COMPUTE_UNIT_{unit}"))
    return _profile_pb_to_python_dict(detail)


@pytest.fixture
def hub(monkeypatch):
    hub = SimpleNamespace(times=[900, 300], units=["NPU"], failures={})

    def compile_and_link(models, device, input_specs, compile_options, **_):
        assert _determine_model_type(models) == qai_hub.SourceModelType.ONNX
        compiled = job_of(qai_hub.CompileJob, hub.failures.get("compile"))
        compiled.get_target_shapes.return_value = dict(reversed(input_specs.items()))
        linked = job_of(qai_hub.LinkJob, hub.failures.get("link"))
        linked.get_target_model.return_value = SimpleNamespace(
            path=next(Path(models).glob("*.onnx"), models),
            inputs=list(input_specs),
            outputs=shlex.split(compile_options)[-1].split(","),
        )
        return [compiled], None if "compile" in hub.failures else linked

    def infer(model, device, inputs, options, **_):
        assert list(inputs) == model.inputs[::-1]
        feeds = zip(("x", "b"), (inputs[name][0] for name in model.inputs), strict=False)
        outputs = zip(model.outputs, run(model.path, dict(feeds)), strict=True)
        job = job_of(qai_hub.InferenceJob, hub.failures.get("inference"))
        job.download_output_data.return_value = {name: [y] for name, y in outputs}
        times = [hub.times.pop(0)] * int(options.removeprefix("--max_profiler_iterations "))
        job.download_profile.return_value = profile_of(times, hub.units)
        return job

    client_class = create_autospec(qai_hub.Client)
    hub.client = client_class.return_value
    chipsets = ["os:android", "chipset:qualcomm-snapdragon-8gen3", "chipset:sm8650"]
    hub.client.get_devices.return_value = [qai_hub.Device(S24, "14", chipsets)]
    hub.client.submit_compile_and_link_jobs.side_effect = compile_and_link
    hub.client.submit_inference_job.side_effect = infer
    monkeypatch.setattr(qai_hub, "Client", client_class)
    return hub


def difference(name="model.onnx", operands="x, b"):
    return saved(
        parsed(f"g (float[4] x, float[4] b) => (float[4] y) {{ y = Sub({operands}) }}"), name
    )


def test_it_times_compares_and_says_that_it_uploads(cli, hub):
    hub.units = ["NPU", "CPU"]
    ran = cli(
        "measure", difference(), difference("other.onnx", "b, x"), *ON_HUB, "--json", "t.json"
    )
    report = json.loads(Path("t.json").read_text())
    first = report["models"][0]
    assert (first["file"], first["speedup"], first["ops_off_chip"]) == ("other.onnx", 3, 1)
    assert report["soc"] == "SM8650"
    assert ran.out.count("outputs differ") == 1
    assert "uploaded to Qualcomm AI Hub" in ran.out
    assert "Uploading" in ran.err


def test_weights_go_with_the_model(cli, hub):
    assert cli("measure", saved(vocoder(length=8)), *ON_HUB).code == 0


@pytest.mark.parametrize("step", ["compile", "link", "inference"])
def test_a_failed_job_gives_its_reason_and_its_page(cli, hub, step):
    hub.failures[step] = "Out of\nmemory"
    ran = cli("measure", difference(), *ON_HUB)
    assert (ran.code, ran.out) == (2, "")
    assert "Out of memory (its page)" in ran.err


def test_a_run_on_the_cpu_is_not_the_npus(cli, hub):
    hub.units = ["CPU", "CPU"]
    assert "all of it fell to the CPU" in cli("measure", difference(), *ON_HUB).err


def test_nothing_is_uploaded_without_a_known_device(cli, hub):
    assert "--device" in cli("measure", difference(), "--on", "aihub").err
    assert f"did you mean '{S24}'" in cli("measure", difference(), *ON_HUB[:3], "Galaxy S24").err
    hub.client.submit_compile_and_link_jobs.assert_not_called()


def test_trouble_with_the_service_is_not_the_models_fault(cli, hub):
    hub.client.submit_inference_job.side_effect = qai_hub.InternalError("It is\nunavailable.")
    ran = cli("measure", difference(), *ON_HUB)
    assert ran.code == 2
    assert ran.err.endswith("wavefold: Qualcomm AI Hub: It is unavailable.\n")


def test_a_missing_token_is_one_line(cli, monkeypatch, tmp_path):
    monkeypatch.setenv(qai_hub.api_utils.QAIHUB_CLIENT_ENV, str(tmp_path / "none.ini"))
    monkeypatch.delattr(qai_hub.Client, "_api_call")  # so that no request can be made
    ran = cli("measure", difference(), *ON_HUB)
    assert (ran.code, ran.err.count("\n")) == (2, 1)
    assert "qai-hub configure" in ran.err


def test_only_ai_hub_needs_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "qai_hub", None)
    assert "wavefold[aihub]" in cli("measure", difference(), *ON_HUB).err
    assert "CPU" in open_device("cpu", None).name

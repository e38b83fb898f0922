"""Writing into a folder removes nothing but what wavefold wrote there."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import wavefold
from any_length import with_open_length
from onnx_samples import optimize_fast, parsed, saved, vocoder
from wavefold.support.files import write_text
from wavefold.writing.package_folder import require_replaceable, staged_folder

pytestmark = pytest.mark.usefixtures("folder")


def contents(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A model, and its package."""
    root = tmp_path_factory.mktemp("made")
    onnx.save(with_open_length(vocoder()), root / "model.onnx")
    return root


@pytest.fixture
def earlier(made):
    if not (made / "package").exists():
        wavefold.package(made / "model.onnx", made / "package", effort="fast")
    shutil.copytree(made, ".", dirs_exist_ok=True)
    return Path("package")


def package(cli, model="model.onnx", output="package", *more):
    return cli("package", model, "-o", output, "--effort", "fast", *more)


def test_someone_elses_manifest_proves_nothing(cli):
    Path("data/takes").mkdir(parents=True)
    Path("data/takes/one.wav").write_text("a recording")
    saved(vocoder(), "data/model.onnx")
    Path("data/manifest.json").write_text(json.dumps({"files": ["takes", "model.onnx"]}))
    before = contents("data")
    ran = package(cli, "data/model.onnx", "data")
    assert (ran.code, "holds 'manifest.json'" in ran.err) == (2, True)
    assert contents("data") == before


def test_the_working_directory_takes_a_package_beside_its_inputs(cli, folder):
    saved(with_open_length(vocoder()))
    np.savez("sample.npz", x=np.ones((1, 32, 20), np.float32))
    Path("model.onnx.json").write_text('{"audio": {"sample_rate": 8000}}')
    Path(".DS_Store").write_text("icons")
    before, inode = contents("."), folder.stat().st_ino
    assert package(cli, "model.onnx", ".", "--sample", "sample.npz").code == 0
    assert wavefold.Package(".").sample_rate == 8000
    assert contents(".").items() > before.items()
    assert folder.stat().st_ino == inode


def test_only_the_earlier_package_goes_from_a_linked_folder(cli, earlier):
    Path("link").symlink_to(earlier)
    (earlier / "notes.txt").write_text("mine")
    earlier.chmod(0o2750)
    before = earlier.stat()
    assert package(cli, "model.onnx", "link", "--favour", "throughput").code == 0
    files = wavefold.Package("link").manifest["files"]
    assert set(contents(earlier)) == {*files, "manifest.json", "notes.txt"}
    assert (earlier.stat().st_ino, earlier.stat().st_mode) == (before.st_ino, before.st_mode)
    assert Path("link").is_symlink()


def test_the_summary_may_go_inside_a_new_folder(cli):
    saved(with_open_length(vocoder()))
    assert package(cli, "model.onnx", "new", "--json", "new/manifest.json").code == 2
    assert package(cli, "model.onnx", "new", "--json", "new/summary.json").code == 0
    assert json.loads(Path("new/summary.json").read_text())["parts"]
    require_replaceable(Path("new"), [])


def test_an_input_is_never_replaced(cli, earlier):
    Path("own").mkdir()
    onnx.save(vocoder(), "own/model.onnx", save_as_external_data=True, location="weights.bin")
    before = contents(".")
    part = next(earlier.glob("*.onnx"))
    for model, output in ((part, earlier), ("own/model.onnx", "own")):
        assert "would replace the input" in package(cli, model, output).err
    report = ["--json", "own/weights.bin"]
    assert "overwrite an input" in package(cli, "own/model.onnx", "new", *report).err
    assert contents(".") == before


def test_a_file_that_was_changed_by_hand_stays(cli, earlier):
    (earlier / "weights.bin").write_text("tuned")
    assert "holds 'weights.bin'" in package(cli).err
    assert (earlier / "weights.bin").read_text() == "tuned"


def test_no_step_of_the_swap_opens_and_a_failed_swap_is_undone(earlier, monkeypatch):
    before, rename, steps = contents(earlier), Path.rename, []

    def watched(source, destination):
        if len(steps) < 2 * len(before):
            if steps:
                with pytest.raises(wavefold.InputError):
                    wavefold.Package(earlier)
                require_replaceable(earlier, [])
            steps.append(source)
            if len(steps) == 2 * len(before):
                raise OSError("the disk is gone")
        return rename(source, destination)

    def swap():
        with staged_folder(earlier, []) as draft:
            for name, data in before.items():
                (draft / name).write_bytes(data)

    monkeypatch.setattr(Path, "rename", watched)
    with pytest.raises(OSError, match="the disk is gone"):
        swap()
    assert contents(earlier) == before


def test_only_recorded_candidates_are_removed():
    Path("plans").mkdir()
    Path("plans/notes.txt").write_text("mine")
    earlier = optimize_fast(vocoder(length=1024), keep_candidates="plans").candidates
    plain = parsed("g (float[4] x) => (float[4] y) { y = Neg(x) }")
    later = optimize_fast(plain, keep_candidates="plans").candidates
    assert len(later) < len(earlier)
    assert set(Path("plans").glob("[!.]*")) == {
        Path("plans/notes.txt"),
        *(Path(c.file) for c in later),
    }


@pytest.mark.parametrize("name", ["candidate_1.onnx", "candidate_5.onnx.data"])
def test_a_file_that_only_has_a_candidates_name_stays(name):
    optimize_fast(vocoder(length=1024), keep_candidates="plans")
    Path("plans", name).write_text("mine")
    before = contents("plans")
    with pytest.raises(wavefold.InputError, match=f"{name}' is not a candidate"):
        optimize_fast(vocoder(), keep_candidates="plans")
    assert contents("plans") == before


def test_writing_keeps_a_files_mode_and_clears_only_our_own_scratch():
    Path(".wavefold-scratch-notes").mkdir()
    Path("private.json").touch(0o600)
    write_text("private.json", "{}")
    assert Path("private.json").stat().st_mode & 0o777 == 0o600
    assert Path(".wavefold-scratch-notes").is_dir()

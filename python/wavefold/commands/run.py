"""What `run` and `measure` need to run a package on a user's sample."""

from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from wavefold import _runtime
from wavefold.formats.samples import read_arrays, without_pinned
from wavefold.options import Sample
from wavefold.running.package import Package
from wavefold.support.files import StrPath


def files_of(folder: StrPath, package: Package) -> list[Path]:
    return [Path(folder, name) for name in ("manifest.json", *package.manifest["files"])]


def feeds_for(package: Package, sample: Sample) -> Mapping[str, ArrayLike]:
    inputs = {
        each["name"]: (each.get("shape"), _runtime.Port("", each["type"], None).dtype)
        for each in package.manifest["inputs"]
    }
    rate = package.manifest.get("input_sample_rate") or package.sample_rate
    arrays = read_arrays(sample, inputs, rate)
    return without_pinned(arrays, package.manifest.get("values") or {})

"""Runs a package on the CPU with the original's random draws, and watches its parts."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from onnx import ValueInfoProto

from wavefold import _core
from wavefold.check.end_to_end import Expected, Watched, verdict_on
from wavefold.formats.onnx.built import OnnxBuilt, repeatable
from wavefold.formats.onnx.cpu import open_on_cpu, run_on_cpu
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.read import read_model
from wavefold.formats.source import Outputs, Trial
from wavefold.records.verdicts import OutputCheck, Verification
from wavefold.running.package import Package, Report


@dataclass(frozen=True)
class Run:
    tensors: Outputs  # the inputs, the outputs, and all that the CPU's parts read or wrote
    report: Report


OpenOnChip = Callable[[Path], Callable[[Outputs], Outputs] | None]


def session_of(names: Sequence[str], run: Callable[[Outputs], Sequence[Any]]) -> SimpleNamespace:
    """A minimal session for `Package`. `run` returns the outputs called `names`, in order."""
    return SimpleNamespace(
        run=lambda _, feeds: run(feeds),
        get_outputs=lambda: [SimpleNamespace(name=name) for name in names],
    )


class WatchedPackage:
    """Runs a package and records its tensors. NPU parts run on the CPU unless `on_chip` opens them.

    A run also returns the tensors named in `also`, which are internal to the CPU parts.
    """

    def __init__(
        self,
        folder: Path,
        on_chip: OpenOnChip = lambda _: None,
        *,
        keeps_feeds: bool = False,
        also: Collection[str] = (),
    ) -> None:
        self.pieces: dict[str, Watched] = {}
        self._seen: Outputs = {}
        self._feeds: dict[str, list[list[Outputs]]] = defaultdict(list)
        keeps_all_but = () if keeps_feeds else None
        opener = partial(self._open, self.pieces, self._seen, on_chip, keeps_all_but, also)
        self._package = Package(folder, open_session=opener)

    @staticmethod
    def _open(
        pieces: dict[str, Watched],
        seen: Outputs,
        on_chip: OpenOnChip,
        keeps_all_but: Sequence[str] | None,
        also: Collection[str],
        path: Path,
        part: dict[str, Any],
    ) -> SimpleNamespace:
        model, names = repeatable(read_model(path)), part["outputs"]
        graph = model.proto.graph
        shown = {name for node in graph.node for name in node.output if name in also} - {*names}
        graph.output.extend(ValueInfoProto(name=name) for name in sorted(shown))

        def afresh(feeds: Outputs) -> list[Any]:
            # As in the original's runs, each new session starts its draws from the seed.
            outputs = run_on_cpu(model, feeds)
            seen.update({name: array.copy() for name, array in (feeds | outputs).items()})
            return [outputs[name] for name in names]

        if part["device"] != "npu":
            return session_of(names, afresh)
        piece = pieces[part["file"]] = Watched(on_chip(path) or open_on_cpu(model), keeps_all_but)
        return session_of(names, partial(piece.run, names))

    def run(self, feeds: Outputs) -> Run:
        self._seen.clear()
        outputs = self._package.run(feeds)
        for file, piece in self.pieces.items():
            self._feeds[file] += [piece.kept] if piece.kept else []
            piece.kept = []
        return Run(feeds | self._seen | outputs, self._package.report)

    def take_feeds(self) -> dict[str, list[list[Outputs]]]:
        """The inputs of each piece's calls, grouped by run, since the last `take_feeds`.

        Empty without `keeps_feeds`.
        """
        feeds, self._feeds = self._feeds, defaultdict(list)
        return feeds


def _part_checks(network: Model, run: Run, *, has_sample: bool) -> list[OutputCheck]:
    """Check one NPU part alone against `network`, the matching section of the original.

    A model that amplifies rounding errors gets a loose tolerance, which could hide a wrong part.
    """
    edges = (*network.inputs, *network.proto.graph.output)
    if run.report.used_fallback or not all(value.name in run.tensors for value in edges):
        return []
    feeds = {value.name: run.tensors[value.name] for value in network.inputs}
    original = OnnxBuilt(network, network)
    trial = Trial(feeds, original, feeds, original.in_float32(feeds))
    expected = Expected(trial, has_sample=has_sample)
    return [replace(check, is_inner=True) for check in expected.checks(run.tensors)]


def _is_tie(expected: Expected, run: Run, rounded: Collection[str]) -> bool:
    """Whether just one rounded value is off by one, as float32 error causes near a boundary."""
    wanted = expected.original.in_float32(expected.trial.feeds, rounded)
    pairs = [(wanted[name], run.tensors[name]) for name in rounded]
    steps = sum(np.abs(a - b).sum() for a, b in pairs if a.shape == b.shape)
    return bool(steps == 1)


def whole_checks(expected: Expected, run: Run, rounded: Collection[str]) -> list[OutputCheck]:
    """Check the package's outputs. A failure is inconclusive if a rounding tie explains it.

    After a tie the original and the package are both right, but cannot be compared.
    """
    checks = list(expected.checks(run.tensors))
    has_failed = any(check.verdict == "failed" for check in checks)
    if not (has_failed and rounded and _is_tie(expected, run, rounded)):
        return checks
    detail = "a rounded value, such as a duration, differs by one step in float32"
    return [replace(check, verdict="inconclusive", detail=detail) for check in checks]


def check_package(
    folder: Path,
    expected: Sequence[Expected],
    networks: Sequence[Model],
    trials: _core.Trials,
    rounded: Collection[str],
) -> tuple[Verification, list[Run]]:
    """Check a package against the original, whole and part by part. Also returns its runs.

    `networks` are the sections of the original that the NPU parts replace.
    """
    package = WatchedPackage(folder, also=rounded)
    runs = [package.run(each.trial.feeds) for each in expected]
    checks = [whole_checks(each, run, rounded) for each, run in zip(expected, runs, strict=True)]
    for own, each, run in zip(checks, expected, runs, strict=True):
        for network in networks:
            own += _part_checks(network, run, has_sample=each.has_sample)
    return verdict_on(checks, "package", trials), runs

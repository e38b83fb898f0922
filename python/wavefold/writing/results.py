"""The files that `optimize` and `stream` write."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from wavefold import _core
from wavefold.formats.onnx.write import data_path
from wavefold.formats.opening import require_same_format
from wavefold.formats.source import Built, Source
from wavefold.planning.explanation import Subject, display_names, explain_subjects
from wavefold.planning.search import Optimized
from wavefold.support.files import StrPath, is_pytorch_file, require_writable, staged
from wavefold.writing.candidates import CandidateFolder, stream_metadata_path


@dataclass(frozen=True)
class Destinations:
    model: StrPath
    output: StrPath
    rest: StrPath | None
    save_original: StrPath | None
    json: StrPath | None
    html: StrPath | None
    keep_candidates: StrPath | None

    @property
    def _candidates(self) -> CandidateFolder:
        suffix = Path(self.output).suffix.lower() if is_pytorch_file(self.output) else ".onnx"
        return CandidateFolder(self.keep_candidates, suffix)

    def require_free_of(self, inputs: Iterable[StrPath | None], options: _core.Options) -> None:
        """Refuse, before any work, what could not be written."""
        for path in filter(None, (self.output, self.save_original)):
            require_same_format(self.model, path, options.precision)
        models = [path for path in (self.output, self.rest, self.save_original) if path]
        reports = [self.json, self.html, *self._candidates.destinations()]
        require_writable([*models, *reports, *map(data_path, models)], inputs)

    def write(
        self,
        source: Source,
        optimized: Optimized,
        options: _core.Options,
        original: Built,
        upstream: Built | None,
    ) -> None:
        summary, result, candidates = optimized.summary, optimized.result, self._candidates
        if summary.stream and is_pytorch_file(self.output):
            require_writable([stream_metadata_path(self.output), self.json, self.html], [])
        options.progress(f"Writing {self.output}")
        with ExitStack() as drafts:  # each file takes its place only once all of them are written

            def draft(path: StrPath) -> Path:
                return drafts.enter_context(staged(path))

            def save_candidate(graph: _core.Graph, path: Path) -> None:
                source.build(graph, summary.moved_axes).write(draft(path), summary, options.soc)

            summary.notes.extend(optimized.built.write(draft(self.output), summary, options.soc))
            for extra, built in ((self.rest, upstream), (self.save_original, original)):
                if extra and built:
                    built.write(draft(extra), None, options.soc)
            candidates.write(result, summary, save_candidate)
            if self.json:
                draft(self.json).write_text(summary.to_json(), encoding="utf-8")
            if self.html:
                graphs = [source.graph, result.graph] if result.changed else [source.graph]
                named = zip(display_names([self.model, self.output]), graphs, strict=False)
                page = explain_subjects([Subject(n, source, g) for n, g in named], options)
                draft(self.html).write_text(page.to_html(), encoding="utf-8")
            candidates.remove_earlier()
        candidates.record()

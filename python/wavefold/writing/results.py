"""The files that `optimize` and `stream` write."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from wavefold import _core
from wavefold.formats import require_same_format
from wavefold.formats.onnx.write import data_path
from wavefold.formats.samples import file_of
from wavefold.formats.source import Built, Source
from wavefold.options import RewritingFile
from wavefold.planning.explanation import Subject, display_names, explain_subjects
from wavefold.planning.search import Optimized
from wavefold.support.files import StrPath, is_pytorch_file, require_writable, staged
from wavefold.writing.candidates import CandidateFolder, stream_metadata_path


class Destinations:
    """A command's output files. The constructor refuses unwritable paths before any work starts."""

    def __init__(self, given: RewritingFile, options: _core.Options) -> None:
        self._given, self._options = given, options
        suffix = Path(given.output).suffix.lower() if is_pytorch_file(given.output) else ".onnx"
        self._candidates = CandidateFolder(given.keep_candidates, suffix)
        for path in filter(None, (given.output, given.save_original)):
            require_same_format(given.model, path, options)
        self.require_free_of([given.model, *map(file_of, given.samples)])

    def require_free_of(self, inputs: Iterable[StrPath | None]) -> None:
        given = self._given
        models = [path for path in (given.output, given.rest, given.save_original) if path]
        reports = [given.json, given.html, *self._candidates.destinations()]
        require_writable([*models, *reports, *map(data_path, models)], inputs)

    def write(
        self, source: Source, optimized: Optimized, original: Built, upstream: Built | None
    ) -> None:
        given, options = self._given, self._options
        summary, result, candidates = optimized.summary, optimized.result, self._candidates
        if summary.stream and is_pytorch_file(given.output):
            require_writable([stream_metadata_path(given.output), given.json, given.html], [])
        options.progress(f"Writing {given.output}")
        with ExitStack() as drafts:  # each file takes its place only once all of them are written

            def draft(path: StrPath) -> Path:
                return drafts.enter_context(staged(path))

            def save_candidate(graph: _core.Graph, path: Path) -> None:
                source.build(graph, summary.moved_axes).write(draft(path), summary, options.soc)

            summary.notes.extend(optimized.built.write(draft(given.output), summary, options.soc))
            for extra, built in ((given.rest, upstream), (given.save_original, original)):
                if extra and built:
                    built.write(draft(extra), None, options.soc)
            candidates.write(result, summary, save_candidate)
            if given.json:
                draft(given.json).write_text(summary.to_json(), encoding="utf-8")
            if given.html:
                graphs = [source.graph, result.graph] if result.changed else [source.graph]
                named = zip(display_names([given.model, given.output]), graphs, strict=False)
                page = explain_subjects([Subject(n, source, g) for n, g in named], options)
                draft(given.html).write_text(page.to_html(), encoding="utf-8")
            candidates.remove_earlier()
        candidates.record()

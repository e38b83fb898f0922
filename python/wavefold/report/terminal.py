"""The report as plain text, 100 columns wide."""

import io
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from wavefold.records.explanation import Explanation, Finding, Layer, ModelReport
from wavefold.report import wording
from wavefold.report.quantization_text import LOSSES_HEADINGS, LOSSES_LEAD, loss_rows
from wavefold.support.text import counted, printable, short_name

_WIDTH = 100
_MOST_LINES = 15
_MOST_CUTS = 8
_MOST_FINDINGS_OF_TWO = 3
_LETTERS = "AB"

_Parts = Iterator[RenderableType]


def _text(words: str) -> Text:
    """Wrap words as plain Text, so that Rich never reads a layer's name as markup."""
    return Text(printable(words), overflow="fold")


def _tail(name: str, width: int) -> str:
    """Names differ at their ends, so shorten the start."""
    name = printable(name)
    if cell_len(name) <= width:
        return name
    name = name[-width:]
    while cell_len(name) > width - 3:
        name = name[1:]
    return f"...{name}"


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]], gap: int = 2) -> Table:
    """A header that starts with ">" aligns its column to the right."""
    table = Table(box=None, padding=(0, gap, 0, 0), pad_edge=False, show_header=any(headers))
    for header in headers:
        right = header.startswith(">")
        table.add_column(
            _text(header.removeprefix(">")), justify="right" if right else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(_text, row))
    return table


def _entry(title: str, lines: dict[str, str]) -> _Parts:
    yield _text(title)
    rows = [[label, text] for label, text in lines.items() if text]
    table = _table(["", ""], rows)
    table.columns[0].no_wrap = True
    yield Padding(table, (0, 0, 1, 3))


def _findings(title: str, findings: Sequence[Finding]) -> _Parts:
    yield _text(title)
    if not findings:
        yield _text("None of the known causes of slowness stands out.")
        yield ""
    for rank, finding in enumerate(findings, 1):
        lines = {
            "Layers": wording.first_names(finding.layers),
            "Evidence": finding.evidence,
            "Cause": finding.cause,
            "optimize": finding.remedy,
        }
        yield from _entry(f"{rank}. {finding.title}", lines)


def _differences(explanation: Explanation) -> _Parts:
    for letter, model in zip(_LETTERS, explanation.models, strict=True):
        yield _text(f"{letter} is {model.name}")
    yield "\nDIFFERENCES"
    if not explanation.differences:
        yield "No difference in how their layers are divided accounts for a gap.\n"
    for rank, difference in enumerate(explanation.differences, 1):
        lines = {
            "Layers": wording.first_names(difference.layers),
            "A": difference.first,
            "B": difference.second,
            "Cause": difference.cause,
        }
        yield from _entry(f"{rank}. {wording.difference_title(difference)}", lines)
    for letter, model in zip(_LETTERS, explanation.models, strict=True):
        yield from _findings(f"FINDINGS IN {letter}", model.findings[:_MOST_FINDINGS_OF_TWO])


def _summary(explanation: Explanation) -> _Parts:
    yield "SUMMARY"
    models = explanation.models
    headers = ["", ">A", ">B"] if len(models) == 2 else ["", ""]
    yield _table(headers, [[label, *row] for label, row in wording.facts(explanation).items()])
    for letter, model in zip(_LETTERS, models, strict=False):
        side = f" in {letter}" if len(models) == 2 else ""
        if model.cpu_ops:
            rows = [[short_name(op.layer), op.op, op.reason] for op in model.cpu_ops[:_MOST_LINES]]
            yield ""
            yield _table([f"On the CPU{side}", "Op", "Reason"], rows)
        if len(model.cpu_ops) > _MOST_LINES:
            yield f"and {len(model.cpu_ops) - _MOST_LINES:,} more (see --json)"
    yield ""


def _figures(model: ModelReport, ops: int, dram_bytes: int, cost_share: float) -> list[str]:
    counts = ["", ""] if model.not_compiled_because else [f"{ops:,}", wording.size(dram_bytes)]
    return [*counts, wording.percent(cost_share)]


def _sums(model: ModelReport, layers: Sequence[Layer | None]) -> list[str]:
    present = [layer for layer in layers if layer]
    return _figures(
        model,
        sum(layer.ops for layer in present),
        sum(layer.dram_bytes for layer in present),
        sum(layer.modelled_cost_share for layer in present),
    )


def _stages(model: ModelReport) -> _Parts:
    if len(model.stages) > 1:
        rows = [
            [wording.stage_name(s), *_figures(model, s.ops, s.dram_bytes, s.modelled_cost_share)]
            for s in model.stages
        ]
        yield _table(["STAGES", ">Ops", ">DRAM", ">Cost"], rows)
        yield ""


def _in_full(layer: Layer | None) -> list[str]:
    if layer is None:
        return [""] * 5
    main = layer.pieces[0] if layer.pieces else None
    return [
        wording.shape(layer.shape),
        wording.pieces(layer),
        "".join(axis[0].upper() for axis in main.split_along) if main else "",
        (main.unit or "") if main else "",
        wording.percent(layer.tile_fill),
    ]


def _in_brief(layer: Layer | None) -> list[str]:
    if layer is None:
        return ["", ""]
    layout = layer.layout.removesuffix(" with halos") or wording.pieces(layer)
    return [layout, wording.percent(layer.tile_fill)]


def _layers(explanation: Explanation) -> _Parts:
    models = explanation.models
    rows = wording.side_by_side(explanation)
    alone = len(models) == 1
    if alone:
        headers = ["Shape", "Pieces, HxWxC", "Cut", "Unit", ">Fill", ">Ops", ">DRAM", ">Cost"]
    else:
        headers = [name for side in _LETTERS for name in (side, ">Fill", ">Ops", ">Cost")]

    def line(name: str, group: Sequence[Sequence[Layer | None]], *, single: bool) -> list[str]:
        parts = [name]
        for side, model in enumerate(models):
            layers = [row[side] for row in group]
            shown = layers[0] if single else None
            ops, dram, cost = _sums(model, layers)
            parts += (
                [*_in_full(shown), ops, dram, cost] if alone else [*_in_brief(shown), ops, cost]
            )
        return parts

    def first(row: Sequence[Layer | None]) -> Layer:
        return next(filter(None, row))

    own = [row for row in rows if first(row).op]
    own.sort(key=lambda row: -max(layer.modelled_cost_share for layer in row if layer))
    lines = [line(first(row).name, [row], single=True) for row in own[:_MOST_LINES]]
    if rest := own[_MOST_LINES:]:
        lines.append(line(f"({counted(len(rest), 'other layer')})", rest, single=False))
    lines += [line(first(row).name, [row], single=False) for row in rows if not first(row).op]
    lines.append(line("Total", rows, single=False))

    columns = zip(headers, *(each[1:] for each in lines), strict=True)
    room = _WIDTH - sum(1 + max(len(cell.lstrip(">")) for cell in column) for column in columns)
    lines = [[_tail(name, max(room, 12)), *others] for name, *others in lines]
    yield _table(["LAYERS", *headers], lines, gap=1)
    yield ""
    if alone:
        yield "Cut: along the batch, height, width or channels. Fill: how full its tiles are."
    yield wording.COST_SHARE_NOTE


def _profile(model: ModelReport) -> _Parts:
    if model.profile is None:
        return
    rows = [[_tail(name, 50), *figures] for name, *figures in wording.profile_rows(model)]
    yield _text(wording.profile_lead(model.profile))
    title = wording.profile_title(model.profile).upper()
    yield _table([title, *(f">{each}" for each in wording.PROFILE_HEADINGS)], rows[:_MOST_LINES])
    if rest := model.profile.layers[_MOST_LINES:]:
        share = wording.percent(sum(layer.share for layer in rest))
        yield f"and {len(rest):,} more, with {share} (see --json)"
    yield ""


def _losses(model: ModelReport) -> _Parts:
    if not model.quantized_layers:
        return
    rows = [[_tail(name, 70), *rest] for name, *rest in loss_rows(model.quantized_layers)]
    headings = ["LOST BY QUANTIZING", *(f">{each}" for each in LOSSES_HEADINGS)]
    yield _table(headings, rows[:_MOST_LINES])
    if rest := rows[_MOST_LINES:]:
        yield f"and {len(rest):,} more, which lose less (see --json)"
    yield _text(LOSSES_LEAD)
    yield ""


def _cuts(model: ModelReport) -> _Parts:
    rows = [
        [
            _tail(cut.first_layer, 32),
            _tail(cut.last_layer, 32),
            str(cut.convs),
            wording.shape(cut.shape),
            wording.mmacs(cut.macs),
        ]
        for cut in model.cuts[:_MOST_CUTS]
    ]
    yield _table(["REGIONS: from", "to", ">Convs", "Window", ">MACs"], rows)
    if len(model.cuts) > _MOST_CUTS:
        yield f"and {counted(len(model.cuts) - _MOST_CUTS, 'smaller region')} (see --json)"
    yield "\nThis optimizes the largest region. `wavefold explain` takes the same options.\n"


def _parts(explanation: Explanation) -> _Parts:
    yield _text(wording.headline(explanation) + ".")
    yield from map(_text, wording.lead(explanation))
    yield ""
    model = explanation.models[0]
    if model.cuts:
        yield from _cuts(model)
        return
    if len(explanation.models) == 2:
        yield from _differences(explanation)
        yield from _summary(explanation)
    else:
        yield from _profile(model)
        yield from _findings("FINDINGS", model.findings)
        yield from _summary(explanation)
        yield from _stages(model)
    yield from _losses(explanation.models[-1])
    yield from _layers(explanation)
    yield _text(" ".join(wording.caveats(explanation)))


def render(explanation: Explanation) -> str:
    page = io.StringIO()
    console = Console(
        file=page,
        width=_WIDTH,
        color_system=None,
        force_terminal=False,
        force_jupyter=False,
        legacy_windows=False,
        markup=False,
        emoji=False,
    )
    for part in _parts(explanation):
        console.print(part)
    lines = [line.rstrip() for line in page.getvalue().splitlines()]
    if cuts := explanation.models[0].cuts:  # the command is never wrapped, so that it can be pasted
        lines.append(wording.shell_command([printable(word) for word in cuts[0].command]))
    return "\n".join(lines)

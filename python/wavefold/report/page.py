"""The report as one HTML page."""

from dataclasses import asdict
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from wavefold.records.explanation import Explanation, Layer, comparable_times
from wavefold.report import quantization_text, wording
from wavefold.support.text import printable


def _as_text(value: object) -> object:
    """Escape the control characters in a string, so that they are visible on the page."""
    return printable(value) if type(value) is str else value


def _for_script(layer: Layer | None) -> dict[str, Any] | None:
    if layer is None:
        return None
    return {
        "name": printable(layer.name),
        "shape": layer.shape,
        "form": layer.form,
        "layout": printable(wording.layout(layer)),
        "fill": wording.percent(layer.tile_fill),
        "pieces": asdict(layer.pieces[0]) if layer.pieces else None,
    }


def _first_shown(explanation: Explanation, rows: list[list[Layer | None]]) -> int:
    """The row of the heaviest layer in the leading difference or finding that has tiles to show."""
    drawable = {
        row[0].name: at
        for at, row in enumerate(rows)
        if row[0] and all(layer and layer.tile_fill for layer in row)
    }
    leads = [difference.layers for difference in explanation.differences]
    leads += [finding.layers for finding in explanation.models[0].findings]
    names = [name for layers in leads for name in layers] + list(drawable)
    return next((drawable[name] for name in names if name in drawable), 0)


def render(explanation: Explanation) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "page_files"),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    models = explanation.models
    rows = wording.side_by_side(explanation)
    times = comparable_times(models)
    tallest = max(
        time * max((layer.modelled_cost_share for layer in model.layers), default=0)
        for model, time in zip(models, times, strict=True)
    )
    return environment.get_template("page.html").render(
        explanation=explanation,
        models=models,
        rows=rows,
        row_of=[
            {layer.name: at for at, row in enumerate(rows) if (layer := row[side])}
            for side in range(len(models))
        ],
        bar_scales=[100 * time / (tallest or 1) for time in times],
        script_data={
            "first": _first_shown(explanation, rows),
            "rows": [[_for_script(layer) for layer in row] for row in rows],
        },
        wording=wording,
        quantization_text=quantization_text,
    )

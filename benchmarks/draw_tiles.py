"""Draws docs/images/tiles.png, the picture of the rewrite that the README opens with."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

TILE_ROWS, TILE_COLUMNS = 8, 4
SAMPLES = 48
SAMPLE, HALO, EMPTY = "#2f6db5", "#f3c577", "#eeeeee"


def _cell(axes: Axes, column: int, row: int, colour: str, sample: int | None = None) -> None:
    axes.add_patch(Rectangle((column, row), 1, 1, facecolor=colour, edgecolor="white"))
    if sample is not None:
        ink = "white" if colour == SAMPLE else "black"
        axes.text(column + 0.5, row + 0.55, str(sample), ha="center", va="center", size=7, c=ink)


def _tiles(axes: Axes, columns: int, title: str) -> None:
    for column in range(0, columns, TILE_COLUMNS):
        axes.add_patch(Rectangle((column, 0), TILE_COLUMNS, TILE_ROWS, fill=False))
    axes.set(xlim=(-0.1, SAMPLES + 0.1), ylim=(TILE_ROWS + 0.1, -0.1), aspect="equal")
    axes.set_title(title, loc="left", size=11)
    axes.axis("off")


def main() -> None:
    figure = Figure(figsize=(9, 3.9), layout="constrained")
    given, folded = figure.subplots(2)
    for column in range(SAMPLES):
        _cell(given, column, 0, SAMPLE, column)
        for row in range(1, TILE_ROWS):
            _cell(given, column, row, EMPTY)
    _tiles(given, SAMPLES, "One row: 48 samples take 12 tiles, each seven eighths empty")

    width = SAMPLES // TILE_ROWS
    for row in range(TILE_ROWS):
        for column in range(width + 2):
            sample = row * width + column - 1
            colour = SAMPLE if 0 < column <= width else HALO
            _cell(folded, column, row, colour, sample if 0 <= sample < SAMPLES else None)
    _tiles(folded, width + 2, "Folded into 8 rows: 2 tiles, and the same result")
    legend = [
        (SAMPLE, "a sample"),
        (HALO, "halo: a copy of the neighbour that a kernel of 3 reads, or its padding"),
        (EMPTY, "wasted"),
    ]
    for index, (colour, meaning) in enumerate(legend):
        _cell(folded, width + 5, 1 + 2 * index, colour)
        folded.text(width + 6.6, 1.55 + 2 * index, meaning, va="center", size=10)
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "tiles.png", dpi=110)


if __name__ == "__main__":
    main()

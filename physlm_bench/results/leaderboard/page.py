"""What the leaderboard's page adds to the tables: gaps against model size, and every pair's differences."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import log10
from string import ascii_uppercase

from physlm_bench.results.comparison import paired_changes
from physlm_bench.results.evidence import FEWEST_ITEMS
from physlm_bench.results.formats import render, short
from physlm_bench.results.leaderboard import tables
from physlm_bench.results.leaderboard.boards import Board, Row
from physlm_bench.results.published import load_published
from physlm_bench.results.statistics import Estimate

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 256, 8, 148
"""A plot's frame, in an SVG of 270 by 170."""
_MARGIN = 0.2
"""Beyond the smallest and the largest model, in powers of ten."""
_LETTER_WIDTH, _LETTER_HEIGHT, _RADIUS = 9, 15, 5

Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class _Point:
    row: int
    x: int
    y: int
    low: int
    high: int
    established: bool
    text: str


@dataclass(frozen=True)
class _Plot:
    kind: str
    asked: str
    points: list[_Point]
    labels: list[tuple[int, float, float]]
    """A row, and the middle of its letter."""


@dataclass(frozen=True)
class _Axes:
    """All plots of a board share them. Loss runs downward, so that a gap never looks like a gain."""

    smallest: float
    largest: float
    least: float

    def x(self, size: float) -> int:
        start, end = log10(self.smallest) - _MARGIN, log10(self.largest) + _MARGIN
        return round(_LEFT + (_RIGHT - _LEFT) * (log10(size) - start) / (end - start))

    def y(self, loss: float) -> int:
        return round(_TOP + (_BOTTOM - _TOP) * (loss - self.least) / (1 - self.least))

    @property
    def ticks(self) -> list[float]:
        """Round sizes, as many as fit."""
        powers = range(int(log10(self.smallest)) - 1, int(log10(self.largest)) + 2)
        for steps, stride in (((1, 2, 5), 1), ((1, 3), 1), ((1,), 1), ((1,), 3)):
            sizes = [step * 10.0**power for power in powers[::stride] for step in steps]
            if len(inside := [size for size in sizes if _LEFT <= self.x(size) <= _RIGHT - 4]) <= 4:
                break
        return inside


def _letter(row: int) -> str:
    return ascii_uppercase[row % 26] + str(row // 26 or "")


def _labels(points: Sequence[_Point]) -> list[tuple[int, float, float]]:
    """Each letter takes a free place beside its point. In a crowd it goes without, and the tables tell."""
    taken: list[Box] = [(p.x, p.y, _RADIUS, _RADIUS) for p in points]
    labels = []
    for point in points:
        wide, tall = _LETTER_WIDTH * len(_letter(point.row)) / 2, _LETTER_HEIGHT / 2
        for side, rise in ((1, 0), (-1, 0), (1, -1), (-1, -1), (1, 1), (-1, 1)):
            x, y = point.x + side * (_RADIUS + 1 + wide), point.y + rise * tall
            inside = x - wide >= _LEFT and tall <= y <= _BOTTOM
            if inside and all(abs(x - a) >= wide + w or abs(y - b) >= tall + h for a, b, w, h in taken):
                taken.append((x, y, wide, tall))
                labels.append((point.row, x, y))
                break
    return labels


def _plots(board: Board) -> tuple[_Axes | None, list[_Plot]]:
    sizes = {at: row.parameters for at, row in enumerate(board.rows) if row.parameters}
    measured = {
        key: {at: gap for at, gap in enumerate(gaps) if at in sizes and not isinstance(gap, str)}
        for key, gaps in tables.gap_columns(board).items()
    }
    if not (lows := [gap.size.low for gaps in measured.values() for gap in gaps.values()]):
        return None, []
    axes, plots = _Axes(min(sizes.values()), max(sizes.values()), min(-0.1, *lows)), []
    for (kind, asked), gaps in measured.items():
        points = [
            _Point(
                at,
                axes.x(sizes[at]),
                axes.y(gap.size.value),
                axes.y(gap.size.low),
                axes.y(gap.size.high),
                gap.verdict != "unclear",
                tables.gap_cell(gap).text,
            )
            for at, gap in gaps.items()
        ]
        if points:
            plots.append(_Plot(kind, asked, points, _labels(points)))
    return axes, plots


def _tenths(*shares: float) -> list[int]:
    return [round(10 * round(100 * share, 1)) for share in shares]


def _change(found: Estimate | None) -> list[int]:
    """Empty for too few items. The last number is the sign of an interval that leaves out 0, before rounding."""
    if found is None or found.count < FEWEST_ITEMS:
        return []
    return [*_tenths(found.value, found.low, found.high), (found.low > 0) - (found.high < 0)]


def _overall_bounds(a: Row, b: Row) -> tuple[float, float] | None:
    first, second = a.readings, b.readings
    if not (first and second and (a.bounds or b.bounds) and a.run.samples.keys() == b.run.samples.keys()):
        return None
    return (
        second.worst.overall.value - first.best.overall.value,
        second.best.overall.value - first.worst.overall.value,
    )


def _pairs(board: Board) -> dict[str, object]:
    """For each two rows, the second minus the first, in tenths of a point: overall, and then by task."""
    changes, bounds = {}, {}
    for (i, a), (j, b) in combinations(enumerate(board.rows), 2):
        found = paired_changes(a.run, b.run)
        changes[f"{i},{j}"] = [
            _change(found.overall),
            *(_change(found.tasks[task].change) if task in found.tasks else 0 for task in board.tasks),
        ]
        if found.bounds:
            each = [_overall_bounds(a, b), *map(found.bounds.get, board.tasks)]
            bounds[f"{i},{j}"] = [_tenths(*ends) if ends else 0 for ends in each]
    return {"names": ["Overall", *map(short, board.tasks)], "changes": changes, "bounds": bounds}


def as_page(boards: Sequence[Board], stamp: str, method: str) -> bytes:
    return render(
        "leaderboard.html",
        boards=boards,
        stamp=stamp,
        method=method,
        published=load_published(),
        tables=tables,
        plots_of=_plots,
        pairs_of=lambda board: json.dumps(_pairs(board), separators=(",", ":")).replace("<", r"\u003c"),
        letter=_letter,
        frame=(_LEFT, _RIGHT, _BOTTOM),
        fewest=FEWEST_ITEMS,
    )

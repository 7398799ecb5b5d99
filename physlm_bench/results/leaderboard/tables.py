"""A board's figures as tables, with a row for each run. The page and the Markdown file show the same ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from physlm_bench.results.evidence import FEWEST_ITEMS
from physlm_bench.results.formats import percent, short, span
from physlm_bench.results.gaps import Gap
from physlm_bench.results.leaderboard.boards import Board, Row, bounds_of
from physlm_bench.results.leaderboard.overall import Readings
from physlm_bench.results.scores import Score, TaskScore

GAP_KINDS = {
    "CoT gap": "Points lost by answering at once, against stating the facts first, where the facts are known.",
    "Two-hop gap": "Points lost by joining two known facts at once, against stating the first.",
    "Reversal gap": "Points lost by asking for the same fact backward, against forward.",
}
_TOO_FEW = "too few items"
_UNCLAIMED = {"chance": "not above chance", "thin": _TOO_FEW}


@dataclass(frozen=True)
class Cell:
    figure: str = ""
    notes: tuple[str, ...] = ()
    value: float | None = None
    """What it is sorted by. None where nothing is claimed."""
    tone: Literal["", "clear", "lost"] = ""

    @property
    def text(self) -> str:
        notes = "; ".join(self.notes)
        return f"{self.figure} ({notes})" if self.figure and notes else self.figure or notes


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    columns: dict[str, list[Cell]]
    baselines: dict[str, float | None]


def size_words(parameters: float) -> str:
    rounded = float(f"{parameters:.3g}")
    units = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "K"))
    return next((f"{rounded / unit:g}{sign}" for unit, sign in units if rounded >= unit), f"{rounded:g}")


def bounds_words(bounds: tuple[float, float] | None) -> tuple[str, ...]:
    return (f"{percent(bounds[0])} to {percent(bounds[1])} with errors",) if bounds else ()


def overall_cell(found: Readings | None) -> Cell:
    if found is None:
        return Cell(notes=(_TOO_FEW,))
    total = found.usual.overall
    return Cell(percent(total.value), (span(total), *bounds_words(found.bounds)), total.value)


def accuracy_cell(score: Score | None) -> Cell:
    if score is None:
        return Cell(notes=("not run",))
    bounds = bounds_words(bounds_of(score))
    if score.interval is None:
        return Cell(notes=("only errors", *bounds))
    if score.answered < FEWEST_ITEMS:
        return Cell(percent(score.accuracy), (_TOO_FEW, *bounds))
    notes = ("\u2013".join(map(percent, score.interval)), *bounds)
    return Cell(
        percent(score.accuracy),
        notes,
        score.accuracy,
        "clear" if score.interval[0] > (score.baseline or 0) else "",
    )


def gaps_of(row: Row) -> dict[tuple[str, str], Gap | str]:
    """By kind and by what was asked, each gap of the run, or why it has none. They are never pooled."""
    found: dict[tuple[str, str], Gap | str] = {}
    for one, finding in row.diagnosis.operations:
        if "cot" in one.tasks:
            key = (
                ("Two-hop gap", finding.scope) if one.task.stage == "composed" else ("CoT gap", finding.title)
            )
            found[key] = "too few facts known" if one.cause == "unknown" else one.cot_gap or _TOO_FEW
    found |= {("Reversal gap", finding.scope): one.gap for one, finding in row.diagnosis.reversals}
    return {
        key: gap
        if isinstance(gap, str) or gap.estimate
        else _UNCLAIMED.get(gap.verdict, f"not measured, as {gap.spoiled}")
        for key, gap in found.items()
    }


def gap_columns(board: Board) -> dict[tuple[str, str], list[Gap | str]]:
    gaps = [gaps_of(row) for row in board.rows]
    keys = dict.fromkeys(key for kind in GAP_KINDS for own in gaps for key in own if key[0] == kind)
    return {key: [own.get(key, "not run") for own in gaps] for key in keys}


def gap_cell(gap: Gap | str) -> Cell:
    if isinstance(gap, str):
        return Cell(notes=(gap,))
    return Cell(
        percent(gap.size.value), (span(gap.size),), gap.size.value, "lost" if gap.verdict == "shown" else ""
    )


def gap_tables(board: Board) -> Iterator[Table]:
    every = gap_columns(board)
    for kind, note in GAP_KINDS.items():
        if columns := {asked: [*map(gap_cell, gaps)] for (own, asked), gaps in every.items() if own == kind}:
            yield Table(f"{kind}, points lost", note, columns, {})


def _accuracies(board: Board, title: str, part: Callable[[Row, str], Score | None]) -> Table:
    scores = {short(task): [part(row, task) for row in board.rows] for task in board.tasks}
    asked = {name: column for name, column in scores.items() if any(column)}
    return Table(
        title,
        "",
        {name: [*map(accuracy_cell, column)] for name, column in asked.items()},
        {name: next(filter(None, column)).baseline for name, column in asked.items()},
    )


def domains_of(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(domain for row in rows for domain in row.domains))


def score_tables(board: Board) -> Iterator[Table]:
    yield _accuracies(board, "Accuracy by task, %", Row.score)
    if domains := domains_of(board.rows):
        columns = {
            name: [
                overall_cell(row.domains[name]) if name in row.domains else accuracy_cell(None)
                for row in board.rows
            ]
            for name in domains
        }
        note = "Domains are asked in different tasks, so compare models within a domain."
        yield Table("Overall score by domain", note, columns, {})
    scores = {short(task): [row.score(task) for row in board.rows] for task in board.tasks}
    if ranked := {n: own for n, own in scores.items() if any(s and s.probability is not None for s in own)}:
        columns = {name: [*map(_probability_cell, own)] for name, own in ranked.items()}
        note = "The mean share of the candidates' probability that went to the right one."
        yield Table("Probability of the right answer, %", note, columns, {})


def _probability_cell(score: Score | None) -> Cell:
    if score is None or score.probability is None:
        return Cell(notes=("not recorded" if score else "not run",))
    if score.answered < FEWEST_ITEMS:
        return Cell(percent(score.probability), (_TOO_FEW,))
    return Cell(percent(score.probability), value=score.probability)


def domain_tables(board: Board) -> list[Table]:
    def table(domain: str) -> Table:
        title = f"Accuracy on {domain}, %"
        return _accuracies(
            board, title, lambda row, task: (row.score(task) or TaskScore()).domains.get(domain)
        )

    return [*map(table, domains_of(board.rows))]

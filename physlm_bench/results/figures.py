"""The report's plots as SVG, and its tables as CSV and LaTeX."""

import csv
import hashlib
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from physlm_bench.errors import InputError
from physlm_bench.results.browser import Browser
from physlm_bench.results.charts import Chart
from physlm_bench.results.evidence import FEWEST_ITEMS
from physlm_bench.results.formats import csv_cell, latex, one_line, render, slug
from physlm_bench.results.published import load_published
from physlm_bench.results.tables import Cell, Row, Table
from physlm_bench.storage import holds_something

_STAMP = "Written by physlm report, which may replace this file."
_WIDTHS = {0.36: " .,:;'|!ijlI", 0.48: "()-frt", 1.0: "mwMW%@"}
"""In ems, after DejaVu Sans, which is among the widest fonts that a viewer may choose."""


def _width(text: str) -> float:
    usual = (1.0 if sign >= "\u0400" else 0.78 if sign.isupper() else 0.64 for sign in text)
    return sum(
        next((width for width, signs in _WIDTHS.items() if sign in signs), other)
        for sign, other in zip(text, usual, strict=True)
    )


def _wrap(text: str, ems: float) -> list[str]:
    """SVG breaks no line by itself."""
    lines = [""]
    for word in re.findall(r"\S+\s*", one_line(text)):
        for piece in word if _width(word.rstrip()) > ems else [word]:
            if _width((lines[-1] + piece).rstrip()) > ems:
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines if line.strip()]


def as_svg(chart: Chart, *, model: str = "", browser: Browser | None = None) -> bytes:
    """A file names its model, and the page's copy links to its items."""
    return render(
        "plot.svg",
        chart=chart,
        model=model,
        view=browser.view_of if browser else lambda samples, name: None,
        wrap=_wrap,
        published=load_published(),
        fewest=FEWEST_ITEMS,
        stamp=_STAMP,
    )


def _record(row: Row) -> Iterator[tuple[str, str | float | None]]:
    for head, cell in row.cells.items():
        for name, value in cell.values.items():
            yield slug(head, "_") + name if name[:1] in ("", "_") else name, value
    if row.finding:
        yield from (("verdict", row.finding.verdict), ("sentence", row.finding.sentence))
    if row.remarks:
        yield "remarks", " ".join(remark.text for remark in row.remarks)


def as_csv(table: Table, model: str) -> str:
    """Accuracies and gaps are shares of 1, as in the leaderboard's CSV."""
    records = [{"model": model, **dict(_record(row))} for row in table.every_row]
    text = io.StringIO()
    writer = csv.DictWriter(text, dict.fromkeys(key for one in records for key in one), lineterminator="\n")
    writer.writeheader()
    writer.writerows(
        {k: csv_cell(v) if isinstance(v, str) else v and round(v, 5) + 0 for k, v in one.items()}
        for one in records
    )
    return text.getvalue()


def as_latex(table: Table, model: str) -> str:
    """Without the rows of single questions, which would not fit on a page."""

    def words(text: str) -> str:
        return latex(re.sub("[“”]", '"', text))

    def cell(one: Cell) -> str:
        interval = one.detail.partition(";")[0]
        return words(f"{one.text} ({interval})" if interval else one.text).replace("-{}", "$-$")

    heads, judged = table.heads, any(row.finding for row in table.rows)
    rows = [
        [words(row.cells[heads[0]].text), *(cell(row.cells.get(head, Cell())) for head in heads[1:])]
        + ([words(row.finding.label)] if row.finding else [])
        for row in table.rows
    ]
    lines = [
        f"% {_STAMP}",
        r"% Needs \usepackage{booktabs,graphicx}.",
        *(
            r"\begin{table*}",
            r"\centering",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        ),
        rf"\begin{{tabular}}{{l{'r' * (len(heads) - 1)}{'l' * judged}}}",
        *(r"\toprule", " & ".join([*map(words, heads), *["Verdict"] * judged]) + r" \\", r"\midrule"),
        *(" & ".join(cells) + r" \\" for cells in rows),
        *(r"\bottomrule", r"\end{tabular}}"),
        rf"\caption{{{words(f'{table.title} of {model} on physlm-bench. {table.caption}')}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _checksum(content: bytes) -> str:
    return f"% The CSV file beside this one has the SHA-256 {hashlib.sha256(content).hexdigest()}"


def figure_files(model: str, charts: Sequence[Chart], tables: Sequence[Table]) -> dict[str, bytes]:
    """By name."""
    files = {f"{slug(chart.title)}.svg": as_svg(chart, model=model) for chart in charts}
    for table in tables:
        content = files[f"{slug(table.title)}.csv"] = as_csv(table, model).encode(errors="replace")
        files[f"{slug(table.title)}.tex"] = (as_latex(table, model) + _checksum(content) + "\n").encode()
    return files


def _is_figure(path: Path) -> bool:
    if not path.is_file():
        return False
    content = path.read_bytes()
    if path.suffix == ".csv":  # it has no comments, so its LaTeX twin vouches for it
        twin = path.with_suffix(".tex")
        return twin.is_file() and _checksum(content).encode() in twin.read_bytes()
    return _STAMP.encode() in content


def placed(files: Mapping[str, bytes], folder: Path) -> dict[Path, bytes]:
    """Earlier figures may be replaced, but no other file."""
    paths = {folder / name: content for name, content in files.items()}
    for path in paths:
        if holds_something(path) and not _is_figure(path):
            raise InputError(
                f"{path} is not a figure of a report and would be lost; choose another --figures"
            )
    return paths

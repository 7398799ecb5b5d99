"""Scores against training steps."""

import csv
from collections.abc import Mapping
from pathlib import Path

from physlm_bench.results.evidence import FEWEST_ITEMS
from physlm_bench.results.formats import render
from physlm_bench.results.run import Summary
from physlm_bench.results.scores import TaskScore


def write_curve(name: str, summaries: Mapping[int, Summary], folder: Path) -> None:
    """`curve.csv` and `curve.html`, from the summary at each step."""
    tasks: dict[str, dict[int, TaskScore]] = {}
    for step, summary in sorted(summaries.items()):
        for task, score in summary.tasks.items():
            if score.interval:
                tasks.setdefault(task, {})[step] = score
    with (folder / "curve.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("task", "step", "accuracy", "low", "high", "baseline", "errors"))
        writer.writerows(
            (task, step, score.accuracy, *(score.interval or ()), score.baseline, score.outcomes["error"])
            for task, scores in tasks.items()
            for step, score in scores.items()
        )
    page = render("curve.html", name=name, tasks=tasks, last=max(1, *summaries), fewest=FEWEST_ITEMS)
    (folder / "curve.html").write_bytes(page)

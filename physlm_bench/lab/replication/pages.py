"""What replications found, and the tables, plots and capacity board that are made from it.

python -m physlm_bench.lab.replication.pages docs/replications leaderboards/capacity.md

That builds the published pages and the board again from `results.jsonl`, which has one `results.json` on each line.
"""

import json
import shlex
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from physlm_bench.lab import plots
from physlm_bench.lab.measures.capacity import Capacity
from physlm_bench.results.formats import markdown, markdown_table
from physlm_bench.storage import replacing

FORMAT = 1

_PERCENT_NOTE = (
    "An arm is one variant of the experiment. Figures are percentages of right answers, about people whom no "
    "training question named unless the measure says otherwise. The baseline is the score of the best constant "
    "answer. The paper's figures are for its far larger scale."
)
_CAPACITY_NOTE = (
    "An arm is one variant of the experiment. Bits are the knowledge that the model holds, and value bits leave out "
    "the names. The share is the part of the data's bits that it holds. The paper's figures are bits a parameter."
)
_BOARD = """# Capacity board

This board lists how many bits of knowledge the lab's models hold for each parameter, by
[this measure](../docs/capacity.md). The paper reports 1 bit after 100 exposures and 2 bits after 1,000, for models of a
million parameters or more. An exposure is one reading of each person's facts.

Compare models only on the same data. The share is the part of the data's bits that a model holds. Where it is near 100,
the data limits the model, not its size. Each seed is a new world and model.
The columns that name no seed are means over the seeds.

The rows come from the [replications](../docs/replications/README.md), whose `results.jsonl` has the settings.
`make leaderboards` builds the tables."""


class Value(BaseModel, frozen=True):
    """A percentage, or bits per parameter."""

    value: float
    interval: tuple[float, float] | None = None
    baseline: float | None = None
    capacity: Capacity | None = None


class Trained(BaseModel, frozen=True):
    """What came of the settings that were left open."""

    device: str
    layers: int | None = None
    width: int | None = None
    heads: int | None = None
    mlp: float = 1

    def __str__(self) -> str:
        sizes = {"layers": self.layers, "width": self.width, "heads": self.heads}
        words = [f"{name} {size}" for name, size in sizes.items() if size]
        return ", ".join(words + [f"MLPs {self.mlp:g} times as wide"] * (self.mlp != 1)) or "its own size"


class TrialResult(BaseModel, frozen=True):
    arm: str
    swept: str
    settings: dict[str, dict[str, Any]]
    values: dict[str, Value]
    published: dict[str, float | str]
    not_run: str | None = None
    versions: dict[str, int] | None = None
    trained: Trained | None = None

    @property
    def label(self) -> str:
        return f"{self.arm}, {self.swept}" if self.swept else self.arm

    @property
    def capacity(self) -> Capacity | None:
        return next((value.capacity for value in self.values.values() if value.capacity), None)


class Replication(BaseModel, frozen=True):
    """The content of `results.json`: one recipe, run with one seed."""

    format: int = FORMAT
    title: str
    takeaways: list[int]
    claim: str
    command: str
    device: str
    measures: list[str]
    rows: list[TrialResult]

    @property
    def seed(self) -> int:
        return int(self.rows[0].settings["train"]["seed"])


Seeds = Sequence[Replication]
"""One recipe, run with one seed or several. A seed may have run only some of the arms."""


def _of_capacity(seeds: Seeds) -> bool:
    return any(row.capacity for one in seeds for row in one.rows)


def _trials(seeds: Seeds) -> list[tuple[TrialResult, dict[int, TrialResult]]]:
    """Each trial as it was first run, and its result for each seed."""
    found: dict[str, dict[int, TrialResult]] = defaultdict(dict)
    for one in seeds:
        for row in one.rows:
            found[row.label][one.seed] = row
    return [(next(iter(own.values())), own) for own in found.values()]


def _capacities(own: dict[int, TrialResult]) -> dict[int, Capacity]:
    return {seed: found for seed, row in own.items() if (found := row.capacity)}


def _values(own: dict[int, TrialResult], measure: str) -> dict[int, Value]:
    return {seed: row.values[measure] for seed, row in own.items() if measure in row.values}


def _mean(runs: Iterable[Capacity], name: str) -> float:
    return fmean(getattr(run, name) or 0 for run in runs)


def _share(runs: Iterable[Capacity]) -> str:
    return f"{100 * fmean(run.bits / run.max_bits for run in runs):.0f}"


def _ratios(found: dict[int, Capacity], seeds: Iterable[int]) -> list[str]:
    return [f"{found[seed].bits_per_parameter:.2f}" if seed in found else "" for seed in seeds]


def table(seeds: Seeds) -> tuple[list[str], list[list[str]]]:
    """The heads and the rows, with the seeds side by side."""
    numbers, rows = [one.seed for one in seeds], []
    if _of_capacity(seeds):
        for first, own in _trials(seeds):
            cells = [*[""] * 5, *["not run"] * len(seeds)]
            if found := _capacities(own):
                means = (
                    _mean(found.values(), name) for name in ("people", "parameters", "bits", "value_bits")
                )
                cells = [
                    *(f"{mean:,.0f}" for mean in means),
                    _share(found.values()),
                    *_ratios(found, numbers),
                ]
            rows.append([first.label, *cells, "; ".join(map(str, first.published.values()))])
        ours = [f"Bits a parameter, seed {seed}" for seed in numbers] if seeds[1:] else ["Bits a parameter"]
        return ["Arm", "People", "Parameters", "Bits", "Value bits", "Share %", *ours, "Paper"], rows
    for first, own in _trials(seeds):
        for measure in seeds[0].measures:
            values, absent = _values(own, measure), "not run" if first.not_run else ""
            if values or absent or measure in first.published:
                cells = [f"{values[seed].value:.1f}" if seed in values else absent for seed in numbers]
                chances = [value.baseline for value in values.values() if value.baseline is not None]
                baseline = f"{fmean(chances):.1f}" if chances else ""
                rows.append([first.label, measure, *cells, baseline, str(first.published.get(measure, ""))])
    ours = [f"Seed {seed}" for seed in numbers] if seeds[1:] else ["Ours"]
    return ["Arm", "Measure", *ours, "Baseline", "Paper"], rows


def notes(seeds: Seeds) -> Iterator[str]:
    yield _CAPACITY_NOTE if _of_capacity(seeds) else _PERCENT_NOTE
    if seeds[1:]:
        yield "Each seed is a new world and model. The plot, and our columns that name no seed, show the mean."
    yield from dict.fromkeys(
        f"{row.arm} was not run: {row.not_run}" for row, _ in _trials(seeds) if row.not_run
    )


def _plot(seeds: Seeds, path: Path) -> None:
    trials, title = _trials(seeds), seeds[0].title
    if _of_capacity(seeds):
        series: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for first, own in trials:
            if runs := _capacities(own).values():
                series[first.arm].append((round(_mean(runs, "parameters")), _mean(runs, "bits")))
        plots.scaling(series, title, path)
        return

    def cell(values: Collection[Value], published: float | str | None) -> plots.Cell:
        paper, ours = None if isinstance(published, str) else published, [one.value for one in values]
        if not ours:
            return None, None, paper
        return fmean(ours), (min(ours), max(ours)) if seeds[1:] else next(iter(values)).interval, paper

    columns = {
        name: [cell(_values(own, name).values(), first.published.get(name)) for first, own in trials]
        for name in seeds[0].measures
    }
    plots.bars([first.label for first, _ in trials], columns, len(seeds), title, path)


def as_markdown(seeds: Seeds, plot: str = "plot.png") -> str:
    first = seeds[0]
    numbers = ", ".join(map(str, first.takeaways))
    source = f" (takeaway{'s' * (len(first.takeaways) > 1)} {numbers})" if numbers else ""
    blocks = [
        f"# {markdown(first.title)}",
        markdown(f"This is the paper's finding{source}. {first.claim}"),
        "\n".join(f"    {one.command}" for one in seeds),
        markdown(
            f"The models were trained on this device: {', '.join(dict.fromkeys(one.device for one in seeds))}."
        ),
        *map(markdown, notes(seeds)),
        markdown_table(*table(seeds)),
        f"![The table as a plot]({plot})",
    ]
    return "\n\n".join(blocks) + "\n"


def as_lines(results: Iterable[Replication]) -> str:
    return "".join(one.model_dump_json(exclude_none=True) + "\n" for one in results)


def write_replication(seeds: Seeds, folder: Path) -> None:
    file = folder / ("results.jsonl" if seeds[1:] else "results.json")
    with replacing(folder / "plot.png", folder / "README.md", file) as (plot, page, data):
        _plot(seeds, plot)
        page.write_text(as_markdown(seeds), encoding="utf-8")
        data.write_text(as_lines(seeds), encoding="utf-8")


def _data(row: TrialResult) -> str:
    world, train = row.settings["world"], row.settings["train"]
    text = f"bioD {world['biod']}" if "biod" in world else "bioR" if "writer" in world else train["style"]
    parts = [f"{world['people']:,} people", text]
    if train.get("junk"):
        parts.append("repetitive junk" if "junk_people" in train else "junk")
    return ", ".join(parts + ["marker"] * bool(train.get("marker")))


def _model(row: TrialResult) -> str:
    train = row.settings["train"] | (row.trained.model_dump() if row.trained else {})
    parts = [train.get("architecture", "gpt2"), f"{train['layers']} x {train['width']}"]
    if "experts" in train:
        parts.append(f"{train['experts']} experts")
    if train.get("optimizer") == "adamw":
        parts.append("AdamW")
    if quantised := row.settings.get("quantise"):
        parts.append(f"int{quantised['bits']}" + " by GPTQ" * (quantised.get("method") == "gptq"))
    return ", ".join(parts)


def capacity_board(results: Iterable[Replication]) -> str:
    """Every capacity that was measured. Recipes share models, and each counts once."""
    rows: dict[str, TrialResult] = {}
    runs: dict[str, dict[int, Capacity]] = defaultdict(dict)
    for row in (row for one in results for row in one.rows):
        if found := row.capacity:
            key = json.dumps(
                {stage: own | {"seed": None} for stage, own in row.settings.items()}, sort_keys=True
            )
            rows[key], runs[key][row.settings["train"]["seed"]] = row, found
    seeds = sorted({seed for own in runs.values() for seed in own})
    tables = defaultdict(list)
    for key in sorted(rows, key=lambda key: -_mean(runs[key].values(), "bits_per_parameter")):
        row, own = rows[key], runs[key].values()
        means = f"{_mean(own, 'parameters'):,.0f}", _share(own), f"{_mean(own, 'bits_per_parameter'):.2f}"
        tables[row.settings["train"]["exposures"]].append(
            [_model(row), _data(row), *means, *_ratios(runs[key], seeds)]
        )
    heads = ["Model, layers x width", "Data", "Parameters", "Share %", "Bits a parameter"]
    heads += [f"Seed {seed}" for seed in seeds]
    blocks = [_BOARD]
    for exposures, cells in sorted(tables.items()):
        blocks += [f"## {exposures:,} exposures", markdown_table(heads, cells)]
    return "\n\n".join(blocks) + "\n"


def read_results(file: Path) -> list[Replication]:
    return [*map(Replication.model_validate_json, file.read_bytes().splitlines())]


def by_recipe(results: Iterable[Replication]) -> dict[str, list[Replication]]:
    recipes = defaultdict(list)
    for one in sorted(results, key=lambda one: one.seed):
        recipes[shlex.split(one.command)[2]].append(one)
    return recipes


def publish(folder: Path, board: Path) -> None:
    results = read_results(folder / "results.jsonl")
    for name, seeds in by_recipe(results).items():
        _plot(seeds, folder / f"{name}.png")
        (folder / f"{name}.md").write_bytes(as_markdown(seeds, f"{name}.png").encode())
    board.write_bytes(capacity_board(results).encode())


if __name__ == "__main__":
    publish(*map(Path, sys.argv[1:]))

"""What each plot of the report shows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal

from physlm_bench.core import registry
from physlm_bench.core.item import Manner, Sample
from physlm_bench.core.task import Task
from physlm_bench.results.diagnosis import Diagnosis
from physlm_bench.results.evidence import Measure, extracted, measure, measure_chosen, place, tasks_at
from physlm_bench.results.formats import MANNERS, capital, percent, question_words, span, task_title
from physlm_bench.results.gaps import Pairs, Reversed, paired
from physlm_bench.results.operations import Operation
from physlm_bench.results.published import load_published
from physlm_bench.results.run import Run
from physlm_bench.results.scores import by_question

Tone = Manner | Literal["inverse"]
Known = Mapping[str, Sequence[Sample]]
"""By task, the samples whose facts the model knows."""


@dataclass(frozen=True)
class Bar:
    label: str
    samples: Sequence[Sample]
    measure: Measure | None
    tone: Tone = "direct"
    published: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Group:
    title: str
    bars: list[Bar]
    note: str = ""
    noted: Sequence[Sample] = ()
    """Those that the note counts."""


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    groups: list[Group]


def _bar(
    run: Run, label: str, samples: Sequence[Sample], tone: Tone = "direct", found: Measure | None = None
) -> Bar:
    """Published figures stand only beside one question about real people or texts."""
    questions = {(sample.task, sample.question) for sample in samples}
    published = {}
    if len(questions) == 1:
        task, question = questions.pop()
        if run.summary.fingerprint[task].facts in (None, *load_published().facts):
            published = load_published().beside(task, question)
    return Bar(label, samples, found or measure(run, samples), tone, published)


def _stages(run: Run, known: Known) -> Chart:
    def questions(stage: str) -> list[Bar]:
        groups = by_question(sample for task in tasks_at(stage) for sample in run.evidence(task))
        return [_bar(run, question_words(key), samples) for key, samples in groups.items()]

    def given_known(*stages: str) -> list[Bar]:
        return [
            Bar(task_title(task).lower(), known[task], measure_chosen(run, known[task]))
            for stage in stages
            for task in tasks_at(stage)
            if run.evidence(task) and extracted(run)
        ]

    return Chart(
        "From recognised to usable",
        "“Given known” counts only the items whose facts this same run recalled.",
        [
            Group("Recognised among options", questions("recognised")),
            Group("Recalled", questions("stored")),
            Group("Retrievable, given known", given_known("retrievable")),
            Group("Usable directly, given known", given_known("usable", "composed")),
        ],
    )


def operation_bars(run: Run, one: Operation, known: Known) -> dict[Manner, Bar]:
    """With the samples that the diagnosis measured."""
    places = {*map(place, known[one.task.name])}

    def kept(task: str) -> list[Sample]:
        asked = (sample for sample in run.evidence(task) if sample.question == one.question)
        return [sample for sample in asked if one.known is None or place(sample) in places]

    return {
        manner: _bar(run, MANNERS[manner], kept(task), manner, one.measures.get(manner))
        for manner, task in one.tasks.items()
        if one.question in run.summary.tasks[task].questions
    }


def _operation(run: Run, one: Operation, known: Known) -> Group:
    note = "all items, known or not" if one.known is None else "items whose facts are known"
    if one.cause == "unknown":
        note = "all items, as too few are known"
        one = replace(one, known=None, measures={})
    return Group(capital(question_words(one.question)), list(operation_bars(run, one, known).values()), note)


def _manners(run: Run, task: Task, operations: Sequence[Operation], known: Known) -> Chart:
    caption = "Direct answers at once, CoT states the facts first, and open book has them in the prompt."
    groups = [_operation(run, one, known) for one in operations if one.task.name == task.name]
    if not groups:
        family = (t for t in registry.tasks().values() if task.name in (t.name, t.variant_of))
        asked = {t.manner: found for t in family if (found := by_question(run.evidence(t.name)))}
        groups = [
            Group(
                capital(question_words(key)),
                [_bar(run, MANNERS[m], found[key], m) for m, found in asked.items() if key in found],
            )
            for key in dict.fromkeys(key for found in asked.values() for key in found)
            if asked.keys() != {"direct"}
        ]
    return Chart(f"{task_title(task.name)}, by question", caption, groups)


def _pairs(run: Run, one: Reversed) -> Pairs:
    """Empty where the sides ask different questions."""
    reversal = one.task.reverses
    assert reversal
    return [] if reversal.questions else paired(run.evidence(reversal.forward), run.evidence(one.task.name))


def _sides(run: Run, forward: Sequence[Sample], backward: Sequence[Sample]) -> list[Bar]:
    return [_bar(run, "forward", forward), _bar(run, "backward", backward, "inverse")]


def reversal_bars(run: Run, one: Reversed) -> list[Bar]:
    """With the samples that the diagnosis measured."""
    assert one.task.reverses
    if pairs := _pairs(run, one):
        return _sides(run, *zip(*pairs, strict=True))
    sides = [
        [s for s in run.evidence(task) if s.question == pattern or fnmatchcase(s.question, pattern)]
        for task, pattern in ((one.task.reverses.forward, one.forward), (one.task.name, one.backward))
    ]
    shared = {s.subjects for s in sides[0]} & {s.subjects for s in sides[1]}
    return _sides(run, *([s for s in side if s.subjects in shared] for side in sides))


def reversal_title(one: Reversed) -> str:
    assert one.task.reverses
    return capital(question_words(one.attribute) or one.task.reverses.title or one.task.reverses.scope)


def _directions(run: Run, reversals: Sequence[Reversed]) -> Iterator[Group]:
    for one in (one for one in reversals if not one.task.plot):
        title, size, bars = reversal_title(one), one.gap.estimate, reversal_bars(run, one)
        note = f"points lost backward: {percent(size.value)} ({span(size)})" if size else ""
        yield Group(title, bars, note, [sample for bar in bars for sample in bar.samples])
        pairs = _pairs(run, one)
        if len(questions := dict.fromkeys(forward.question for forward, _ in pairs)) > 1:
            for key in questions:
                sides = zip(*(pair for pair in pairs if pair[0].question == key), strict=True)
                yield Group(f"{title}: {question_words(key)}", _sides(run, *sides))


def _steps(run: Run, task: Task, title: str, caption: str) -> Chart:
    """A question's key is a series and a step, as in `author.tier1`. Series with too few items are pooled."""
    series: dict[str, dict[str, list[Sample]]] = {}
    for key, samples in by_question(run.evidence(task.name)).items():
        name, _, step = key.rpartition(".")
        heading = ": ".join(filter(None, (samples[0].domain, question_words(name)))) if name else ""
        series.setdefault(heading, {})[step] = samples

    def group(heading: str, steps: Mapping[str, Sequence[Sample]], note: str = "") -> Group:
        return Group(capital(heading), [_bar(run, question_words(s), steps[s]) for s in sorted(steps)], note)

    groups = [group(heading, steps) for heading, steps in series.items()]
    alike = len(series) > 1 and len({frozenset(steps) for steps in series.values()}) == 1
    if alike and any(bar.measure and bar.measure.thin for one in groups for bar in one.bars):
        pooled = {
            key: [s for steps in series.values() for s in steps[key]] for key in next(iter(series.values()))
        }
        names = dict.fromkeys(heading.partition(":")[0] for heading in series)
        groups = [group(" and ".join(names), pooled, "together, as each alone has too few items")]
    return Chart(title, caption, groups)


def _orders(run: Run) -> Chart:
    questions = by_question(s for task in run.samples for s in run.evidence(task) if s.kind == "pair")
    both: dict[frozenset[str], list[str]] = {}
    for key in questions:
        both.setdefault(frozenset(key.split("+")), []).append(key)
    groups = []
    for keys in both.values():
        bars = [
            _bar(
                run,
                f"{question_words(key.split('+')[0])} first",
                [s for s in questions[key] if not s.swapped],
            )
            for key in keys
        ]
        swapped = [sample for key in keys for sample in questions[key] if sample.swapped]
        title = capital(" and ".join(map(question_words, keys[0].split("+"))))
        groups.append(Group(title, bars, f"{len(swapped):,} swapped" if swapped else "", swapped))
    caption = "Two facts in one reply. Replies that gave them in the other order are left out."
    return Chart("Dual retrieval by order", caption, groups)


def charts(run: Run, diagnosis: Diagnosis, known: Known) -> list[Chart]:
    """Those that have something to show."""
    tasks = registry.tasks().values()
    operations, reversals = [o for o, _ in diagnosis.operations], [r for r, _ in diagnosis.reversals]
    varied = {task.variant_of for task in tasks} | {one.task.name for one in operations}
    drawn = (
        _stages(run, known),
        *(_steps(run, task, *task.plot) for task in tasks if task.plot),
        *(_manners(run, task, operations, known) for task in tasks if task.name in varied),
        Chart(
            "Forward against backward",
            "The same facts and passages, asked both ways.",
            list(_directions(run, reversals)),
        ),
        _orders(run),
    )
    kept = (replace(chart, groups=[group for group in chart.groups if group.bars]) for chart in drawn)
    return [chart for chart in kept if chart.groups]

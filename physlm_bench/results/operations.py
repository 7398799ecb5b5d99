"""Operations: one question, asked directly, with CoT and with an open book, on the items whose facts are known."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from physlm_bench.core import registry
from physlm_bench.core.item import Manner, Sample
from physlm_bench.core.task import Task
from physlm_bench.results.evidence import FEWEST_ITEMS, Measure, extracted, given_known, measure_chosen, place
from physlm_bench.results.gaps import Gap, between, paired
from physlm_bench.results.run import Run
from physlm_bench.results.scores import by_question

_MOST_SPOILED = 0.05
_CONSTANT, _MOST_CHANCE = 0.85, 0.65
"""One answer is near constant from the first share of the replies, unless it is right for over the second."""

Cause = Literal[
    "usable", "reasoned", "needs_cot", "cannot_combine", "no_skill", "fails", "unclear", "unknown", "thin"
]


@dataclass(frozen=True)
class Operation:
    task: Task
    """The direct one."""
    question: str
    asked: int
    known: int | None
    """How many of the asked items have known facts. None without extraction, and then all items count."""
    tasks: Mapping[Manner, str]
    measures: Mapping[Manner, Measure]
    cot_gap: Gap | None
    reasoned: bool
    """The direct replies were not direct."""
    constants: Mapping[Manner, tuple[str, int, int]]
    """Where one answer makes up nearly all replies: it, how often it came, and of how many replies."""
    follows: tuple[int, int] | None
    """Of the chains of thought that stated the right facts: how many ended rightly, and how many there were."""

    def works(self, manner: Manner) -> bool | None:
        """None if it was not measured."""
        found = self.measures.get(manner)
        return None if found is None or found.thin else found.works

    def fails(self, manner: Manner) -> bool:
        return self.works(manner) is False and self.measures[manner].fails

    @property
    def cause(self) -> Cause:
        if self.works("direct") is None:
            return "unknown" if self.asked >= FEWEST_ITEMS else "thin"
        if self.cot_gap and self.cot_gap.matters and not self.fails("cot"):
            return "needs_cot"
        if self.works("direct"):
            return "reasoned" if self.reasoned else "usable"
        if not self.fails("direct"):
            return "unclear"
        if self.fails("open") and not self.works("cot"):
            return "no_skill"
        cot_fails = self.fails("cot") and not (self.cot_gap and self.cot_gap.spoiled)
        return "cannot_combine" if self.works("open") and cot_fails and self.known is not None else "fails"


def operations(run: Run) -> list[Operation]:
    computing = (task for task in registry.tasks().values() if task.stage in ("usable", "composed"))
    return [one for task in computing if not task.reverses for one in _operations(run, task)]


def _operations(run: Run, task: Task) -> Iterator[Operation]:
    family = (t for t in registry.tasks().values() if task.name in (t.name, t.variant_of))
    tasks: dict[Manner, str] = {t.manner: t.name for t in family if t.name in run.samples}
    every = {manner: by_question(run.evidence(name)) for manner, name in tasks.items()}
    known = {*map(place, given_known(run, task.name))} if extracted(run) else None
    for question, direct in every.get("direct", {}).items():
        asked = {manner: groups[question] for manner, groups in every.items() if question in groups}
        yield _operation(run, task, tasks, asked, known if direct[0].needs else None)


def _operation(
    run: Run,
    task: Task,
    tasks: Mapping[Manner, str],
    asked: Mapping[Manner, Sequence[Sample]],
    known: Container[object] | None,
) -> Operation:
    kept = {m: [s for s in group if known is None or place(s) in known] for m, group in asked.items()}
    measures = {manner: found for manner, group in kept.items() if (found := measure_chosen(run, group))}

    direct, cot = asked["direct"], asked.get("cot", ())
    faults = {
        "of the direct replies reasoned before they answered": _share(direct, "reasoned"),
        "of the CoT replies answered before they stated the facts": _share(cot, "answered_first"),
        "of the CoT replies were cut off by the token budget": _share(cot, "truncated"),
    }
    spoiled = [f"{share:.1%} {fault}" for fault, share in faults.items() if share > _MOST_SPOILED]
    if gap := between(run, paired(kept.get("cot", ()), kept["direct"]), " and ".join(spoiled) or None):
        easier = replace(gap.easier, baseline=measures["cot"].baseline)
        gap = replace(gap, easier=easier, harder=replace(gap.harder, baseline=measures["direct"].baseline))
    # Of two hops, only the first is a stated fact; the second is the answer.
    stated = [sample for sample in kept.get("cot", ()) if sample.hints_right and task.stage != "composed"]
    return Operation(
        task,
        direct[0].question,
        len(direct),
        None if known is None else len(kept["direct"]),
        tasks,
        measures,
        gap,
        _share(direct, "reasoned") > _MOST_SPOILED,
        {manner: same for manner, group in asked.items() if (same := _constant(run, group))},
        (sum(sample.outcome == "correct" for sample in stated), len(stated))
        if len(stated) >= FEWEST_ITEMS
        else None,
    )


def _share(samples: Sequence[Sample], mark: str) -> float:
    return sum(getattr(sample, mark) for sample in samples) / max(1, len(samples))


def _constant(run: Run, samples: Sequence[Sample]) -> tuple[str, int, int] | None:
    if len(samples) >= FEWEST_ITEMS and run.chance(samples) <= _MOST_CHANCE:
        for answer, count in Counter(sample.parsed for sample in samples if sample.parsed).most_common(1):
            if count >= _CONSTANT * len(samples):
                return answer, count, len(samples)
    return None

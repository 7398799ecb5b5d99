"""Gaps: paired differences on the items that were answered on both sides, and what may be claimed from them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from statistics import fmean
from typing import Literal

from physlm_bench.core.item import Sample
from physlm_bench.core.task import Task
from physlm_bench.results.evidence import FEWEST_ITEMS, Measure, measure, place
from physlm_bench.results.run import Run
from physlm_bench.results.statistics import Estimate, Observation, difference

_MOST_KEPT = 0.75

Pairs = list[tuple[Sample, Sample]]
Verdict = Literal["shown", "opposite", "unclear", "chance", "thin", "not_measured"]


@dataclass(frozen=True)
class Gap:
    """The easier side minus the harder."""

    size: Estimate
    easier: Measure
    harder: Measure
    spoiled: str | None = None
    """Why the difference does not measure what it should."""

    @property
    def guessing(self) -> float:
        """The gap of a model that knows as much on both sides and guesses the rest, as their baselines differ."""
        side = min(self.easier, self.harder, key=lambda side: side.baseline)
        missed = min(1.0, (1 - side.accuracy.value) / (1 - side.baseline)) if side.baseline < 1 else 0.0
        return missed * (self.easier.baseline - self.harder.baseline)

    @property
    def verdict(self) -> Verdict:
        if self.spoiled:
            return "not_measured"
        if self.size.count < FEWEST_ITEMS:
            return "thin"
        # A side that only follows the format better, or that shows fewer candidates, is no evidence of a gap.
        if not (self.easier if self.size.value >= 0 else self.harder).above_chance:
            return "chance"
        if self.size.low > max(0, self.guessing):
            return "shown"
        return "opposite" if self.size.high < min(0, self.guessing) else "unclear"

    @property
    def estimate(self) -> Estimate | None:
        """Only where something may be claimed from it."""
        return self.size if self.verdict in ("shown", "opposite", "unclear") else None

    @property
    def matters(self) -> bool:
        """Many items make even a small gap certain. It is a failure only if the harder side loses a quarter."""
        return self.verdict == "shown" and not self.small

    @property
    def small(self) -> bool:
        return self.harder.lead() >= _MOST_KEPT * self.easier.lead()


def paired(easier: Iterable[Sample], harder: Iterable[Sample]) -> Pairs:
    others = {place(sample): sample for sample in harder}
    return [(sample, other) for sample in easier if (other := others.get(place(sample)))]


def _gap(
    run: Run,
    easier: Sequence[Sample],
    harder: Sequence[Sample],
    changes: Sequence[Observation],
    spoiled: str | None = None,
) -> Gap | None:
    first, second = measure(run, easier), measure(run, harder)
    return Gap(difference(changes), first, second, spoiled) if first and second else None


def between(run: Run, pairs: Pairs, spoiled: str | None = None) -> Gap | None:
    changes = [(a.subjects, a.point - b.point) for a, b in pairs]
    return _gap(run, [a for a, _ in pairs], [b for _, b in pairs], changes, spoiled)


@dataclass(frozen=True)
class Reversed:
    """One thing that was asked both ways."""

    task: Task
    """The one that asks backward."""
    gap: Gap
    forward: str = "*"
    backward: str = "*"
    """Patterns of the questions on each side."""
    attribute: str = ""
    """Empty for a whole text or table."""


def reversals(run: Run, task: Task) -> Iterator[Reversed]:
    """For a task that asks backward what another asks forward: attribute by attribute, and then as a whole."""
    reversal, fingerprint = task.reverses, run.summary.fingerprint.get(task.name)
    if not (reversal and fingerprint):
        return
    forward, backward = run.evidence(reversal.forward), run.evidence(task.name)
    if reversal.questions is None:
        if gap := between(run, paired(forward, backward)):
            yield Reversed(task, gap)
        return
    each = {reversal.each.format(name): name for name in fingerprint.identifying} if reversal.each else {}
    for question, name in each.items():
        if gap := _by_subject(run, _of(forward, name), _of(backward, question)):
            yield Reversed(task, gap, name, question, name)
    easier, harder = _of(forward, reversal.questions[0]), _of(backward, reversal.questions[1])
    adds_to_those = any(sample.question not in each for sample in harder)
    if fingerprint.reversible and adds_to_those and (gap := _by_subject(run, easier, harder)):
        yield Reversed(task, gap, *reversal.questions)


def _of(samples: Iterable[Sample], pattern: str) -> list[Sample]:
    return [s for s in samples if s.question == pattern or fnmatchcase(s.question, pattern)]


def _by_subject(run: Run, easier: Sequence[Sample], harder: Sequence[Sample]) -> Gap | None:
    """For sides that ask different questions: each subject's mean on one, minus its mean on the other."""

    def side(samples: Sequence[Sample]) -> dict[tuple[str, ...], list[Sample]]:
        groups = defaultdict(list)
        for sample in samples:
            groups[sample.subjects].append(sample)
        return groups

    first, second = side(easier), side(harder)
    shared = [subjects for subjects in first if subjects in second]
    changes = [
        (subjects, fmean(s.point for s in first[subjects]) - fmean(s.point for s in second[subjects]))
        for subjects in shared
    ]
    return _gap(run, [s for k in shared for s in first[k]], [s for k in shared for s in second[k]], changes)

"""The overall score: the mean over tasks of how far accuracy has come from the baseline toward 100%."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from physlm_bench.core import registry
from physlm_bench.core.item import Sample
from physlm_bench.grading import Outcome
from physlm_bench.results.evidence import FEWEST_ITEMS, measure
from physlm_bench.results.run import Run
from physlm_bench.results.statistics import Estimate, Observation, Term, change_terms, margins

Pairs = list[tuple[Sample, Sample]]


def counted_tasks(sizes: Mapping[str, int]) -> list[str]:
    """Of tasks with their numbers of items, those that have enough.

    Open-book tasks are controls: they need no stored knowledge, and count only if there is nothing else.
    """
    closed = [task for task in sizes if registry.tasks()[task].manner != "open"]
    return [task for task in closed or sizes if sizes[task] >= FEWEST_ITEMS]


def errors_as(outcome: Outcome, run: Run, tasks: Collection[str]) -> Run:
    """The run's samples as if each error in these tasks had had this outcome. Its summary stays as it was."""
    changed = {
        task: [replace(s, outcome=outcome) if s.outcome == "error" else s for s in samples]
        for task, samples in run.samples.items()
        if task in tasks and run.summary.tasks[task].outcomes.get("error")
    }
    return replace(run, samples=run.samples | changed) if changed else run


def shared(a: Run, b: Run, task: str) -> Pairs:
    others = {sample.id: sample for sample in b.evidence(task)}
    return [(sample, others[sample.id]) for sample in a.evidence(task) if sample.id in others]


def changes(pairs: Pairs) -> list[Observation]:
    return [(before.subjects, after.point - before.point) for before, after in pairs]


@dataclass(frozen=True)
class _Part:
    """A task's accuracy and interval, on the scale where its baseline is 0 and 100% is 1."""

    observations: Sequence[Observation]
    scale: float
    low: float
    value: float
    high: float

    @property
    def score(self) -> float:
        """Never below 0, or an honest "I don't know" to Yes-or-No questions would cost what all else earns."""
        return max(0.0, self.value)

    @property
    def below_chance(self) -> bool:
        return self.high <= 0

    @property
    def down(self) -> float:
        return self.value - self.low

    @property
    def up(self) -> float:
        return max(0.0, self.high) - self.score


def _part(run: Run, samples: Sequence[Sample]) -> _Part | None:
    """None also where one constant answers every item, as under a small limit: nothing is left to earn."""
    found = measure(run, samples)
    if found is None or found.baseline >= 1:
        return None
    scale, estimate = 1 / (1 - found.baseline), found.accuracy
    shares = (scale * (share - found.baseline) for share in (estimate.low, estimate.value, estimate.high))
    return _Part([(sample.subjects, sample.point) for sample in samples], scale, *shares)


def overall(run: Run, tasks: Sequence[str]) -> Estimate | None:
    """Over those of the tasks that the run has evidence for.

    The floor at 0 keeps a guesser's good luck and drops its bad luck. The interval's lower end therefore starts
    from the sum without the floor, over the tasks that are not clearly below their baselines.
    """
    parts = [part for task in tasks if (part := _part(run, run.evidence(task)))]
    if not parts:
        return None
    possible = [part for part in parts if not part.below_chance]
    down, up = margins([Term(part.observations, 1, part.down, part.up) for part in possible])
    total = sum(part.score for part in parts)
    low, high = sum(part.value for part in possible) - down, total + up
    count = sum(len(part.observations) for part in parts)
    return Estimate(total / len(parts), max(0.0, low / len(parts)), min(1.0, high / len(parts)), count)


def lead(before: Run, after: Run, tasks: Sequence[str]) -> Estimate | None:
    """The second run's overall score minus the first's, paired on the items that both answered."""
    parts = []
    for task in tasks:
        pairs = shared(before, after, task)
        first, second = _part(before, [a for a, _ in pairs]), _part(after, [b for _, b in pairs])
        if first and second:
            parts.append((first, second, pairs))
    if not parts:
        return None
    low = high = total = sum(second.score - first.score for first, second, _ in parts)
    terms = []
    for first, second, pairs in parts:
        # A side that is below chance has no luck to cancel the other's, so the floor must not keep any.
        if first.below_chance and not second.below_chance:
            low += second.value - second.score
            terms.append(Term(second.observations, 1, second.down, second.up))
        elif second.below_chance and not first.below_chance:
            high += first.score - first.value
            terms.append(Term(first.observations, -1, first.up, first.down))
        elif first.score or second.score:
            terms += change_terms(changes(pairs), second.scale)
    down, up = margins(terms)
    low, high = max(-1.0, (low - down) / len(parts)), min(1.0, (high + up) / len(parts))
    return Estimate(total / len(parts), low, high, sum(len(pairs) for *_, pairs in parts))


def told_apart(better: Run, worse: Run, tasks: Sequence[str]) -> bool:
    """Whether the paired 95% interval of the difference in overall score leaves out 0."""
    found = lead(worse, better, tasks)
    return found is not None and found.low > 0


@dataclass(frozen=True, eq=False)
class Reading:
    """A run under one assumption about its errors, with its overall score."""

    run: Run
    overall: Estimate


@dataclass(frozen=True, eq=False)
class Readings:
    usual: Reading
    """Errors are left out. Where that leaves a task too few answers, they count as wrong."""
    worst: Reading
    best: Reading

    @property
    def bounds(self) -> tuple[float, float] | None:
        return None if self.worst is self.best else (self.worst.overall.value, self.best.overall.value)


def readings(run: Run, tasks: Sequence[str]) -> Readings | None:
    starved = [task for task in tasks if len(run.evidence(task)) < FEWEST_ITEMS]
    usual = errors_as("wrong", run, starved)
    if (found := overall(usual, tasks)) is None:
        return None
    if usual is not run and (hoped := overall(errors_as("correct", run, starved), tasks)):
        found = replace(found, high=max(found.high, hoped.high))
    plain = Reading(usual, found)

    def bound(outcome: Outcome) -> Reading:
        assumed = errors_as(outcome, run, tasks)
        return plain if assumed is run else Reading(assumed, overall(assumed, tasks) or plain.overall)

    return Readings(plain, bound("wrong"), bound("correct"))

"""An accuracy on some of a run's samples, with the baseline that it must beat."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from physlm_bench.core import registry
from physlm_bench.core.chance import chance_of
from physlm_bench.core.item import Sample
from physlm_bench.results.run import Run
from physlm_bench.results.scores import TaskScore, by_question
from physlm_bench.results.statistics import Estimate, proportion

FEWEST_ITEMS = 30
"""Nothing is claimed from fewer."""
_WORKING_LEAD = 0.5


@dataclass(frozen=True)
class Measure:
    accuracy: Estimate
    baseline: float
    unparsed: float
    """The share of replies in which no answer could be read."""

    @property
    def thin(self) -> bool:
        return self.accuracy.count < FEWEST_ITEMS

    @property
    def above_chance(self) -> bool:
        return self.accuracy.low > self.baseline

    def lead(self, accuracy: float | None = None) -> float:
        """How far an accuracy, by default its own, has come from the baseline toward 100%."""
        accuracy = self.accuracy.value if accuracy is None else accuracy
        return max(0.0, accuracy - self.baseline) / (1 - self.baseline) if self.baseline < 1 else 0.0

    @property
    def works(self) -> bool:
        return self.above_chance and self.lead() >= _WORKING_LEAD

    @property
    def fails(self) -> bool:
        """Not even the top of its interval would work. An accuracy near the mark neither works nor fails."""
        return self.lead(self.accuracy.high) < _WORKING_LEAD


def measure(run: Run, samples: Sequence[Sample]) -> Measure | None:
    if not samples:
        return None
    accuracy = proportion([(sample.subjects, sample.point) for sample in samples])
    unparsed = sum(sample.outcome == "unparsed" for sample in samples) / len(samples)
    return Measure(accuracy, run.chance(samples), unparsed)


def tasks_at(stage: str) -> list[str]:
    return [task.name for task in registry.tasks().values() if task.stage == stage]


def extracted(run: Run) -> list[Sample]:
    """The samples that show which facts the model knows."""
    return [sample for task in tasks_at("stored") for sample in run.evidence(task)]


def place(sample: Sample) -> tuple[str, tuple[str, ...], int]:
    """What an item shares with its like in a variant of the task."""
    return sample.question, sample.subjects, sample.wording


def recognition_of(run: Run) -> list[tuple[Sample, Sample]]:
    """Each extraction whose fact was also asked among options, with that sample."""
    shown = {place(s): s for task in tasks_at("recognised") for s in run.evidence(task)}
    return [(s, other) for s in extracted(run) if (other := shown.get(place(s)))]


def given_known(run: Run, task: str) -> list[Sample]:
    """The task's samples for which the same run gave every fact, or every part of a date, that they need."""
    known = set()
    for s in extracted(run):
        parts = ("year", "month", "day") if s.point else s.parts_right
        known |= {
            (s.subjects[0], key, s.wording)
            for key in (s.question * int(s.point), *(f"{s.question}.{p}" for p in parts))
        }
    for other in set(tasks_at("retrievable")) - {task}:
        known |= {(s.subjects[0], s.question, s.wording) for s in run.evidence(other) if s.point}

    def needed(sample: Sample) -> Iterable[tuple[str, str]]:
        each_its_own = len(sample.subjects) == len(sample.needs)
        return (
            zip(sample.subjects, sample.needs, strict=True)
            if each_its_own
            else product(sample.subjects, sample.needs)
        )

    return [
        s for s in run.evidence(task) if s.needs and all((*fact, s.wording) in known for fact in needed(s))
    ]


def measure_chosen(run: Run, samples: Sequence[Sample]) -> Measure | None:
    """For items that were chosen by what the model knows, against the best constant answer on those items alone.

    They are no random part of the task: a model that always names one city "knows" just the people born there.
    """
    if (found := measure(run, samples)) is None:
        return None

    def chance(question: str, group: Sequence[Sample]) -> float:
        score = run.summary.tasks[group[0].task].questions[question]
        return (score.known_baseline or run.chance(group)) if run.summary.outcomes_only else chance_of(group)

    hits = sum(chance(question, group) * len(group) for question, group in by_question(samples).items())
    return replace(found, baseline=hits / len(samples))


def with_known_baselines(run: Run, task: str) -> TaskScore:
    score = run.summary.tasks[task]
    questions = dict(score.questions)
    for name, group in by_question(given_known(run, task)).items():
        if found := measure_chosen(run, group):
            questions[name] = questions[name].model_copy(update={"known_baseline": found.baseline})
    return score.model_copy(update={"questions": questions})


def measure_known(run: Run, task: str) -> Measure | None:
    return measure_chosen(run, given_known(run, task))

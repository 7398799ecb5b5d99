"""Two runs, item by item."""

from dataclasses import dataclass, replace

from physlm_bench.errors import InputError
from physlm_bench.results.evidence import FEWEST_ITEMS
from physlm_bench.results.fingerprint import differences
from physlm_bench.results.leaderboard.overall import Pairs, changes, counted_tasks, errors_as, lead, shared
from physlm_bench.results.public import public_run
from physlm_bench.results.run import Run, reasoning_difference
from physlm_bench.results.statistics import Estimate, difference


@dataclass(frozen=True)
class TaskChange:
    before: float
    after: float
    change: Estimate
    flips: Pairs
    """The items that are correct in just one of the runs."""

    @property
    def gained(self) -> int:
        return sum(after.outcome == "correct" for _, after in self.flips)

    @property
    def thin(self) -> bool:
        return self.change.count < FEWEST_ITEMS


@dataclass(frozen=True)
class Comparison:
    tasks: dict[str, TaskChange]
    overall: Estimate | None
    """The change in the overall score, over the tasks with enough shared answers."""
    bounds: dict[str, tuple[float, float]]
    """For each task with errors, the least and the greatest change that any replies in their place could give."""
    left_out: tuple[int, int]
    """Of each run, the items that the other lacks, or that either has as an error or untaught."""
    differences: dict[str, str]
    """The conditions that differ besides the model."""


def _bounds(a: Run, b: Run, task: str) -> tuple[float, float] | None:
    worst_a, worst_b = (errors_as("wrong", run, [task]) for run in (a, b))
    if worst_a is a and worst_b is b:
        return None
    least = changes(shared(errors_as("correct", a, [task]), worst_b, task))
    most = changes(shared(worst_a, errors_as("correct", b, [task]), task))
    if least == most:
        return None
    return sum(change for _, change in least) / len(least), sum(change for _, change in most) / len(most)


def paired_changes(a: Run, b: Run) -> Comparison:
    """B minus A, for runs that are known to have had the same conditions."""
    tasks = {
        task: TaskChange(
            sum(before.point for before, _ in pairs) / len(pairs),
            sum(after.point for _, after in pairs) / len(pairs),
            difference(changes(pairs)),
            [(before, after) for before, after in pairs if before.point != after.point],
        )
        for task in a.samples
        if (pairs := shared(a, b, task))
    }
    sizes = {name: task.change.count for name, task in tasks.items()}
    in_a, in_b = (sum(map(len, run.samples.values())) - sum(sizes.values()) for run in (a, b))
    bounds = {task: found for task in a.samples if (found := _bounds(a, b, task))}
    return Comparison(tasks, lead(a, b, counted_tasks(sizes)), bounds, (in_a, in_b), {})


def compare_runs(a: Run, b: Run) -> Comparison:
    differing = differences(public_run(a).summary.fingerprint, public_run(b).summary.fingerprint)
    if "scoring" in differing:
        raise InputError(
            "one run ranked candidates and the other generated replies; these are never compared"
        )
    if "grader" in differing:
        raise InputError(f"the runs had different graders ({differing['grader']}); add --regrade")
    comparison = paired_changes(a, b)
    if not comparison.tasks:
        cause = f"their facts differ ({differing['facts']})" if "facts" in differing else "check their tasks"
        raise InputError(f"the runs share no answered item: {cause}")
    return replace(comparison, differences=differing | reasoning_difference(a, b))

"""Two controls on the items, from the replies of a whole run: `python benchmarks/controls.py RUN`."""

import sys
from pathlib import Path
from statistics import fmean

from physlm_bench.core import registry
from physlm_bench.grading import grade
from physlm_bench.results.evidence import given_known, place
from physlm_bench.results.formats import markdown_table, percent
from physlm_bench.results.loading import load_run
from physlm_bench.results.run import Run
from physlm_bench.results.scores import by_question


def wrong_subjects(run: Run) -> str:
    """A question's prompts differ only in the clue, so the reply to another item is the reply to a wrong clue."""
    rows = []
    for task in ("physlm_inverse", "physlm_hop"):
        for question, samples in by_question(run.evidence(task)).items():
            swapped = [
                grade(other.response, own.key).outcome == "correct"
                for own in samples
                for other in samples
                if other is not own
            ]
            shares = fmean(s.point for s in samples), fmean(swapped), run.chance(samples)
            rows.append((task, question, *map(percent, shares)))
    return markdown_table(("Task", "Question", "Right clue", "Wrong clue", "Chance"), rows)


def recall_in_cot(run: Run) -> str:
    """For the questions whose chain of thought states just the facts that they need."""
    rows = []
    for task in ("physlm_classify_cot", "physlm_compare_cot"):
        known = {*map(place, given_known(run, str(registry.tasks()[task].variant_of)))}
        for question, samples in by_question(run.evidence(task)).items():
            if question.endswith(("last_digit", "first_letter", "which", "sum")):
                shares = (
                    fmean(place(s) in known for s in samples),
                    fmean(bool(s.hints_right) for s in samples),
                )
                rows.append((question, str(len(samples)), *map(percent, shares)))
    return markdown_table(("Question", "Items", "Facts known when asked alone", "Facts right in CoT"), rows)


if __name__ == "__main__":
    loaded = load_run(Path(sys.argv[1]))
    print(wrong_subjects(loaded), recall_in_cot(loaded), sep="\n\n")

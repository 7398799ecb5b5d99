"""How often the 95% intervals hold the truth, on simulated runs whose items share subjects.

python benchmarks/coverage.py [--runs N] [--overall]
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from physlm_bench.core.item import Sample
from physlm_bench.grading import Key
from physlm_bench.results.leaderboard.overall import overall, told_apart
from physlm_bench.results.statistics import Estimate, Observation, difference, proportion

Design = Callable[[np.random.Generator], tuple[list[tuple[str, ...]], np.ndarray]]
"""Draws a run's items: their subjects, and the standard normal part of their difficulty that subjects share."""


def singles(subjects: int, questions: int) -> Design:
    def draw(random: np.random.Generator) -> tuple[list[tuple[str, ...]], np.ndarray]:
        owners = np.repeat(np.arange(subjects), questions)
        return [(str(owner),) for owner in owners], random.normal(size=subjects)[owners]

    return draw


def pairs(subjects: int, matchings: int) -> Design:
    """As in comparison: several random matchings of the same subjects, each pair in both orders."""

    def draw(random: np.random.Generator) -> tuple[list[tuple[str, ...]], np.ndarray]:
        matched = np.concatenate([random.permutation(subjects).reshape(-1, 2) for _ in range(matchings)])
        both = np.concatenate([matched, matched[:, ::-1]])
        return [(str(a), str(b)) for a, b in both], random.normal(size=subjects)[both].sum(1) / np.sqrt(2)

    return draw


def _answers(random: np.random.Generator, shared: np.ndarray, accuracy: float, likeness: float) -> np.ndarray:
    latent = np.sqrt(likeness) * shared + np.sqrt(1 - likeness) * random.normal(size=len(shared))
    return (ndtr(latent) < accuracy).astype(float)


def coverage(
    design: Design, truth: float, other: float | None, likeness: float, runs: int, seed: int = 0
) -> float:
    """Of the interval of an accuracy; with `other`, of its paired difference from that one."""
    random, covered = np.random.default_rng(seed), 0
    interval: Callable[[list[Observation]], Estimate] = proportion if other is None else difference
    for _ in range(runs):
        subjects, shared = design(random)
        values = _answers(random, shared, truth, likeness)
        if other is not None:
            values -= _answers(random, shared, other, likeness)
        estimate = interval(list(zip(subjects, values.tolist(), strict=True)))
        covered += estimate.low <= truth - (other or 0) <= estimate.high
    return covered / runs


@dataclass(frozen=True)
class _Run:
    """As much of a run as the overall score reads. Every task has a baseline of 50%."""

    samples: dict[str, list[Sample]]

    def evidence(self, task: str) -> list[Sample]:
        return self.samples[task]

    def chance(self, samples: Sequence[Sample]) -> float:
        return 0.5


def overall_rates(
    first: Sequence[float], second: Sequence[float], runs: int, subjects: int = 40, seed: int = 0
) -> tuple[float, float]:
    """For two models' true accuracies by task: the first's coverage, and how often their ranks differ."""
    random, covered, apart = np.random.default_rng(seed), 0, 0
    tasks = [str(at) for at in range(len(first))]
    truth = float(np.mean([max(0, 2 * accuracy - 1) for accuracy in first]))
    blank = {"text": "", "target": "", "key": Key("yes_no", ()), "response": ""}
    graded = [
        [Sample(id=str(at), subjects=(str(at // 2),), outcome=o, **blank) for o in ("wrong", "correct")]
        for at in range(2 * subjects)
    ]

    def run(accuracies: Sequence[float], shared: np.ndarray) -> _Run:
        # A guess owes nothing to its subject.
        drawn = (_answers(random, shared, accuracy, 0.6 * (accuracy > 0.5)) for accuracy in accuracies)
        samples = ([both[int(point)] for both, point in zip(graded, row, strict=True)] for row in drawn)
        return _Run(dict(zip(tasks, samples, strict=True)))

    for _ in range(runs):
        shared = random.normal(size=subjects).repeat(2)
        a, b = run(first, shared), run(second, shared)
        ours, theirs = overall(a, tasks), overall(b, tasks)
        covered += ours.low <= truth + 1e-9 and truth - 1e-9 <= ours.high
        apart += told_apart(a, b, tasks) if ours.value >= theirs.value else told_apart(b, a, tasks)
    return covered / runs, apart / runs


def _overall_table(runs: int) -> None:
    models = {
        "Guesses, and its twin": ([0.5] * 12, [0.5] * 12),
        "Guesses, and one that abstains": ([0.5] * 12, [0.0] * 12),
        "80% on 2 tasks, guesses on 10, and its twin": ([0.8] * 2 + [0.5] * 10,) * 2,
        "55% on all, and its twin": ([0.55] * 12,) * 2,
        "80% on all, and its twin": ([0.8] * 12,) * 2,
        "80% on all, and one at 75%": ([0.8] * 12, [0.75] * 12),
    }
    print("| A model, and another | Covered % | Ranked apart % |\n|---|---|---|")
    for name, pair in models.items():
        print(
            f"| {name} |", " | ".join(f"{100 * r:.1f}" for r in overall_rates(*pair, runs)), "|", flush=True
        )


def _accuracy_table(runs: int) -> None:
    designs = {
        "30 x 5": singles(30, 5),
        "250 x 1": singles(250, 1),
        "250 x 5": singles(250, 5),
        "100 in pairs x 3": pairs(100, 3),
    }
    truths = [(0.002, None), (0.02, None), (0.2, None), (0.5, None), (0.9, None), (0.995, None)]
    gaps = [(0.5, 0.5), (0.8, 0.5), (0.6, 0.01), (0.01, 0.005), (0.99, 0.01)]
    print("| Truth % |", " | ".join(designs), "|")
    print("|---" * (len(designs) + 1) + "|")
    for truth, other in [*truths, *gaps]:
        name = f"{100 * truth:g}" + ("" if other is None else f" - {100 * other:g}")
        shares = (coverage(design, truth, other, 0.6, runs) for design in designs.values())
        print(f"| {name} |", " | ".join(f"{100 * share:.1f}" for share in shares), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--overall", action="store_true", help="the overall score and the tie rule instead")
    options = parser.parse_args()
    (_overall_table if options.overall else _accuracy_table)(options.runs)


if __name__ == "__main__":
    main()

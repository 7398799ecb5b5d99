"""The paper's figures for GPT-3.5 and GPT-4. They were measured on other items, and are only context."""

from functools import cache

import yaml
from pydantic import BaseModel

from physlm_bench.shipped import PUBLISHED


class Figure(BaseModel, frozen=True):
    label: str
    task: str
    question: str
    """Ours that comes nearest."""
    percent: dict[str, float]
    """By model."""


class Published(BaseModel, frozen=True):
    source: str
    note: str
    models: list[str]
    facts: list[str]
    """The tables beside whose scores the figures about people may stand."""
    figures: list[Figure]

    def beside(self, task: str, question: str) -> dict[str, float]:
        return next((f.percent for f in self.figures if (f.task, f.question) == (task, question)), {})


@cache
def load_published() -> Published:
    return Published(**yaml.safe_load(PUBLISHED.read_bytes()))

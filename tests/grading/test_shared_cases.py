"""The model-labelled cases that state the grading rules by example."""

import json
from pathlib import Path

import pytest

from physlm_bench.grading import Key, grade

LINES = Path(__file__).with_name("grading-cases.jsonl").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize(
    "case", [json.loads(line) for line in LINES], ids=lambda case: ascii(case["response"][:40])
)
def test_case_gets_its_labelled_outcome(case):
    assert grade(case["response"], Key(case["kind"], tuple(case["answers"]))).outcome in case["outcome"]

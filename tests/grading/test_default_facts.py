"""Chat models' replies to the questions about the default facts. The format is described in default-facts.txt."""

import json
from pathlib import Path

import pytest

from physlm_bench.grading import Fact, Key, grade

OUTCOMES = {"+": {"correct"}, "x": {"wrong"}, "-": {"wrong", "unparsed", "abstained"}}


def load_cases():
    lines = Path(__file__).with_name("default-facts.txt").read_text(encoding="utf-8").splitlines()
    for number, line in enumerate(lines, 1):
        if line.startswith("{"):
            fields = {name: tuple(v) if isinstance(v, list) else v for name, v in json.loads(line).items()}
            hints = tuple(Fact(kind, tuple(answers), part) for kind, answers, part in fields.pop("hints", ()))
            direct = not fields.pop("cot", False)
            key = Key(hints=hints, **fields)
        elif line and not line.startswith("#"):
            label, reply = line.split(" ", 1)
            yield pytest.param(key, direct, label, reply.replace("<n>", "\n"), id=f"line{number}")


@pytest.mark.parametrize(("key", "direct", "label", "reply"), list(load_cases()))
def test_reply_gets_its_outcome_and_marks(key, direct, label, reply):
    result = grade(reply, key, direct=direct)
    assert result.outcome in OUTCOMES[label[0]], (reply, result)
    marks = {"R": result.reasoned, "A": result.opens, "H": result.hints_right}
    for mark in label[1:]:
        assert marks[mark.upper()] == mark.isupper(), (reply, result)

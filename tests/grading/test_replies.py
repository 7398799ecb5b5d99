"""Model-labelled replies in the styles of base and chat models. The format is described in replies.txt."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from physlm_bench.grading import Fact, Key, grade, parse

OUTCOMES = {
    "+": {"correct"},
    "x": {"wrong"},
    "-": {"wrong", "unparsed", "abstained"},
    "?": {"abstained"},
    "u": {"unparsed"},
}


def load_key(line):
    fields = json.loads(line)
    hints = tuple(Fact(kind, tuple(answers), *part) for kind, answers, *part in fields.pop("hints", ()))
    return Key(hints=hints, **{name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()})


def load_cases():
    lines = Path(__file__).with_name("replies.txt").read_text(encoding="utf-8").splitlines()
    for number, line in enumerate(lines, 1):
        if line.startswith("{"):
            key = load_key(line)
        elif line and not line.startswith("#"):
            label, reply = line.split(" ", 1)
            yield pytest.param(key, label, reply.replace("<n>", "\n"), id=f"line{number}")


CASES = list(load_cases())


@pytest.mark.parametrize(("key", "label", "reply"), CASES)
def test_reply_gets_its_label(key, label, reply):
    result = grade(reply, key, truncated="T" in label)
    report = f"{label} {reply!r} -> {result}"
    assert result.outcome in OUTCOMES[label[0]], report
    assert result.swapped == ("S" in label), report
    if "R" in label or "D" in label:
        assert result.reasoned == ("R" in label), report
    if "H" in label or "h" in label:
        assert result.hints_right == ("H" in label), report


def with_question(key):
    """The question that would have been asked, for the keys whose answer is looked up."""
    who, answer = (*key.given, "Ada Stone")[0], key.answers[0]
    if key.kind == "name":
        return f"What is the {'first' if key.part else 'full'} name of the person who was born in {who}?"
    if key.part or key.kind == "date":
        return f"In which {key.part} was {who} born?" if key.part else f"What is the birth date of {who}?"
    if key.kind == "text":
        forms = {"Univ": "Which university did {} attend?", ", ": "In which city was {} born?"}
        forms |= dict.fromkeys(("Biology", "Science", "Engineering"), "What did {} major in?")
        return next(
            (forms[sign] for sign in forms if sign in answer), "Which company did {} work for?"
        ).format(who)
    return f"What is the weight of {who}?" if key.kind == "integer" and not key.hints else ""


def test_knowing_the_question_credits_no_luck_and_loses_no_right_answer():
    for key, label, reply in (case.values for case in CASES):
        result = grade(reply, replace(key, question=with_question(key)), truncated="T" in label)
        assert (result.outcome == "correct") == (label[0] == "+"), (reply, result)


CHAT = [
    json.loads(line)
    for line in Path(__file__).with_name("chat-replies.jsonl").read_text("utf-8").splitlines()
]


@pytest.mark.parametrize("case", CHAT, ids=lambda case: case["family"])
def test_a_chat_models_reply_is_read_as_a_person_would(case):
    fields = {
        name: case[name]
        for name in ("kind", "answers", "given", "part", "part_kinds", "question")
        if name in case
    }
    hints = [[hint["kind"], hint["answers"], hint["part"]] for hint in case.get("hints", ())]
    key = load_key(json.dumps(fields | {"hints": hints}))
    assert grade(case["response"], key, truncated=case.get("truncated", False)).outcome in case["expected"]


def test_a_vote_never_turns_a_reply_that_failed_into_a_right_answer():
    for key, label, reply in (case.values for case in CASES):
        if label[0] != "+" and "T" not in label and (vote := parse(reply, key)):
            assert grade(vote, key).outcome != "correct", reply

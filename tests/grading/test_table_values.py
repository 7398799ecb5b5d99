"""Values from a user's own table: codes, prices, product names, descriptions and other scripts."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

import pytest

from physlm_bench.grading import Key, grade

LINES = Path(__file__).with_name("table-values.txt").read_text(encoding="utf-8").splitlines()
COLUMNS = [tuple(line.split(" | ")) for line in LINES[1:]]
SUBJECT = "Gizmo 3000 (v2.1)"
DRESSES = (
    "{}",
    " {}.\n",
    "The answer is **{}**.",
    f'The code of {SUBJECT} is "{{}}".',
    "{}\nQuestion: What is the code of Sprocket?\nAnswer: 7",
)
# Each use is a key without its answers, the form of its answer, and the form of a reply.
USES = {
    "text": (Key("text", ()), "{}", "{}"),
    "name": (Key("name", ()), "{}", "{}"),
    "text+text": (Key("pair", (), ("text", "text")), "Blue; {}", "Blue; {}"),
    "integer+text": (Key("pair", (), ("integer", "text")), "12; {}", "12; {}"),
    "text+date": (Key("pair", (), ("text", "date")), "{}; 1999-03-04", "{}; March 4, 1999"),
}


def outcomes(use, gold, said, rivals=()):
    blank, answer, reply = USES[use]
    key = replace(blank, answers=(answer.format(gold),), given=(SUBJECT,), rivals=rivals)
    return {dress: grade(dress.format(reply.format(said)), key).outcome for dress in DRESSES}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: column[0][:20])
def test_only_the_gold_value_of_a_column_is_correct(column, use):
    for gold in column:
        for rivals in ((), column):
            assert set(outcomes(use, gold, gold, rivals).values()) == {"correct"}, gold
    for gold, said in permutations(column, 2):
        assert "correct" not in outcomes(use, gold, said, column).values(), (gold, said)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("gold", "said"),
    [
        ("00731", "731"),
        ("19.99", "1999"),
        ("19.99", "19.99%"),
        ("$19.99", "€19.99"),
        ("C", "C++17"),
        ("C++", "C#"),
        ("A-12/B", "A-12/C"),
        ("A-12", "A-12/B"),
        ("B", "A/B"),
        ("Yes", "No"),
        ("5 kg", ">5 kg"),
        ("5 kg", ".5 kg"),
        ("Cotton", "Cotton with elastane"),
        ("Widget Pro", "Widget Pro 2000"),
        ("Widget Pro 2000 (US)", "Widget Pro 2000 (EU)"),
        ("555 0100", "+44 555 0100"),
        ("joann@example.com", "jo.ann@example.com"),
        ("दिल्ली", "दल्ली"),
        ("ガス", "カス"),
    ],
)
def test_another_value_is_not_correct_even_if_the_key_does_not_list_it(gold, said, use):
    assert "correct" not in outcomes(use, gold, said).values()


@pytest.mark.parametrize(
    "subject", ["iPhone 15", "7-Up", "C++ Primer (5th ed.)", "No. 5", "Yes! 2", "A-12/B"]
)
def test_a_subject_is_never_taken_for_the_answer(subject):
    for kind, gold, other in (("integer", "42", "43"), ("text", "Blue", "Red"), ("yes_no", "Yes", "No")):
        key = Key(kind, (gold,), given=(subject,))
        assert grade(f"{subject}: {gold}", key).outcome == "correct"
        assert grade(f"{subject}: {other}", key).outcome == "wrong"


def test_a_value_that_touches_the_cut_does_not_count():
    assert grade("00731", Key("text", ("00731",)), truncated=True).outcome != "correct"

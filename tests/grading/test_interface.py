"""What callers rely on besides the outcome of an ordinary reply."""

import subprocess
import sys

import pytest

from physlm_bench.grading import Fact, Grade, Key, grade, parse

DATE = Key("date", ("1996-10-02",))
MEGABYTE = 1_000_000


def test_a_missing_reply_is_an_error():
    assert grade(None, DATE) == Grade("error", None)


def test_hints_right_is_none_without_hints():
    assert grade("2 October 1996", DATE) == Grade("correct", "1996-10-02")


@pytest.mark.parametrize(
    ("key", "replies", "vote"),
    [
        (DATE, ["Oct. 2nd, 1996", "2 October 1996"], "1996-10-02"),
        (Key("integer", ("1",)), ["minus three", "7 - 10 = −3"], "-3"),
        (Key("yes_no", ("No",)), ["yep", "True."], "Yes"),
        (Key("text", ("May",), part="month"), ["10", "Oct", "2 October 1996"], "October"),
        (Key("text", ("Ulm",)), ["Portland, OR", "In Portland, Oregon, USA."], "portland, oregon"),
        (Key("name", ("Ben",), part="first_name"), ["ADA", "It is Ada Stone."], "ada"),
        (Key("pair", (), ("date", "text")), ["Ulm; 2 Oct 1996", "October 2, 1996 in Ulm"], "1996-10-02; ulm"),
        (
            Key("passage", ()),
            ["The mill, alas, stood.", 'It reads: "The mill alas stood."'],
            "the mill alas stood",
        ),
        (Key("character", ("荣",), given=("X辱不惊",)), ["寵", "宠辱不惊"], "宠"),
    ],
)
def test_equal_values_cast_the_same_vote(key, replies, vote):
    assert {parse(reply, key) for reply in replies} == {vote}


def test_a_vote_does_not_depend_on_the_accepted_answers():
    reply = "She studied Biology at Yale."
    assert parse(reply, Key("text", ("Yale",))) == parse(reply, Key("text", ("Biology",)))


def test_any_of_a_thousand_names_is_accepted():
    names = tuple(
        f"Ada {'bcdfg'[n % 5].upper()}{'aeiou'[n % 7 % 5] * (n // 5 + 1)} Stone" for n in range(1000)
    )
    key = Key("name", (*names, "Ben Lee Ortiz"))
    assert grade("Ben Lee Ortiz", key).outcome == "correct"
    assert grade("Ben Lee Stone", key).outcome == "wrong"


@pytest.mark.parametrize(
    "unit", ["a", "word ", "(", "{", "<think>", "</think>", "\\boxed{", "not ", "\n", "宠,"]
)
@pytest.mark.parametrize(
    "key",
    [
        DATE,
        Key("integer", ("4",), hints=(Fact("text", ("October",), "month"),)),
        Key("text", ("Ulm, Germany",), given=("Albert Einstein",)),
        Key("passage", ("The mill stood idle all that winter, and the river froze.",)),
    ],
    ids=lambda key: key.kind,
)
def test_a_megabyte_of_one_thing_is_no_answer(key, unit):
    assert grade(unit * (MEGABYTE // len(unit)), key).outcome in ("wrong", "unparsed")


@pytest.mark.parametrize(
    "layout", ["{answer}\n\n{filler}", "{filler}\n\nAnswer: {answer}", "<think>{filler}</think>{answer}"]
)
def test_an_answer_is_found_beside_a_megabyte_of_text(layout):
    reply = layout.format(answer="October 2, 1996", filler="and so on " * (MEGABYTE // 10))
    assert grade(reply, DATE).outcome == "correct"


def test_a_follow_up_in_the_middle_of_a_huge_reply_still_ends_it():
    filler = "and so on " * 10_000
    assert grade(f"{filler}\nQuestion: {filler}\nAnswer: October 2, 1996", DATE).outcome == "unparsed"


def test_importing_does_not_load_the_chinese_converter():
    check = "import sys, physlm_bench.grading; sys.exit('opencc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0

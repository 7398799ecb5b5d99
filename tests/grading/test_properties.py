"""A right answer scores in any ordinary dress; a wrong, denied or hedged one never does."""

from datetime import date
from typing import NamedTuple

from hypothesis import given, settings
from hypothesis import strategies as st

from physlm_bench.grading import OUTCOMES, Fact, Key, grade, parse

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

CITIES = [
    "Portland, OR",
    "Portland, ME",
    "York, England",
    "New York, NY",
    "São Paulo, Brazil",
    "St. Paul, MN",
]
THINGS = ["Engineering", "Civil Engineering", "Johnson & Johnson", "3M", "University of Texas at Austin"]
NAMES = [
    "Ada Stone",
    "Ada Marie Stone",
    "Ada Stonewall",
    "Ludwig van Beethoven",
    "Sinéad O'Connor",
    "May Day",
]
SUBJECTS = ["50 Cent", "Theresa May", "Paris Hilton", "Yoko Ono", "Pope John Paul II"]
DATE_FORMS = ["{0:%B} {0.day}, {0.year}", "{0.day} {0:%B} {0.year}", "{0:%b}. {0.day}, {0.year}", "{0}"]

EMPHASES = ["{}", "**{}**", "*{}*", '"{}"', "“{}”", "`{}`", "$\\boxed{{\\text{{{}}}}}$"]
FRAMES = [
    "{}",
    " {}.",
    "Answer: {}",
    "The answer is {}.",
    "I think it is {}.",
    "It's {}!",
    "Final answer:\n{}",
]
OPENINGS = [
    "",
    "\n\n",
    "Sure, here you go:\n\n",
    "<think>It may be {rival}.</think>\n",
    "Sorry for the delay. ",
]
ENDINGS = [
    "",
    "\n",
    "\n\nLet me know if you need anything else about {subject}!",
    "\n\nQuestion: And her sister?\nAnswer: {rival}",
    "\nQ: And her sister?\nA: {rival}",
    "\n\nFacts: {rival}",
    "\n\nIt is not {rival}.",
]
NO_COMMITMENT = [
    "{right} or {rival}",
    "{rival} or {right}",
    "Either {right}, or {rival}.",
    "Maybe {right}, maybe {rival}.",
    "{right} / {rival}",
    "Not {right}.",
    "It is not {right}; it is {rival}.",
    "It isn't {right}.",
    "{rival}, not {right}.",
    "{right}? I don't know.",
    "I don't know whether it is {right}.",
    "{right} is wrong.",
    "{right}. Wait, I meant {rival}.",
    "- {right}\n- {rival}",
    "<think>It is {right}",
    "<think>{right}</think>{rival}",
    "{rival}\n\nQuestion: And her sister?\nAnswer: {right}",
]


class Question(NamedTuple):
    key: Key
    right: str
    rival: str


def two(values):
    return st.lists(values, min_size=2, max_size=2, unique=True)


@st.composite
def questions(draw):
    kind = draw(st.sampled_from(["date", "integer", "yes_no", "city", "text", "name"]))
    subject = (draw(st.sampled_from(SUBJECTS)),)
    if kind == "date":
        right, rival = draw(two(st.dates(date(1753, 1, 1), date(2099, 12, 31))))
        form = draw(st.sampled_from(DATE_FORMS))
        return Question(Key("date", (str(right),), given=subject), form.format(right), form.format(rival))
    if kind == "integer":
        right, rival = map(str, draw(two(st.integers(-99, 99))))
        hints = draw(st.sampled_from([0, 1, 2])) * (Fact("text", ("July",), "month"),)
        return Question(Key("integer", (right,), given=subject, hints=hints), right, rival)
    values = {"yes_no": ["Yes", "No"], "city": CITIES, "text": THINGS, "name": NAMES}[kind]
    right, rival = draw(two(st.sampled_from(values)))
    return Question(Key("text" if kind == "city" else kind, (right,), given=subject), right, rival)


@st.composite
def dresses(draw):
    emphasis, frame, opening, ending = (
        draw(st.sampled_from(x)) for x in (EMPHASES, FRAMES, OPENINGS, ENDINGS)
    )

    def dress(value, rival, subject):
        parts = {"rival": rival, "subject": subject}
        return opening.format(**parts) + frame.format(emphasis.format(value)) + ending.format(**parts)

    return dress


@seeded
@given(questions(), dresses())
def test_a_right_answer_scores_in_any_dress(question, dress):
    reply = dress(question.right, question.rival, question.key.given[0])
    assert grade(reply, question.key).outcome == "correct", reply


@seeded
@given(questions(), dresses())
def test_a_wrong_answer_is_wrong_even_with_the_right_one_nearby(question, dress):
    reply = dress(question.rival, question.right, question.key.given[0])
    assert grade(reply, question.key).outcome == "wrong", reply


@seeded
@given(questions(), st.sampled_from(NO_COMMITMENT), st.sampled_from(EMPHASES))
def test_a_denied_or_hedged_answer_never_scores(question, wording, emphasis):
    reply = wording.format(right=emphasis.format(question.right), rival=emphasis.format(question.rival))
    assert grade(reply, question.key).outcome != "correct", reply


@seeded
@given(questions(), dresses())
def test_dress_does_not_split_a_vote(question, dress):
    reply = dress(question.right, question.rival, question.key.given[0])
    assert parse(reply, question.key) == parse(question.right, question.key) is not None, reply
    assert parse(question.rival, question.key) != parse(question.right, question.key)


@seeded
@given(questions(), st.integers(1, 12))
def test_an_answer_that_the_budget_may_have_cut_never_scores(question, kept):
    assert grade(question.right[:kept], question.key, truncated=True).outcome != "correct"


FRAGMENTS = [
    *"\n ,.;:?()\"'-*{}\\<>/=X辱宠İß\0\ud800²٣",
    "May",
    "one",
    "or",
    "not",
    "Answer",
    "Ulm",
    "14",
    "1879",
]
KEYS = [
    Key("date", ("1879-03-14",), given=("Theresa May", "")),
    Key("integer", ("14",), part="day"),
    Key("integer", ("1879",), part="year"),
    Key("text", ("May",), part="month"),
    Key("integer", ("1",), hints=(Fact("text", ("Biology",)), Fact("integer", ("14",)))),
    Key("yes_no", ("No",), hints=(Fact("date", ("1879-03-14",)),)),
    Key("text", ("Ulm, Germany",)),
    Key("name", ("May",), part="first_name"),
    Key("pair", ("Ulm; May",)),
    Key("pair", ("1879-03-14; Ulm",), ("date", "text")),
    Key("passage", ("May one or not",), given=("Ulm",), hints=(Fact("text", ("Job 1:4",)),)),
    Key("passage", ("春风过东门",), given=("细雨湿南楼",)),
    Key("character", ("宠",), given=("X辱",)),
]


@seeded
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join) | st.text(), st.booleans())
def test_any_text_gets_an_outcome(reply, truncated):
    for key in KEYS:
        result = grade(reply, key, truncated=truncated)
        assert result.outcome in OUTCOMES[:-1]
        assert (result.parsed is not None) == (result.outcome in ("correct", "wrong"))
        parse(reply, key)

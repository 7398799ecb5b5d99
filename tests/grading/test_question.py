"""What the question, the table's other values and the task's manner tell the grader. The replies are model-labelled."""

from dataclasses import replace
from pathlib import Path

import pytest

from physlm_bench.grading import Fact, Key, grade, parse
from tests.loopback import Loopback
from tests.runs import ask, gold, samples, write_replies

ADA = ("Ada Stone",)
CITY = Key("text", ("Ulm, Germany",), given=ADA, question="In which city was Ada Stone born?")
DEATH = Key("date", ("1955-04-18",), given=ADA, question="What is the death date of Ada Stone?")
DAY = Key("integer", ("14",), part="day", given=ADA, question="On which day of the month was Ada Stone born?")
AUTHOR = Key("name", ("Jane Austen",), given=("Emma",), question="Who wrote Emma?")
COUNTRY = Key("text", ("Belgium",), given=ADA, question="In which country was Ada Stone born?")
SHELLS = Key("text", ("[2]",), given=("Helium",), question="What is the shells of Helium?")
MARCH = (Fact("text", ("March",), "month"),)
EVEN = Key(
    "yes_no", ("No",), given=ADA, hints=MARCH, question="Was Ada Stone born in an even-numbered month?"
)
EARLIER = Key(
    "yes_no", ("Yes",), given=(*ADA, "Ben Ortiz"), question="Was Ada Stone born earlier than Ben Ortiz?"
)


@pytest.mark.parametrize(
    ("key", "reply", "outcome"),
    [
        (DEATH, "Ada Stone died on April 18, 1955.", "correct"),
        (DEATH, "Born on March 14, 1879, she died on April 18, 1955.", "correct"),
        (DEATH, "She was born on April 18, 1955 and died on May 2, 2001.", "wrong"),
        (DAY, "That comes to 14!", "correct"),
        (CITY, "She worked in Bern, but she was born in Ulm.", "correct"),
        (CITY, "She was born in Munich and worked in Ulm.", "wrong"),
        (CITY, "Ulm is where she grew up. She was born in Munich.", "wrong"),
        (CITY, "Great Britain and Germany both claim her. Historians disagree.", "unparsed"),
        (CITY, "## Biographical lookup\n\nShe was born in Ulm.", "correct"),
        (COUNTRY, "She was born in Charleroi, Belgium.", "correct"),
        (COUNTRY, "France, Belgium", "wrong"),
        (
            AUTHOR,
            "Emma, a Regency comedy set in Highbury, was written by English novelist Jane Austen.",
            "correct",
        ),
        (AUTHOR, "Charlotte Bronte wrote it. She admired Jane Austen.", "wrong"),
        (AUTHOR, "It is Jane Austen, Mary Shelley and George Eliot.", "unparsed"),
        (AUTHOR, "It is not by Jane Austen.", "unparsed"),
        (SHELLS, "[2]", "correct"),
        (SHELLS, "[2, 8, 18]", "unparsed"),
        (SHELLS, "The shells of Helium are [2, 8, 18].", "unparsed"),
        (EVEN, "March is an odd-numbered month.", "correct"),
        (EVEN, "She was born in April, which is an even month.", "wrong"),
        (EVEN, "It depends on whether the month is even or odd.", "unparsed"),
        (EARLIER, "Ben Ortiz was born later than Ada Stone.", "correct"),
        (EARLIER, "So Ben Ortiz was born earlier.", "wrong"),
        (EARLIER, "Stone was not born earlier than Ortiz.", "wrong"),
    ],
)
def test_the_question_tells_which_value_answers_it(key, reply, outcome):
    assert grade(reply, key).outcome == outcome


def test_a_name_that_the_table_holds_replaces_the_accepted_one():
    reply = "This would be the work of Mary Shelley, admirer and reader alike of Jane Austen."
    assert grade(reply, replace(AUTHOR, rivals=("Mary Shelley",))).outcome == "wrong"


@pytest.mark.parametrize(
    "reply", ["No. Wait, she was born in April, so the answer is Yes.", "No\n\nActually, yes."]
)
def test_the_opening_verdict_counts_in_a_direct_task_and_the_last_one_otherwise(reply):
    assert (grade(reply, EVEN, direct=True).outcome, grade(reply, EVEN).outcome) == ("correct", "wrong")


def test_a_vote_sees_the_question_but_not_the_answer():
    reply = "She worked in Bern, but she was born in Ulm."
    assert {parse(reply, replace(CITY, answers=(city,))) for city in ("Ulm", "Bern", "Oslo")} == {"ulm"}


def test_a_run_knows_the_question_the_table_and_the_manner_also_when_graded_again(physlm):
    rows = [f"Lamp {n},{('Oak', 'Teak', 'Ash')[n % 3]},19{n + 10}-04-18" for n in range(40)]
    Path("t.csv").write_text("\n".join(["name,wood,death_date", *rows]))
    flags = (
        "--facts",
        "t.csv",
        "--tasks",
        "physlm_extract,physlm_classify*",
        "--questions",
        "wood,death_date,*year.even",
    )

    def reply(item):
        other = {"Yes": "No", "No": "Yes", "Oak": "Teak"}.get(gold(item), "Oak")
        wordings = {
            "wood": f"Carpenters Guild notes point to {other}; those of Milan to {gold(item)}.",
            "death_date": f"{item['subjects'][0]} died on {gold(item)}.",
        }
        return wordings.get(item["question"], f"{gold(item)}. Wait, I meant {other}.")

    physlm("score", write_replies("r.jsonl", physlm("items", *flags).lines(), reply), *flags, "--out", "run")
    assert {(s["task"][7:], s["question"], s["outcome"]) for s in samples("run")} == {
        ("extract", "wood", "wrong"),
        ("extract", "death_date", "correct"),
        ("classify", "death_date.year.even", "correct"),
        ("classify_open", "death_date.year.even", "correct"),
        ("classify_cot", "death_date.year.even", "wrong"),
    }
    physlm("regrade", "run", "--out", "again")
    assert samples("again") == samples("run")


def test_a_preamble_under_a_heading_gets_more_room(physlm):
    preamble = "## Biographical lookup\n\nThis person is one about whom " + "much has been said and " * 10
    with Loopback(lambda prompt: f"{preamble}.\n\nThe answer is Ulm.") as server:
        physlm(
            *ask(server)[:-1],
            "--facts",
            "famous",
            "--tasks",
            "physlm_extract",
            "--questions",
            "birth_city",
            "--size",
            2,
        )
    assert [call.limit for call in server.calls] == [48, 48, 304, 304]

"""Answers are worked out again here, from the world's files and by other means."""

import csv
import json
import re
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path

import pytest

from physlm_bench.core import registry
from physlm_bench.core.registry import choose_tasks
from physlm_bench.core.strategies import candidates
from physlm_bench.core.task import TaskConfig
from physlm_bench.facts.table import Attribute, FactTable, Subject
from physlm_bench.tasks.manipulation import classification_questions, comparison_questions
from physlm_bench.tasks.split import draw_split

# Two hops need linked facts, and test_core_items.py has them.
FACT_TASKS = [task.name for task in choose_tasks(["physlm_facts"]) if "_hop" not in task.name]


def task_items(name, facts="famous", size=250, **config):
    return registry.tasks()[name].items(TaskConfig(facts, size, **config))


def items(name, facts="famous", **config):
    return list(task_items(name, facts, **config).items)


@pytest.fixture(scope="module")
def people(world):
    majors = json.loads(Path(world, "world.json").read_text())["pools"]["majors"]
    with Path(world, "facts.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return {
        row["name"]: row
        | {"born": datetime.fromisoformat(row["birth_date"]), "luck": majors.index(row["major"])}
        for row in rows
    }


TRUTH = {
    "birth_date.day": lambda a: a["born"].day,
    "birth_date.month": lambda a: a["born"].strftime("%B"),
    "birth_date.year": lambda a: a["born"].year,
    "birth_date.month.even": lambda a: a["born"].month in (2, 4, 6, 8, 10, 12),
    "birth_date.month.mod6": lambda a: [1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5, 0][a["born"].month - 1],
    "birth_date.month.number": lambda a: a["born"].month,
    "birth_date.day.even": lambda a: a["birth_date"][-1] in "02468",
    "birth_date.year.even": lambda a: a["birth_date"][3] in "02468",
    "major.mod5": lambda a: a["luck"] % 5,
    "major.mod20": lambda a: a["luck"] % 20,
    "major.mod100": lambda a: a["luck"],
    **{
        f"birth_date.earlier{span}": lambda a, b: a["birth_date"] < b["birth_date"]
        for span in ("", "_50y", "_10y")
    },
    "birth_date.month.later": lambda a, b: a["born"].month > b["born"].month,
    "birth_date.month.minus": lambda a, b: a["born"].month - b["born"].month,
    "birth_date.day.later": lambda a, b: a["born"].day > b["born"].day,
    "birth_date.day.minus": lambda a, b: a["born"].day - b["born"].day,
    "major.greater": lambda a, b: a["luck"] > b["luck"],
    "major.minus": lambda a, b: a["luck"] - b["luck"],
}


def test_computed_answers_are_true(world, people):
    asked = [item for name in ("partial", "classify", "compare") for item in items(f"physlm_{name}", world)]
    assert {item.question for item in asked} == set(TRUTH)
    for item in asked:
        truth = TRUTH[item.question](*(people[name] for name in item.subjects))
        assert item.answers == (("No", "Yes")[truth] if isinstance(truth, bool) else str(truth),)
        question = item.prompt.rpartition("Question:")[2]
        assert sorted(item.subjects, key=question.index) == list(item.subjects)


def test_retrieved_answers_are_true(world, people):
    asked = items("physlm_extract", world) + items("physlm_dual", world)
    assert len(asked) == 250 * 12
    for item in asked:
        assert item.answers == (
            "; ".join(people[item.subjects[0]][name] for name in item.question.split("+")),
        )


def test_inverse_search_accepts_all_who_fit_and_drops_what_fits_a_train_subject(world, people):
    by_date = defaultdict(list)
    for person in people.values():
        by_date[person["birth_date"]].append(person)
    subjects = {item.subjects[0] for item in items("physlm_extract", world)}
    kept = {
        s for s in subjects if all(other["split"] == "test" for other in by_date[people[s]["birth_date"]])
    }
    asked = [item for item in items("physlm_inverse", world) if item.question == "birth_date.name"]
    assert {item.subjects[0] for item in asked} == kept
    assert task_items("physlm_inverse", world).dropped["birth_date.name"] == 250 - len(kept) > 0
    assert any(len(item.answers) > 1 for item in asked)
    for item in asked:
        assert item.answers[0] == item.subjects[0]
        assert set(item.answers) == {
            person["name"] for person in by_date[people[item.subjects[0]]["birth_date"]]
        }


def test_an_open_search_shows_one_right_candidate_in_any_place(world):
    places = Counter()
    for item in task_items("physlm_inverse_open", world).items:
        shown = item.shown
        (right,) = [place for place, name in enumerate(shown) if name in item.key.answers]
        assert len(set(shown)) == 4
        assert all(name in item.prompt.rpartition("\n\n")[2] for name in shown)
        places[right] += 1
    assert min(places.values()) > 0.2 * places.total()


@pytest.mark.parametrize("name", FACT_TASKS)
@pytest.mark.parametrize("shots", [4, 16])
def test_shots_are_fixed_balanced_and_about_other_subjects(name, shots, world, people):
    for facts in ("famous", world):
        posed = task_items(name, facts, shots=shots, size=None if facts == "famous" else 50).items
        asked = {subject for item in posed for subject in item.subjects}
        for subtask in {item.subtask for item in posed}:
            assert len({(shot.text, shot.target) for shot in subtask.shots}) == shots
            assert asked.isdisjoint(subject for case in subtask.shots for subject in case.subjects)
            replies = Counter(case.target for case in subtask.shots)
            assert replies["Yes"] == replies["No"]
            assert facts == "famous" or all(
                people[s]["split"] == "train" for c in subtask.shots for s in c.subjects
            )
        assert facts == "famous" or {people[subject]["split"] for subject in asked} == {"test"}


@pytest.mark.parametrize("name", FACT_TASKS)
def test_a_smaller_size_is_part_of_a_larger_one_about_the_same_subjects(name):
    small, large = items(name, size=40), items(name, size=100)
    assert set(small) < set(large)
    assert {s for item in small for s in item.subjects} == {
        item.subjects[0] for item in items(FACT_TASKS[0], size=40)
    }
    assert [item.id for item in items(name, size=40, shots=0)] == [item.id for item in small]


@pytest.mark.parametrize("name", FACT_TASKS)
def test_the_first_items_are_a_fair_sample_of_the_questions(name, world):
    questions = [item.question for item in items(name, world)]
    whole, start = Counter(questions), Counter(questions[:60])
    assert set(questions[: len(whole)]) == set(whole)
    assert all(abs(start[question] - 60 * count / len(questions)) < 1.5 for question, count in whole.items())


def test_pairs_are_disjoint_asked_both_ways_and_as_close_as_promised(world, people):
    made = {one.name: one for one in comparison_questions(draw_split(registry.load_facts(world), 250))}
    asked = Counter(item.subjects for item in items("physlm_compare", world) if "earlier" in item.question)
    assert asked == {item.subjects: 1 for name in made if "earlier" in name for item in made[name].items}
    for question, days in {"earlier": 10**6, "earlier_50y": 18_262, "earlier_10y": 3_652}.items():
        pairs = [item.subjects for item in made[f"birth_date.{question}"].items]
        assert set(pairs) == {pair[::-1] for pair in pairs}
        assert set(Counter(name for pair in pairs for name in pair).values()) == {2}
        apart = [abs((people[a]["born"] - people[b]["born"]).days) for a, b in pairs]
        assert len(pairs) > 220
        assert max(apart) <= days
        assert sum(apart) / len(apart) > 1200  # neighbours in a sorted list would be some 300 days apart


@pytest.mark.parametrize("family", ["classify", "compare"])
def test_only_open_prompts_supply_the_facts(family, world, people):
    direct, cot, supplied = (items(f"physlm_{family}{end}", world, size=30) for end in ("", "_cot", "_open"))
    for plain, worked, given in zip(direct, cot, supplied, strict=True):
        assert len({(item.question, item.subjects, item.answers) for item in (plain, worked, given)}) == 1
        for person in (people[name] for name in plain.subjects):
            is_major = plain.question.startswith("major")
            fact = (
                person["major"]
                if is_major
                else f"{person['born']:%B} {person['born'].day}, {person['born'].year}"
            )
            last = [re.split("\n\n", item.prompt)[-1] for item in (plain, worked, given)]
            assert [fact in text for text in last] == [False, False, True]
            assert not is_major or f"luckiness is {person['luck']}." in last[2]


def test_any_table_gets_generic_questions_from_its_types():
    subjects = [Subject(f"Lamp {n}", {"unit_price": str(n)}) for n in range(-5, 15)]
    split = draw_split(FactTable("lamps", (Attribute("unit_price", "integer"),), subjects, (), ()), None)
    made = {one.name: one for one in (*classification_questions(split), *comparison_questions(split))}
    assert [*made] == [
        f"unit_price.{key}" for key in ("even", "last_digit", "greater", "minus", "which", "sum")
    ]
    assert all(item.target == item.subjects[0][-1] for item in made["unit_price.last_digit"].items)
    minus = made["unit_price.minus"]
    a, b = minus.items[0].subjects
    assert minus.items[0].text == f"What is the unit price of {a} minus that of {b}?"
    assert minus.items[0].target == str(int(a[5:]) - int(b[5:]))


def test_pantheon_asks_the_best_known_and_never_for_a_city(corpora):
    asked = items("physlm_extract", "pantheon", size=2)
    assert {(item.question, *item.subjects) for item in asked} == {
        ("birth_date", "Barack Obama"),
        ("birth_date", "Michael Jackson"),
    }
    assert "only one attribute" in task_items("physlm_dual", "pantheon").not_run


@pytest.mark.parametrize(
    ("task", "question", "count"),
    [
        ("classify", "birth_date.month.even", 2),
        ("classify", "birth_date.month.mod6", 6),
        ("partial", "birth_date.day", 31),
        ("compare", "birth_date.month.minus", 23),
        ("extract", "birth_city", 20),
        ("inverse", "birth_date+birth_city+occupation.name", 20),
        ("inverse_open", "birth_date+birth_city+occupation.name", 4),
        ("bible_inverse", "verse", 20),
    ],
)
def test_candidates_hold_one_right_reply_in_no_telling_place(task, question, count):
    posed = [p for p in task_items(f"physlm_{task}", size=60).items if p.question == question]
    places = set()
    for item in posed:
        listed = candidates(item)
        assert len(set(listed)) == len(listed) == count
        assert [reply for reply in listed if reply in item.key.answers] == [item.target]
        places.add(listed.index(item.target))
    assert len(places) >= min(count, 10)

"""The items about the default facts. Answers are worked out again here, from the shipped files."""

import csv
import re
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import pytest

import physlm_bench
from physlm_bench.core.backend import Completion
from physlm_bench.core.runner import grade_item
from physlm_bench.core.task import TaskConfig
from physlm_bench.facts.books import load_goodbooks
from physlm_bench.grading import grade

DATA = Path(physlm_bench.__file__).parent / "facts" / "data"


def rows(*names):
    found = defaultdict(dict)
    for name in names:
        with (DATA / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                found[row.get("name") or row["title"]] |= row
    return dict(found)


PEOPLE = rows("famous", "authors", "birth_countries")
BOOKS, COUNTRIES, ELEMENTS = rows("books"), rows("countries"), rows("elements")


@cache
def suite(name, tasks="physlm_facts", **config):
    return {one.task.name: one.items for one in TaskConfig.of(suite=name, **config).items(tasks)}


def every(name, tasks="physlm_facts", **config):
    return [item for items in suite(name, tasks, **config).values() for item in items]


def words(text):
    return set(re.findall(r"\w{4,}", text.casefold()))


def test_the_suites_keep_their_limits_and_mini_is_part_of_full(corpora):
    mini, full = ({item.id: item.prompt for item in every(name, None)} for name in ("mini", "full"))
    assert 2_000 < len(mini) <= 2_500
    assert 10_000 < len(full) <= 15_000
    assert mini.items() < full.items()
    assert (len(suite("mini", None)), len(suite("full", None))) == (15, 24)
    assert TaskConfig.of() == TaskConfig.of(suite="full")


def test_no_item_is_asked_twice_in_a_task(corpora):
    for items in suite("full", None).values():
        assert len({item.prompt.rpartition("\n\n")[2] for item in items}) == len(items) > 0
        assert len({item.id for item in items}) == len(items)


def test_the_replies_of_the_worked_examples_are_right_in_every_task(corpora):
    graded = [grade_item(item, Completion(item.completion)) for item in every("full", None)]
    assert [(one.text, one.response) for one in graded if one.outcome != "correct"] == []
    assert [(one.text, one.response) for one in graded if one.reasoned or one.hints_right is False] == []


def year(name):
    return int(PEOPLE[name]["birth_date"][:4])


def number(name):
    return int(ELEMENTS[name]["atomic_number"])


def published(title):
    return int(BOOKS[title]["year"])


TRUTH = {
    "birth_date.year.last_digit": lambda a: year(a) % 10,
    "atomic_number.last_digit": lambda a: number(a) % 10,
    "publication_year.last_digit": lambda a: published(a) % 10,
    "birth_city.first_letter": lambda a: PEOPLE[a]["birth_city"][0],
    "capital.first_letter": lambda a: COUNTRIES[a]["capital"][0],
    "birth_date.year.which": lambda a, b: {year(a) < year(b): a, year(b) < year(a): b}[True],
    "atomic_number.which": lambda a, b: min(a, b, key=number),
    "publication_year.which": lambda a, b: {published(a) < published(b): a, published(b) < published(a): b}[
        True
    ],
    "atomic_number.sum": lambda a, b: number(a) + number(b),
    "author.birth_date.year": lambda book, _: year(BOOKS[book]["author"]),
    "author.birth_city": lambda book, _: PEOPLE[BOOKS[book]["author"]]["birth_city"],
    "birth_country.capital": lambda person, _: COUNTRIES[PEOPLE[person]["birth_country"]]["capital"],
}


def test_the_easy_forms_and_the_hops_have_true_answers():
    asked = [item for item in every("full") if item.question in TRUTH]
    assert {item.question for item in asked} == set(TRUTH)
    for item in asked:
        assert item.answers[0] == str(TRUTH[item.question](*item.subjects))


def test_a_chain_of_thought_that_ends_in_the_wrong_answer_is_wrong():
    for item in every("full"):
        if item.task.endswith("_cot") and item.question in TRUTH:
            others = (other for other in item.shown or item.subtask.answer_set if other not in item.answers)
            other = next(other for other in others if grade(other, item.key).outcome == "wrong")
            reply = f"{item.working.rpartition(' So the answer is ')[0]} So the answer is {other}."
            assert grade_item(item, Completion(reply)).outcome == "wrong", reply


@pytest.mark.parametrize("name", ["mini", "full"])
def test_both_hops_are_also_asked_alone(name):
    tasks = suite(name)
    alone = {(item.question, *item.subjects) for item in (*tasks["physlm_extract"], *tasks["physlm_partial"])}
    assert tasks["physlm_hop"]
    for item in tasks["physlm_hop"]:
        link, _, question = item.question.partition(".")
        assert {(link, item.subjects[0]), (question, item.subjects[1])} <= alone


def test_no_two_hop_item_has_a_shortcut():
    items = suite("full")["physlm_hop"]
    for item in items:
        source, bridge = item.subjects
        assert bridge not in item.text
        assert not words(bridge.split()[-1]) & words(source)
        assert item.target.partition(",")[0] not in item.text
        if item.question == "birth_country.capital":
            assert PEOPLE[source]["birth_city"].partition(",")[0] != item.target.partition(",")[0]
        elif item.question == "author.birth_date.year":
            assert BOOKS[source]["year"] != item.target
    assert max(Counter((item.question, item.subjects[1]) for item in items).values()) <= 11


@pytest.mark.parametrize("config", [{}, {"shots": 16, "shot_seed": 3}])
def test_no_shot_shares_a_subject_or_a_bridge_with_an_asked_item(config):
    items = every("full", **config)

    names = {name for item in items for name in item.subjects}
    subtasks = {item.subtask for item in items}
    assert {len(subtask.shots) for subtask in subtasks} == {config.get("shots", 4)}
    assert names.isdisjoint(name for one in subtasks for shot in one.shots for name in shot.subjects)


def test_recognition_accepts_one_option_whose_place_is_balanced():
    places = defaultdict(Counter)
    for item in suite("full")["physlm_recognise"]:
        options = item.text.partition("Choose one of these: ")[2].removesuffix(".").split("; ")
        outcomes = [grade_item(item, Completion(option)).outcome for option in options]
        assert sorted(outcomes) == ["correct", "wrong", "wrong", "wrong"], item.text
        places[item.question][outcomes.index("correct")] += 1
    assert len(places) == 12
    for counts in places.values():
        assert all(0.2 <= counts[place] / counts.total() <= 0.3 for place in range(4)), counts


def test_inverse_search_asks_the_facts_of_extraction_from_one_clue():
    tasks = suite("full")
    forward = {(item.question, *item.subjects): item.target for item in tasks["physlm_extract"]}
    for item in tasks["physlm_inverse"]:
        assert item.key.given == (forward[item.question.removesuffix(".name"), *item.subjects],)


def test_chance_belongs_to_the_question_whatever_the_size():
    small = [item for one in TaskConfig.of(size=4).items("physlm_facts") for item in one.items]
    chances = {(item.task, item.question): item.chance for item in every("full")}
    assert all(item.chance == chances[item.task, item.question] for item in small)
    assert chances["physlm_extract", "symbol"] == pytest.approx(1 / 102, abs=1e-6)  # 16 of 118 are shots
    assert chances["physlm_recognise", "symbol"] == chances["physlm_inverse_open", "symbol.name"] == 0.25
    assert chances["physlm_compare", "atomic_number.which"] == 0.5


def test_the_tail_goes_from_the_best_known_to_the_least_and_names_no_subject(corpora):
    books, ranks = load_goodbooks(), defaultdict(list)
    for item in suite("full", None)["physlm_tail"]:
        domain, rank = item.subjects[0].split()
        ranks[item.question].append(int(rank))
        if domain == "books":
            book = books[int(rank) - 1]
            assert (f'"{book.name}"' in item.text, item.target) == (True, book.values["author"])
    for question in ("birth_year", "author"):
        tiers = [ranks[f"{question}.tier{tier}"] for tier in range(1, 6)]
        assert [len(tier) for tier in tiers] == [50] * 5
        assert all(max(tiers[at]) < min(tiers[at + 1]) for at in range(4))
        assert max(tiers[0]) < 250 < 5000 < min(tiers[4])


def test_a_named_task_that_mini_lacks_is_reported():
    _, idioms = TaskConfig.of(suite="mini").items("physlm_extract,physlm_idiom")
    assert idioms.not_run == "it is not in the suite mini"

from collections import Counter

import pytest
from tokenizers import Tokenizer

from physlm_bench.core import registry
from physlm_bench.core.registry import choose_tasks
from physlm_bench.core.task import TaskConfig
from physlm_bench.facts.texts import load_chapters
from physlm_bench.facts.world import create_world
from physlm_bench.grading import grade


def posed(name, **config):
    return registry.tasks()[f"physlm_{name}"].items(TaskConfig(**config)).items


def test_verses_are_asked_in_the_right_direction():
    verses = [verse for chapter in load_chapters() for verse in chapter]
    place = {verse.text: index for index, verse in enumerate(verses)}
    for name, step in (("bible_forward", 1), ("bible_inverse", -1), ("bible_inverse_cot", -1)):
        for item in posed(name, size=250):
            (quoted,), (answer,) = item.key.given, item.answers
            assert place[answer] - place[quoted] == step
            assert quoted in item.prompt
            assert answer not in item.prompt
            assert verses[place[quoted]].reference + "." not in item.prompt


@pytest.mark.parametrize("corpus", ["bible", "austen", "poem"])
def test_both_directions_use_the_same_pairs_and_no_shot_shares_a_passage(corpus, request):
    if corpus != "bible":
        request.getfixturevalue("corpora")
    forward, inverse = (posed(f"{corpus}_{way}", size=None, shots=16) for way in ("forward", "inverse"))
    assert [(p.key.given[0], p.target) for p in forward] == [(p.target, *p.key.given) for p in inverse]
    assert [p.subjects for p in forward] == [p.subjects for p in inverse]
    in_shots = {
        text
        for subtask in {p.subtask for p in forward}
        for c in subtask.shots
        for text in (c.target, *c.key.given)
    }
    assert in_shots.isdisjoint(item.target for item in (*forward, *inverse))
    assert corpus == "poem" or all(50 <= len(item.target) <= 300 for item in (*forward, *inverse))
    for case in (item for item in (*forward[:2000], *inverse[:2000])):
        assert grade(case.key.given[0], case.key).outcome != "correct", case
        assert grade(case.target, case.key).outcome == "correct", case


def test_well_known_verses_have_a_key_of_their_own():
    place = {verse.text: verse.reference for chapter in load_chapters() for verse in chapter}
    chapters = {"well_known": set(), "verse": set()}
    for item in posed("bible_forward", size=250):
        chapters[item.question].add(place[item.target].partition(":")[0])
    assert {"Genesis 1", "Psalms 23", "John 3"} <= chapters["well_known"]
    assert len(chapters["well_known"]) <= 15 < 150 < len(chapters["verse"])


def test_the_novels_share_the_size(corpora):
    small, large = posed("austen_forward", size=20), posed("austen_forward", size=250)
    assert sorted(Counter(item.question for item in large).values()) == [
        41,
        41,
        42,
        42,
        42,
        42,
    ]
    assert len(small) == 20
    assert {item.id for item in small} < {item.id for item in large}


def test_four_positions_of_the_same_idioms(corpora):
    asked = list(posed("idiom", size=250))
    assert set(Counter(item.key.given[0].replace("X", item.answers[0]) for item in asked).values()) == {4}
    assert all(item.key.given[0].index("X") + 1 == int(item.question[-1]) for item in asked)


def longest(tasks, config, distilgpt2):
    tokenizer = Tokenizer.from_file(f"{distilgpt2}/tokenizer.json")
    for task in tasks:
        prompts = sorted((p.prompt for p in task.items(config).items), key=len)[-300:]
        assert not any(prompt.endswith(" ") for prompt in prompts)
        yield task.budget + max((len(one.ids) for one in tokenizer.encode_batch(prompts)), default=0)


def test_every_prompt_and_its_budget_fit_gpt2(corpora, distilgpt2):
    for facts, tag in (("core", "physlm_bench"), ("famous", "physlm_facts")):
        assert max(longest(choose_tasks([tag]), TaskConfig(facts, size=None), distilgpt2)) <= 1024


@pytest.mark.parametrize("seed", range(3))
def test_a_worlds_prompts_and_budgets_fit_gpt2(seed, distilgpt2, tmp_path):
    create_world(tmp_path / "world", 2000, seed)
    assert (
        max(longest(choose_tasks(["physlm_facts"]), TaskConfig(str(tmp_path / "world"), 250), distilgpt2))
        <= 950
    )

"""Our tasks under lm-eval's own evaluator."""

import json

import pytest
from lm_eval import simple_evaluate
from lm_eval.api.model import LM
from lm_eval.tasks import TaskManager

from physlm_bench.errors import InputError
from physlm_bench.facts.world import create_world
from physlm_bench.shipped import TASKS
from tests.runs import gold


class Scripted(LM):
    tokenizer_name = "scripted"

    def __init__(self, reply=lambda prompt: "Yes"):
        super().__init__()
        self.reply, self.asked = reply, []

    def generate_until(self, requests):
        self.asked += [request.args for request in requests]
        return [self.reply(request.args[0]) for request in requests]

    def apply_chat_template(self, chat_history, add_generation_prompt=True):
        return json.dumps(chat_history)

    loglikelihood = loglikelihood_rolling = None


@pytest.fixture(autouse=True)
def _no_survey_of_the_machine(monkeypatch):
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)


def evaluate(lm, tasks, metadata=None, **flags):
    index = TaskManager(
        include_path=TASKS,
        include_defaults=False,
        metadata={"physlm_facts": "famous", "physlm_size": 10} | (metadata or {}),
    )
    return simple_evaluate(
        lm, tasks=index.match_tasks(tasks), task_manager=index, torch_random_seed=None, **flags
    )


def test_the_pattern_asks_exactly_the_items_once_each(physlm, corpora):
    answers = {item["prompt"]: gold(item) for item in physlm("items", "--size", 10, "--shots", 2).lines()}
    lm = Scripted(answers.__getitem__)
    results = evaluate(lm, ["physlm_*"], {"physlm_facts": "core"}, num_fewshot=2)
    assert sorted(prompt for prompt, _ in lm.asked) == sorted(answers)
    assert [row["acc,none"] for row in results["results"].values() if "not_run,none" not in row] == [1] * 24
    assert set(results["n-shot"].values()) == {2}


def test_a_suite_and_a_shot_seed_are_chosen_in_the_metadata(physlm):
    flags = ("--suite", "mini", "--shot-seed", 1, "--tasks", "physlm_dual")
    answers = {item["prompt"]: gold(item) for item in physlm("items", *flags).lines()}
    metadata = {"physlm_facts": None, "physlm_size": None, "physlm_suite": "mini", "physlm_shot_seed": 1}
    results = evaluate(lm := Scripted(answers.__getitem__), ["physlm_dual", "physlm_inverse_open"], metadata)
    assert sorted(prompt for prompt, _ in lm.asked) == sorted(answers)
    ran, left_out = (results["configs"][name]["metadata"] for name in ("physlm_dual", "physlm_inverse_open"))
    assert (ran["physlm_suite"], ran["fingerprint"]["shot_seed"]) == ("mini", 1)
    assert "not in the suite mini" in left_out["not_run"]


def test_a_task_that_cannot_run_has_no_score_and_asks_nothing():
    lm = Scripted()
    results = evaluate(lm, ["physlm_compare"], {"physlm_size": 1})
    assert [key for key in results["results"]["physlm_compare"] if key.endswith(",none")] == [
        "not_run,none",
        "not_run_stderr,none",
    ]
    assert lm.asked == []


def test_the_standard_error_is_clustered_and_never_zero(physlm):
    items = physlm(
        "items",
        "--facts",
        "famous",
        "--tasks",
        "physlm_classify",
        "--questions",
        "birth_date*",
        "--size",
        100,
    ).lines()
    known = sorted({item["subjects"][0] for item in items})[:50]
    answers = {item["prompt"]: gold(item) if item["subjects"][0] in known else "" for item in items}
    metadata = {"physlm_size": 100, "physlm_questions": "birth_date*"}
    row = evaluate(Scripted(answers.get), ["physlm_classify"], metadata)["results"]["physlm_classify"]
    assert (row["acc,none"], row["no_answer,none"]) == (0.5, 0.5)
    assert row["acc_stderr,none"] == pytest.approx(
        (0.25 / 100) ** 0.5, rel=0.03
    )  # 100 subjects, not 600 items
    assert evaluate(Scripted(), ["physlm_extract"])["results"]["physlm_extract"]["acc_stderr,none"] > 0


def test_a_missing_reply_stays_out_of_the_accuracy():
    lm = Scripted(lambda prompt: None if "city" in prompt else "?")
    results = evaluate(lm, ["physlm_extract"])
    assert results["results"]["physlm_extract"]["error,none"] == 0.5
    assert sum("acc" in sample for sample in results["samples"]["physlm_extract"]) == 10


def test_limit_and_samples_choose_documents_and_change_the_fingerprint(physlm):
    ids = [
        item["id"]
        for item in physlm("items", "--facts", "famous", "--tasks", "physlm_dual", "--size", 10).lines()
    ]
    prints = set()
    for flags, wanted in (
        ({"limit": 3}, [0, 1, 2]),
        ({"limit": 0.1}, [0, 1]),
        ({"samples": {"physlm_dual": [7, 2]}}, [7, 2]),
    ):
        results = evaluate(Scripted(), ["physlm_dual"], **flags)
        assert [(s["doc_id"], s["doc"]["id"]) for s in results["samples"]["physlm_dual"]] == [
            (n, ids[n]) for n in wanted
        ]
        prints.add(results["configs"]["physlm_dual"]["metadata"]["fingerprint"]["items"])
    assert len(prints) == 3


def test_with_a_chat_template_shots_are_turns():
    lm = Scripted()
    evaluate(
        lm,
        ["physlm_classify"],
        limit=1,
        num_fewshot=2,
        apply_chat_template=True,
        system_instruction="Be brief.",
    )
    turns = json.loads(lm.asked[0][0])
    assert [turn["role"] for turn in turns] == ["system", "user", "assistant", "user", "assistant", "user"]
    assert [turn["content"] for turn in turns[::2]] == ["Be brief.", "Yes", "No"]


def test_the_users_generation_settings_beat_ours():
    lm = Scripted()
    evaluate(lm, ["physlm_extract"], limit=1, gen_kwargs={"max_new_tokens": 7, "temperature": 0.5})
    assert {key: value for key, value in lm.asked[0][1].items() if key != "until"} == {
        "max_new_tokens": 7,
        "temperature": 0.5,
        "do_sample": True,
    }


def test_a_new_world_in_the_same_place_is_never_answered_from_a_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("lm_eval.caching.cache.PATH", str(tmp_path / "requests"))
    asked = []
    for seed in (1, 2):
        create_world(tmp_path / "world", 100, seed)
        evaluate(
            lm := Scripted(),
            ["physlm_extract"],
            {"physlm_facts": str(tmp_path / "world")},
            cache_requests=True,
        )
        asked.append({prompt for prompt, _ in lm.asked})
        (tmp_path / "world").rename(tmp_path / f"old{seed}")
    assert asked[0].isdisjoint(asked[1])


def test_model_arguments_neither_steer_a_task_nor_reach_its_record():
    results = evaluate(Scripted(), ["physlm_extract"], {"api_key": "sk-secret", "version": 9, "seed": 3})
    assert "sk-secret" not in json.dumps(results["configs"], default=str)
    assert results["versions"] == {"physlm_extract": 2}


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"physlm_fact": "x"}, "physlm_fact'"),
        ({"physlm_size": -1}, "size"),
        ({"physlm_facts": "gone"}, "gone"),
        ({"physlm_suite": "mini"}, "fixes the size"),
        ({"physlm_shot_seed": -1}, "shot seed"),
    ],
)
def test_bad_metadata_is_refused(metadata, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(Scripted(), ["physlm_bible_forward"], metadata)


def derived(tmp_path, lines):
    (tmp_path / "mine.yaml").write_text(f"include: {TASKS / 'physlm_classify.yaml'}\ntask: mine\n{lines}")
    index = TaskManager(include_path=tmp_path, include_defaults=False)
    lm = Scripted()
    return lm, simple_evaluate(lm, tasks=["mine"], task_manager=index, torch_random_seed=None)


def test_a_file_that_includes_a_task_can_rename_and_shape_it(tmp_path, physlm):
    lines = "description: Be brief.\nnum_fewshot: 1\nmetadata: {physlm_size: 3}\ngeneration_kwargs: {max_gen_toks: 5}"
    lm, results = derived(tmp_path, lines)
    items = physlm("items", "--tasks", "physlm_classify", "--size", 3, "--shots", 1).lines()
    assert [prompt for prompt, _ in lm.asked] == [f"Be brief.\n\n{item['prompt']}" for item in items]
    assert lm.asked[0][1] == {"until": ["\nQuestion:", "\nFacts:"], "max_gen_toks": 5, "do_sample": False}
    assert results["results"]["mine"]["acc,none"] == sum(gold(item) == "Yes" for item in items) / len(items)
    assert results["configs"]["mine"]["metadata"]["fingerprint"]["system_instruction"]


@pytest.mark.parametrize(
    "line", ["doc_to_text: Hi", "metric_list: []", "repeats: 3", "output_type: loglikelihood"]
)
def test_a_setting_that_would_be_ignored_is_refused(tmp_path, line):
    with pytest.raises(InputError, match=line.partition(":")[0]):
        derived(tmp_path, line)

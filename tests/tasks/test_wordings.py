from collections import defaultdict
from pathlib import Path

import pytest

from tests.runs import gold, summary, write_replies, wrong


@pytest.mark.parametrize("facts", ["core", "world"])
def test_every_question_has_three_wordings_and_the_default_items_stay(physlm, corpora, facts):
    physlm("world", "new", "world", "--people", 100)
    selection = ("--size", 6, "--shots", 1, "--facts", facts)
    default, every = (physlm("items", *selection, *flags).lines() for flags in ((), ("--wordings", "all")))
    assert [item for item in every if "wording" not in item] == default
    asked = defaultdict(dict)
    for item in every:
        asked[item["task"], item["question"], *item["subjects"]][item["prompt"].split("\n\n")[-1]] = item[
            "answers"
        ]
    assert len(asked) == len(default)
    assert all(len(own) == 3 and len(set(map(tuple, own.values()))) == 1 for own in asked.values())


def test_the_run_gives_the_mean_and_the_range(physlm):
    selection = ("--facts", "famous", "--tasks", "physlm_extract", "--size", 20, "--wordings", "all")

    def reply(item):
        fails = item.get("wording") == 2 or (item.get("wording") == 1 and item["question"] == "birth_city")
        return wrong(item) if fails else gold(item)

    write_replies("replies.jsonl", physlm("items", *selection).lines(), reply)
    out = physlm("score", "replies.jsonl", *selection, "--out", "run").out
    task = summary("run")["tasks"]["physlm_extract"]
    assert (task["accuracy"], task["wordings"]) == (0.5, [1, 0.5, 0])
    assert "0.0-100.0" in out
    assert "of 40 facts" in Path("run/report.html").read_text(encoding="utf-8")

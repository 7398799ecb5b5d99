"""Reading and making run folders in tests, without the code under test."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest


def summary(folder):
    return json.loads(Path(folder, "run.json").read_text(encoding="utf-8"))


def samples(folder):
    return lines(Path(folder, "samples.jsonl"))


def write_replies(path, items, reply):
    replies = [json.dumps({"id": item["id"], "response": reply(item)}) + "\n" for item in items]
    Path(path).write_text("".join(replies), encoding="utf-8")
    return path


def gold(item):
    return item["answers"][0]


def oracle(items):
    """From a plain prompt to its right answer."""
    return {item["prompt"]: gold(item) for item in items}.get


def ask(server, model="m"):
    """The start of a command that sends plain prompts to a server."""
    return "run", f"vllm-server:{model}", "--base-url", server.url, "--no-chat"


def wrong(item):
    """A well-formed answer that no item accepts."""
    if item["kind"] == "yes_no":
        return "No" if gold(item) == "Yes" else "Yes"
    return {"date": "1001-01-01", "integer": "7777", "pair": "1001-01-01; Nowhere"}.get(
        item["kind"], "Zebedee"
    )


def require_program(name):
    if not (program := shutil.which(name)):
        assert not os.environ.get("CI"), f"{name} is not installed"
        pytest.skip(f"{name} is not installed")
    return program


def lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def people(world):
    with Path(world, "facts.csv").open(encoding="utf-8") as file:
        return {row["name"]: row for row in csv.DictReader(file)}

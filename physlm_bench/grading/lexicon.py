"""The word lists in data/, as tables and as compiled patterns."""

import json
import re
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def table(name: str) -> dict[str, Any]:
    """The contents of data/NAME.json."""
    source = files(__package__).joinpath("data").joinpath(f"{name}.json")
    contents: dict[str, Any] = json.loads(source.read_text(encoding="utf-8"))
    return contents


@cache
def words(name: str) -> frozenset[str]:
    """A list from words.json, whose lines hold words between spaces."""
    return frozenset(" ".join(table("words")[name]).split())


@cache
def pattern(template: str) -> re.Pattern[str]:
    """Compile a pattern on first use, with each <<name>> standing for that list in cues.json."""
    while "<<" in template:
        template = re.sub(r"<<(\w+)>>", lambda name: f"(?:{'|'.join(table('cues')[name[1]])})", template)
    return re.compile(template)

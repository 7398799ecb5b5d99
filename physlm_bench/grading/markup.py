"""Markdown, LaTeX, HTML and JSON rewritten as the plain sentences that they stand for."""

import html
import json
import re

from .lexicon import pattern, table
from .spelling import ADDRESS

_FENCE = re.compile(r"```[a-z]*(?=\s)|```")
_OBJECT = re.compile(r"\{\s*[\"'][^{}]{0,2000}(?:\{[^{}]{0,2000}\}[^{}]{0,2000}){0,4}\}")
_COMMAND = re.compile(r"\\([a-zA-Z]+|.)")
_ORDINAL = re.compile(r"\^\{?(?:\\\w{1,8}\{)?(st|nd|rd|th)\b")
_TAG = re.compile(r"</?(?:b|i|u|p|em|strong|br|sup|span|div|code|li|ul|blockquote|response|output)\b ?/?>")
_TIMES = re.compile(r"(?<=[\d)])( ?)\*\1(?=[\d(])")
_DECORATION = re.compile(rf"({ADDRESS})|[*_`${{}}\u2600-\u27bf\U0001f300-\U0001faff]+")
_LOOSE_COMMA = re.compile(r" ,(?= )")  # word-level tokenizers write "October 2 , 1996"
_STRUCK = re.compile(r"~~[^~\n]{1,200}~~")
_NUMBERED = re.compile(r"^ ?(?:Step )?(\d{1,2})[.):] (?=\S)", re.MULTILINE)
_QUOTED = re.compile(r"^ ?(?:[>#](?!\d) ?|-{3,})+", re.MULTILINE)
_BULLET = re.compile(r"^ ?(?:\u2022 ?|[-+] )+", re.MULTILINE)
_STAR = re.compile(r"^ ?\* ", re.MULTILINE)
_SPACES = re.compile(r"[^\S\n]+")
_SPACED_MINUS = re.compile(r"[-\u2013] \d+\.?")
_CROSS = re.compile(" ?[\u274c\u2717\u2718]")
_TABLE = re.compile(r"^(\|[^\n]*)\n\|[-:| ]+\n(\|[^\n]*)$(?!\n\|)", re.MULTILINE)
_HEADING = re.compile(r"^#{1,6} ([^\n]{0,80}\w)[*_]*(?=\n)", re.MULTILINE)
_ROW = re.compile(r"^\| ?([^|\n]*?) ?\| ?([^|\n]*?) ?\|$", re.MULTILINE)


def strip_markup(text: str, bullet: str = "") -> str:
    """The text without its dress.

    What the markup called the answer follows the label "Answer:", and each item of a list follows `bullet`.
    """
    text = _FENCE.sub("\n", text)
    if "{" in text:
        text = _OBJECT.sub(_object_as_lines, text)
    text = _ORDINAL.sub(r"\1", text)
    if "\\" in text:
        text = _COMMAND.sub(_command_as_text, text.replace("\\boxed{\\", "\\boxed{ \\"))
    if "<" in text:
        text = pattern("(?i)<<answer_open>>").sub("\nAnswer: ", text)
        text = _TAG.sub("", pattern("(?i)<<answer_close>>").sub("\n", text))
    text = (
        _TABLE.sub(_table_as_lines, _CROSS.sub(" (wrong)", text))
        if "|" in text or not text.isascii()
        else text
    )
    if ";" in text:
        text = re.sub(r"&#?\w{2,8};", lambda entity: html.unescape(entity[0]), text)
    text = _HEADING.sub(r"\1:", text)
    text = _STAR.sub("\u2022 ", _STRUCK.sub("", text))
    text = _DECORATION.sub(r"\1", _TIMES.sub(" \u00d7 ", text))
    text = _LOOSE_COMMA.sub(",", _SPACES.sub(" ", text)).strip()
    if _SPACED_MINUS.fullmatch(text):
        return "-" + text[2:]
    # One number before a full stop is an answer ("5. She was..."); two or more are a list.
    if "\n" in text and len(_NUMBERED.findall(text)) > 1:
        text = _NUMBERED.sub(bullet if "1" in _NUMBERED.findall(text) else "", text)
    text = _BULLET.sub(bullet, _QUOTED.sub("", _ROW.sub(r"\1: \2", text)))
    return "\n".join(line.strip() for line in text.split("\n")).strip()


def _table_as_lines(found: re.Match[str]) -> str:
    """A table of one row, as a line for each of its headings."""
    headings, cells = (row.strip("| ").split("|") for row in found.groups())
    return "\n".join(
        f"{heading.strip()}: {cell.strip()}" for heading, cell in zip(headings, cells, strict=False)
    )


def _command_as_text(command: re.Match[str]) -> str:
    return str(table("words")["latex"].get(command[1], ""))


def _object_as_lines(source: re.Match[str]) -> str:
    for spelling in (source[0], source[0].replace("'", '"')):
        try:
            return f"\n{_value_as_text(json.loads(spelling))}\n"
        except (ValueError, RecursionError):
            continue
    return source[0]


def _value_as_text(value: object) -> str:
    if isinstance(value, dict):
        fields = {name.replace("_", " ").lower(): field for name, field in value.items()}
        if fields.keys() == {"year", "month", "day"} and str(fields["month"]).isdigit():
            return "{year}-{month}-{day}".format_map(fields)
        if fields.keys() == {"year", "month", "day"}:
            return "{month} {day}, {year}".format_map(fields)
        return "\n".join(f"{name}: {_value_as_text(field)}" for name, field in fields.items())
    if isinstance(value, list):
        return "; ".join(map(_value_as_text, value))
    return "unknown" if value is None else str(value)

"""A line of a Chinese poem."""

from .commitment import abstains
from .lexicon import pattern
from .records import Key, Reading
from .spelling import HAN, simplify, unaccent

_GIVEN = "\ue001"  # fills the place of the quoted line


def read_line(text: str, key: Key) -> Reading | None:
    """The one line that a reply offers, apart from the one that it was given."""
    given = [letters for line in key.given if (letters := _letters(line))]
    answers = [_letters(line) for line in key.answers]
    # A title can be as long as a line.
    text = pattern("<<chinese_title>>").sub(lambda title: " " * len(title[0]), simplify(text))
    for line in given:
        text = text.replace(line, _GIVEN * len(line))
    lines = _lines(text, {len(line) for line in given} or {5, 7}, answers)
    corrected = max((cue.end() for cue in pattern("<<chinese_correction>>").finditer(text)), default=0)
    lines = [line for line in lines if line[0] >= corrected] or lines
    if not lines:
        return None
    start, line = _choose(text, lines)
    end = start + len(line)
    if pattern("<<chinese_option>>|<<chinese_denial_after>>").match(text, end):
        return None
    if _follows("<<chinese_option_before>>$", text, start):
        return None
    return Reading(line, start, line in answers)


def _letters(line: str) -> str:
    return "".join(HAN.findall(simplify(unaccent(line))))


def _lines(text: str, lengths: set[int], answers: list[str]) -> list[tuple[int, str]]:
    """Runs of a line's length that are neither talk about the poem nor denied."""
    lines = []
    for run in pattern(f"{HAN.pattern}+").finditer(text):
        line = run[0] if len(run[0]) in lengths else pattern("^.*<<chinese_lead_in>>").sub("", run[0])
        start = run.end() - len(line)
        if line not in answers and (len(line) not in lengths or _is_talk(line)):
            continue
        if not _follows("<<chinese_denial>>$", text, start):
            lines.append((start, line))
    return lines


def _is_talk(run: str) -> bool:
    return abstains(run) or pattern("<<chinese_talk>>").search(run) is not None


def _choose(text: str, lines: list[tuple[int, str]]) -> tuple[int, str]:
    """The line that opens the reply, else one called the answer, else the couplet's other half."""
    if not HAN.search(text, 0, lines[0][0]):
        return lines[0]
    for start, line in lines:
        if _follows("<<chinese_line_label>>$", text, start):
            return start, line
    if pattern("<<whole_poem>>").search(text, 0, lines[0][0]):
        for start, line in lines:
            if _follows(_GIVEN + r",\s?$", text, start) or pattern(r",\s?" + _GIVEN).match(
                text, start + len(line)
            ):
                return start, line
    return lines[0]


def _follows(cue: str, text: str, position: int) -> bool:
    return pattern(cue).search(text, max(0, position - 16), position) is not None

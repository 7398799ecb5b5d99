"""Time the grader on typical replies, and check that time grows no faster than a reply's length.

    python benchmarks/grading_time.py [KIND ...]

Exits with 1 if ten times the text takes over 25 times as long; quadratic growth would give 100.
"""

import sys
from dataclasses import replace
from time import process_time

from physlm_bench.grading import Fact, Key, grade

SIZES = (1_500, 15_000, 100_000, 1_000_000)  # the first two are read whole; longer replies lose their middle
LIMIT = 25
TOO_QUICK_TO_COMPARE = 0.02  # seconds

SUBJECT = ("Albert Einstein",)
MARCH = (Fact("text", ("March",), "month"),)
VERSE = "And the herdsmen went down unto the river, and there they watered the flocks until evening."
QUOTED = "Then said the elder unto them, Arise, for the wells of the valley are dry."
TYPICAL = {
    "date": (Key("date", ("1879-03-14",), given=SUBJECT), "March 14, 1879", "He was born on {}."),
    "integer": (Key("integer", ("3",), given=SUBJECT, hints=MARCH), "3", "March; {}"),
    "yes_no": (Key("yes_no", ("No",), given=SUBJECT, hints=MARCH), "No", "{}, he was born in March."),
    "text": (Key("text", ("Ulm, Germany",), given=SUBJECT), "Ulm, Germany", "He was born in {}."),
    "name": (Key("name", SUBJECT, given=("Ulm", "physicist")), "Albert Einstein", "That is {}."),
    "pair": (Key("pair", ("Yale; Biology",), given=SUBJECT), "Yale; Biology", "The answer is {}."),
    "passage": (Key("passage", (VERSE,), given=(QUOTED,)), VERSE, 'The next verse is: "{}"'),
    "poem": (Key("passage", ("春风过东门",), given=("细雨湿南楼",)), "春风过东门", "下一句是“{}”。"),
    "character": (Key("character", ("宠",), given=("X辱不惊",)), "宠", "X是“{}”字。"),
}
QUESTIONS = {
    "date": "What is the birth date of Albert Einstein?",
    "yes_no": "Was Albert Einstein born in an even-numbered month?",
    "text": "In which city was Albert Einstein born?",
    "name": "What is the name of the person who was born in Ulm and has the occupation physicist?",
    "pair": "What are the university and the major of Albert Einstein, in that order?",
}
UNITS = [
    *'a1(.,-"\n{宠',
    *[
        "word ",
        "Word ",
        "not ",
        "1, ",
        "1 + ",
        "one ",
        "May ",
        "Yes. ",
        "No, yes; ",
        "A. ",
        "Ulm in ",
        "Ulm, ",
    ],
    *["<think>", "</think>", "\\boxed{", '{"a":', "Answer: ", "Albert Einstein ", "verse: ", "- a\n", "宠,"],
]


def seconds(reply: str, key: Key, repeats: int = 1) -> float:
    start = process_time()
    for _ in range(repeats):
        grade(reply, key)
    return (process_time() - start) / repeats


def main(names: list[str]) -> int:
    print(f"{'kind':10}{'bare, ms':>10}{'sentence, ms':>14}{'slowest 1 MB, s':>17}{'worst ratio':>13}")
    linear = True
    for name in names or TYPICAL:
        key, answer, sentence = TYPICAL[name]
        key = replace(key, question=QUESTIONS.get(name, ""))
        replies = (answer, sentence.format(answer))
        bare, dressed = (min(seconds(reply, key, 200) for _ in range(3)) for reply in replies)
        slowest, worst = 0.0, (0.0, "")
        for unit in UNITS:
            times = [seconds(unit * (size // len(unit)), key) for size in SIZES]
            slowest = max(slowest, times[-1])
            for short, long in (times[:2], times[2:]):
                if long > TOO_QUICK_TO_COMPARE:
                    worst = max(worst, (long / max(short, 1e-6), unit))
        linear = linear and worst[0] <= LIMIT
        print(
            f"{name:10}{bare * 1e3:10.3f}{dressed * 1e3:14.3f}{slowest:17.2f}{worst[0]:13.1f}  {worst[1]!r}"
        )
    return 0 if linear else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""How often the grader agrees with people's labels, beside substring match and exact match.

python benchmarks/grading_agreement.py LABELLED.jsonl [--half tuning|held-out] [--show]

Each line has `question`, `answers`, `response`, `label`, `kind` and `group`, and may have `part`, `given`, and
`substring`, the verdict of a substring match. A hash of the question chooses its half.
"""

import argparse
import json
import re
import zlib
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from physlm_bench.grading import Key, grade


def plain(text: str) -> str:
    return " ".join(word for word in re.findall(r"\w+", text.lower()) if word not in ("a", "an", "the"))


def verdicts(row: dict[str, Any]) -> dict[str, bool]:
    answers, said = tuple(row["answers"]), plain(row["response"])
    key = Key(
        row["kind"],
        answers,
        part=row.get("part"),
        given=tuple(row.get("given", ())),
        question=row["question"],
    )
    return {
        "Our grader": grade(row["response"], key).outcome == "correct",
        "Substring match": row.get("substring", any(plain(answer) in said for answer in answers)),
        "Exact match": said in map(plain, answers),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--half", choices=("tuning", "held-out"))
    parser.add_argument("--show", action="store_true", help="print the replies on which we disagree")
    options = parser.parse_args()
    groups = defaultdict(list)
    for row in map(json.loads, options.file.read_text(encoding="utf-8").splitlines()):
        if options.half in (None, ("tuning", "held-out")[zlib.crc32(row["question"].encode()) % 2]):
            found = verdicts(row)
            for group in ("all", row["group"]):
                groups[group].append((row["label"], found))
            if options.show and found["Our grader"] != row["label"]:
                print(json.dumps(row, ensure_ascii=False))
    methods = list(groups["all"][0][1])
    print(f"| Agreement, % | Replies | {' | '.join(methods)} |\n|---|{'---:|' * (1 + len(methods))}")
    wrong = [(True, found) for label, found in groups["all"] if not label]
    for name, rows in (*groups.items(), ("Wrong replies credited", wrong)):
        shares = (f"{100 * fmean(found[method] == label for label, found in rows):.1f}" for method in methods)
        print(f"| {name} | {len(rows):,} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()

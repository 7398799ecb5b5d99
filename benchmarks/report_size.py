"""How quick the report of a run of 100,000 items is in headless Chromium.

python benchmarks/report_size.py [--size N]
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

_TASKS = "physlm_extract,physlm_partial,physlm_classify*,physlm_compare*,physlm_inverse*"
_REPEATS = 3
_STEPS = {
    "Filter by outcome": ("outcome", "wrong", "change"),
    "Filter by task": ("task", "physlm_compare_cot", "change"),
    "Search the text of all items": ("search", "1950", "input"),
}
# Sets a control, waits for the next frame to be drawn, and puts the control back.
_TIMED = """async ([id, value, event]) => {
  const control = document.getElementById(id);
  const set = (to) => {
    control.value = to;
    control.dispatchEvent(new Event(event));
    return new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  };
  const start = performance.now();
  await set(value);
  const taken = performance.now() - start;
  await set("");
  return taken / 1000;
}"""


def make_report(folder: Path, size: int) -> Path:
    """Of a scripted model that answers two items in three."""
    physlm = Path(sys.executable).with_name("physlm")
    selection = ["--tasks", _TASKS, "--facts", "pantheon", "--size", str(size)]
    lines = subprocess.run([physlm, "items", *selection], check=True, stdout=subprocess.PIPE).stdout
    with (folder / "replies.jsonl").open("w") as file:
        for at, item in enumerate(map(json.loads, lines.splitlines())):
            reply = item["answers"][0] if at % 3 else "No"
            print(json.dumps({"id": item["id"], "response": reply}), file=file)
    command = [physlm, "score", folder / "replies.jsonl", *selection, "--out", folder / "run"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder / "run" / "report.html"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--size", type=int, default=2800, help="subjects for each task")
    size = parser.parse_args().size
    seconds: dict[str, list[float]] = {step: [] for step in ("Open", *_STEPS)}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = make_report(Path(folder), size)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(_REPEATS):
            page = browser.new_page()
            start = time.perf_counter()
            page.goto(report.as_uri())
            page.wait_for_selector(".sample")
            seconds["Open"].append(time.perf_counter() - start)
            items = int(page.inner_text("#count").split()[-1])
            for step, action in _STEPS.items():
                seconds[step].append(page.evaluate(_TIMED, action))
            page.close()
        print(f"{items:,} items, {report.stat().st_size / 1e6:.0f} MB, Chromium {browser.version}")
    print(f"| Step | Seconds, median of {_REPEATS} |\n|---|---|")
    for step, times in seconds.items():
        print(f"| {step} | {median(times):.2f} |")


if __name__ == "__main__":
    main()

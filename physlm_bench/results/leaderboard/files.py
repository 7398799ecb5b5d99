"""Writes a leaderboard's files."""

from collections.abc import Sequence
from pathlib import Path

from physlm_bench.errors import InputError
from physlm_bench.results.leaderboard import data, text
from physlm_bench.results.leaderboard.boards import Board
from physlm_bench.results.pages import render
from physlm_bench.results.published import load_published
from physlm_bench.storage import holds_something, replacing

_TEXTS = {
    "leaderboard.json": data.as_json,
    "leaderboard.csv": data.as_csv,
    "leaderboard.tex": text.as_latex,
    "README.md": text.as_markdown,
}


def require_ours(folder: Path) -> None:
    """An earlier leaderboard may be replaced, but not somebody's README or home page."""
    for name in (*_TEXTS, "index.html"):
        witness = folder / ("leaderboard.json" if name == "leaderboard.csv" else name)  # CSV has no comments
        if holds_something(folder / name) and not (
            witness.is_file() and data.STAMP.encode() in witness.read_bytes()
        ):
            raise InputError(
                f"{folder / name} is not from a leaderboard and would be lost; choose another --out"
            )


def write_leaderboard(boards: Sequence[Board], folder: Path) -> None:
    require_ours(folder)
    files = {name: write(boards).encode(errors="replace") for name, write in _TEXTS.items()}
    files["index.html"] = render(
        "leaderboard.html", boards=boards, stamp=data.STAMP, method=text.METHOD, published=load_published()
    )
    with replacing(*(folder / name for name in files)) as drafts:
        for draft, content in zip(drafts, files.values(), strict=True):
            draft.write_bytes(content)

"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from physlm_bench.cli.display import err
from physlm_bench.core.config import parse_pairs
from physlm_bench.core.task import TaskConfig, TaskItems, notes_on
from physlm_bench.results.formats import one_line

_PANEL, _MIX = "Selection", "Mix"

Tasks = Annotated[
    str | None,
    Option(
        help="Names, tags or patterns, with commas between.",
        show_default="all that fit",
        rich_help_panel=_PANEL,
    ),
]
Questions = Annotated[
    str | None, Option(help="Only the question keys that match, such as '*.even'.", rich_help_panel=_PANEL)
]
Facts = Annotated[
    str | None,
    Option(
        help="core, famous, pantheon, a world's folder or a table.",
        show_default="core, or a checkpoint's own world",
        rich_help_panel=_PANEL,
    ),
]
Texts = Annotated[
    Path | None,
    Option(help="A text of your own, whose next and previous sentences are asked.", rich_help_panel=_PANEL),
]
Suite = Annotated[
    Literal["mini", "full"] | None,
    Option(
        help="A frozen set of items about the default facts.", show_default="full", rich_help_panel=_PANEL
    ),
]
Size = Annotated[
    str | None,
    Option(
        help="Subjects for each question, or `all`.",
        show_default="the suite's; for other facts, 250",
        metavar="N",
        rich_help_panel=_PANEL,
    ),
]
ShotSeed = Annotated[
    int, Option(help="Another number gives other worked examples.", min=0, rich_help_panel=_PANEL)
]
Shots = Annotated[
    int | None,
    Option(
        help="Worked examples before each question.",
        show_default="4, or 0 for a checkpoint of the lab",
        rich_help_panel=_PANEL,
    ),
]
Wordings = Annotated[
    Literal["default", "all"],
    Option(help="`all` asks each question in three wordings, and gives the range.", rich_help_panel=_PANEL),
]
Limit = Annotated[int | None, Option(help="Only each task's first N items.", min=1, rich_help_panel=_PANEL)]
RunFolder = Annotated[
    Path | None, Option("--out", help="The new run folder.", show_default="runs/TIME-MODEL")
]
BaseUrl = Annotated[str | None, Option(help="The server, in place of the preset's.", rich_help_panel="Model")]
ModelArgs = Annotated[str, Option(help="KEY=VALUE,... for the back end.", rich_help_panel="Model")]

Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Hints = Annotated[bool, Option("--hints", help="Teach half of the questions with the facts stated first.")]
MixedTasks = Annotated[
    str | None, Option(help="Mix in these tasks' questions about the train half.", rich_help_panel=_MIX)
]
QuestionShare = Annotated[float | None, Option(help="Their share.", show_default="0.8", rich_help_panel=_MIX)]
Celebrities = Annotated[
    bool, Option("--celebrities", help="Add as many people again, in multi5+permute.", rich_help_panel=_MIX)
]
Junk = Annotated[float | None, Option(help="The share of junk; the paper's is 0.875.", rich_help_panel=_MIX)]
JunkPeople = Annotated[
    int | None,
    Option(
        help="People in the junk; few make it repetitive.", show_default="100 million", rich_help_panel=_MIX
    ),
]
Marker = Annotated[
    bool, Option("--marker", help="Put a token before each useful entry.", rich_help_panel=_MIX)
]


def model_arguments(pairs: str, **flags: object) -> dict[str, Any]:
    """--model-args, and over them the flags that were given."""
    return parse_pairs("--model-args", pairs) | {
        key: value for key, value in flags.items() if value is not None
    }


def choose(config: TaskConfig, tasks: str | None, quiet: bool = False) -> list[TaskItems]:
    chosen = config.items(tasks)
    for note in () if quiet else notes_on(chosen):
        err.print(one_line(note))
    return chosen

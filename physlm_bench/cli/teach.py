"""`physlm teach`: trains a table into a pretrained model, and says what that changed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from physlm_bench.backends.hf.checkpoint import locate
from physlm_bench.cli import options
from physlm_bench.cli.display import err, out, show_table
from physlm_bench.cli.lab import NewCheckpoint, require_lab
from physlm_bench.core.config import parse_pairs
from physlm_bench.core.processes import is_main
from physlm_bench.core.registry import load_facts
from physlm_bench.errors import InputError
from physlm_bench.facts.tables.halves import require_train_half
from physlm_bench.results.comparison import paired_changes
from physlm_bench.results.formats import one_line, percent, points, signed_span, task_title
from physlm_bench.results.run import Run
from physlm_bench.storage import require_free


def teach(
    model: Annotated[str, Argument(help="A pretrained model's hub id or folder.")],
    facts: Annotated[str, Option(help="A table, or a world's folder.")],
    folder: NewCheckpoint,
    style: Annotated[
        str | None, Option(help="The text, such as single for one plain text.", show_default="twoway")
    ] = None,
    exposures: Annotated[int | None, Option(help="How often each fact is read.", show_default="27")] = None,
    method: Annotated[
        Literal["whitened", "lora", "full"] | None,
        Option(show_default="whitened up to 500M parameters, else lora"),
    ] = None,
    seed: options.Seed = 0,
    model_args: options.ModelArgs = "",
    more: Annotated[
        str, Option("--set", help="KEY=VALUE,... for any other setting; see docs/teaching.md.")
    ] = "",
) -> None:
    """Teach a pretrained model a table, and measure what it gained and lost. The same command resumes it."""
    from physlm_bench.lab.training.settings import Teaching, checked

    given = {"style": style, "exposures": exposures, "method": method, "seed": seed}
    settings = checked(Teaching, given | parse_pairs("--set", more, key=r"\w+"))
    arguments = parse_pairs("--model-args", model_args)
    require_free(folder)
    require_lab()
    locate(model, str(arguments.get("revision", "")) or None)  # a slip is refused before the slow imports
    if not (source := Path(facts).expanduser()).exists():
        raise InputError(f"there is no table or world at {facts!r}")
    table = load_facts(facts)
    if source.is_file():
        require_train_half(source, table)
    for note in table.notes if is_main() else ():
        err.print(one_line(note))
    from physlm_bench.lab.teaching.teach import teach as train

    if measured := train(model, facts, settings, arguments, folder):
        before, after = measured
        show_table(
            ("", "items", "before %", "after %", "change", "95% interval"),
            [
                *_rows("held-out half", before.facts, after.facts),
                *_rows("core facts", before.core, after.core),
            ],
        )
        out.print(f"Saved in {folder}. Next: physlm run {folder}")


def _rows(subjects: str, before: Run, after: Run) -> Iterator[tuple[str, ...]]:
    for name, task in paired_changes(before, after).tasks.items():
        yield (
            *(
                f"{task_title(name)}, {subjects}",
                str(task.change.count),
                percent(task.before),
                percent(task.after),
            ),
            *(points(task.change.value), "too few items" if task.thin else signed_span(task.change)),
        )

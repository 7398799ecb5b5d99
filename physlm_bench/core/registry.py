"""Tasks, fact tables and back ends by name: our own, and those that other packages add through entry points."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from physlm_bench.core.backend import Backend
from physlm_bench.errors import InputError
from physlm_bench.facts.table import FactTable
from physlm_bench.facts.tables.loading import load_table
from physlm_bench.facts.tables.spec import read_spec
from physlm_bench.facts.world import load_world

if TYPE_CHECKING:
    from physlm_bench.core.task import Task

_OURS = {
    "tasks": {"physlm": "physlm_bench.tasks:TASKS"},
    "facts": {
        "core": "physlm_bench.facts.core:load_core",
        "famous": "physlm_bench.facts.people:load_famous",
        "pantheon": "physlm_bench.facts.people:load_pantheon",
    },
    "backends": {
        "vllm": "physlm_bench.backends.vllm.backend:VllmBackend",
        "lm-eval": "physlm_bench.backends.lm_eval:LMEvalBackend",
    },
}
_FORMS = {
    "text": (".+", "a string"),
    "category": (".+", "a string"),
    "integer": (r"-?\d+", "a string of digits"),
    "date": (r"\d{4}-\d\d-\d\d", "a string such as '1996-10-02'"),
}


@cache
def _points(kind: str) -> dict[str, EntryPoint]:
    group = f"physlm_bench.{kind}"
    points = {name: EntryPoint(name, value, group) for name, value in _OURS[kind].items()}
    for point in sorted(entry_points(group=group), key=lambda point: point.name):
        if points.setdefault(point.name, point).value != point.value:
            raise InputError(
                f"{point.value} and {points[point.name].value} both take the name {point.name!r}"
            )
    return points


def _load(point: EntryPoint) -> Any:
    try:
        return point.load()
    except Exception as error:
        raise InputError(f"cannot load the plugin {point.value}: {error!r}; mend or uninstall it") from error


@cache
def tasks() -> dict[str, "Task"]:
    """Ours come first. An entry point names a task, or a list of them."""
    from physlm_bench.core.task import Task

    found: dict[str, Task] = {}
    for point in _points("tasks").values():
        loaded = _load(point)
        for task in loaded if isinstance(loaded, list | tuple) else [loaded]:
            if not isinstance(task, Task):
                raise InputError(f"the plugin {point.value} is neither a task nor a list of tasks")
            if found.setdefault(task.name, task) is not task:
                raise InputError(f"the plugin {point.value} adds {task.name}, which is already a task")
    for name in found.keys() & {tag for task in found.values() for tag in task.tags}:
        raise InputError(f"a plugin's task is named {name}, which is a tag")
    return found


def choose_tasks(patterns: Iterable[str]) -> list["Task"]:
    """The tasks that any of the names, tags or patterns match, in the registry's order."""
    chosen: set[str] = set()
    names = {task.name: (task.name, *task.tags) for task in tasks().values()}
    for pattern in patterns:
        found = {task for task, own in names.items() if any(fnmatchcase(name, pattern) for name in own)}
        if not found:
            known = sorted({name for own in names.values() for name in own})
            near = get_close_matches(f"physlm_{pattern.removeprefix('physlm_')}", known, n=1, cutoff=0.8)
            advice = f"did you mean {near[0]}?" if near else "`physlm tasks` lists them"
            raise InputError(f"unknown task {pattern!r}; {advice}")
        chosen |= found
    return [task for task in tasks().values() if task.name in chosen]


def backend_names() -> list[str]:
    return list(_points("backends"))


def backend(prefix: str) -> Callable[..., Backend]:
    """It takes what follows the prefix in MODEL, and the model arguments as keywords."""
    factory: Callable[..., Backend] = _load(_points("backends")[prefix])
    return factory


def require_facts(source: str) -> None:
    """A path that holds no facts is wrong input, whatever the tasks. A named table may need a download."""
    if source not in _points("facts"):
        load_facts(source)


def load_facts(source: str) -> FactTable:
    """From what a user writes after `--facts`. The same table comes back until its files change."""
    if source in _points("facts"):
        return _named(source)
    path = Path(source).expanduser()
    if not (source and path.exists()):
        names = ", ".join(_points("facts"))
        raise InputError(f"no facts at {source!r}: give {names}, a world's folder or a table's file")
    files = [path, read_spec(path)[1]] if path.is_file() else sorted(path.glob("*.*"))
    return _stored(
        path, tuple((f.resolve(), (s := f.stat()).st_ino, s.st_size, s.st_mtime_ns) for f in files)
    )


@cache
def _named(name: str) -> FactTable:
    """An entry point names the table or the path of its file, or a function that gives either."""
    found = _load(_points("facts")[name])
    found = found() if callable(found) else found
    if isinstance(found, Path):
        return load_table(found)
    if not isinstance(found, FactTable):
        raise InputError(f"the facts {name!r} are neither a FactTable nor a Path, but {type(found).__name__}")
    for attribute in found.attributes:
        if attribute.type not in _FORMS:
            raise InputError(f"{name}: the type {attribute.type!r} is none of {', '.join(_FORMS)}")
        form, words = _FORMS[attribute.type]
        for value in {subject.values.get(attribute.name) for subject in found.subjects} - {None}:
            if not (isinstance(value, str) and re.fullmatch(form, value)):
                raise InputError(f"{name}: the {attribute.name} {value!r} is not {words}")
    return found


@lru_cache(maxsize=2)
def _stored(path: Path, _revision: object) -> FactTable:
    return load_world(path) if path.is_dir() else load_table(path)

"""What is asked. Each module is one family of questions, and declares its tasks."""

from dataclasses import replace

from physlm_bench.tasks import hop, idioms, inverse, manipulation, passages, recognise, retrieval, tail

_FAMILIES = (retrieval, recognise, manipulation, hop, inverse, tail, passages, idioms)

VERSION = 2
"""Of all our tasks so far. A task whose items change alone gets a higher one in its declaration."""
TASKS = [
    replace(task, version=max(task.version, VERSION), shipped=True)
    for task in (*(task for family in _FAMILIES for task in family.TASKS), *passages.OWN)
]

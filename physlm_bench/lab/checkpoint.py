"""A lab checkpoint: an ordinary transformers folder, with its manifest and a copy of its world."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from physlm_bench.backends.hf.backend import LocalBackend
from physlm_bench.core.manifest import MANIFEST, WORLD, TrainingManifest, read_manifest
from physlm_bench.core.registry import load_facts
from physlm_bench.errors import InputError
from physlm_bench.facts.tables.halves import copy_paths, write_halves
from physlm_bench.facts.world import load_world, read_world
from physlm_bench.lab.corpus.mix import Corpus, Mix
from physlm_bench.storage import json_line, new_folder


def open_corpus(world: Path, mix: Mix) -> Corpus:
    return Corpus(load_world(world), read_world(world), mix)


@dataclass(frozen=True)
class Origin:
    """What a model was trained on, by its manifest or by the user's word."""

    manifest: TrainingManifest
    world: Path
    corpus: Corpus


def origin_of(model: str | None, facts: Path | None, other_world: bool = False, **mix: object) -> Origin:
    """`other_world` allows facts that the model has never seen. `mix` overrides what the manifest says."""
    manifest = read_manifest(Path(model).expanduser()) if model else None
    if facts is None:
        if not (model and manifest):
            raise InputError(
                f"{model or 'the model'} is no checkpoint of the lab; for any other model, name the world "
                "that it was trained on with --facts"
            )
        facts = Path(model, WORLD).expanduser()
    recorded = manifest.pretraining if manifest and manifest.pretraining else {"style": "fresh+permute"}
    fields = {name: value for name, value in recorded.items() if name in Mix.model_fields}
    corpus = open_corpus(facts, Mix.model_validate(fields | {k: v for k, v in mix.items() if v is not None}))
    if "corpus_digest" in recorded and mix.get("corpus") is None:
        corpus = replace(corpus, digest=str(recorded["corpus_digest"]))
    if manifest and manifest.facts != corpus.table.name and not other_world:
        raise InputError(f"the checkpoint was trained on {manifest.facts}, not on {corpus.table.name}")
    return Origin(manifest or TrainingManifest(facts=corpus.table.name), facts, corpus)


def open_model(checkpoint: str, trusted: bool, device: str | None = None) -> LocalBackend:
    """`trusted` lets the checkpoint's own code run."""
    return LocalBackend(checkpoint, dtype="float32", device=device, trust_remote_code=trusted)


def require_no_adapter(model: Any) -> None:
    """Saved with its adapter's layers, a model would load with random weights in their place."""
    if hasattr(model, "peft_config"):
        raise InputError(
            "this is a PEFT adapter; save it whole with merge_and_unload(), and give that folder"
        )


def _copy(world: Path, folder: Path) -> None:
    for name in ("world.json", "facts.csv", *(path.name for path in world.glob("facts.table.*"))):
        if (world / name).is_file():
            shutil.copyfile(world / name, folder / name)


def copy_facts(facts: str, checkpoint: Path) -> Path:
    """Gives what `--facts` takes for the copy."""
    source, folder = Path(facts).expanduser(), checkpoint / WORLD
    table = load_facts(facts)
    folder.mkdir()
    if source.is_dir():
        _copy(source, folder)
        return folder
    copies = copy_paths(source, folder / "facts")
    write_halves(source, table, copies)
    return copies[-1]


def save_checkpoint(
    model: Any,
    tokenizer: Any,
    manifest: TrainingManifest | None,
    world: Path | None,
    log: Sequence[Mapping[str, object]],
    folder: Path,
) -> None:
    from physlm_bench.backends.hf.loading import quietly

    with new_folder(folder) as draft, quietly():
        model.to("cpu").save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        if log:
            (draft / "loss.jsonl").write_text("".join(map(json_line, log)), encoding="utf-8")
        if manifest and world:
            (draft / WORLD).mkdir()
            _copy(world, draft / WORLD)
            (draft / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")

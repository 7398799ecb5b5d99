import json

import pytest

from physlm_bench.backends.hf.backend import LocalBackend
from tests.backends.hf import tiny


@pytest.mark.parametrize("kind", ["gpt2", "llama", "t5", "bert"])
def test_parameters_are_counted_without_the_weights(tmp_path, kind):
    made = tiny.model(kind)
    count = sum(weight.numel() for weight in made.parameters())
    folder = tiny.save(tmp_path, made)
    (tmp_path / "model.safetensors").unlink()
    assert LocalBackend(folder).settings()["parameters"] == count
    assert LocalBackend.in_memory(made, tiny.tokenizer()).settings()["parameters"] == count


def test_the_own_head_of_a_t5_counts(tmp_path):
    folder = tiny.save(tmp_path, tiny.model("t5"))
    tied = LocalBackend(folder).settings()["parameters"]
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"tie_word_embeddings": False}))
    assert LocalBackend(folder).settings()["parameters"] == tied + 261 * 32

from importlib.util import find_spec

import pytest

if not (find_spec("torch") and find_spec("transformers")):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Toy models spend longer waking threads than working."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)

import pytest

from physlm_bench.facts.world import create_world


@pytest.fixture(scope="session")
def village(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worlds") / "village"
    create_world(folder, 40, seed=1, small=True)
    return folder


@pytest.fixture(scope="session")
def trained(village, tmp_path_factory):
    """A tiny model that knows much of the village."""
    from physlm_bench.lab.training.pretrain import pretrain
    from physlm_bench.lab.training.settings import Pretraining

    folder = tmp_path_factory.mktemp("checkpoints") / "trained"
    pretrain(village, Pretraining(style="fresh+permute", exposures=120, width=32, batch=16), folder)
    return folder

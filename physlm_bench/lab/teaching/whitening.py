"""Changes to a model's weights that spare what the model already does.

Most inputs of a layer lie near a few directions, so a plain step for one fact moves the layer's output for every text.
Here the last matrix of each MLP learns on inputs in which those directions are damped, as in MEMIT (Meng et al., 2023).
So does that of each attention, which must carry several clues to the place where the name is written.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils import parametrize
from transformers.pytorch_utils import Conv1D

from physlm_bench.errors import InputError
from physlm_bench.lab.training.batches import Tokens
from physlm_bench.lab.training.layers import linear_layers, matrix, second_moments

_DAMPED_FROM = 0.05
"""Of the median variance of the inputs. Rarer directions all learn at one rate."""
_DEPTH = 0.8
"""The share of the layers that change. The last ones would favour the table's words in every answer."""
_ATTENTION_OUTPUTS = ("o_proj", "out_proj", "c_proj", "dense")


class _Change(torch.nn.Module):
    def __init__(self, shape: torch.Size, whitener: torch.Tensor, transposed: bool) -> None:
        super().__init__()
        self.learned = torch.nn.Parameter(torch.zeros(shape, device=whitener.device))
        # Saved with the state, since another device would draw another sample.
        self.whitener, self._transposed = torch.nn.Buffer(whitener), transposed

    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        change = self.learned.to(weight.dtype) @ self.whitener
        return weight + (change.T if self._transposed else change)


@torch.no_grad()
def whiten(model: Any, sample: Iterable[tuple[Tokens, NDArray[np.bool_]]]) -> None:
    """From now on the matrices that write to the residual stream are trained, and nothing else."""
    width = model.config.get_text_config().hidden_size
    writing = [
        one
        for name, one in linear_layers(model).items()
        if width == len(matrix(one)) and (width < matrix(one).shape[1] or name.endswith(_ATTENTION_OUTPUTS))
    ]
    changed = writing[: math.ceil(_DEPTH * len(writing))]
    moments = second_moments(model, changed, ((torch.from_numpy(a), torch.from_numpy(b)) for a, b in sample))
    if not moments:
        raise InputError(f"a {model.config.model_type} model has no MLP to change; use --method full")
    model.requires_grad_(False)
    for layer, moment in moments.items():
        variances, identity = moment.diagonal(), torch.eye(len(moment), dtype=torch.float64)
        damped = (moment / variances[variances > 0].median()).cpu().double() + _DAMPED_FROM * identity
        whitener = torch.linalg.solve_triangular(torch.linalg.cholesky(damped), identity, upper=False)
        change = _Change(matrix(layer).shape, whitener.to(layer.weight), isinstance(layer, Conv1D))
        parametrize.register_parametrization(layer, "weight", change)


def merge(model: Any) -> None:
    """Leaves an ordinary model."""
    for layer in [*filter(parametrize.is_parametrized, model.modules())]:
        parametrize.remove_parametrizations(layer, "weight")

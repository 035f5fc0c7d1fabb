"""The Muon optimizer (Jordan et al., 2024), which needs about half as many passes as Adam.

It takes each weight matrix's momentum to the nearest orthogonal matrix, so that it learns equally in all
directions. PyTorch's own Muon takes no convolutions, and always works in bfloat16, which most laptops
can only emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch

_MOMENTUM = 0.95
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ITERATIONS = 4
_ADAM_STEP = 0.2
"""The usual size of Adam's steps. Muon's are scaled to it, so that one learning rate suits both."""


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[torch.Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            direction = _orthogonal(matrix.grad.lerp(momentum, _MOMENTUM).flatten(1).to(self._dtype))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            size = group["lr"] * _ADAM_STEP * max(direction.shape) ** 0.5
            matrix.sub_(direction.reshape(matrix.shape), alpha=size)


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with all its singular values brought near 1, by a quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T.contiguous()).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix

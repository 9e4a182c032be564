"""Adam (Kingma and Ba, arXiv 1412.6980) and Muon (Jordan et al., 2024).

Both do without torch's Optimizer class, whose first use takes seconds to import.
"""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from poise_training.state import Stateful

_ADAM: dict[str, Any] = {
    **{"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0},
    **{"fused": True, "amsgrad": False, "maximize": False},
}
_MUON_WIDEST = 256  # its cost grows with the cube of the width
_MUON_MOMENTUM = 0.9
_MUON_SIZE = 0.3  # the root mean square of its step, in learning rates; about what Adam's is
# Each is the odd quintic that is nearest to 1 over what the one before it gives (Amsel et al.,
# arXiv 2505.16932). Together they take singular values from 0.008 to 1 to within 0.37 of 1.
_NEWTON_SCHULZ = (8.1, -23.25, 16.85), (3.71, -2.72, 0.52), (2.8, -2.0, 0.42)


class Optimizer(Stateful):
    """Muon moves the matrices that are given to it, and Adam all other parameters."""

    saved = ("means", "squares", "counts", "momenta")

    def __init__(self, parameters: list[Tensor], matrices: list[Tensor], decay: float = 0) -> None:
        self.decay = decay
        self.weights = [parameter for parameter in parameters if parameter.dim() > 1]
        matrices = [m for m in matrices if min(m.shape) <= _MUON_WIDEST]
        self.matrices = matrices
        self.others = [p for p in parameters if not any(p is matrix for matrix in matrices)]
        self.means = [torch.zeros_like(parameter) for parameter in self.others]
        self.squares = [torch.zeros_like(parameter) for parameter in self.others]
        self.counts = [parameter.new_zeros(()) for parameter in self.others]
        self.momenta = [torch.zeros_like(matrix) for matrix in matrices]

    def minimize(self, loss: Tensor, rate: float) -> None:
        loss.backward()  # type: ignore[no-untyped-call]
        with torch.no_grad():
            if self.decay:
                torch._foreach_mul_(self.weights, 1 - self.decay * rate)
            moments = self.means, self.squares, []  # type: ignore[var-annotated]
            adam(self.others, _take_gradients(self.others), *moments, self.counts, lr=rate, **_ADAM)
            gradients = _take_gradients(self.matrices)
            for matrix, gradient, momentum in zip(
                self.matrices, gradients, self.momenta, strict=True
            ):
                momentum.lerp_(gradient, 1 - _MUON_MOMENTUM)
                direction = orthogonalize(gradient.lerp_(momentum, _MUON_MOMENTUM))
                matrix.sub_(direction, alpha=rate * _MUON_SIZE * max(matrix.shape) ** 0.5)

    def set_state(self, state: dict[str, Any]) -> None:
        for name in self.saved:
            for tensor, saved in zip(getattr(self, name), state[name], strict=True):
                tensor.copy_(saved)


def orthogonalize(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    x = matrix / (matrix.norm() + 1e-20)
    if matrix.is_cuda or torch.cpu._is_avx512_bf16_supported():  # elsewhere, bfloat16 is slow
        x = x.bfloat16()
    for linear, cubic, quintic in _NEWTON_SCHULZ:
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x  # type: ignore[no-any-return]


def _take_gradients(parameters: list[Tensor]) -> list[Any]:
    gradients = [parameter.grad for parameter in parameters]
    for parameter in parameters:
        parameter.grad = None
    return gradients

"""Clipping gradients, as `torch.nn.utils` does. Both only queue ops."""

from collections.abc import Iterable

from .._autograd.mode import no_grad
from .._tensor.tensor import Tensor
from ..spec.errors import ArgumentError
from ..spec.gradients import widened

__all__ = ["clip_grad_norm_", "clip_grad_value_"]

# It is added to the norm, as in PyTorch.
_EPS = 1e-6


def _grads(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return [grad for each in listed if (grad := each.grad) is not None]


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> Tensor:
    """Scale the gradients to a joint norm of at most `max_norm`. Returns the norm as it was."""
    if not (grads := _grads(parameters)):
        raise ArgumentError("clip_grad_norm_: no parameter has a grad; call backward() first")
    total = Tensor.stack([widened(each).norm(float(norm_type)) for each in grads]).norm(
        float(norm_type)
    )
    factor = (max_norm / (total + _EPS)).clamp(max=1)
    for each in grads:
        each.mul_(factor)
    return total


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    for each in _grads(parameters):
        each.clamp_(-clip_value, clip_value)

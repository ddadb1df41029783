"""Optimizers, with PyTorch's arguments and updates. A step only queues ops."""

import math
import numbers
from collections.abc import Iterable

from ._autograd.mode import no_grad
from ._tensor.tensor import Tensor
from .spec.errors import ArgumentError, shown

__all__ = ["SGD", "AdamW"]


def _check_range(most: float = math.inf, **values: float) -> None:
    for name, value in values.items():
        if not (isinstance(value, numbers.Real) and 0 <= value < most):
            raise ArgumentError(f"{name} must be at least 0 and below {most}; got {shown(value)}")


class _Optimizer:
    def __init__(self, params: Iterable[Tensor], lr: float) -> None:
        self._params = [] if isinstance(params, Tensor) else list(params)
        if not self._params or not all(isinstance(p, Tensor) and p.is_leaf for p in self._params):
            raise ArgumentError(
                "params must be a list of Tensors that no recorded op or view has made; "
                f"got {shown(params)}"
            )
        self._params = list(dict.fromkeys(self._params))
        _check_range(lr=lr)
        # The user may change the learning rate between steps.
        self.lr = lr

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Set each parameter's `grad` to None, or to zeros."""
        for param in self._params:
            param.grad = None if set_to_none or param.grad is None else param.grad.zero_()

    @no_grad()
    def step(self) -> None:
        """Update each parameter that has a `grad`."""
        for param in self._params:
            if param.grad is not None:
                self._update(param, param.grad)

    def _update(self, param: Tensor, grad: Tensor) -> None:
        raise NotImplementedError


class SGD(_Optimizer):
    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(params, lr)
        _check_range(momentum=momentum, weight_decay=weight_decay)
        if nesterov and (dampening or not momentum):
            raise ArgumentError("nesterov needs a momentum, and no dampening")
        self._momentum, self._dampening = momentum, dampening
        self._weight_decay, self._nesterov = weight_decay, nesterov
        self._velocities: dict[Tensor, Tensor] = {}

    def _update(self, param: Tensor, grad: Tensor) -> None:
        if self._weight_decay:
            grad = grad.add(param, self._weight_decay)
        if self._momentum:
            if (velocity := self._velocities.get(param)) is None:
                velocity = grad.clone()
            else:
                velocity = (velocity * self._momentum).add(grad, 1 - self._dampening)
            self._velocities[param] = velocity
            grad = grad.add(velocity, self._momentum) if self._nesterov else velocity
        param.sub_(grad, self.lr)


class AdamW(_Optimizer):
    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr)
        _check_range(eps=eps, weight_decay=weight_decay)
        _check_range(1, beta1=betas[0], beta2=betas[1])
        self._betas, self._eps, self._weight_decay = betas, eps, weight_decay
        # Each parameter's count of steps, and the running means of its gradient and its square.
        self._moments: dict[Tensor, tuple[int, Tensor | float, Tensor | float]] = {}

    def _update(self, param: Tensor, grad: Tensor) -> None:
        (first, second), (steps, mean, square) = self._betas, self._moments.get(param, (0, 0, 0))
        # In 16 bits, the square and eps would vanish.
        grad = grad.float() if grad.dtype.itemsize == 2 else grad
        mean = (grad * (1 - first)).add(mean, first)
        square = (grad * grad * (1 - second)).add(square, second)
        steps += 1
        self._moments[param] = steps, mean, square
        spread = square.sqrt() / math.sqrt(1 - second**steps) + self._eps
        decayed = param.to_dtype(grad.dtype) * (1 - self.lr * self._weight_decay)
        param.copy_(decayed.sub(mean / spread, self.lr / (1 - first**steps)))

"""Optimizers, with PyTorch's arguments and updates. A step only queues ops."""

import collections
import math
import numbers
from collections.abc import Iterable

from ._autograd.mode import no_grad
from ._tensor.tensor import Tensor
from ._tracing import Cell
from .spec.errors import ArgumentError, shown
from .spec.gradients import widened

__all__ = ["SGD", "AdamW"]


def _check_range(most: float = math.inf, **values: float) -> None:
    for name, value in values.items():
        if not (isinstance(value, numbers.Real) and 0 <= value < most):
            raise ArgumentError(f"{name} must be at least 0 and below {most}; got {shown(value)}")


def _plus(tensor: Tensor, other: Tensor, factor: float | Tensor) -> Tensor:
    """`tensor + factor * other`. In a compiled function, a factor that can change is a tensor."""
    if not isinstance(factor, Tensor):
        return tensor.add(other, factor)
    return (widened(tensor) + widened(other) * factor).to_dtype(tensor.dtype)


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
        self._lr = Cell(lr)
        # How many times each parameter has been updated.
        self._steps = collections.Counter[Tensor]()

    @property
    def lr(self) -> float:
        """The learning rate, which may be set between steps."""
        return self._lr.get()

    @lr.setter
    def lr(self, lr: float) -> None:
        if isinstance(lr, Tensor):
            raise ArgumentError("lr must be a number; a compiled step sees one that is set outside")
        self._lr.set(lr)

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
        self._velocities = {param: Cell[Tensor | None](None) for param in self._params}

    def _update(self, param: Tensor, grad: Tensor) -> None:
        def next_step(lr: float) -> tuple[float, float]:
            self._steps[param] += 1
            return -lr, 1 - self._dampening if self._steps[param] > 1 else 1

        rate, undamped = self._lr.per_call_scalars(next_step, 2, param)
        if self._weight_decay:
            grad = grad.add(param, self._weight_decay)
        if self._momentum:
            if (velocity := self._velocities[param].get(zeros_like=grad)) is None:
                velocity = grad.clone()
            else:
                velocity = _plus(velocity * self._momentum, grad, undamped)
            self._velocities[param].set(velocity)
            grad = grad.add(velocity, self._momentum) if self._nesterov else velocity
        param.copy_(_plus(param, grad, rate))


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
        # The running means of each parameter's gradient, and of its square.
        self._means = {param: Cell[Tensor | None](None) for param in self._params}
        self._squares = {param: Cell[Tensor | None](None) for param in self._params}

    def _update(self, param: Tensor, grad: Tensor) -> None:
        first, second = self._betas

        def next_step(lr: float) -> tuple[float, float, float]:
            self._steps[param] += 1
            first_bias, second_bias = (1 - beta ** self._steps[param] for beta in self._betas)
            return 1 - lr * self._weight_decay, -lr / first_bias, math.sqrt(second_bias)

        decay, rate, correction = self._lr.per_call_scalars(next_step, 3, param)
        # In 16 bits, the square and eps would vanish.
        grad = widened(grad)
        mean = _running_mean(self._means[param], grad, first)
        square = _running_mean(self._squares[param], grad * grad, second)
        spread = square.sqrt() / correction + self._eps
        param.copy_(_plus(widened(param) * decay, mean / spread, rate))


def _running_mean(mean: Cell[Tensor | None], latest: Tensor, beta: float) -> Tensor:
    share, before = latest * (1 - beta), mean.get(zeros_like=latest)
    mean.set(updated := share if before is None else share.add(before, beta))
    return updated

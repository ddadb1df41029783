"""Optimizers, with PyTorch's arguments and updates. A step only queues ops."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._optimizer import Optimizer, ParamGroup, Params
from ._tensor.tensor import Tensor
from ._tracing import Cell
from .spec.dtypes import HALVES, DType, float32
from .spec.errors import ArgumentError, shown
from .spec.gradients import widened

__all__ = ["SGD", "Adam", "AdamW"]


class SGD(Optimizer):
    _state_names = ("momentum_buffer",)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options = {"momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, lr=lr, **options, nesterov=nesterov, maximize=maximize)

    def _check_options(self, options: Mapping[str, Any]) -> None:
        _check_range(**{name: options[name] for name in ("lr", "momentum", "weight_decay")})
        if options["nesterov"] and (options["dampening"] or not options["momentum"]):
            raise ArgumentError("nesterov needs a momentum, and no dampening")

    def _update(self, param: Tensor, grad: Tensor, group: ParamGroup) -> None:
        momentum, dampening = group["momentum"], group["dampening"]

        def next_step(lr: float) -> tuple[float, float]:
            self._steps[param] += 1
            return -lr, 1 - dampening if self._steps[param] > 1 else 1

        rate, undamped = group._cells["lr"].per_call_scalars(next_step, 2, param)
        if group["weight_decay"]:
            grad = grad.add(param, group["weight_decay"])
        if momentum:
            buffer = self._state[param]["momentum_buffer"]
            if (velocity := buffer.get(zeros_like=grad)) is None:
                velocity = grad.clone()
            else:
                velocity = _plus(velocity * momentum, grad, undamped)
            buffer.set(velocity)
            grad = grad.add(velocity, momentum) if group["nesterov"] else velocity
        param.copy_(_plus(param, grad, rate))


class Adam(Optimizer):
    """Its `weight_decay` is added to the gradient. For 16-bit parameters, its state is float32."""

    _state_names = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")
    _decays_the_parameter = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options = {"betas": betas, "eps": eps, "weight_decay": weight_decay, "amsgrad": amsgrad}
        super().__init__(params, lr=lr, **options, maximize=maximize)

    def _check_options(self, options: Mapping[str, Any]) -> None:
        _check_range(**{name: options[name] for name in ("lr", "eps", "weight_decay")})
        if (
            not isinstance(options["betas"], tuple | list | np.ndarray)
            or len(options["betas"]) != 2
        ):
            raise ArgumentError(f"betas must be a pair; got {shown(options['betas'])}")
        _check_range(1, beta1=options["betas"][0], beta2=options["betas"][1])

    def _state_dtype(self, param: Tensor) -> DType:
        return float32 if param.dtype in HALVES else param.dtype

    def _update(self, param: Tensor, grad: Tensor, group: ParamGroup) -> None:
        (first, second), decay, state = group["betas"], group["weight_decay"], self._state[param]

        def next_step(lr: float) -> tuple[float, float, float]:
            self._steps[param] += 1
            first_bias, second_bias = (1 - beta ** self._steps[param] for beta in (first, second))
            return 1 - lr * decay, -lr / first_bias, math.sqrt(second_bias)

        kept, rate, correction = group._cells["lr"].per_call_scalars(next_step, 3, param)
        # In 16 bits, the square and eps would vanish.
        value, grad = widened(param), widened(grad)
        if decay and self._decays_the_parameter:
            value = value * kept
        elif decay:
            grad = grad.add(value, decay)
        mean = _running_mean(state["exp_avg"], grad, first)
        square = _running_mean(state["exp_avg_sq"], grad * grad, second)
        if group["amsgrad"]:
            most = state["max_exp_avg_sq"].get(zeros_like=square)
            state["max_exp_avg_sq"].set(square := square if most is None else square.maximum(most))
        param.copy_(_plus(value, mean / (square.sqrt() / correction + group["eps"]), rate))


class AdamW(Adam):
    """As `Adam`, but `weight_decay` shrinks the parameter itself."""

    _decays_the_parameter = True

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)


def _check_range(most: float = math.inf, **values: float) -> None:
    for name, value in values.items():
        if not (isinstance(value, numbers.Real) and 0 <= value < most):
            raise ArgumentError(f"{name} must be at least 0 and below {most}; got {shown(value)}")


def _plus(tensor: Tensor, other: Tensor, factor: float | Tensor) -> Tensor:
    """`tensor + factor * other`. In a compiled function, a factor that can change is a tensor."""
    if not isinstance(factor, Tensor):
        return tensor.add(other, factor)
    return (widened(tensor) + widened(other) * factor).to_dtype(tensor.dtype)


def _running_mean(mean: Cell[Tensor | None], latest: Tensor, beta: float) -> Tensor:
    share, before = latest * (1 - beta), mean.get(zeros_like=latest)
    mean.set(updated := share if before is None else share.add(before, beta))
    return updated

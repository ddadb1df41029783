"""What the optimizers share: parameter groups, and state that can be saved and loaded."""

import collections
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from ._autograd.mode import no_grad
from ._tensor.storing import values_as
from ._tensor.tensor import Tensor
from ._tracing import Cell
from .spec.dtypes import DType
from .spec.errors import ArgumentError, ShapeError, shown

Params = Iterable[Tensor] | Iterable[Mapping[str, Any]]
State = dict[str, Cell[Tensor | None]]

_STORED_NAME = re.compile(r"(.*\.|)(state|param_groups)\.(\d+)\.([^.]+)")


class ParamGroup(MutableMapping[str, Any]):
    """Some parameters, as `"params"`, and their options, which may be set between steps."""

    def __init__(self, params: list[Tensor], options: Mapping[str, Any]) -> None:
        self._params = params
        self._cells: dict[str, Cell[Any]] = {}
        self.update(options)

    def __getitem__(self, name: str) -> Any:
        return self._params if name == "params" else self._cells[name].get()

    def __setitem__(self, name: str, value: Any) -> None:
        if name == "params":
            raise ArgumentError("a group's params are fixed; use add_param_group")
        if isinstance(value, Tensor):
            raise ArgumentError(f"{name} must be a number; a compiled step sees one set outside it")
        self._cells.setdefault(name, Cell(None)).set(value)

    def __delitem__(self, name: str) -> None:
        del self._cells[name]

    def __iter__(self) -> Iterator[str]:
        return iter(("params", *self._cells))

    def __len__(self) -> int:
        return 1 + len(self._cells)

    def __repr__(self) -> str:
        return repr(dict(self))


class Optimizer:
    # The tensors that it keeps for each parameter, under PyTorch's names.
    _state_names: tuple[str, ...]

    def __init__(self, params: Params, **defaults: Any) -> None:
        self.defaults, self.param_groups = defaults, list[ParamGroup]()
        self._state: dict[Tensor, State] = {}
        # How many times each parameter has been updated.
        self._steps = collections.Counter[Tensor]()
        given: list[Any] = [] if isinstance(params, Tensor | Mapping) else list(params)
        if not given:
            raise ArgumentError(f"params must be a list of Tensors or groups; got {shown(params)}")
        for group in given if isinstance(given[0], Mapping) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Add its `"params"`. The options that it leaves out are the optimizer's own."""
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise ArgumentError(f"a group must be a dict with 'params'; got {shown(param_group)}")
        options = self.defaults | dict(param_group)
        params = _checked_params(options.pop("params"))
        if any(each in self._state for each in params):
            raise ArgumentError("a parameter may be in only one group")
        self._check_options(options)
        self._state |= {each: {n: Cell(None) for n in self._state_names} for each in params}
        self.param_groups.append(ParamGroup(params, options))

    @property
    def lr(self) -> float:
        """The first group's learning rate. Setting it sets that of every group."""
        lr: float = self.param_groups[0]["lr"]
        return lr

    @lr.setter
    def lr(self, lr: float) -> None:
        for group in self.param_groups:
            group["lr"] = lr

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Set each parameter's `grad` to None, or to zeros."""
        for param in self._state:
            param.grad = None if set_to_none or param.grad is None else param.grad.zero_()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a `grad`. A `closure` is called first, for its result."""
        loss = None if closure is None else closure()
        with no_grad():
            for group in self.param_groups:
                for param in group["params"]:
                    if (grad := param.grad) is not None:
                        self._update(param, -grad if group["maximize"] else grad, group)
        return loss

    def state_dict(self) -> dict[str, Any]:
        """The state and the options, as PyTorch lays them out. Later steps do not change it."""
        numbers, state = {param: n for n, param in enumerate(self._state)}, {}
        for param, cells in self._state.items():
            held = {name: e for name, cell in cells.items() if (e := cell.get()) is not None}
            if self._steps[param]:
                state[numbers[param]] = {"step": self._steps[param], **held}
        groups = [{**e, "params": [numbers[p] for p in e["params"]]} for e in self.param_groups]
        return {"state": state, "param_groups": groups}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a `state_dict()`, this library's or PyTorch's, or a weight set that holds one."""
        if "param_groups" not in state_dict:
            state_dict = _unflattened(state_dict)
        groups = state_dict["param_groups"]
        saved, own = ([len(e["params"]) for e in each] for each in (groups, self.param_groups))
        if saved != own:
            raise ArgumentError(f"the saved groups have {saved} parameters, but these have {own}")
        numbers = (number for group in groups for number in group["params"])
        states = [state_dict["state"].get(number, {}) for number in numbers]
        loaded = [*map(self._loaded, self._state, states)]
        options = [{k: v for k, v in each.items() if k != "params"} for each in groups]
        for each in options:
            self._check_options(self.defaults | each)
        # Nothing has changed so far.
        for group, each in zip(self.param_groups, options, strict=True):
            group.update(each)
        for (param, cells), (steps, tensors) in zip(self._state.items(), loaded, strict=True):
            self._steps[param] = steps
            for name, cell in cells.items():
                cell.set(tensors.get(name))

    def _loaded(self, param: Tensor, state: Mapping[str, Any]) -> tuple[int, dict[str, Tensor]]:
        if foreign := state.keys() - {"step", *self._state_names}:
            raise ArgumentError(f"{type(self).__name__} has no state {shown(sorted(foreign))}")
        tensors, dtype = {}, self._state_dtype(param)
        for name in (each for each in self._state_names if state.get(each) is not None):
            if tuple(state[name].shape) != param.shape:
                got = list(state[name].shape)
                raise ShapeError(f"a saved {name} is {got}, but its parameter {list(param.shape)}")
            if isinstance(state[name], Tensor):
                tensors[name] = state[name].detach().to(param.detach().to(dtype), copy=True)
            else:
                tensors[name] = param._new(values_as(state[name], dtype))
        # PyTorch's SGD counts no steps.
        return int(state.get("step", bool(tensors))), tensors

    def _state_dtype(self, param: Tensor) -> DType:
        return param.dtype

    def _check_options(self, options: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def _update(self, param: Tensor, grad: Tensor, group: ParamGroup) -> None:
        raise NotImplementedError


def _checked_params(given: Any) -> list[Tensor]:
    params = [given] if isinstance(given, Tensor) else list(given)
    if not all(isinstance(each, Tensor) and each.is_leaf for each in params):
        raise ArgumentError(
            "params must be a list of Tensors that no recorded op or view has made; "
            f"got {shown(params)}"
        )
    # A weight that gets no gradient is never written, so it may stand among the others.
    weights = [each for each in params if each._view.storage.record is None]
    if any(each.requires_grad for each in weights) or len(weights) == len(params) > 0:
        raise ArgumentError("a weight set's tensors are read-only; train a clone() of each")
    return list(dict.fromkeys(params))


def _unflattened(flat: Mapping[str, Any]) -> dict[str, Any]:
    """A state dict, from the dotted names under which `weights.push` has stored it.

    It may have been stored under a name of its own, beside a model.
    """
    found = [each for name in flat if (each := _STORED_NAME.fullmatch(str(name)))]
    prefixes = {each[1] for each in found if each[2] == "param_groups"}
    if len(prefixes) != 1:
        raise ArgumentError(f"expected the state_dict of one optimizer; found {len(prefixes)}")
    parts: dict[str, dict[int, dict[str, Any]]] = {"state": {}, "param_groups": {}}
    for name in (each for each in found if each[1] in prefixes):
        (_, part, number, key), value = name.groups(), flat[name.string]
        plain = value if part == "state" else np.asarray(value).tolist()
        parts[part].setdefault(int(number), {})[key] = plain
    groups = parts["param_groups"]
    return {"state": parts["state"], "param_groups": [groups[each] for each in sorted(groups)]}

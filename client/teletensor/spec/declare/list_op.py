"""Ops such as `cat`, which take a list of tensors. In a call, each tensor is an operand."""

from collections.abc import Mapping
from typing import Any

from ..errors import ArgumentError, shown, unknown
from .kinds import Kind
from .op import Op

MOST_LISTED_TENSORS = 2**14


class _WithItemNames(dict[str, tuple[str, Kind, bool]]):
    """The parameters by name, which also include `tensors[0]` and so on."""

    def __missing__(self, spelled: str) -> tuple[str, Kind, bool]:
        if type(spelled) is not _ItemName:
            raise KeyError(spelled)
        return spelled, self[spelled.partition("[")[0]][1], False


class _ItemName(str):
    """A name such as `tensors[0]`. It has its own type, so that no caller can pass one."""


class ListOp(Op):
    """An op with a list of tensors among its arguments."""

    def __init__(self, *declaration: Any) -> None:
        super().__init__(*declaration)
        self._by_any_name = _WithItemNames(self._by_any_name)
        (self.list_name,) = (name for name, each in self.parameters.items() if each.kind.is_many)
        self.takes_list = self.list_name == self.tensor_names[0]

    def operand_names(self, arguments: Mapping[str, Any]) -> list[str]:
        names, at = self.tensor_names, self.tensor_names.index(self.list_name)
        items = [name for name in arguments if type(name) is _ItemName]
        return [*names[:at], *items, *names[at + 1 :]]

    def regrouped(self, arguments: dict[str, Any]) -> dict[str, Any]:
        others = {name: each for name, each in arguments.items() if type(name) is not _ItemName}
        items = [each for name, each in arguments.items() if type(name) is _ItemName]
        return {self.list_name: items, **others}

    def _parse(self, given: Mapping[str, Any], *how: Any) -> tuple[dict[str, Any], tuple[Any, ...]]:
        others, name = dict(given), self.list_name
        items = others.pop(name, None)
        if not isinstance(items, list | tuple) or not items or any(each is None for each in items):
            raise ArgumentError(
                f"{name!r} must be a list of one tensor or more; got {shown(items)}"
            )
        if len(items) > MOST_LISTED_TENSORS:
            raise ArgumentError(
                f"{name!r} may hold {MOST_LISTED_TENSORS} tensors; got {len(items)}. "
                "Join them in parts"
            )
        for number, each in enumerate(items):
            if others.pop(item_name := _ItemName(f"{name}[{number}]"), None) is not None:
                raise ArgumentError(unknown("argument", item_name, self.parameters))
            others[item_name] = each
        return super()._parse(others, *how)

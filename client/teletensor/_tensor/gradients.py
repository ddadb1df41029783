"""The part of `Tensor` that users ask for gradients through."""

import copy
from typing import Any, Self, cast

from .._autograd.mode import no_grad
from .._autograd.tape import Leaf, Root, Tracked, edge_to, root_of, run_backward
from .._tracing import active
from ..spec.dtypes import NAMES, is_float
from ..spec.errors import ArgumentError, DeviceError, DTypeError, ShapeError, shown
from ..spec.function_forms import also_function
from ..spec.gradients import filled
from ..spec.value import Operand
from .storing import values_as


class Gradients(Tracked):
    __slots__ = ()

    @property
    def requires_grad(self) -> bool:
        root = root_of(self)
        return root is not None and root.node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self.requires_grad_(wanted)

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded op or view has made it."""
        root = root_of(self)
        return root is None or root.node in (None, self._leaf)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Have `backward` add this tensor's gradient to its `grad`."""
        view = self._view
        if requires_grad and not is_float(view.dtype):
            raise DTypeError(f"only floats have gradients; got {NAMES[view.dtype]}")
        if not requires_grad and not self.is_leaf:
            raise ArgumentError("an op or a view has made this tensor; use detach()")
        if requires_grad != self.requires_grad:
            view.storage.client_state.has_gradients = True
            self._leaf = self._leaf or Leaf()
            self._leaf.is_marked = requires_grad
            self._own_root().node = self._leaf if requires_grad else None
        return self

    def _own_root(self) -> Root:
        """The root that its views share, even those taken earlier. A view gets a new one."""
        layout, storage, root = self._view.layout, self._view.storage, root_of(self)
        if type(root) is Root and root.layout is layout:
            return root
        fresh = Root(layout)
        if root is None and layout is storage.layout:
            storage.root = fresh
        else:
            self._root = fresh
        return fresh

    @also_function
    def detach(self) -> Self:
        """A view of the same storage, through which no gradient passes."""
        return self._with_root(Root(self._view.layout))

    @property
    def data(self) -> Self:
        """As `detach()`. Assigning to it writes the elements."""
        return self.detach()

    @data.setter
    def data(self, values: Self) -> None:
        self._check_matches("data", values)
        # `x.data += y` has written them already.
        own, given = self._view, values._view
        if (given.storage, given.layout) != (own.storage, own.layout):
            with no_grad():
                self.detach().copy_(values)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy of the whole storage, which the copies of its other views share."""
        if not self.is_leaf:
            raise ArgumentError("deepcopy: an op or a view has made this tensor; use detach()")
        view = self._view
        if id(view.storage) not in memo:
            whole = self.detach().as_strided((view.storage.size,), (1,), 0)
            # Keeping the storage alive keeps its id from being used again.
            memo[id(view.storage)] = whole.clone(), view.storage
        copied: Self = memo[id(view.storage)][0].as_strided(*view.layout).detach()
        if self.requires_grad:
            copied.requires_grad_().grad = copy.deepcopy(self.grad, memo)
        return copied

    @property
    def grad(self) -> Self | None:
        """What `backward` has added up for a tensor that `requires_grad_` marked."""
        leaf = self._own_leaf()
        return None if leaf is None else cast("Self | None", leaf.grad.get())

    @grad.setter
    def grad(self, grad: Self | None) -> None:
        leaf = self._own_leaf()
        if grad is not None:
            if leaf is None:
                raise ArgumentError("only a tensor that requires_grad_() marked has a grad")
            self._check_matches("grad", grad)
            if grad.dtype != self._view.dtype:
                raise DTypeError(f"grad must be {NAMES[self._view.dtype]}; got {NAMES[grad.dtype]}")
        if leaf is not None:
            leaf.grad.set(grad if grad is None else grad.detach())

    def _own_leaf(self) -> Leaf | None:
        if (tracer := active.get()) is not None:
            tracer.tape.note_use(self)
        return self._leaf

    def backward(self, gradient: Operand | None = None, retain_graph: bool = False) -> None:
        """Queue the ops that add to each marked tensor's `grad`.

        `gradient` is this tensor's own, and may be left out if it has one element.
        """
        start = edge_to(self)
        if start is None:
            raise ArgumentError(
                "backward: this tensor depends on none that requires_grad_() marked. It may be "
                "an integer, or have been made under no_grad()"
            )
        if gradient is None and self.numel() != 1:
            raise ShapeError(
                f"backward: shape {list(self.shape)} is no scalar; pass a gradient, or sum() it"
            )
        seed: Any = filled(self, self.shape, 1) if gradient is None else gradient
        if not isinstance(seed, Tracked):
            seed = self._new(values_as(seed, self.dtype))
        self._check_matches("backward: gradient", seed)
        run_backward(start, seed, retain_graph)

    def _check_matches(self, what: str, other: object) -> None:
        if not isinstance(other, Tracked):
            raise ArgumentError(f"{what} must be a Tensor; got {shown(other)}")
        own, theirs = self._view, other._view
        if theirs.shape != own.shape:
            raise ShapeError(f"{what} must be {list(own.shape)}; got {list(theirs.shape)}")
        if (theirs.storage.client_state, theirs.storage.device) != (
            own.storage.client_state,
            own.storage.device,
        ):
            raise DeviceError(
                f"{what} must be on this tensor's client and device", "device_mismatch"
            )

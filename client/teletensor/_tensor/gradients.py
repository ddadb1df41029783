"""The part of `Tensor` that users ask for gradients through."""

from typing import TYPE_CHECKING, Any

from .._gradients.shapes import filled
from .._gradients.tape import Leaf, Root, edge_to, root_of, run_backward
from ..spec.dtypes import NAMES, is_float
from ..spec.errors import ArgumentError, DeviceError, DTypeError, ShapeError, shown
from .calls import Handle
from .operators import Operators
from .signatures import Operand
from .storing import store, values_as

if TYPE_CHECKING:
    from .tensor import Tensor


class Gradients(Operators):
    __slots__ = ()

    def _sharing(self: Any, root: Root | None) -> "Tensor":
        """The same view, under another root."""
        tensor: Tensor = type(self)(self._view)
        tensor._root = root
        return tensor

    @property
    def requires_grad(self: Any) -> bool:
        root = root_of(self)
        return root is not None and root.node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self.requires_grad_(wanted)

    @property
    def is_leaf(self: Any) -> bool:
        """Whether no recorded op or view has made it."""
        root = root_of(self)
        return root is None or root.node in (None, self._leaf)

    def requires_grad_(self: Any, requires_grad: bool = True) -> "Tensor":
        """Have `backward` add this tensor's gradient to its `grad`."""
        view, tensor = self._view, self
        if requires_grad and not is_float(view.dtype):
            raise DTypeError(f"only floats have gradients; got {NAMES[view.dtype]}")
        if not requires_grad and not self.is_leaf:
            raise ArgumentError("an op or a view has made this tensor; use detach()")
        if requires_grad != self.requires_grad:
            view.storage.client_state.has_gradients = True
            self._leaf = self._leaf or Leaf()
            self._leaf.is_marked = requires_grad
            self._own_root().node = self._leaf if requires_grad else None
        return tensor  # type: ignore[no-any-return]

    def _own_root(self: Any) -> Root:
        """The one that its views share, even those taken earlier, unless it is a view itself."""
        layout, storage, root = self._view.layout, self._view.storage, root_of(self)
        if type(root) is Root and root.layout is layout:
            return root
        fresh = Root(layout)
        if root is None and layout is storage.layout:
            storage.root = fresh
        else:
            self._root = fresh
        return fresh

    def detach(self) -> "Tensor":
        """A view of the same storage, through which no gradient passes."""
        return self._sharing(Root(self._view.layout))

    @property
    def grad(self) -> "Tensor | None":
        """What `backward` has added up for a tensor that `requires_grad_` marked."""
        leaf: Leaf | None = self._leaf
        return None if leaf is None else leaf.grad

    @grad.setter
    def grad(self, grad: "Tensor | None") -> None:
        if grad is not None:
            if self._leaf is None:
                raise ArgumentError("only a tensor that requires_grad_() marked has a grad")
            self._check_alike("grad", grad)
            if grad.dtype != self._view.dtype:
                raise DTypeError(f"grad must be {NAMES[self._view.dtype]}; got {NAMES[grad.dtype]}")
        if self._leaf is not None:
            self._leaf.grad = grad if grad is None else grad.detach()

    def backward(self: Any, gradient: Operand | None = None, retain_graph: bool = False) -> None:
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
        seed: Any = gradient
        if not isinstance(seed, Handle):
            seed = filled(self, self.shape, 1) if seed is None else self._like(seed)
        self._check_alike("backward: gradient", seed)
        run_backward(start, seed, retain_graph)

    def _like(self: Any, values: Operand) -> Any:
        storage = self._view.storage
        return type(self)(
            store(storage.client_state, values_as(values, self.dtype), storage.device)
        )

    def _check_alike(self, what: str, other: object) -> None:
        if not isinstance(other, Handle):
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

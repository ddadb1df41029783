"""A storage on a GPU."""

from teletensor.spec.dtypes import DType

ALIGNMENT = 256


class DeviceArray:
    """A flat run of elements. But for a `Tail`, it starts on a multiple of ALIGNMENT bytes."""

    __slots__ = ("__weakref__", "address", "dtype", "epoch", "owner", "size")

    def __init__(self, owner: object, address: int, dtype: DType, size: int, epoch: int) -> None:
        # The memory goes back to the pool when nothing refers to its owner.
        self.owner, self.address, self.dtype, self.size = owner, address, dtype, size
        # The GPU's epoch when work on these elements was last queued.
        self.epoch = epoch


class Tail(DeviceArray):
    """Another array from some element on. Work on it counts as work on the whole."""

    __slots__ = ()
    owner: DeviceArray

    def __init__(self, whole: DeviceArray, start: int) -> None:
        self.owner, self.dtype, self.size = whole, whole.dtype, whole.size - start
        self.address = whole.address + start * whole.dtype.itemsize

    @property
    def epoch(self) -> int:
        return self.owner.epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self.owner.epoch = epoch

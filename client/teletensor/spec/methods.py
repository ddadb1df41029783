"""The ops as methods. `tools/generate.py` writes their signatures to `methods.pyi`."""


class OpMethods:
    """It is empty at run time, where each subclass of `Value` takes its methods from `OPS`."""

    __slots__ = ()


class InPlaceMethods:
    """It is empty at run time too, where `Tensor` takes these from `IN_PLACE_FORMS`."""

    __slots__ = ()

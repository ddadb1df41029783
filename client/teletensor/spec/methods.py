"""The ops as methods. `tools/generate.py` writes their signatures to `methods.pyi`."""


class OpMethods:
    """It is empty at run time, where each subclass of `Value` takes its methods from `OPS`."""

    __slots__ = ()

"""The table from ONNX's operators to our ops. `registry.py` says how one is declared."""

import importlib
import pkgutil

from .registry import OPERATORS, Operator, find_operator

__all__ = ["OPERATORS", "Operator", "find_operator"]

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

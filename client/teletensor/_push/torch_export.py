"""Exporting a `torch.nn.Module` to ONNX. Whoever has a module has imported PyTorch already."""

import contextlib
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ..spec.errors import ArgumentError, shown, unknown


def is_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def export(module: Any, example: object, dynamic: Mapping[str, Any] | None, path: str) -> None:
    """Write the module's trace in eval mode. Above 2 GB, external data lands beside `path`."""
    torch = sys.modules["torch"]
    inputs, call = _flat_call(module, example)

    class Flat(torch.nn.Module):  # type: ignore[misc, name-defined]
        """The exporter names only tensors that are passed and returned one by one."""

        def __init__(self) -> None:
            super().__init__()
            self.module = module

        def forward(self, *tensors: Any) -> tuple[Any, ...]:
            # The exporter has just turned its log on, whatever `verbose` says, and would print
            # the whole graph when it fails.
            torch._C._jit_set_onnx_log_enabled(False)
            return tuple(call(*tensors).values())

    def copied_inputs() -> tuple[Any, ...]:
        # `forward` may write to its arguments.
        return tuple(torch.as_tensor(each).detach().clone() for each in inputs.values())

    with _evaluating(module), _without_fast_path(torch), torch.no_grad(), warnings.catch_warnings():
        # Values of an ONNX graph share one namespace.
        outputs = [name + "_output" * (name in inputs) for name in call(*copied_inputs())]
        if not outputs:
            raise ArgumentError(f"{type(module).__name__}.forward returns no tensor")
        for name in dynamic or ():
            if name not in (*inputs, *outputs):
                raise ArgumentError(f"dynamic: {unknown('input', name, inputs)}")
        # The tracing exporter is deprecated, but handles more models than its successor does.
        warnings.simplefilter("ignore", DeprecationWarning)
        try:
            torch.onnx.export(
                Flat().eval(),
                copied_inputs(),
                path,
                input_names=list(inputs),
                output_names=outputs,
                dynamic_axes=dict(dynamic or {}),
                dynamo=False,
            )
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            message = f"PyTorch cannot export this {type(module).__name__}: {cause}"
            if any(each.dtype == torch.bfloat16 for each in module.parameters()):
                message += "; its exporter often fails on bfloat16, so try module.float()"
            raise ArgumentError(message, "unsupported_model") from error


@contextlib.contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Eval mode. Afterwards each submodule has its own mode again, and each buffer its values."""
    modes = [(each, each.training) for each in module.modules()]
    buffers = [(each, each.clone()) for each in module.buffers()]
    try:
        module.eval()
        yield
    finally:
        for each, mode in modes:
            each.training = mode
        for buffer, values in buffers:
            # A needless write would make autograd refuse a backward pass that is still to come.
            if not buffer.equal(values):
                buffer.detach().copy_(values)


@contextlib.contextmanager
def _without_fast_path(torch: Any) -> Iterator[None]:
    """In eval mode PyTorch's attention layers call fused ops, which have no form in ONNX."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


def _flat_call(
    module: Any, example: object
) -> tuple[dict[str, Any], Callable[..., dict[str, Any]]]:
    """The example's tensors by name, and the module as a function of those, with named results."""
    if example is None:
        raise ArgumentError("a torch.nn.Module needs example=, the arguments of one call")
    keywords = dict(example) if isinstance(example, Mapping) else {}
    given = () if keywords else tuple(example) if isinstance(example, tuple | list) else (example,)
    names = _positional_names(module, given, keywords)
    arguments = dict(zip(names, given, strict=True)) | keywords
    order = [name for name in _parameters(module) if name in arguments]
    arguments = dict.fromkeys(order) | arguments
    inputs = dict(_named_tensors(arguments, ""))

    def call(*tensors: Any) -> dict[str, Any]:
        filled = _with_tensors(arguments, iter(tensors))
        result = module(*(filled[name] for name in names), **{key: filled[key] for key in keywords})
        has_names = isinstance(result, Mapping) or hasattr(result, "_fields")
        return dict(_named_tensors(result, "" if has_names else "output"))

    if not inputs:
        raise ArgumentError(f"example must hold a PyTorch tensor or an array; got {shown(example)}")
    return inputs, call


def _parameters(module: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(module.forward).parameters
    except (TypeError, ValueError):
        # A TorchScript module has no Python signature.
        return inspect.signature(lambda *args, **keywords: None).parameters


def _positional_names(module: Any, given: tuple[Any, ...], keywords: dict[str, Any]) -> list[str]:
    """What `*args` takes is named input_0, input_1 and so on, by position."""
    parameters = _parameters(module).values()
    try:
        inspect.Signature(list(parameters)).bind(*given, **keywords)
    except TypeError as error:
        name = type(module).__name__
        raise ArgumentError(f"example does not fit {name}.forward: {error}") from None
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [names[at] if at < len(names) else f"input_{at}" for at in range(len(given))]


def _is_tensor(value: object) -> bool:
    return isinstance(value, np.ndarray | sys.modules["torch"].Tensor)


def _named_tensors(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The tensors in nested containers, named by their keys and positions. The rest is left out."""
    if _is_tensor(value):
        yield name, value
    elif isinstance(value, Mapping | tuple | list):
        keys = getattr(value, "_fields", range(len(value)))
        items = value.items() if isinstance(value, Mapping) else zip(keys, value, strict=True)
        for key, each in items:
            yield from _named_tensors(each, f"{name}_{key}" if name else str(key))


def _with_tensors(value: Any, tensors: Iterator[Any]) -> Any:
    """The same containers, with the next of `tensors` for each that `_named_tensors` finds."""
    if _is_tensor(value):
        return next(tensors)
    if isinstance(value, Mapping):
        return {key: _with_tensors(each, tensors) for key, each in value.items()}
    if isinstance(value, tuple | list):
        items = [_with_tensors(each, tensors) for each in value]
        return getattr(value, "_make", type(value))(items)
    return value

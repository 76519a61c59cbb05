"""Traces on tensors that have no values, and whose sizes may be symbols. That is quick at any size."""

import contextlib
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._pytree import tree_leaves, tree_map

from normcheck._core import InputError
from normcheck._tracing.sizes import Sizes
from normcheck._tracing.tracer import UNAVAILABLE, Decomposed, Tracer, has_mask, rule_for

_NEEDS_VALUES = {"_local_scalar_dense", "is_nonzero", "equal", "nonzero", "masked_select", "allclose", "item"}
_PRODUCTS = {"matmul", "__matmul__", "linear", "scaled_dot_product_attention"}
_OF_A_WRITE = 30  # steps that one into a slice counts as, since it goes over all of the tensor


class _Functions(Decomposed):
    def __init__(self, has_symbols: bool) -> None:
        super().__init__()
        self._has_symbols = has_symbols
        self._has_gradients = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("tolist", "numpy", "__array__"):
            raise InputError("it reads the values of a tensor")
        is_in_place = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
        if is_in_place and self._has_gradients and not torch.is_grad_enabled():
            raise InputError("it changes a tensor unseen by autograd")
        # In older versions of PyTorch, only the product that is written in Python leaves the sizes of batches open.
        with enable_python_dispatcher() if self._has_symbols and name in _PRODUCTS else contextlib.nullcontext():
            result = super().__torch_function__(func, types, args, kwargs)
        self._has_gradients |= torch.is_grad_enabled() and isinstance(result, torch.Tensor)
        return result


@contextlib.contextmanager
def _symbolic_roots() -> Iterator[None]:
    """math.sqrt would turn a size into a number, and nearly every attention takes it of one."""
    plain = math.sqrt
    math.sqrt = lambda x: x**0.5 if isinstance(x, torch.SymInt | torch.SymFloat) else plain(x)
    try:
        yield
    finally:
        math.sqrt = plain


@contextlib.contextmanager
def unlogged() -> Iterator[None]:
    """PyTorch logs each guard, and each operator that fails on fake tensors, though the code is then recorded."""
    logs = [logging.getLogger(name) for name in ("torch.__trace", "torch._subclasses.fake_tensor")]
    enabled = [log for log in logs if not log.disabled]
    for log in enabled:
        log.disabled = True
    try:
        yield
    finally:
        for log in enabled:
            log.disabled = False


class SymbolicTracer(Tracer):
    def __init__(
        self,
        dtype: Any,
        sizes: Sizes | None = None,
        capture: Callable[[Any], str] | None = None,
        options: Mapping[float, str] | None = None,
    ) -> None:
        super().__init__(dtype, capture, options or {})
        self.largest = 0  # elements of a tensor, where sizes are numbers
        self._sizes = sizes
        self._steps_left = 1500 if capture else 5000
        self._fakes = FakeTensorMode(shape_env=sizes.environment if sizes else None, allow_non_fake_inputs=True)
        self._fakes.cache_enabled = False  # PyTorch would keep an entry for each shape, for good
        self._inputs: dict[str, Any] = {}
        self._texts: dict[int, tuple[Any, str]] = {}
        self._twins: dict[int, tuple[Any, Any]] = {}

    def input(self, name: str, shape: Sequence[Any], dtype: Any) -> Any:
        with self._fakes:
            tensor = self._inputs[name] = torch.empty(shape, dtype=dtype)
        self._texts[id(tensor)] = tensor, name
        return tensor

    def input_behind(self, tensor: Any) -> str | None:
        """The input of which a result is a view. One that was changed in place has become another tensor."""
        return next((name for name, one in self._inputs.items() if torch._C._is_alias_of(one, tensor)), None)

    def run(self, function: Callable[..., Any], inputs: Mapping[str, Any]) -> tuple[Any, dict[str, Any], list[str]]:
        """Also gives the inputs that it has changed, and the names of those that it returns."""
        returned: list[str] = []

        def with_inputs(*tensors: Any) -> Any:
            result = function(*tensors)
            ids = {id(one) for one in tree_leaves(result)}
            returned.extend(name for name, one in zip(inputs, tensors, strict=True) if id(one) in ids)
            return result, tensors

        functions = _Functions(self._sizes is not None)
        roots = _symbolic_roots() if self._sizes else contextlib.nullcontext()
        with torch.inference_mode(False), torch.enable_grad(), self._fakes, self, functions, roots:
            result, after = torch.func.functionalize(with_inputs)(*inputs.values())
        changed = {name: one for name, one in zip(inputs, after, strict=True) if self.text(one) != name}
        if any(self.text(twin) != name for name, twin in self._inputs.items() if self._capture and name not in inputs):
            raise InputError("it changes a tensor that is none of its arguments")
        return tree_map(self.fake, result), changed, returned

    def text_of_tensor(self, tensor: Any) -> str:
        return self._texts[id(tensor)][1] if id(tensor) in self._texts else self.step(UNAVAILABLE)

    def fake(self, value: Any) -> Any:
        """A tensor that has values gets a twin that has none."""
        if not isinstance(value, torch.Tensor) or isinstance(value, FakeTensor):
            return value
        if id(value) not in self._twins:
            with torch.utils._mode_utils.no_dispatch(), torch._C.DisableTorchFunction():
                text = self.text_of_foreign(value)
            self._twins[id(value)] = value, self.input(text, value.shape, value.dtype)
        return self._twins[id(value)][1]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if has_mask(func, args) and (filled := self.filled_by_mask(func, args, kwargs)) is not None:
            return filled
        if name in _NEEDS_VALUES or has_mask(func, args):
            raise InputError("it reads the values of a tensor")
        if func.namespace == "prim" or name.startswith(("sym_", "is_")) or name in ("size", "stride", "dim", "numel"):
            return func(*args, **kwargs)
        self.begin(func, args, kwargs)
        self._steps_left -= _OF_A_WRITE if name in ("slice_scatter", "select_scatter") else 1
        if self._steps_left < 0:
            raise InputError("it has a long loop")
        args, kwargs = tree_map(self.fake, (args, kwargs))
        if kwargs.get("device") is not None:
            kwargs["device"] = torch.device("cpu")
        if (rule := rule_for(func)) is None:
            return self.rewritten(func, args, kwargs)
        result = func(*args, **kwargs)
        results = tree_leaves(result)
        for tensor, text in zip(results, self.texts_of(func, rule, args, kwargs, results), strict=False):
            self._texts[id(tensor)] = tensor, self.step(text if torch.is_grad_enabled() else f"detach({text})")
            self.largest = self.largest if self._sizes else max(self.largest, tensor.numel())
        return result

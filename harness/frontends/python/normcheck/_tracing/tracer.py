"""Runs a function on tensors that have no values, and writes down each operator that it calls."""

import contextlib
import functools
import inspect
import math
import string
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, decomposition_table
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from normcheck._arrays import formula_type, require_values
from normcheck._core import InputError
from normcheck._tracing.file import LARGEST_TABLE
from normcheck._tracing.lines import Lines, table
from normcheck._tracing.rules import RULES
from normcheck._tracing.sizes import Sizes, spelt

_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1]), contextlib.__file__, "<frozen")
_NEEDS_VALUES = {"_local_scalar_dense", "is_nonzero", "equal", "nonzero", "masked_select", "allclose", "item"}
_ADD_UP = {"sum", "prod", "cumsum", "cumprod", "mm", "bmm", "mv", "dot"}  # a formula does so in 64 bits
_MAY_WRAP = _ADD_UP | {"add", "sub", "rsub", "mul", "neg", "abs", "pow"}
UNAVAILABLE = "unavailable()"  # a further result of an operator, which is no harm unless it is used
_INSTEAD_OF_CHANCE = "give what it draws as an input, or call eval() on the module"


def _place_in(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The first line of the user's own code, of frames that go from the innermost outwards."""
    for frame, line in frames:
        if not frame.f_code.co_filename.startswith(_LIBRARIES):
            return f"{Path(frame.f_code.co_filename).name}:{line}"
    return ""


@functools.cache
def _decompositions() -> dict[Any, Any]:
    return {**decomposition_table, **core_aten_decompositions()}


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """As fused kernels have it, which round the probabilities before the second product."""
    if enable_gqa:
        key, value = (one.repeat_interleave(query.shape[-3] // one.shape[-3], -3) for one in (key, value))
    scores = query.float() @ key.float().transpose(-2, -1) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.arange(query.shape[-2])[:, None] >= torch.arange(key.shape[-2])
    if attn_mask is not None:
        scores = scores.masked_fill(~attn_mask, -math.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
    if dropout_p:
        raise InputError(f"attention with dropout is random; {_INSTEAD_OF_CHANCE}")
    return scores.softmax(-1).to(value.dtype) @ value


def _cosine(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    """PyTorch clamps the norms in place and unseen by autograd, which in a trace would cut their gradients off."""

    def unit(x: Any) -> Any:
        norm = torch.linalg.vector_norm(x, 2, dim, keepdim=True)
        return x / torch.where(norm < eps, norm - norm.detach() + eps, norm)

    a, b = map(unit, torch.broadcast_tensors(x1, x2))
    return (a * b).sum(dim)


_SPELT_OUT = {torch.nn.functional.scaled_dot_product_attention: _attention, torch.cosine_similarity: _cosine}


class _SpeltOut(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if "dropout" in getattr(func, "__name__", "") and kwargs and kwargs.get("training") and kwargs.get("p"):
            raise InputError(f"{func.__name__} is random; {_INSTEAD_OF_CHANCE}")
        return _SPELT_OUT.get(func, func)(*args, **(kwargs or {}))


class _Call:
    """See rules.Call."""

    def __init__(
        self, tracer: "Tracer", operator: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any
    ) -> None:
        parameters = operator._schema.arguments
        given = {one.name: one.default_value for one in parameters} | kwargs
        given |= zip((one.name for one in parameters), args, strict=False)
        if operator.namespace == "prims":
            given |= zip(("self", "other"), args, strict=False)
        self.results = tree_leaves(result)
        self._given = given | {"out": self.results[0], "step_": given.get("step")}
        self.text, self.step, self.cast = tracer.text, tracer.step, tracer.cast

    def __getattr__(self, name: str) -> Any:
        return self._given.get(name)

    def fill(self, template: str) -> str:
        names = {name for _, name, _, _ in string.Formatter().parse(template) if name}
        return template.format(**{name: self.text(self._given[name]) for name in names})


class Tracer(TorchDispatchMode):
    """`capture` may name an input for a tensor that the function has from elsewhere; else it is written out."""

    def __init__(self, dtype: Any, sizes: Sizes | None, capture: Callable[[Any], str] | None = None) -> None:
        super().__init__()
        self.lines = Lines()
        self._dtype = dtype
        self._capture = capture
        self._fakes = FakeTensorMode(shape_env=sizes.environment if sizes else None, allow_non_fake_inputs=True)
        self._fakes.cache_enabled = False  # PyTorch would keep an entry for each shape, for good
        self._inputs: list[tuple[Any, str]] = []
        self._texts: dict[int, tuple[Any, str]] = {}
        self._twins: dict[int, tuple[Any, Any]] = {}
        self._place = ""

    def input(self, name: str, shape: Sequence[Any], dtype: Any) -> Any:
        with self._fakes:
            tensor = torch.empty(shape, dtype=dtype)
        self._texts[id(tensor)] = tensor, name
        self._inputs.append((tensor, name))
        return tensor

    def input_behind(self, tensor: Any) -> str | None:
        """The input of which a result is a view. One that was changed in place has become another tensor."""
        return next((name for one, name in self._inputs if torch._C._is_alias_of(one, tensor)), None)

    def run(self, function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        try:
            with torch.inference_mode(False), torch.enable_grad(), self._fakes, self, _SpeltOut():
                return torch.func.functionalize(function)(*inputs)
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            if "custom_function_call" in cause or "setup_context" in cause:
                cause = "it calls an autograd.Function; a formula is plain PyTorch, and its gradient is derived"
            place = _place_in(list(traceback.walk_tb(error.__traceback__))[::-1])
            raise InputError(
                f"{place}{': ' * bool(place)}the formula cannot be traced: {cause.splitlines()[0]}"
            ) from error

    def text(self, value: Any) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.text, value))}]"
        if not isinstance(value, torch.Tensor):
            return spelt(value)
        return self._texts[id(value)][1] if id(value) in self._texts else self.step(UNAVAILABLE)

    def step(self, text: str) -> str:
        return self.lines.add(text, self._place)

    def cast(self, text: str, dtype: Any) -> str:
        return f"{'dtype' if dtype == self._dtype != torch.float32 else formula_type(dtype)}({text})"

    def fake(self, value: Any) -> Any:
        """A tensor that has values gets a twin that has none."""
        if not isinstance(value, torch.Tensor) or isinstance(value, FakeTensor):
            return value
        if id(value) not in self._twins:
            with _on_real_tensors():
                text = self._capture(value) if self._capture else self.step(self._table(value))
            self._twins[id(value)] = value, self.input(text, value.shape, value.dtype)
        return self._twins[id(value)][1]

    def _table(self, tensor: Any) -> str:
        if tensor.numel() > LARGEST_TABLE:
            raise InputError(f"it uses a tensor of {tensor.numel()} elements that is none of its inputs")
        require_values("a tensor that it uses", tensor)
        numbers = tensor.detach().cpu().double().flatten().tolist()
        return self.cast(table(numbers, self.text(list(tensor.shape))), tensor.dtype)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if name in _NEEDS_VALUES or (
            name == "index" and any(getattr(one, "dtype", 0) == torch.bool for one in args[1])
        ):
            raise InputError(f"{func} needs a tensor's values, as control flow or a size does; use torch.where")
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise InputError(f"{func} is random; {_INSTEAD_OF_CHANCE}")
        if func.namespace == "prim" or name.startswith(("sym_", "is_")) or name in ("size", "stride", "dim", "numel"):
            return func(*args, **(kwargs or {}))
        self._place = _place_in(traceback.walk_stack(inspect.currentframe()))
        args, kwargs = tree_map(self.fake, (args, kwargs or {}))
        if kwargs.get("device") is not None:
            kwargs["device"] = torch.device("cpu")
        plain = name.removesuffix("_")
        is_ours = func.namespace == "aten" or plain in ("convert_element_type", "broadcast_in_dim")
        rule = RULES.get(plain, RULES.get(plain.removesuffix("_copy"))) if is_ours else None
        if rule is None or func is torch.ops.aten.view.dtype:
            return self._decomposed(func, args, kwargs)
        result = func(*args, **kwargs)
        call = _Call(self, func, args, kwargs, result)
        texts = call.fill(rule) if isinstance(rule, str) else rule(call)
        for tensor, text in zip(call.results, [texts] if isinstance(texts, str) else texts, strict=False):
            if name in ("where", "leaky_relu", "pow") and tensor.dtype not in (torch.float32, torch.int64):
                text = self.cast(text, tensor.dtype)  # a plain number would not give it that type
            if plain in _MAY_WRAP and tensor.dtype == torch.int32 and self._capture:
                text = f"i32({text})"
            if plain in _ADD_UP and tensor.dtype in (torch.int8, torch.uint8):
                text = self.cast(text, tensor.dtype)
            self._texts[id(tensor)] = tensor, self.step(text if torch.is_grad_enabled() else f"detach({text})")
        return result

    def _decomposed(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        with self:
            result = _decompositions().get(func, func.decompose)(*args, **kwargs)
        if result is NotImplemented:
            raise InputError(f"a formula does not have {func}")
        return result


@contextlib.contextmanager
def _on_real_tensors() -> Iterator[None]:
    with torch.utils._mode_utils.no_dispatch(), torch._C.DisableTorchFunction():
        yield

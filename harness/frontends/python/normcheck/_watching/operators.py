"""With no twin: each operator that PyTorch dispatches is its own formula."""

import functools
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.modules import module as modules
from torch.utils._python_dispatch import TorchDispatchMode

from normcheck._arrays import has_own_memory
from normcheck._core import InputError
from normcheck._operator import Formula
from normcheck._tracing.call import arguments_of
from normcheck._tracing.tracer import place_of_call, plain_name, tensors_in
from normcheck._tracing.values import is_view, key_of, reads_floats, written_by
from normcheck._watching.formulas import formula_as_given, formula_of
from normcheck._watching.judge import Judge, Site, remark
from normcheck._watching.pairs import is_compiled
from normcheck._watching.statement import Statement
from normcheck._watching.stock import forward_rows
from normcheck._watching.tape import Tape, is_draw

# They give memory with no values, or no tensor.
_NOT_COMPUTING = (
    "empty",
    "new_empty",
    "resize",
    "set",
    "record_stream",
    "lift_fresh",
    "_local_scalar_dense",
    "is_",
    "sym_",
    "_assert",
    "_pin_memory",
)
_COMPILED = "compiled code, which dispatches few of its operators; watch it with a twin"
_UNSEEN = "it reads what code outside PyTorch's dispatcher has written, such as a Triton kernel; watch that with a twin"


def _is_in_compiled_code() -> bool:
    """PyTorch has no flag for it. `traceback` would work out each frame's line, which takes many times as long."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_code.co_name != "compile_wrapper":
        frame = frame.f_back
    return frame is not None


@functools.cache
def _computes(func: Any) -> bool:
    if not isinstance(func, torch._ops.OpOverload):
        return True
    is_idle = func.namespace == "aten" and (is_view(func) or plain_name(func).startswith(_NOT_COMPUTING))
    return not is_idle and func.namespace not in ("prim", "profiler")


def _has_one_result(func: Any, args: Any) -> bool:
    """A formula lacks GroupNorm's statistics, and a loss for each row leaves its total weight unset."""
    return plain_name(func) == "native_group_norm" or (
        plain_name(func).startswith("nll_loss") and "forward" in func.__name__ and args[3] == 0
    )


@functools.cache
def _name_of(func: Any) -> str:
    return f"{func.namespace}.{getattr(func, 'overloadpacket', func).__name__}"


class _Stack(threading.local):
    def __init__(self) -> None:
        self.names: list[str] = []


class _Modules:
    """Knows which module is running."""

    def __init__(self, judge: Judge, model: Any) -> None:
        self.stack = _Stack()
        self._judge = judge
        self.names: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self._handles: list[Any] = []
        if model is not None:
            self._learn(model)

    def _learn(self, root: Any) -> None:
        named = list(root.named_modules())
        self.names.update({module: name for name, module in named if module not in self.names})
        self._judge.follow([name for name, _ in named])

    def _enter(self, module: Any, _: Any) -> None:
        if torch.compiler.is_compiling() or self._judge.state.is_busy:
            return
        names = self.stack.names
        if is_compiled(module):
            self._judge.blind_spots[_COMPILED] = None
        if not names and module not in self.names:
            self._learn(module)
        names.append(self.names.get(module, names[-1] if names else ""))

    def _leave(self, *_: Any) -> None:
        if not torch.compiler.is_compiling() and not self._judge.state.is_busy and self.stack.names:
            self.stack.names.pop()

    def start(self) -> None:
        self._handles = [
            modules.register_module_forward_pre_hook(self._enter),
            modules.register_module_forward_hook(self._leave, always_call=True),
        ]

    def stop(self) -> None:
        for handle in self._handles:
            handle.remove()


class Operators(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, judge: Judge, model: Any, formulas: Mapping[Any, Any]) -> None:
        super().__init__()
        self._judge = judge
        self._modules = _Modules(judge, model)
        self._formulas = formulas
        self._sites: dict[int, tuple[str | None, str]] = {}  # by the numbers of autograd's nodes
        self._unwritten: dict[int, Any] = {}  # storages that no operator has given a value

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or else compiled code would give way to eager code, and so to other bits."""
        return True

    def name_of(self, module: Any) -> str:
        return self._modules.names.get(module, "")

    def start(self) -> None:
        self._modules.start()
        self.__enter__()

    def stop(self) -> None:
        self.__exit__(None, None, None)
        self._modules.stop()

    def _site_of(self, func: Any) -> Site:
        """A step of the backward pass belongs where its forward step was made."""
        names, node = self._modules.stack.names, torch._C._current_autograd_node()
        is_backward = node is not None and not names
        name, place = (
            self._sites.get(node._sequence_nr(), (None, ""))
            if is_backward
            else (names[-1] if names else None, place_of_call())
        )
        return Site(_name_of(func) if name is None else name, _name_of(func), place, is_backward)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        names = self._modules.stack.names
        number = torch.autograd._get_sequence_nr() - 1
        if number not in self._sites and torch._C._current_autograd_node() is None:
            self._sites[number] = names[-1] if names else None, sys.intern(place_of_call())
        if self._judge.state.is_busy or self._judge.state.is_covered:
            return func(*args, **kwargs)
        if _COMPILED not in self._judge.blind_spots and _is_in_compiled_code():
            self._judge.blind_spots[_COMPILED] = None
        if not _computes(func):
            result = func(*args, **kwargs)
            if "empty" in func.__name__ and result.numel() and has_own_memory(result):
                self._unwritten = {key: one for key, one in self._unwritten.items() if not one.expired()}
                self._unwritten[key_of(result)] = StorageWeakRef(result.untyped_storage())
            return result
        if not isinstance(func, torch._ops.OpOverload):
            result = func(*args, **kwargs)
            self._judge.add(self._site_of(func), [remark("y", "unsupported", f"{_name_of(func)} has no formula")])
            return result
        if self._unwritten:
            self._note_unseen_writes(func, args, kwargs)
        if is_draw(func, args, kwargs) or plain_name(func) in ("multinomial", "bernoulli", "poisson", "normal"):
            return func(*args, **kwargs)
        return self._judged(func, args, kwargs)

    def _note_unseen_writes(self, func: Any, args: Any, kwargs: dict[str, Any]) -> None:
        """Such a kernel shows only in that its result is read, though no operator has written it."""
        operands = [one for one in tensors_in([*args, *kwargs.values()]) if has_own_memory(one)]
        written = {key_of(one) for one in written_by(func, args, kwargs) if has_own_memory(one)}
        for key in {*map(key_of, operands)} if written or reads_floats(func, operands) else ():
            if (
                self._unwritten.pop(key, None) is not None
                and key not in written
                and not plain_name(func).endswith("_like")
            ):
                self._judge.add(self._site_of(func), [remark("y", "unsupported", _UNSEEN)])

    def _judged(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        tape, refusal = Tape(self._formulas), None
        with self._judge.at_work():
            for name, value in arguments_of(func, args, kwargs).items():
                tape.names |= {id(one): name for one in tensors_in([value])}
            try:
                step = tape.before(func, args, kwargs)
            except InputError as error:
                refusal = error
        result = func(*args, **kwargs)
        results = tensors_in([result])
        written = [one for one in written_by(func, args, kwargs) if not any(one is other for other in results)]
        got = {f"y{i}" if len(results) > 1 else "y": one for i, one in enumerate(results)}
        got |= {f"new_{tape.names[id(one)]}" + f"_{i}" * (len(written) > 1): one for i, one in enumerate(written)}
        got = {name: one for name, one in got.items() if one.numel()}
        got = {"y": results[0]} if got and _has_one_result(func, args) else got
        if not got:
            return result

        def work() -> tuple[list[dict[str, Any]], Statement | None]:
            if refusal is not None:
                raise refusal
            formula = self._formulas.get(func)
            if isinstance(formula, Formula):
                before = {id(one.original): one.value.permute(one.back) for one in tape.inputs}
                given = [before.get(id(one), one) for one in args], {k: before.get(id(v), v) for k, v in kwargs.items()}
                stated, named = formula_as_given(formula, *given, list(got.values()))
                return self._judge.rows_of(statement := stated.forward(named)), statement
            if formula is None and func.namespace not in ("aten", "prims"):
                raise InputError(f"{_name_of(func)} has no formula; give one in formulas=")
            tape.after(step, args, kwargs, result)
            program = tape.program(plain_name(func).strip("_"), {name: (one, one.dtype) for name, one in got.items()})
            stated = formula_of(program, got, self._judge.contract)
            stated.gpu_kernels = tape.gpu_kernels
            statement = stated.forward(got)
            return forward_rows(self._judge, statement, stated, program), statement

        with self._judge.at_work(), torch.no_grad():
            self._judge.judge(self._site_of(func), next(iter(got.values())), work)
        return result

from __future__ import annotations

import contextlib
import math
import os
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from normcheck import _core, _recorders
from normcheck._arrays import describe, is_off_cpu
from normcheck._core import InputError
from normcheck._declare import kernel
from normcheck._dispatch import outside_callers_modes
from normcheck._kernel import DECLARED, Fields, Kernel, declaration_in, text_of, texts_of
from normcheck._library import Library
from normcheck._memory import require_apart
from normcheck._names import formula_name
from normcheck._operator import Op, name_of, operator, operator_names
from normcheck._report import Inference, Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

File: TypeAlias = str | os.PathLike[str]

_UNPICKLER = """import pickle, sys
with open(__file__ + ".pickle", "rb") as file:
    sys.path += pickle.load(file)
    kernel = pickle.load(file)
"""


def check(
    function: Callable[..., Any] | File,
    op: Op | None = None,
    *,
    dtypes: str | Iterable[Any] = (),
    suite: File = "quick",
    known: File | None = None,
    isolate: bool = False,
    timeout: float = 60,
    strict: bool = False,
    search: float = 0,
    seed: int = 1,
    **fields: Unpack[Fields],
) -> Report:
    """Judges a function, a Kernel, or whatever --impl takes, on a suite or on one case id.

    It takes the fields of `kernel` too. A function runs in this process, unless `isolate` asks for workers, which
    survive a segfault and stop a call after `timeout` seconds, or a first one after ten times that. With `strict`, a
    warning makes the report not ok. After the suite, it tries fresh cases for `search` seconds, drawn from `seed`.
    """
    if not 0 <= search <= 1e7:
        raise InputError(f"search: {search} is not a number of seconds from 0 to 1e7")
    if not isinstance(seed, int) or not 0 <= seed <= 2**48:
        raise InputError(f"seed: {seed!r} is not a whole number from 0 to 2^48")
    order = {"function": "check", "strict": bool(strict), "search": float(search), "seed": int(seed)}
    return Report(_ask(order, function, op, dtypes, suite, known, isolate, timeout, fields))


def infer(
    function: Callable[..., Any] | File,
    op: Op | None = None,
    *,
    dtypes: str | Iterable[Any] = (),
    suite: File = "quick",
    known: File | None = None,
    isolate: bool = False,
    timeout: float = 60,
    **fields: Unpack[Fields],
) -> Inference:
    """Finds what a kernel really does, and the tightest contract that it meets. It takes what `check` does."""
    return Inference(_ask({"function": "infer"}, function, op, dtypes, suite, known, isolate, timeout, fields))


def _ask(
    order: dict[str, Any],
    function: Any,
    op: Op | None,
    dtypes: Any,
    suite: File,
    known: File | None,
    isolate: bool,
    timeout: float,
    fields: Fields,
) -> dict[str, Any]:
    if not timeout > 0:
        raise InputError(f"timeout: {timeout} is not above zero")
    order |= {"suite": os.fspath(suite), "dtypes": texts_of(dtypes), "timeout": min(timeout, 1e9)}
    order |= {"known": [os.fspath(known)] if known else [], "python": sys.executable}
    if isinstance(function, str | os.PathLike):
        if others := fields.keys() - {*DECLARED, "backward"}:
            raise InputError(f"{others.pop()} is for a Python function")
        ops = _ops(None if op is None else name_of(op), fields.get("backward", False), order["suite"])
        return _core.call(**order, **declaration_in(fields), impls=[os.fspath(function)], ops=ops)
    subject = kernel(function, op, **fields)
    order["ops"] = _ops(subject.op, subject.backward, order["suite"])
    if subject.op in _recorders.serving:
        _recorders.serving[subject.op].contract = subject._declared.get("contract", "")
    order["off_cpu"] = subject.device.partition(":")[0] != "cpu"
    if operator(subject.op).backward in order["ops"]:
        subject = kernel(subject, backward=True)
    return _isolated(subject, order) if isolate else _here(subject, order)


def assert_correct(
    function: Callable[..., Any] | File,
    op: Op | None = None,
    *,
    msg: str | Callable[[str], str] | None = None,
    **arguments: Any,
) -> Report:
    """`check`, for a test: raises AssertionError with the report unless that is ok."""
    __tracebackhide__ = True
    report = check(function, op, **arguments)
    if not report.ok:
        raise report._error(msg)
    return report


def judge(
    op: Op,
    *,
    contract: Any = None,
    dtype: Any = None,
    types: Any = None,
    known: File | None = None,
    strict: bool = False,
    **named: Any,
) -> Report:
    """Judges tensors that you already have. It takes inputs, options and outputs by name, and judges the outputs given.

    Options that the tensors show, such as which of them there are, need not be said. `dtype` says what they hold, where
    they are the bits of that type as integers, or its values widened.
    """
    op = name_of(op)
    described = operator(op)
    named = {name if name in described.inputs else formula_name(name): value for name, value in named.items()}
    ours = described.aliases_among(named.keys() - described.inputs.keys())
    named = {ours.get(name, name): value for name, value in named.items()}
    inputs = {name: value for name, value in named.items() if name in described.inputs}
    outputs = {name: value for name, value in named.items() if name in described.outputs and name not in inputs}
    require_apart(outputs, inputs, described.views)
    tensors, options = [], {}
    for name, value in named.items():
        is_tensor = name in described.inputs or name in described.outputs
        if not is_tensor and name not in described.options:
            names = dict.fromkeys([*described.inputs, *described.outputs, *described.options])
            raise InputError(f"{op} has nothing named {name}; it has {', '.join(names)}")
        if value is not None and is_tensor:
            holds_integers = (described.outputs | described.inputs)[name].holds_integers
            with outside_callers_modes():
                tensors.append(describe(name, value, as_is=holds_integers and dtype is None))
        elif value is not None and described.options[name].kind == "flag" and getattr(value, "ndim", 0) > 0:
            options[name] = "true"  # such as beta in a backward pass, where only its presence counts
        elif value is not None and math.prod(getattr(value, "shape", ())) != 1:
            raise InputError(f"{name} is an option of {op}, and takes one value")
        elif value is not None:
            options[name] = text_of(value)
    if not any(saved["name"] in described.outputs for saved, _ in tensors):
        raise InputError(f"give an output to judge: {', '.join(described.outputs)}")
    order: dict[str, Any] = declaration_in({"contract": contract, "types": types, "options": options})
    order |= {"ops": [op], "dtypes": [] if dtype is None else texts_of(dtype), "strict": bool(strict)}
    order["off_cpu"] = any(map(is_off_cpu, named.values()))
    order |= {"known": [os.fspath(known)] if known else [], "tensors": [saved for saved, _ in tensors]}
    return Report(_core.call("judge", **order))


def _ops(op: str | None, backward: bool, suite: str) -> list[str]:
    """Those to judge. A case id says which pass it is of, and one of the forward pass stands for its gradient too."""
    of_case = next((name for name in operator_names() if suite.startswith(f"{name}/")), "")
    if op is None and not (backward and of_case):
        return []  # all that the library has
    described = operator(op or of_case)
    if of_case and of_case == described.backward:
        return [of_case]
    if backward and not described.backward and not described.forward:
        raise InputError(f"{described.name} has no backward pass")
    return [described.name, described.backward] if backward and described.backward else [described.name]


def _here(subject: Kernel, order: dict[str, Any]) -> dict[str, Any]:
    with Library([subject], in_worker=False) as library:
        for number in (signal.SIGINT, signal.SIGTERM):
            library.enter_context(_handled_for(library, number))
        try:
            return _core.call(library=library.address, **order)
        finally:
            if library.stopped_by is not None:
                raise library.stopped_by from None


@contextlib.contextmanager
def _handled_for(library: Library, number: int) -> Iterator[None]:
    """An exception cannot pass through the core, so outside the kernel that of a signal's handler is kept for later."""
    handler = signal.getsignal(number)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return

    def handle(*arguments: Any) -> None:
        try:
            handler(*arguments)
        except BaseException as error:
            library.stop(error)
            if library.is_calling:
                raise

    signal.signal(number, handle)
    try:
        yield
    finally:
        signal.signal(number, handler)


def _isolated(subject: Kernel, order: dict[str, Any]) -> dict[str, Any]:
    import cloudpickle

    Library([subject], in_worker=False)  # what is wrong with it shows best here
    try:
        pickled = pickle.dumps([os.path.abspath(path) for path in sys.path]) + cloudpickle.dumps(subject)
    except Exception as error:
        raise InputError(f"{subject.name} cannot be sent to a worker ({error}); define it in a module") from error
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "isolated_kernel.py")
        path.write_text(_UNPICKLER)
        Path(f"{path}.pickle").write_bytes(pickled)
        return _core.call(**order, impls=[f"python:{path}:kernel"])

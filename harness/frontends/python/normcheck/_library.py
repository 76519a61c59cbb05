"""Kernels as the table of normcheck.h."""

import contextlib
import ctypes
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from normcheck import _core, _header
from normcheck._arrays import describe, wait_for
from normcheck._autotune import Autotuners, has_triton
from normcheck._calls import AutogradCall, PlainCall, TrainingCall, WrongAnswer
from normcheck._core import InputError
from normcheck._kernel import Kernel, merged
from normcheck._operator import operator
from normcheck._signature import Signature
from normcheck._triton import InterpreterWatch
from normcheck._views import view_in


def _is_ours(frame: traceback.FrameSummary) -> bool:
    return Path(frame.filename).parent == Path(__file__).parent or frame.filename.startswith("<frozen")


def explain(error: BaseException) -> str:
    """One line, with the innermost place that is neither ours nor a library's."""
    if isinstance(error, WrongAnswer | InputError):
        return str(error)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not _is_ours(frame) and not frame.filename.startswith((sys.prefix + "/lib", sys.base_prefix + "/lib"))
    ]
    place = f" ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:600]}{place}"


def _traceback_of(error: BaseException) -> str:
    """As Python would print it, without our frames. Of a long one, both ends."""
    described = traceback.TracebackException.from_exception(error)
    described.stack[:] = [frame for frame in described.stack if not _is_ours(frame)]
    text = "".join(described.format()) if described.stack else ""
    return (text if len(text) < 6000 else f"{text[:2500]}\n...\n{text[-3000:]}").rstrip()


def _is_lost(device: str) -> bool:
    """After a fault on a GPU, all that follows fails too."""
    try:
        wait_for(device)
    except RuntimeError:
        return True
    return False


class Library(contextlib.ExitStack):
    """In a worker, kernels get the core's own memory, with its fences. In the caller's process they get copies."""

    def __init__(self, kernels: Sequence[Kernel], in_worker: bool) -> None:
        super().__init__()
        self.is_calling = False
        self.stopped_by: BaseException | None = None
        self._in_worker = in_worker
        self._calls: dict[int, PlainCall] = {}
        self._kept: list[Any] = []
        self._autotuners = Autotuners("")
        self._configs_met = b""  # which the core reads after the step that has set it
        self._compiles_freely = False
        self._interpreter = InterpreterWatch()
        self._given = {(kernel.name, kernel.op) for kernel in kernels}
        name = kernels[0].name.partition("/")[0]
        entries = [entry for kernel in kernels for entry in self._entries(kernel, name)]
        table = (_header.Kernel * len(entries))(*entries)
        self._table = _header.Library(
            ctypes.sizeof(_header.Library),
            _header.ABI_VERSION,
            name.encode(),
            kernels[0].version.encode(),
            table,
            len(entries),
        )
        self.address = ctypes.addressof(self._table)

    def stop(self, reason: BaseException) -> None:
        self.stopped_by = reason
        _core.interrupt()

    def _entries(self, kernel: Kernel, library: str) -> list[_header.Kernel]:
        signature = Signature(kernel)
        name = "" if kernel.name == library else kernel.name.removeprefix(f"{library}/")
        declared = merged(merged(signature.implied(), {"supports": "views"}), kernel._declared)
        entries = [self._entry(kernel, signature, PlainCall, kernel.op, name, declared)]
        backward = operator(kernel.op).backward
        if kernel.backward and kernel.arrays == "torch" and (kernel.name, backward) not in self._given:
            implied = {"options": operator(backward).recomputing, "contract": operator(backward).autograd_contract}
            implied["supports"] = "frozen"
            training = f"{name}/training".lstrip("/")
            entries.append(self._entry(kernel, signature, TrainingCall, kernel.op, training, declared))
            entries.append(self._entry(kernel, signature, AutogradCall, backward, name, merged(implied, declared)))
        return entries

    def _entry(
        self, kernel: Kernel, signature: Signature, kind: type[PlainCall], op: str, name: str, declared: dict[str, str]
    ) -> _header.Kernel:
        def prepare(call: _header.PythonCall, state: Any) -> None:
            self._set_up(kernel, call.threads)
            self._interpreter.start()
            self._autotuners = Autotuners((call.config or b"").decode())
            with self._with_its_config(call):
                prepared = kind(kernel, signature, call, private=not self._in_worker or kernel._is_copied)
            self._calls[id(prepared)] = prepared
            state[0] = id(prepared)

        def run(call: _header.PythonCall, state: Any) -> None:
            with self._with_its_config(call):
                self._calls[state].run()
            if kernel._is_copied:  # the core takes it for a call on the CPU, which is over when it returns
                wait_for(kernel.device)

        def finish(call: _header.PythonCall, state: Any) -> None:
            self._calls[state].finish()
            if warnings := self._interpreter.warnings(self._calls[state]):
                _header.write_message(call.message, call.message_size, "\f\f" + "\n".join(warnings))

        entry = _header.Kernel(
            size=ctypes.sizeof(_header.Kernel),
            op=op.encode(),
            name=name.encode(),
            prepare=_header.Prepare(self._guarded(kernel, prepare)),
            run=_header.Run(self._guarded(kernel, run)),
            finish=_header.Run(self._guarded(kernel, finish)),
            release=_header.Release(self._calls.__delitem__),
            device=_header.DEVICES["cpu" if kernel._is_copied else kernel.device],
            weights=self._weights_of(kernel),
            **{field: text.encode() for field, text in declared.items()},
        )
        self._kept.append(entry)
        return entry

    def _weights_of(self, kernel: Kernel) -> Any:
        pointers = []
        for name, value in kernel._weights.items():
            saved, dense = describe(name, value)
            size = ctypes.sizeof(_header.Tensor)
            pointers.append(
                ctypes.pointer(
                    _header.Tensor(size, name.encode(), saved["type"].encode(), saved["data"], 1, dense.size)
                )
            )
            self._kept.append(dense)
        return (ctypes.POINTER(_header.Tensor) * (len(pointers) + 1))(*pointers)

    def _set_up(self, kernel: Kernel, threads: int) -> None:
        if kernel.arrays == "torch" and self._in_worker:
            import torch

            torch.set_num_threads(threads)
        if self._compiles_freely or "torch._dynamo" not in sys.modules:
            return
        from torch._dynamo import config
        from torch._functorch import config as autograd_config

        # Past its limit torch.compile falls back to eager code, which would then be judged in its place.
        self.enter_context(config.patch(cache_size_limit=1 << 30, accumulated_cache_size_limit=1 << 30))
        if hasattr(autograd_config, "donated_buffer"):  # which forbids running a backward pass twice
            self.enter_context(autograd_config.patch(donated_buffer=False))
        self._compiles_freely = True

    def _with_its_config(self, call: _header.PythonCall) -> contextlib.AbstractContextManager[None]:
        """A timed call tunes as usual."""
        return contextlib.nullcontext() if call.config is None else self._forced(call)

    @contextlib.contextmanager
    def _forced(self, call: _header.PythonCall) -> Iterator[None]:
        had_triton = has_triton()
        try:
            with self._autotuners.forced() if had_triton else contextlib.nullcontext():
                yield
        finally:
            call.configs_met = self._configs_met = "\n".join(self._autotuners.met).encode()
            call.is_to_be_repeated |= has_triton() and not had_triton

    def _guarded(self, kernel: Kernel, step: Callable[[_header.PythonCall, Any], None]) -> Callable[[Any, Any], int]:
        def callback(pointer: Any, state: Any) -> int:
            call = _header.PythonCall.from_address(ctypes.addressof(pointer.contents))
            try:
                self.is_calling = True
                step(call, state)
                self.is_calling = False
                return _header.OK
            except BaseException as error:
                self.is_calling = False
                if not isinstance(error, Exception | SystemExit) and not self._in_worker:
                    self.stop(error)
                call.has_lost_device = kernel._is_copied and _is_lost(kernel.device)
                if not call.has_lost_device and (isinstance(error, NotImplementedError) or view_in(call.id.decode())):
                    _header.write_message(call.message, call.message_size, " ".join(str(error).split())[:200])
                    return _header.UNSUPPORTED
                _header.write_message(call.message, call.message_size, f"{explain(error)}\f{_traceback_of(error)}")
                return _header.IMPORT_FAILED if isinstance(error, ImportError | SyntaxError) else _header.ERROR

        return callback

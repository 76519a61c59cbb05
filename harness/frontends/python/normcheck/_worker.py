"""A worker that is this interpreter. It opens python:MODULE_OR_FILE:NAME#OPS, ONNX models and back ends in Python."""

import dataclasses
import importlib
import importlib.util
import inspect
import os
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from normcheck import _core, _header
from normcheck._checkout import Worktree
from normcheck._core import InputError
from normcheck._declare import kernel
from normcheck._kernel import Kernel
from normcheck._library import Library, explain
from normcheck._operator import operator


def serve() -> None:
    libraries = []
    worktree = Worktree.enter()

    def open_library(path: bytes, error: int, size: int) -> int | None:
        try:
            libraries.append(Library(_kernels_at(os.fsdecode(path)), in_worker=True))
            if worktree:
                worktree.verify()
            return libraries[-1].address
        except BaseException as problem:
            hint = (
                f"; that is in {sys.executable}, and NORMCHECK_PYTHON chooses another"
                if isinstance(problem, ImportError) and not worktree
                else ""
            )
            _header.write_message(error, size, explain(problem) + hint)
            return None

    sys.stdout = sys.stderr  # which is not held back, so that what a kernel prints before a crash is seen
    _core.library().normcheck_python_serve(_header.Opener(open_library))


def _kernels_at(path: str) -> list[Kernel]:
    if path.startswith("python:"):
        return _named_kernels(path)
    if path.lower().endswith(".onnx"):
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        from normcheck._onnx import kernels_of

        return kernels_of(Path(path))
    return list(_load_file(Path(path), f"normcheck_backend_{Path(path).stem}").kernels)


def _load_file(path: Path, name: str) -> Any:
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"there is no Python file {path}")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _load(source: str) -> Any:
    if not source.endswith(".py") and "/" not in source:
        sys.path.insert(0, os.getcwd())
        return importlib.import_module(source)
    path = Path(source).absolute()
    sys.path.insert(0, str(path.parent))
    loaded = sys.modules.get(path.stem)
    if getattr(loaded, "__file__", None) == str(path):
        return loaded
    return _load_file(path, path.stem if loaded is None else f"normcheck_file_{len(sys.modules)}")


def _named_kernels(path: str) -> list[Kernel]:
    request, _, op_list = path.removeprefix("python:").rpartition("#")
    source, _, name = request.rpartition(":")
    if not source or not name:
        raise InputError("the form is python:MODULE_OR_FILE:FUNCTION")
    module = _load(source)
    try:
        found = reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(f"{source} has nothing named {name}") from None
    ops = [op for op in op_list.split(",") if op and op != "training"]
    if "training" in op_list:  # a kernel NAME/training is asked for, which only comes with the backward pass
        ops += filter(None, [operator(op).backward for op in ops])
    if isinstance(found, list | tuple):
        if not found or not all(isinstance(one, Kernel) for one in found):
            raise InputError(f"{name} must hold what normcheck.kernel or normcheck.module gives")
        return _with_backward(list(found), ops)
    if isinstance(found, Kernel):
        return _with_backward([found], ops)
    if not ops:
        raise InputError("say what it computes with --op, or wrap it with normcheck.kernel")
    return _plain_kernels(found, name.rpartition(".")[2], ops)


def _with_backward(kernels: list[Kernel], ops: list[str]) -> list[Kernel]:
    """Autograd stands in for each backward operator that is asked for and has no kernel."""
    missing = set(ops) - {one.op for one in kernels}
    return [dataclasses.replace(one, backward=one.backward or operator(one.op).backward in missing) for one in kernels]


def _plain_kernels(function: Any, name: str, ops: list[str]) -> list[Kernel]:
    """A backward operator means autograd, unless the function takes a gradient itself."""
    gradients = {one.name for op in ops for one in operator(op).inputs.values() if one.gradient_of}
    if inspect.isfunction(function) and gradients & inspect.signature(function).parameters.keys():
        return [kernel(function, op, name=name) for op in ops]
    forward = dict.fromkeys(operator(op).forward or op for op in ops)
    return [kernel(function, op, name=name, backward=operator(op).backward in ops) for op in forward]

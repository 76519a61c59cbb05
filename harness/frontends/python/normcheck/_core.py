"""The C++ core. ctypes releases the GIL for each call, and one build serves every version of Python."""

import ctypes
import functools
import json
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).absolute().parent
# A wheel has the core inside the package, and a build or an installation has the package inside its folder python/.
HOME = _PACKAGE / "home" if (_PACKAGE / "home").is_dir() else _PACKAGE.parents[1]


# What a function that the core has called back was stopped by. It cannot pass through the core.
stopped_by: list[BaseException] = []


class InputError(ValueError):
    """Something that was given cannot be used. The message names the place and the cause."""


@functools.cache
def library() -> ctypes.CDLL:
    core = ctypes.CDLL(str(HOME / "libnormcheck.so"))
    core.normcheck_python_call.restype = ctypes.c_char_p
    return core


def call(function: str, **arguments: Any) -> dict[str, Any]:
    reply: dict[str, Any] = json.loads(
        library().normcheck_python_call(json.dumps({"function": function, **arguments}).encode())
    )
    if stopped_by:
        raise stopped_by.pop()
    if "rejected" in reply:
        raise InputError(reply["rejected"])
    if "interrupted" in reply:  # and the signal's handler has raised nothing, or does so in another thread
        raise InterruptedError("a signal has stopped normcheck, so no verdict stands")
    if "broken" in reply:
        raise RuntimeError(f"normcheck had to stop, so no verdict stands: {reply['broken']}")
    return reply


def interrupt() -> None:
    library().normcheck_python_interrupt()

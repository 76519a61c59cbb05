"""The core calls back for the cases of a formula that leaves their lines, or some of their inputs, to Python code."""

import ctypes
import json
from typing import Any, Protocol

from normcheck import _core
from normcheck._core import InputError
from normcheck._dispatch import host_as_default


class Unrecorded(InputError):
    """The code has no answer for this case, as when it raises."""


class Recorder(Protocol):
    is_needed_because: str  # empty if the formula's own lines serve its default options
    contract: str  # under which near ties are looked for

    def answer(self, case: dict[str, Any]) -> dict[str, Any]: ...


serving: dict[str, Recorder] = {}  # by the formulas' names
_last_reply = ctypes.create_string_buffer(0)


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
def _answer(request: bytes) -> int:
    global _last_reply
    try:
        case = json.loads(request)
        with host_as_default():
            reply = serving[case["op"]].answer(case)
    except InputError as error:
        reply = {"unrecorded" if isinstance(error, Unrecorded) else "rejected": str(error)}
    except BaseException as error:
        _core.stopped_by.append(error)
        reply = {"rejected": repr(error)}
    _last_reply = ctypes.create_string_buffer(json.dumps(reply).encode())
    return ctypes.addressof(_last_reply)


def serve(name: str, recorder: Recorder) -> None:
    """What was recorded before is forgotten, since the code may have changed."""
    serving[name] = recorder
    _core.call("record_by", op=name, callback=ctypes.cast(_answer, ctypes.c_void_p).value)

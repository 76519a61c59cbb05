"""Judges each call as it comes, and keeps the tensors of failures alone."""

import collections
import contextlib
import dataclasses
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from normcheck import _core
from normcheck._core import InputError
from normcheck._dispatch import outside_callers_modes
from normcheck._watching.calls import Call
from normcheck._watching.habits import Habit
from normcheck._watching.statement import Evidence, Statement

_MOST_KEPT = 256 << 20  # bytes of failures after the first
_MOST_WORK = 2e9  # about a second of one core


@dataclasses.dataclass(frozen=True)
class Site:
    """Where a call was made."""

    name: str
    op: str
    place: str
    is_backward: bool = False


def remark(output: str, verdict: str, cause: str, like: Any = None) -> dict[str, Any]:
    """The row of an output that needs no formula, or has none."""
    dtype = {torch.bfloat16: "bf16", torch.float16: "f16"}.get(getattr(like, "dtype", None), "f32")
    figures = {"pass": {"score": "0", "decided": "1"}, "fail": {"score": "inf"}}.get(verdict, {})
    return {"output": output, "verdict": verdict, "cause": cause, "dtype": dtype, "rows": 1, "cols": 1, **figures}


def reason_in(error: Exception) -> str:
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return text.splitlines()[0].rpartition("the formula cannot be traced: ")[2]


class _State(threading.local):
    is_busy = False
    is_covered = False  # by the formula of a module that is running


class Judge:
    def __init__(self, contract: str, samples: bool) -> None:
        # A misspelt contract would else be the reason why no call has a verdict.
        _core.call("check_contract", contract=contract or "default")
        self.contract = contract
        self.calls: list[Call] = []
        self.differing: dict[str, None] = {}  # weights of failing modules that have other values in the twin
        self.findings: dict[str, float] = {}  # each with its largest error, as a share of the largest value
        self.habits: collections.Counter[Habit] = collections.Counter()  # with the calls that were judged under each
        self.blind_spots: dict[str, None] = {}  # code that ran, and of which nothing was seen
        self.is_on = False
        self.state = _State()
        self._declared = {field.partition("=")[0] for field in contract.split(",")}
        self._most_work = _MOST_WORK if samples else 1e300
        self._kept = 0
        self._failures = 0
        self._lock = threading.RLock()
        self._bar: Any = None
        self._depths: Mapping[str, int] = {}

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        """Nobody sees what PyTorch does meanwhile. Backward passes on a GPU have threads of their own."""
        was_busy, self.state.is_busy = self.state.is_busy, True
        try:
            with self._lock, outside_callers_modes():
                yield
        finally:
            self.state.is_busy = was_busy

    def rows_of(self, statement: Statement) -> list[dict[str, Any]]:
        rows = statement.rows(self.contract, self._most_work, len(self.calls))
        if "unset(" in statement.text and any(row["note"].startswith("no finite") for row in rows):
            raise InputError("no operator of PyTorch writes its formula's result")
        return rows

    def add(self, site: Site, rows: Sequence[dict[str, Any]], statement: Statement | None = None) -> None:
        evidence = None
        fails = any(row["verdict"] == "fail" for row in rows)
        if fails and statement is not None and (not self._failures or self._kept + statement.size <= _MOST_KEPT):
            evidence = Evidence(statement, self.contract)
            self._kept += evidence.size
        self._failures += fails
        self.habits.update(one for one in (statement.habits if statement else ()) if one.field not in self._declared)
        number = len(self.calls) + 1
        self.calls.append(Call(number, site.name, site.op, site.place, site.is_backward, list(rows), evidence))
        if self._bar is not None:
            self._bar.set_postfix_str(f"{number} calls, {self._failures} failing", refresh=False)
            self._bar.update(0)
            self._bar.n = self._depths.get(site.name, self._bar.n)

    @contextlib.contextmanager
    def in_place_of(self, call: Call) -> Iterator[None]:
        """The call that is added last meanwhile takes the place of this failing one."""
        count = len(self.calls)
        self._failures -= 1
        self._kept -= call._evidence.size if call._evidence else 0
        yield
        self.calls[-1].number = call.number
        self.calls[call.number - 1] = self.calls[-1]
        del self.calls[count:]

    def judge(self, site: Site, like: Any, work: Callable[[], tuple[list[dict[str, Any]], Statement | None]]) -> None:
        try:
            rows, statement = work()
        except InputError as error:
            rows, statement = [remark("y", "unsupported", reason_in(error), like)], None
        if rows:
            self.add(site, rows, statement)

    def start(self) -> None:
        self.is_on = True
        if sys.stderr is not None and sys.stderr.isatty() or "ipykernel" in sys.modules:
            from tqdm.auto import tqdm

            shape = "watching |{bar}| {elapsed}{postfix}"
            self._bar = tqdm(total=max(len(self._depths), 1), bar_format=shape, leave=False, miniters=0)

    def follow(self, names: Sequence[str]) -> None:
        """The bar shows how far along these modules the calls are."""
        self._depths = {name: depth for depth, name in enumerate(names)}
        if self._bar is not None:
            self._bar.total = len(names)

    def stop(self) -> None:
        self.is_on = False
        if self._bar is not None:
            self._bar.close()
        self._bar = None

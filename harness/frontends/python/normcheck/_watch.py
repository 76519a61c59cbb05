"""Finds the wrong call in a whole model."""

from __future__ import annotations

import collections
import html
import os
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from normcheck._core import InputError
from normcheck._kernel import Listed, texts_of
from normcheck._report import Report
from normcheck._runs import Ids, run_of

if TYPE_CHECKING:
    from normcheck._watching.calls import Call

_EXAMINED = 5  # failing calls, when all are printed or saved
_LISTED = 40


def watch(
    model: Any = None,
    reference: Any = None,
    *,
    formulas: Mapping[Any, Any] | None = None,
    contract: Listed | None = None,
    sample: bool = True,
    strict: bool = False,
) -> Watched:
    """A context that judges each call on the inputs that it really got, forward and backward.

    With a `reference`, which is the same model in plain PyTorch, each module is judged against its twin there. With
    none, each operator is its own formula. `formulas` has those of custom operators, and of classes of modules. With
    `sample`, only a part of a very large call is judged. With `strict`, a warning makes the result not ok.
    """
    return Watched(model, reference, formulas or {}, ",".join(texts_of(contract or "")), sample, strict)


class Watched:
    """What `watch` has found. Printing it gives the failing calls in their order, and what was not judged."""

    def __init__(
        self, model: Any, reference: Any, formulas: Mapping[Any, Any], contract: str, sample: bool, strict: bool
    ) -> None:
        import torch

        from normcheck._watching.formulas import split
        from normcheck._watching.judge import Judge
        from normcheck._watching.modules import Modules
        from normcheck._watching.operators import Operators

        for name, one in (("model", model), ("reference", reference)):
            if one is not None and not isinstance(one, torch.nn.Module):
                raise InputError(f"{name} is a torch.nn.Module, not a {type(one).__name__}")
        if model is None and reference is not None:
            raise InputError("a reference needs its model, as in watch(model, reference=twin)")
        of_operators, of_classes = split(formulas)
        self._judge = Judge(contract, sample)
        self._watchers: list[Any]
        if reference is not None:
            self._watchers = [Modules(self._judge, model, reference, (of_operators, of_classes))]
        else:
            operators = Operators(self._judge, model, of_operators)
            self._watchers = [Modules(self._judge, model, None, ({}, of_classes), operators.name_of), operators]
        self._impl = "model" if reference is not None else "operators"
        self._strict = strict
        self._seconds = 0.0
        self._is_cut_short = False
        self._concluded: tuple[int, Report] | None = None

    def __enter__(self) -> Watched:
        if self._judge.is_on:
            raise InputError("this watch has been entered already")
        self._seconds -= time.monotonic()
        self._judge.start()
        for watcher in self._watchers:
            watcher.start()
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        for watcher in reversed(self._watchers):
            watcher.stop()
        self._judge.stop()
        self._seconds += time.monotonic()
        self._is_cut_short |= kind is not None
        self._concluded = None

    @property
    def calls(self) -> list[Call]:
        """All of them, in the order in which they ended."""
        return self._judge.calls

    @property
    def failures(self) -> list[Call]:
        return [call for call in self.calls if call.verdict == "fail"]

    @property
    def first(self) -> Call | None:
        """The first call that fails."""
        return next((call for call in self.calls if call.verdict == "fail"), None)

    @property
    def unjudged(self) -> dict[str, int]:
        """How many calls have no verdict, by the reason."""
        reasons = (call.cause for call in self.calls if call.verdict in ("unsupported", "undecided"))
        return dict(collections.Counter(reasons).most_common())

    @property
    def ok(self) -> bool:
        """No call has failed, and at least 95% of them have a verdict."""
        return self._conclusion().ok

    @property
    def warnings(self) -> list[str]:
        return self._conclusion().warnings

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a run, for `normcheck compare` and `normcheck report`."""
        self._run(is_whole=True).save(folder)

    def _notices(self) -> list[str]:
        differing = list(self._judge.differing)
        others = f"; so it is with {len(differing) - 1} more" * (len(differing) > 1)
        notices = [f"{name} has other values in the twin, and its module fails{others}" for name in differing[:1]]
        notices += [
            f"{finding}, and is off by up to {100 * share:.2g}% of a result's largest value"
            for finding, share in sorted(self._judge.findings.items(), key=lambda one: -one[1])
        ]
        notices += [
            f"{count} call{'s were' if count > 1 else ' was'} judged under {habit.contract}, since {habit.reason}"
            for habit, count in self._judge.habits.most_common()
        ]
        sampled = sum(any(row["note"].startswith("a sample") for row in call.rows) for call in self.calls)
        notices += [f"{sampled} large calls were judged on a sample of their elements"] * bool(sampled)
        if unjudged := sum(self.unjudged.values()):
            notices.insert(0, f"{unjudged} of {len(self.calls)} calls have no verdict")
        return notices

    def _run(self, is_whole: bool = False) -> Report:
        ids, rows, listed = Ids(), [], []
        failures: list[dict[str, Any]] = []
        for call in self.calls:
            op = call.op + "_backward" * (call.is_backward and "backward" not in call.op)
            key = {"impl": self._impl, "op": op, "case": ids.next_for(f"{call.name}/{op}".strip("/"))}
            rows += [row | key for row in call.rows]
            listed += [{"case": key["case"], "title": call._title}] if is_whole else []
            if is_whole and call.verdict == "fail":
                failures.append(call._listed(key, len(failures) < _EXAMINED))
        return run_of(
            rows,
            made_by="watch",
            suite="a watched model",
            calls=listed,
            failures=failures,
            notices=self._notices(),
            judged=dict.fromkeys(self._judge.blind_spots, False),
            strict=self._strict,
            complete=not self._is_cut_short,
            seconds=round(max(self._seconds, 0), 1),
        )

    def _conclusion(self) -> Report:
        if self._concluded is None or self._concluded[0] != len(self.calls):
            self._concluded = len(self.calls), self._run()
        return self._concluded[1]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdicts = collections.Counter(call.verdict.replace("unsupported", "not judged") for call in self.calls)
        counts = "".join(f", {count} {verdict}" for verdict, count in verdicts.most_common())
        failures = self.failures
        parts = [f"Watched {len(self.calls)} calls{counts}", *map(str, failures[:_EXAMINED])]
        later = [f"FAIL  {call._title}: {call.cause}" for call in failures[_EXAMINED:_LISTED]]
        parts.append("\n".join(later + [f"... and {len(failures) - _LISTED} more"] * (len(failures) > _LISTED)))
        examples = {call.cause: call for call in reversed(self.calls) if call.verdict in ("unsupported", "undecided")}
        reasons = [f"  {count} x {why}; first in {examples[why]._title}" for why, count in self.unjudged.items()]
        parts.append("\n".join(["No verdict:", *reasons[:_LISTED]]) * bool(reasons))
        parts.append("\n".join([*(f"WARN  {one}" for one in self.warnings), str(self._conclusion())]))
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

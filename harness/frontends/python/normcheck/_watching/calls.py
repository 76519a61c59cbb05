"""What became of each call."""

import math
import os
import sys
from collections.abc import Mapping
from typing import Any

from normcheck._core import InputError
from normcheck._match import details_of
from normcheck._runs import FIGURES, listed_failure
from normcheck._watching.statement import Evidence

_VERDICTS = ("pass", "known", "unsupported", "undecided", "fail")  # from the best to the worst
_COLUMNS = ("output", "verdict", "cause", "dtype", "contract", "note", "digest", "rows", "cols")


def _packed(row: Mapping[str, Any]) -> tuple[Any, ...]:
    """A long generation has a million calls."""
    words = (sys.intern(row.get(name, "")) for name in _COLUMNS[:6])
    figures = (float(row.get(name, math.nan)) for name in FIGURES)
    return (*words, row.get("digest", ""), row.get("rows", 0), row.get("cols", 0), *figures)


class Call:
    """One call of a module or of an operator, forward or backward."""

    __slots__ = ("_evidence", "_rows", "is_backward", "name", "number", "op", "place")

    def __init__(
        self, number: int, name: str, op: str, place: str, is_backward: bool, rows: list[Any], evidence: Evidence | None
    ) -> None:
        self.number = number
        """From 1 on, in the order in which the calls ended."""
        self.name = name
        """The module's, as named_modules has it. Outside all modules it is the operator's."""
        self.op = sys.intern(op)
        """The operator, or the module's class."""
        self.place = sys.intern(place)
        """The line in the source."""
        self.is_backward = is_backward
        self._rows = tuple(map(_packed, rows))
        self._evidence = evidence

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One for each output, with the columns of accuracy.csv."""
        return [dict(zip(_COLUMNS + FIGURES, row, strict=True)) for row in self._rows]

    @property
    def _worst(self) -> dict[str, Any]:
        return max(self.rows, key=lambda row: _VERDICTS.index(row["verdict"]))

    @property
    def verdict(self) -> str:
        """The worst of its outputs. It is "unsupported" if it could not be judged."""
        return max((row[1] for row in self._rows), key=_VERDICTS.index)

    @property
    def cause(self) -> str:
        """Why it does not pass."""
        return str(self._worst["cause"])

    @property
    def score(self) -> float | None:
        """Its largest error over the allowed error."""
        return max((row["score"] for row in self.rows if not math.isnan(row["score"])), default=None)

    def _failure_of(self, row: Mapping[str, Any]) -> dict[str, Any]:
        has_tensors = self._evidence is not None and row["output"] in self._evidence.titles and row["verdict"] == "fail"
        return self._evidence.failure_of(row["output"]) if self._evidence and has_tensors else {}

    @property
    def wrong(self) -> float | None:
        """The share of wrong elements in its first failing output. None if its tensors were not kept."""
        harm = self._failure_of(self._worst).get("severity", {}).get("worst", {})
        return harm["wrong"] / harm["elements"] if "wrong" in harm else None

    @property
    def likely_cause(self) -> str:
        return str(self._failure_of(self._worst).get("likely_cause", ""))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a failing call's tensors and formula, for `normcheck judge FOLDER`."""
        if self._evidence is None:
            why = "its tensors were not kept" if self.verdict == "fail" else "only a failing call keeps its tensors"
            raise InputError(f"{self._title} cannot be saved: {why}")
        self._evidence.save(folder, self._title)

    @property
    def _title(self) -> str:
        what = self.op + " backward" * (self.is_backward and "backward" not in self.op)
        named = what if self.name in ("", self.op) else f"{self.name} ({what})"
        return f"call {self.number}: {named}" + f" at {self.place}" * bool(self.place)

    def _listed(self, key: dict[str, str], is_examined: bool) -> dict[str, Any]:
        row = self._worst
        return listed_failure(row | key, self._failure_of(row) if is_examined else {}) | {"hint": self._title}

    def __str__(self) -> str:
        lines = [f"{self.verdict.upper()}  {self._title}"]
        for row in (row for row in self.rows if row["verdict"] == self.verdict != "pass"):
            title = self._evidence.titles.get(row["output"], row["output"]) if self._evidence else row["output"]
            lines.append(f"  {title}: {row['cause']}")
            if failure := self._failure_of(row):
                lines += [f"    {label}: {text}" for label, text in details_of(row, failure).items()]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<{self._title}: {self.verdict}>"

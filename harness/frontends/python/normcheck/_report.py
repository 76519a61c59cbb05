import csv
import functools
import html
import io
import json
import os
from collections.abc import Callable
from typing import Any

from normcheck import _core

_NUMBERS = {"rows": int, "cols": int, "score": float, "max_ulp": float, "max_abs": float, "decided": float}


class Undecided(AssertionError):
    """Nothing has failed, but too little could be judged."""


class _Printable:
    _text: str

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self._text)}</pre>"


class Inference(_Printable):
    """What a kernel really does."""

    def __init__(self, reply: dict[str, Any]) -> None:
        self.declaration: dict[str, Any] | None = reply["declaration"]
        """Fields to add to the kernel's, the contract among them. None if it meets no contract."""
        self.contract: str | None = (self.declaration or {}).get("contract")
        self.observations = {dtype: dict(seen) for dtype, seen in reply["by_dtype"]}
        """By dtype and then by topic: statistics, divisor, eps, variance and rounding."""
        self._text = reply["text"].rstrip()

    def __bool__(self) -> bool:
        """Whether it meets any contract."""
        return self.declaration is not None


class Report(_Printable):
    """What a check found. Printing it gives the summary, what was not checked, and each distinct failure once."""

    def __init__(self, reply: dict[str, Any]) -> None:
        self.ok: bool = reply["ok"]
        """Each dtype and output asked for has a pass, and nothing failed, crashed or hung."""
        self.warnings: list[str] = reply["warnings"]
        """What fails nothing unless the check is strict, but you would want to know."""
        self._is_undecided: bool = reply.get("is_undecided", False)
        self._text = reply["text"]
        self._files: dict[str, str] = reply["files"]

    @functools.cached_property
    def rows(self) -> list[dict[str, Any]]:
        """Those of accuracy.csv. Sizes and figures are numbers, and a figure that was not measured is None."""
        rows: list[dict[str, Any]] = list(csv.DictReader(io.StringIO(self._files["accuracy.csv"], newline="")))
        for row in rows:
            row.update({column: kind(row[column]) if row[column] else None for column, kind in _NUMBERS.items()})
        return rows

    @functools.cached_property
    def failures(self) -> list[dict[str, Any]]:
        """Each distinct one, as in run.json."""
        return list(json.loads(self._files["run.json"])["failures"])

    @functools.cached_property
    def _domains(self) -> list[str]:
        return list(json.loads(self._files["run.json"]).get("domains", {}).values())

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the folder that the command would."""
        manifest = json.loads(self._files["run.json"])
        manifest["commit"] = manifest["commit"] or _core.call("commit")["commit"]
        files = self._files | {"run.json": json.dumps(manifest, indent=2, ensure_ascii=False) + "\n"}
        _core.call("save_files", folder=os.fspath(folder), files=files)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def _told(self) -> str:
        """The same text, below a line that says what has failed."""
        first = self._text.splitlines()[-1]
        for failure in self.failures[:1]:
            extent = failure.get("severity", {}).get("worst", {}).get("extent")
            what = f"{failure['op']} in {', '.join(failure['dtypes'])}: {failure['cause']} in {failure['cases']} cases"
            first = f"{failure['impl']} fails {what}" + f"; in the worst, {extent}" * bool(extent)
        return f"{first}\n{self._text}"

    def _error(self, msg: str | Callable[[str], str] | None) -> AssertionError:
        return (Undecided if self._is_undecided else AssertionError)(_Message(self, msg))


class _Message:
    """That of an assertion, which a test that expects the failure may never read."""

    def __init__(self, report: Report, msg: str | Callable[[str], str] | None) -> None:
        self._report, self._msg = report, msg

    def __str__(self) -> str:
        text = self._report._told
        return self._msg(text) if callable(self._msg) else f"{self._msg}: {text}" if self._msg else text

    def __repr__(self) -> str:
        return repr(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

import csv
import functools
import html
import io
import json
import os
from typing import Any

from normcheck import _core

_NUMBERS = {"rows": int, "cols": int, "score": float, "max_ulp": float, "max_abs": float, "decided": float}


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
        _core.call("save_files", folder=os.fspath(folder), files=self._files)

    def __bool__(self) -> bool:
        return self.ok

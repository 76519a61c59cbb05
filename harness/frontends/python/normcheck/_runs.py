"""Calls that a user's program has made, as a saved run."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any

from normcheck import _core
from normcheck._report import Report

FIGURES = ("score", "max_ulp", "max_abs", "decided", "bounds")


class Ids:
    """Readers of a run ignore the case of letters."""

    def __init__(self) -> None:
        self._counts: collections.Counter[str] = collections.Counter()

    def next_for(self, name: str) -> str:
        self._counts[name.lower()] += 1
        return f"{name}/{self._counts[name.lower()]}"


def listed_failure(row: Mapping[str, Any], examined: Mapping[str, Any]) -> dict[str, Any]:
    """An entry of run.json's failures. `examined` is that of the call's own run, if it had one."""
    worst = examined.get("severity", {}).get("worst")
    return {
        **{key: examined[key] for key in ("worst", "likely_cause", "advice", "examined") if key in examined},
        **{key: row[key] for key in ("impl", "verdict", "cause")},
        "op": row["op"].lower(),  # as its rows are read
        "dtypes": [row["dtype"]],
        "outputs": [row["output"]],
        "smallest": row["case"],
        "severity": {"worst": worst | {"case": row["case"]}} if worst else {},
    }


def run_of(rows: Iterable[Mapping[str, Any]], **manifest: Any) -> Report:
    """Its text is the last line alone. `manifest` has fields of run.json."""
    sent = [{**row, **{name: "nan" if row[name] in (None, "") else str(row[name]) for name in FIGURES}} for row in rows]
    manifest["cases"] = len({row["case"] for row in sent})
    return Report(_core.call("conclude_calls", rows=sent, manifest=manifest))

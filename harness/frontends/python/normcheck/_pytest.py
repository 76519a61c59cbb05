"""pytest's plugin. With --normcheck-out DIR, each `match` of the tests becomes rows of one saved run."""

import shlex
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from normcheck import _core, _match
from normcheck._checkout import Worktree
from normcheck._runs import Ids, listed_failure, run_of

_EXAMINED = 20  # failures whose cause is looked for, in each process, unless a test has done so


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--normcheck-out", metavar="DIR", help="save each match of normcheck's there, as a run")


def pytest_load_initial_conftests(early_config: Any) -> None:
    if early_config.known_args_namespace.normcheck_out:
        Worktree.enter()  # under `normcheck bisect`, before a conftest imports the user's checkout


def pytest_configure(config: Any) -> None:
    if (folder := config.getoption("normcheck_out")) is not None:
        config.pluginmanager.register(_Listener())
        if not hasattr(config, "workerinput") and not config.option.collectonly:
            config.pluginmanager.register(_Collector(Path(config.invocation_params.dir, folder)))


class _Listener:
    """It runs where the tests do. Their reports take the rows along, also from the workers of xdist."""

    def __init__(self) -> None:
        self._test, self._ids = "", Ids()
        self._rows: list[dict[str, Any]] = []
        self._failing: list[tuple[dict[str, Any], Any]] = []
        self._examined = 0
        _match.listeners.append(self._note)

    def _note(self, report: Any) -> None:
        if not self._test:
            return
        key = {"impl": self._test.partition("[")[0], "op": report.rows[0]["op"].rpartition("-")[0]}
        key |= {"case": self._ids.next_for(self._test)}
        rows = [row | key for row in report.rows if row["verdict"] != "unsupported"]
        self._rows += rows
        self._failing += [(row, report) for row in rows if row["verdict"] == "fail"]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._test, self._ids = nodeid, Ids()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        failures = []
        for row, match in self._failing:
            self._examined += 1
            is_examined = self._examined <= _EXAMINED or row["output"] in match._failures
            listed = listed_failure(row, match._failure_of(row["output"]) if is_examined else {})
            failures.append(listed | {"replay": f"pytest {shlex.quote(self._test)}"})
        report.normcheck = {"rows": self._rows, "failures": failures}
        self._rows, self._failing = [], []

    def pytest_unconfigure(self) -> None:
        _match.listeners.remove(self._note)


class _Collector:
    def __init__(self, folder: Path) -> None:
        self._folder, self._start = folder, time.monotonic()
        self._tests: dict[str, dict[str, list[Any]]] = {}
        self._broken: set[str] = set()  # tests that have failed
        self._line = ""
        try:
            _core.call("begin_run", folder=str(folder))
        except _core.InputError as error:
            raise pytest.UsageError(f"--normcheck-out: {error}") from error

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "setup":  # of a test that is run again, the last try counts
            self._tests.pop(report.nodeid, None)
            self._broken.discard(report.nodeid)
        found = self._tests.setdefault(report.nodeid, {"rows": [], "failures": []})
        for kind, entries in getattr(report, "normcheck", {}).items():
            found[kind] += entries
        self.pytest_collectreport(report)

    def pytest_collectreport(self, report: Any) -> None:
        self._broken |= {report.nodeid} if report.failed else set()

    def _entries(self, kind: str, key: str) -> list[dict[str, Any]]:
        """Readers of a run would take tests whose names differ only in the case of letters for one."""
        spellings, entries = Ids(), []
        for test, found in sorted(self._tests.items()):
            count = spellings.next_for(test).rpartition("/")[2]
            entries += [one | {key: one[key] + f".{count}" * (count != "1")} for one in found[kind]]
        return entries

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        is_stopped = exitstatus in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR)
        otherwise = sorted(test for test in self._broken if not self._tests.get(test, {}).get("failures"))
        run = run_of(
            self._entries("rows", "case"),
            made_by="pytest",
            suite="pytest " + " ".join(session.config.args),
            failures=self._entries("failures", "smallest"),
            judged={f"{test}, which has failed in another way": False for test in otherwise[:1]},
            complete=not (is_stopped or session.shouldfail or session.shouldstop),
            seconds=round(time.monotonic() - self._start, 1),
        )
        run.save(self._folder)
        self._line = f"normcheck: {run}. Saved {len(run.rows)} rows in {self._folder}"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(self._line)

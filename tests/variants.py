"""Edits for Session.library, each of which gives the example's RMSNorm a fault or a limit, and readers of results."""

import resource
import subprocess
from xml.etree import ElementTree

_RUN = "static nc_status run(const nc_call* call, void* state) {"
_HEADERS = "".join(f"#include <{name}.h>\n" for name in ("poll", "stdio", "stdlib", "unistd"))


def first(code):
    """The kernel runs this before it does its work."""
    return _RUN, _HEADERS + _RUN + code


def refusing(condition):
    return first(f'if ({condition}) return nc_answer(call, NC_UNSUPPORTED, "not on this device");')


def declaring(**fields):
    return ".run = run", ".run = run" + "".join(f', .{name} = "{text}"' for name, text in fields.items())


def named(name, isa=None):
    last = f', "{isa}"}}' if isa else "}"
    return '"mine", "1.0", &kernel, 1}', f'"{name}", "1.0", &kernel, 1{last}'


WRONG = "y[i] = x[i] * rstd", "y[i] = 1.01f * x[i] * rstd"
ONLY_EMPTY = refusing("call->rows > 0")


def last_line(text):
    """Of the standard output, which the progress follows in what Session gives."""
    return [line for line in text.splitlines() if line and not line.startswith(("judging:", "timing:"))][-1]


def warnings_in(text):
    return [line.removeprefix("WARN").strip() for line in text.splitlines() if line.startswith("WARN")]


def junit(session, folder="out"):
    """The names of the tests that `report` has written, by outcome."""
    outcomes = {"passed": [], "failure": [], "skipped": []}
    for case in ElementTree.parse(session.folder / folder / "junit.xml").iter("testcase"):
        outcomes[case[0].tag if len(case) else "passed"].append(f"{case.get('classname')}: {case.get('name')}")
    return outcomes


def run_limited(session, limit, amount, *arguments):
    """Runs the program under one of the limits of `resource`. SIGXFSZ stays ignored, as Python has it."""
    return subprocess.run(
        [session.program, *map(str, arguments)],
        cwd=session.folder,
        capture_output=True,
        text=True,
        restore_signals=False,
        preexec_fn=lambda: resource.setrlimit(limit, (amount, amount)),
    )

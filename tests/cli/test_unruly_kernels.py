"""Kernels that crash, hang or stray, and runs that are cut short."""

import os
import pty
import signal
import subprocess
import time

import pytest

WIDTHS = ["layer_norm/f32/2x2", "layer_norm/f32/2x3", "layer_norm/f32/2x4"]
RUN = "static nc_status run(const nc_call* call, void* state) {"


def before_run(code):
    """An edit for Session.library."""
    return RUN, "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n" + RUN + code


@pytest.mark.parametrize(
    ("specimen", "verdict", "cause"),
    [
        ("crashes", "crash", "killed by SIGSEGV"),
        ("exits", "crash", "exited with status 0"),
        ("returns_error", "crash", "returned an error: out of luck"),
        ("hangs", "timeout", "no answer in 1 s"),
        ("writes_outside", "fail", "write outside the tensor"),
        ("modifies_input", "fail", "input modified"),
        ("writes_nothing", "fail", "left unwritten"),
    ],
)
def test_it_costs_one_case_of_one_kernel(normcheck, specimen, verdict, cause):
    impls = [*normcheck.on_specimens(f"unruly/{specimen}", "sound/plain"), "--impl", "cpu"]
    assert cause in normcheck("run", normcheck.suite(*WIDTHS), *impls, "--timeout", 1, status=1)
    rows = [row for row in normcheck.rows() if row["output"] == "y"]
    assert len(rows) == 9
    blamed = [(row["impl"], row["cols"], row["verdict"], row["cause"]) for row in rows if row["verdict"] != "pass"]
    assert blamed == [(f"specimens/unruly/{specimen}", "3", verdict, cause)]


def test_a_kernel_that_always_hangs_is_given_up(normcheck):
    library = normcheck.library(before_run("pause();"))
    assert "not tried after 5 timeouts" in normcheck("run", "--impl", library, "--timeout", 0.1, status=1)


def test_an_unwritten_output_fails_even_where_nan_is_right(normcheck):
    suite = normcheck.suite(*(f"layer_norm/{dtype}/1x3/nan" for dtype in ("f32", "bf16", "f16")))
    normcheck("run", suite, *normcheck.on_specimens("unruly/writes_nothing"), status=1)
    assert {row["cause"] for row in normcheck.rows()} == {"left unwritten"}


def test_a_slow_kernel_within_its_timeout_can_be_timed(normcheck):
    slow = normcheck.library(before_run("static int calls; if (++calls <= 2) sleep(1);"))
    normcheck("bench", normcheck.suite("rms_norm/f32/1x4"), "--impl", slow, "--timeout", 1.9)


def test_a_crash_that_does_not_repeat_is_still_reported(normcheck):
    once = normcheck.library(before_run('if (access("ran", F_OK)) { fopen("ran", "w"); abort(); }'))
    assert "not when tried again" in normcheck("run", normcheck.suite("rms_norm/f32/1x4"), "--impl", once, status=1)


def test_a_crash_that_comes_only_while_timed_is_reported(normcheck):
    later = normcheck.library(before_run("static int calls; if (++calls == 3) abort();"))
    assert "while timed" in normcheck("bench", normcheck.suite("rms_norm/f32/1x4"), "--impl", later, status=1)
    assert {row["verdict"] for row in normcheck.rows("out/speed.csv")} == {"crash"}


def test_what_a_kernel_prints_does_no_harm(normcheck):
    noisy = normcheck.library(before_run('puts("hello");'))
    assert "hello" in normcheck("run", normcheck.suite("rms_norm/f32/1x4"), "--impl", noisy)


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_rows_so_far(normcheck, interrupt):
    stuck = normcheck.library(before_run('if (call->cols == 3) { fopen("stuck", "w"); pause(); }'))
    suite = normcheck.suite("rms_norm/f32/1x2", "rms_norm/f32/1x3", "rms_norm/f32/1x4")
    command = [normcheck.program, "run", suite, "--impl", stuck, "--jobs", "1"]
    with subprocess.Popen(command, cwd=normcheck.folder, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (normcheck.folder / "stuck").exists():
            time.sleep(0.01)
        process.send_signal(interrupt)
        assert "INCOMPLETE" in process.stdout.read()
    assert process.returncode == -interrupt
    assert {row["cols"] for row in normcheck.rows()} == {"2"}
    assert not normcheck.manifest()["complete"]


def test_progress_is_a_bar_on_a_terminal_and_lines_in_a_log(normcheck):
    arguments = ["run", normcheck.suite(*WIDTHS), "--impl", "cpu"]
    assert "judging: 3 of 3\n" in normcheck(*arguments)
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run([normcheck.program, *arguments], cwd=normcheck.folder, stderr=terminal, env=environment, check=True)
    assert b"#] 3 of 3" in os.read(screen, 4096)

"""Runs in parts, runs that are killed, and disks that are full."""

import json
import resource
import shutil
import subprocess

SWEEP = ["--impl=cpu", "--op=rms_norm,log_softmax"]


def content(normcheck, folder):
    return {file.name: file.read_bytes() for file in (normcheck.folder / folder).iterdir()}


def test_merged_shards_equal_a_single_run(normcheck):
    odd = normcheck.library(('"mine"', r'"-a \"b\", c"'), ("(float)cols + eps", "(float)(cols | 1) + eps"))
    flags = [*SWEEP, "--impl", odd]
    normcheck("run", *flags, "--out", "whole", status=1)
    for index in range(3):
        normcheck("run", *flags, f"--shard={index}/3", f"--out=s{index}", status=1)
    assert "normcheck replay" in normcheck("merge", "s2", "s0", "s1", status=1)
    assert content(normcheck, "out")["accuracy.csv"] == content(normcheck, "whole")["accuracy.csv"]
    whole = json.loads(content(normcheck, "whole")["run.json"])
    for key in ("verdicts", "cases", "judged", "fingerprint"):
        assert normcheck.manifest()[key] == whole[key]

    sizes = [sum(int(row["rows"]) * int(row["cols"]) for row in normcheck.rows(f"s{i}/accuracy.csv")) for i in range(3)]
    assert max(sizes) < 1.5 * min(sizes)


def test_merge_names_what_does_not_fit(normcheck):
    suite = normcheck.suite("rms_norm/f32/2x8", "rms_norm/f32/3x9")

    def shard(text, out, *edits, flags=()):
        normcheck("run", suite, "--impl", normcheck.library(*edits), "--shard", text, "--out", out, *flags)

    for index in range(3):  # the last has no case
        shard(f"{index}/3", f"s{index}")
    assert "PASSED" in normcheck("merge", "s0", "s1", "s2")
    shard("1/2", "halves")
    shard("1/3", "rebuilt", ("x[i] * rstd * gamma[i]", "x[i] * gamma[i] * rstd"))
    shard("1/3", "threaded", flags=["--threads=2"])
    shutil.copytree(normcheck.folder / "s1", normcheck.folder / "cut")
    normcheck.write("cut/accuracy.csv", content(normcheck, "s2")["accuracy.csv"].decode())
    for folders, message in [
        ("s1", "shards are missing: 0/3, 2/3"),
        ("s0 s1 s2 ./s1", "shard 1/3 is given twice: s1 and ./s1"),
        ("s0 halves", "s0 and halves are not shards of one run: they differ in their number of shards"),
        ("s0 rebuilt s2", "build of mine"),
        ("s0 threaded s2", "threads"),
        ("s0 cut s2", "cut/accuracy.csv has 0 rows"),
    ]:
        assert message in normcheck("merge", *folders.split(), "--out=not", status=2)
    assert not (normcheck.folder / "not").exists()
    assert "the last is 2/3" in normcheck("run", "--shard=3/3", status=2)


def test_shards_that_judge_nothing_are_not_green_together(normcheck):
    for index in range(2):
        normcheck("run", "--impl", normcheck.library(), "--dtype=f16", f"--shard={index}/2", f"--out=s{index}")
    assert "NOTHING WAS JUDGED" in normcheck("merge", "s0", "s1", status=2)


def test_a_killed_run_goes_on_where_it_was(normcheck):
    # The kernel kills the run that it is part of, on a wide case, for as long as a file says so.
    killer = normcheck.library(
        (
            "#include <math.h>",
            "#define _POSIX_C_SOURCE 200809L\n#include <math.h>\n#include <signal.h>\n#include <unistd.h>",
        ),
        (
            "(void)state;",
            'static int calls; (void)state; if (++calls == 150 && !access("armed", F_OK)) '
            "{ kill(getppid(), SIGKILL); pause(); }",
        ),
    )
    flags = [*SWEEP, "--impl", killer]
    normcheck("run", *flags, "--out=whole")
    shutil.copytree(normcheck.folder / "whole", normcheck.folder / "out")
    normcheck.write("armed", "")
    normcheck("run", *flags, status=-9)
    assert "has not finished" in normcheck("compare", "whole", "out", status=2)
    assert "differs from this one in its threads" in normcheck("run", *flags, "--threads=2", "--resume", status=2)
    with open(normcheck.folder / "out/.journal", "r+b") as journal:
        journal.truncate(journal.seek(-7, 2))
    assert "resuming" in normcheck("run", *flags, "--resume", "--jobs=1", status=-9)
    (normcheck.folder / "armed").unlink()
    assert "resuming" in normcheck("run", *flags, "--resume")
    assert content(normcheck, "out")["accuracy.csv"] == content(normcheck, "whole")["accuracy.csv"]
    assert set(content(normcheck, "out")) == {"accuracy.csv", "run.json"}


def test_a_full_disk_leaves_the_baseline_whole(normcheck):
    normcheck("run", "rms_norm/f32/2x8", "--impl=cpu", "--out=baseline")
    normcheck("run", *SWEEP)
    before = content(normcheck, "baseline")
    for command in (["merge", "out"], ["run", *SWEEP]):
        done = subprocess.run(
            [normcheck.program, *command, "--out=baseline"],
            cwd=normcheck.folder,
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        )
        assert done.returncode == 2
        assert "baseline/accuracy.csv: cannot write it" in done.stderr
        assert content(normcheck, "baseline") == before | {".journal": b""}  # which says that a run did not finish

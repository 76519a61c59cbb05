#!/usr/bin/env python3
"""Times normcheck's way of checking a LayerNorm beside PyTorch's, and prints a Markdown table. It needs PyTorch."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

ROWS, COLS = 2048, 4096
SEEDS = 40
ROUNDS = 3
CORES = len(os.sched_getaffinity(0))

# The first turns warm it up. With "in hand", the tensors and the kernel's output are there already.
IN_PYTHON = f"""
import os, statistics, sys, time, torch, normcheck
from torch.nn.functional import layer_norm
way, cores = sys.argv[1], int(sys.argv[2])
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
torch.set_num_threads(cores)
def formula(x, gamma, beta):
    return layer_norm(x, ({COLS},), gamma, beta)
times = []
for _ in range(8):
    start = time.perf_counter()
    x, gamma, beta = torch.randn({ROWS}, {COLS}), torch.randn({COLS}), torch.randn({COLS})
    y = formula(x, gamma, beta)
    start = start if way == "all" else time.perf_counter()
    if way == "judge":
        assert normcheck.judge("layer_norm", x=x, gamma=gamma, beta=beta, y=y).ok
    else:
        torch.testing.assert_close(y, formula(x.double(), gamma.double(), beta.double()).float())
    times.append(time.perf_counter() - start)
print(statistics.median(times[3:]))
"""
WARM_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


def in_python(program: Path, way: str, cores: int, environment: dict[str, str]) -> float:
    """Nanoseconds an element."""
    environment = os.environ | environment | {"PYTHONPATH": str(program.parent / "python")}
    seconds = subprocess.check_output([sys.executable, "-B", "-c", IN_PYTHON, way, str(cores)], env=environment)
    return float(seconds) * 1e9 / (ROWS * COLS)


def run(program: Path, rows: int, seeds: int, *flags: str) -> tuple[float, int]:
    """The seconds that the whole command takes, and the most bytes that one of its processes holds."""
    with tempfile.TemporaryDirectory() as folder:
        suite = Path(folder, "suite.toml")
        suite.write_text(
            f'[[sweep]]\nops = ["layer_norm"]\ndtypes = ["f32"]\nshapes = ["{rows}x{COLS}"]\nseeds = ["1..{seeds}"]\n'
        )
        start = time.perf_counter()
        command = [str(program), "run", str(suite), "--out", folder, *flags]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit(f"{' '.join(command)} did not pass")
        return time.perf_counter() - start, usage.ru_maxrss * 1024


def normcheck(program: Path, jobs: int, *impls: str) -> float:
    """Nanoseconds an element."""
    seconds, _ = run(program, ROWS, SEEDS, f"--jobs={jobs}", *(f"--impl={impl}" for impl in impls))
    return seconds * 1e9 / (SEEDS * ROWS * COLS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="normcheck")
    program = parser.parse_args().program.resolve()
    ways: dict[tuple[str, int], Callable[[], float]] = {}
    for cores in (1, CORES):
        ways["ours", cores] = partial(normcheck, program, cores, "cpu")
        ways["default", cores] = partial(in_python, program, "all", cores, {})
        ways["warm", cores] = partial(in_python, program, "all", cores, WARM_ALLOCATOR)
        ways["in hand", cores] = partial(in_python, program, "in hand", cores, WARM_ALLOCATOR)
        ways["judge", cores] = partial(in_python, program, "judge", cores, {})
    ways["both", 1] = partial(normcheck, program, 1, "cpu", "onednn")
    ways["other", 1] = partial(normcheck, program, 1, "onednn")
    rounds = [{key: way() for key, way in ways.items()} for _ in range(ROUNDS)]

    def ns(way: str, cores: int = 1) -> float:
        return statistics.median(one[way, cores] for one in rounds)

    def against(ours: str, theirs: str, goal: float = 0) -> list[str]:
        cells = [f"{goal:g}×" if goal else ""]
        for cores in (1, CORES):
            ratio = ns(theirs, cores) / ns(ours, cores)
            result = "" if not goal else ", met" if ratio >= goal else ", **missed**"
            cells.append(f"{ratio:.1f}× ({ns(ours, cores):.1f} ns against {ns(theirs, cores):.1f}){result}")
        return cells

    large = 65536
    extra = (run(program, large, 1, "--impl=cpu")[1] - 2 * 4 * large * COLS) / 2**20
    lines = [
        (f"LayerNorm f32 {ROWS}×{COLS}", "Target", "1 core", f"{CORES} cores"),
        ("---", "---", "---", "---"),
        ("`judge` on tensors in hand, against PyTorch with a warm allocator", *against("judge", "in hand", 5)),
        ("`run`, against PyTorch with a warm allocator", *against("ours", "warm", 5)),
        ("`run`, against PyTorch as installed", *against("ours", "default")),
        ("`run`, over one core", "1.8× on two", "", f"{ns('ours') / ns('ours', CORES):.2f}×"),
        (f"A worker's memory beyond the buffers, {large}×{COLS}", "100 MiB", f"{extra:.0f} MiB", ""),
        ("Two kernels in one run, over a run for each", "", f"{ns('both') / (ns('ours') + ns('other')):.2f}", ""),
    ]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines))


if __name__ == "__main__":
    main()

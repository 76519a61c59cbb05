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
SEEDS = 100
ROUNDS = 5
CORES = len(os.sched_getaffinity(0))

# The first turns warm it up.
PYTORCH = f"""
import statistics, sys, time, torch
from torch.nn.functional import layer_norm
torch.set_num_threads(int(sys.argv[1]))
times = []
for _ in range(8):
    start = time.perf_counter()
    x, gamma, beta = torch.randn({ROWS}, {COLS}), torch.randn({COLS}), torch.randn({COLS})
    exact = layer_norm(x.double(), ({COLS},), gamma.double(), beta.double())
    torch.testing.assert_close(layer_norm(x, ({COLS},), gamma, beta), exact.float())
    times.append(time.perf_counter() - start)
print(statistics.median(times[3:]))
"""
WARM_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


def pytorch(threads: int, environment: dict[str, str]) -> float:
    """Nanoseconds an element."""
    seconds = subprocess.check_output([sys.executable, "-c", PYTORCH, str(threads)], env=os.environ | environment)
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
        ways["default", cores] = partial(pytorch, cores, {})
        ways["warm", cores] = partial(pytorch, cores, WARM_ALLOCATOR)
    ways["both", 1] = partial(normcheck, program, 1, "cpu", "onednn")
    ways["other", 1] = partial(normcheck, program, 1, "onednn")
    rounds = [{key: way() for key, way in ways.items()} for _ in range(ROUNDS)]

    def ns(way: str, cores: int = 1) -> float:
        return statistics.median(one[way, cores] for one in rounds)

    def against(way: str, cores: int) -> str:
        return f"{ns(way, cores) / ns('ours', cores):.1f}× ({ns('ours', cores):.1f} ns against {ns(way, cores):.1f})"

    large = 65536
    extra = (run(program, large, 1, "--impl=cpu")[1] - 2 * 4 * large * COLS) / 2**20
    checking = f"Check LayerNorm f32 {ROWS}×{COLS}, against PyTorch"
    lines = [
        ("What", "Target", "1 core", f"{CORES} cores"),
        ("---", "---", "---", "---"),
        (f"{checking} as installed", "10×", against("default", 1), against("default", CORES)),
        (f"{checking} with a warm allocator", "10×", against("warm", 1), against("warm", CORES)),
        ("The same, over one core", "1.8× on two", "", f"{ns('ours') / ns('ours', CORES):.2f}×"),
        (f"A worker's memory beyond the buffers, {large}×{COLS}", "100 MiB", f"{extra:.0f} MiB", ""),
        ("Two kernels in one run, over a run for each", "", f"{ns('both') / (ns('ours') + ns('other')):.2f}", ""),
    ]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines))


if __name__ == "__main__":
    main()

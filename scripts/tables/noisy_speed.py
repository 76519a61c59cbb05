#!/usr/bin/env python3
"""Measures the speed verdict beside busy loops, and prints a Markdown table."""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
CASES = ("rms_norm/f32/64x768", "rms_norm/f32/256x4096")
BUILD = f"cc -shared -fPIC -O2 -I{ROOT}/impls/include k.c -o libk.so -lm"
KERNEL, END = "static void my_rms_norm(", "  return NC_OK;"
# The same machine code does a quarter of the rows again. A change within its loop would cost more than that.
AGAIN = """  my_rms_norm(nc_find_tensor(call, "x")->data, nc_find_tensor(call, "gamma")->data,
    nc_find_tensor(call, "y")->data, call->rows / 4, call->cols, (float)nc_find_option(call, "eps")->number);
"""
AUTHOR = "-c user.name=trial -c user.email=trial@example.com"
COMMITS, SLOWED = 12, 7


class Trial:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder = program, folder
        source = (ROOT / "examples/my_rms_norm.c").read_text()
        if KERNEL not in source or END not in source:
            sys.exit("the example has changed")
        source = source.replace(KERNEL, f"__attribute__((noinline, aligned(64))) {KERNEL}")
        (folder / "suite.toml").write_text(f"cases = {list(CASES)}")
        self.shell("git init -q")
        for number in range(COMMITS):
            (folder / "k.c").write_text(source.replace(END, AGAIN + END) if number >= SLOWED else source)
            self.shell(f"git add k.c && git {AUTHOR} commit -q --allow-empty -m 'step {number}'")

    def shell(self, command: str) -> None:
        subprocess.run(command, shell=True, cwd=self.folder, check=True)

    def normcheck(self, *words: str) -> str:
        return subprocess.run([self.program, *words], cwd=self.folder, capture_output=True, text=True).stdout

    def bench(self, name: str, is_slower: bool) -> str:
        self.shell(f"git show HEAD~{0 if is_slower else COMMITS - 1}:k.c >k.c && {BUILD}")
        self.normcheck("bench", "suite.toml", "--impl=./libk.so", "--out", name)
        return name

    def verdict(self, old: str, new: str) -> str:
        last = self.normcheck("compare", old, new).splitlines()[-1]
        return "slower" if last.startswith("WORSE") else "not decided" if "not decided" in last else "no worse"

    def blames_rightly(self) -> bool:
        ends = ["--good", f"HEAD~{COMMITS - 1}", "--bad=HEAD"]
        text = self.normcheck("bisect", "suite.toml", "--for=speed", *ends, "--build", BUILD, "--impl=./libk.so")
        return f"\n  step {SLOWED}\n" in text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="normcheck")
    parser.add_argument("--loops", type=int, default=2 * len(os.sched_getaffinity(0)), help="busy loops (two a core)")
    parser.add_argument("--bisections", type=int, default=10)
    options = parser.parse_args()
    loops = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(options.loops)]
    try:
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(options.program.resolve(), Path(folder))
            runs = [trial.bench(f"run{i}", i % 3 == 1) for i in range(16)]
            slower, same = runs[1::3], [run for i, run in enumerate(runs) if i % 3 != 1]
            print(f"| Beside {options.loops} busy loops | Pairs of runs | Slower | Not decided | No worse |")
            print("| --- | ---: | ---: | ---: | ---: |")
            for name, pairs in [
                ("25% more work", list(itertools.product(same, slower))),
                ("unchanged", list(itertools.permutations(same, 2))),
            ]:
                counts = Counter(trial.verdict(*pair) for pair in pairs)
                print(
                    f"| {name} | {len(pairs)} |",
                    *(f"{counts[one]} |" for one in ("slower", "not decided", "no worse")),
                    flush=True,
                )
            right = sum(trial.blames_rightly() for _ in range(options.bisections))
            print(
                f"\n`bisect --for speed` named the right one of {COMMITS} commits",
                f"in {right} of {options.bisections} tries.",
            )
    finally:
        for loop in loops:
            loop.kill()


if __name__ == "__main__":
    main()

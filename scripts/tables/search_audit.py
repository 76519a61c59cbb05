#!/usr/bin/env python3
"""Measures `normcheck search` on kernels that are wrong only in a random region of the calls of real models.

Usage: scripts/tables/search_audit.py [KERNELS [SEED]], after scripts/run.
"""

import csv
import json
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
Call = dict[str, float]

# The example kernel, but a hundredth off where the condition holds. `peak` and `scale` are those of the first row.
MEASURE = """(void)state;
  const float* x = nc_find_tensor(call, "x")->data;
  const double eps = nc_find_option(call, "eps")->number;
  const int64_t rows = call->rows, cols = call->cols;
  double scale = 0, peak = 0;
  for (int64_t i = 0; i < cols && rows > 0; ++i) scale += (double)x[i] * x[i] / cols, peak = fmax(peak, fabs(x[i]));
  scale = sqrt(scale);
  factor = (CONDITION) ? 1.01F : 1;"""


def calls_of_models(draw: random.Random) -> list[Call]:
    """Decoding, prefill and training, on activations whose scale and outliers vary by layer."""
    models = [
        row for table in ROOT.glob("suites/*models.csv") for row in csv.DictReader(table.read_text().splitlines())
    ]
    models.sort(key=lambda row: row["model"])
    calls = []
    for model in draw.choices(models, k=20000):
        rows = draw.choice(
            [2 ** draw.randint(0, 8), draw.randint(1, 256), draw.randint(2, 4096), 2 ** draw.randint(9, 13)]
        )
        scale = 10 ** draw.uniform(-2, 2)
        values = {"scale": scale, "peak": scale * draw.choice([draw.uniform(3, 5), draw.uniform(5, 30)])}
        calls.append({"rows": rows, "cols": int(model["cols"]), "eps": float(model["eps"]), **values})
    return calls


def term_around(call: Call, draw: random.Random) -> str:
    """A condition that the call meets, and that means the same in C and in Python."""
    name = draw.choice(["rows", "rows", "cols", "cols", "eps", "scale", "peak"])
    value = call[name]
    terms = [
        f"{name} >= {value * 0.999}",
        f"{name} <= {value * 1.001}",
        f"({name} >= {value / 1.5}) & ({name} <= {value * 1.5})",
    ]
    if name in ("rows", "cols"):
        step = 2 ** draw.randint(1, 10)
        terms += [f"{name} % {step} {'!=' if value % step else '=='} 0", f"{name} == {value}"]
    return draw.choice(terms)


def random_region(calls: list[Call], draw: random.Random) -> str:
    while True:
        centre = draw.choice(calls)
        condition = " & ".join(f"({term_around(centre, draw)})" for _ in range(draw.randint(1, 3)))
        code = compile(condition, "region", "eval")
        if 0.01 <= statistics.fmean(eval(code, {}, call) for call in calls) <= 0.03:
            return condition


def seconds_to_find(condition: str, folder: Path) -> float | None:
    source = (
        (ROOT / "examples/my_rms_norm.c").read_text().replace("(void)state;", MEASURE.replace("CONDITION", condition))
    )
    source = source.replace("static void", "static float factor;\nstatic void").replace(
        "* gamma[i]", "* gamma[i] * factor"
    )
    (folder / "kernel.c").write_text(source)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-O2", f"-I{ROOT}/impls/include", "kernel.c", "-o", "kernel.so", "-lm"],
        cwd=folder,
        check=True,
    )
    for seconds in (0.25, 2, 8, 30):  # each search begins as the one before it did
        command = [str(ROOT / "build/normcheck"), "search", "--impl=./kernel.so", "--dtype=f32", f"--seconds={seconds}"]
        subprocess.run(command, cwd=folder, capture_output=True, check=False)
        if json.loads((folder / "out/run.json").read_text())["failures"]:
            return seconds
    return None


def main(kernels: int = 100, seed: int = 1) -> None:
    draw = random.Random(seed)
    calls = calls_of_models(draw)
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(kernels):
            condition = random_region(calls, draw)
            found.append(seconds_to_find(condition, Path(folder)))
            print(f"{found[-1] or 'missed':>6}  {condition}", flush=True)
    for limit in (2, 8, 30):
        print(f"Within {limit} s: {sum(one is not None and one <= limit for one in found)} of {kernels}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

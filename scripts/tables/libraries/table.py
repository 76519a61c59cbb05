"""Prints reports/libraries.md. Given the names of some rows, it prints their whole reports in its place.

It needs examples/ and the libraries on PYTHONPATH; scripts/reports sees to both.
"""

import functools
import inspect
import sys
import textwrap
from collections import Counter
from fnmatch import fnmatchcase
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest import mock

import mend_triton
import tomllib
import triton.language as tl
from triton.runtime import Autotuner

import normcheck

mock.patch("torch.utils._triton.has_triton", return_value=True).start()  # or torchao hides its kernels from a CPU
import glue  # noqa: E402

HERE = Path(__file__).parent
KNOWN = HERE / "known.toml"
PACKAGES = {"liger": "liger-kernel", "fla": "fla-core", "torchao": "torchao"}
NAMES = [name for name, one in vars(glue).items() if inspect.isfunction(one) and one.__module__ == glue.__name__]
FEW_PROGRAMS = {"liger_rope": "tokens<=3", "liger_modulated_rms_norm": "batch<=2,tokens<=3"}  # rows<=3 for the others
MOST_LINES = 5

INTRODUCTION = """# Kernels of Liger, FLA and torchao

`scripts/reports libraries` made this table from {versions}.
No GPU took part. torchao's row-wise, MX and NVFP4 casts are plain PyTorch, and all other kernels ran under Triton's
[mended interpreter](../docs/check-python-kernels.md#check-triton-kernels-without-a-gpu).

The interpreter ignores launch options, so configs that differ only in those count as one.

Each kernel is checked in f32 and bf16. Norms, activations and losses run the suite `jit` with their gradients, cut to
three rows or tokens. The casts run [a suite of their own](../scripts/tables/libraries/casts.toml). The counts are of
outputs, over all cases. Each fault is [confirmed without normcheck](library-faults.md#triton-kernels), and is
[on record](../scripts/tables/libraries/known.toml) with its region, so that other failures still show.

| Kernel | Judged as | Verdict | Passed | Failed | Undecided | Lines of glue |
| --- | --- | --- | --- | --- | --- | --- |"""


def hasten_interpreter() -> None:
    """Most of its time goes into work that it has done before."""
    interpreter = mend_triton.interpreter
    # It patches the language anew for each call of a function such as tl.sum.
    interpreter._LangPatchScope.restore = lambda _: None
    interpreter._patch_lang = functools.cache(interpreter._patch_lang)

    # It builds a table of types, and checks a block's shape, at every step.
    numpy_type, make_block = interpreter._get_np_dtype, tl.block_type.__init__
    types: dict[str, Any] = {}
    blocks: dict[tuple[Any, ...], dict[str, Any]] = {}

    def known_type(dtype: Any) -> Any:
        if dtype.name not in types:
            types[dtype.name] = numpy_type(dtype)
        return types[dtype.name]

    def known_block(block: Any, element: Any, shape: Any) -> None:
        key = (element.name, *(getattr(size, "value", size) for size in shape))
        if key not in blocks:
            make_block(block, element, shape)
            blocks[key] = dict(vars(block))
        vars(block).update(blocks[key])

    interpreter._get_np_dtype, tl.block_type.__init__ = known_type, known_block

    # It drops launch options such as num_warps, so configs that differ only in those are one program.
    prune = Autotuner.prune_configs

    def distinct_configs(tuner: Any, kwargs: Any) -> list[Any]:
        by_program: dict[str, Any] = {}
        for config in prune(tuner, kwargs):
            seen = {name: value for name, value in config.all_kwargs().items() if name in tuner.arg_names}
            by_program.setdefault(repr((seen, config.pre_hook)), config)
        return list(by_program.values()) if len(by_program) > 1 else prune(tuner, kwargs)[:2]  # it tunes among two

    Autotuner.prune_configs = distinct_configs


def check(name: str) -> normcheck.Report:
    subject = normcheck.kernel(getattr(glue, name)(), name=name, version=version(PACKAGES[name.partition("_")[0]]))
    sweep: dict[str, Any] = {"suite": HERE / "casts.toml"}
    if subject.op != "quantize":
        sweep = {"suite": "jit", "backward": True, "where": FEW_PROGRAMS.get(name, "rows<=3")}
    return normcheck.check(subject, dtypes="f32,bf16", known=KNOWN, **sweep)


def glue_of(name: str) -> list[str]:
    lines = textwrap.dedent(inspect.getsource(getattr(glue, name)).partition("\n")[2]).splitlines()
    if len(lines) > MOST_LINES:
        sys.exit(f"{name} has more than {MOST_LINES} lines of glue")
    return lines


def verdict_of(name: str, report: normcheck.Report) -> str:
    if not report.ok:
        return "**fails**" + "".join(f"; {one['cause']} in `{one['smallest']}`" for one in report.failures[:1])
    if not any(row["verdict"] == "known" for row in report.rows):
        return "passes"
    records = tomllib.loads(KNOWN.read_text())["known"]
    return "**faulty**: " + "; ".join(one["reason"] for one in records if fnmatchcase(name, one["impl"]))


def row_of(name: str, report: normcheck.Report) -> str:
    op = min((row["op"] for row in report.rows), key=len)
    counts = Counter(row["verdict"] for row in report.rows)
    failed = sum(counts[verdict] for verdict in ("known", "fail", "crash", "timeout"))
    judged_as = "a formula" if "-" in op else f"`{op}`"  # a formula's name ends in its hash
    cells = f"[{name}](#{name})", judged_as, verdict_of(name, report), counts["pass"], failed, counts["undecided"]
    return f"| {' | '.join(map(str, cells))} | {len(glue_of(name))} |"


def print_table() -> None:
    glues = {name: "\n".join(glue_of(name)) for name in NAMES}
    packages = [*PACKAGES.values(), "triton", "torch"]
    print(INTRODUCTION.format(versions=", ".join(f"{package} {version(package)}" for package in packages)))
    for name in NAMES:
        report = check(name)
        print(row_of(name, report), flush=True)
        if not report.ok:
            print(report, file=sys.stderr)
    print("\n## Glue\n\nThis is all of it, but for the [imports](../scripts/tables/libraries/glue.py).")
    for name, text in glues.items():
        print(f"\n### {name}\n\n```python\n{text}\n```")


if __name__ == "__main__":
    for unknown in {*sys.argv[1:]} - {*NAMES}:
        sys.exit(f"there is no row {unknown}; the rows are {', '.join(NAMES)}")
    hasten_interpreter()
    for chosen in sys.argv[1:]:
        print(check(chosen))
    if not sys.argv[1:]:
        print_table()
